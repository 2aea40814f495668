//! The catalog of a recording, in which a name means an event that was recorded.

use std::collections::BTreeMap;

use super::builtin::{self, Builtin};
use super::spec::{Item, Spec};
use super::syntax::parse_list;
use crate::model::error::{Error, ErrorKind, Result};
use crate::model::event::{Event, Source, Tool};
use crate::model::name::Name;

#[derive(Debug)]
pub(crate) struct Recorded {
    pub events: Vec<Event>,
    /// The name of the event that was counted for each that a metric knows by another name.
    pub aliases: BTreeMap<String, String>,
    /// The `#constants` of metrics, as they were on the recorded machine.
    pub constants: BTreeMap<String, f64>,
}

impl Recorded {
    pub(super) fn parse(&self, list: &str) -> Result<Vec<Event>> {
        let items = parse_list(list).map_err(|fault| fault.into_error(list))?;
        let specs = items.into_iter().flat_map(|item| match item {
            Item::Event(spec) => vec![spec],
            Item::Group { members, .. } => members,
        });
        specs.map(|spec| self.find(&spec)).collect()
    }

    /// The event as it was counted on one kind of core alone, if it was.
    pub fn on_cores(&self, pmu: &str, name: &str) -> Option<Vec<Event>> {
        let name = format!("{pmu}/{name}/");
        let name = self.aliases.get(&name).unwrap_or(&name);
        let found = self.events.iter().find(|event| event.name == *name);
        found.map(|event| vec![event.clone()])
    }

    /// A built-in event is found under any of its names.
    fn find(&self, spec: &Spec) -> Result<Event> {
        let (name, builtin) = (spec.text.trim(), builtin::find(spec.text.trim()));
        if builtin == Some(Builtin::Tool(Tool::Duration)) {
            return Ok(Event {
                unit: "ns".into(),
                ..Event::new("duration_time", Source::Tool(Tool::Duration))
            });
        }
        let is_named = |event: &&Event| event.name.eq_ignore_ascii_case(name);
        let is_same = |event: &&Event| builtin.is_some() && builtin::find(&event.name) == builtin;
        let is_alias = |event: &&Event| self.aliases.get(name) == Some(&event.name);
        let find = |matches: &dyn Fn(&&Event) -> bool| self.events.iter().find(matches);
        let found = find(&is_named).or(find(&is_same)).or(find(&is_alias));
        found.cloned().ok_or_else(|| {
            let names = Vec::from_iter(self.events.iter().map(|event| event.name.as_str()));
            let (name, names) = (Name::from(name), names.join(", "));
            let message = format!("'{name}' was not recorded; choose among {names}");
            Error::new(ErrorKind::InvalidEvent, message)
        })
    }
}
