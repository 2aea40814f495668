//! What is measured in each run: four figures that every process has, then the events.

use anyhow::{Context, Result};

use super::args::Args;
use crate::exit::say;
use crate::wording::Worded;
use ktally::EventInfo;
use ktally::event::{Catalog, Event, Source, Tool, sum_kinds_of_core};

const DEFAULT_EVENTS: &str = "task-clock,page-faults,cycles,instructions";

/// Name, shorter name, unit and resolution. The kernel updates a process's size in batches.
const OF_PROCESS: [(&str, &str, Unit, f64); 4] = [
    ("wall-time", "wall", Unit::Seconds, 1e-9),
    ("user-time", "user", Unit::Seconds, 1e-6),
    ("system-time", "system", Unit::Seconds, 1e-6),
    ("peak-memory", "memory", Unit::Bytes, 128.0 * 1024.0),
];
pub(super) const PEAK_MEMORY: usize = 3;
pub(super) const FIRST_EVENT: usize = OF_PROCESS.len();

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Unit {
    Seconds,
    Bytes,
    /// Empty for plain counts.
    Other(String),
}

#[derive(Clone, Debug)]
pub(super) struct Quantity {
    pub name: String,
    pub unit: Unit,
    /// The smallest step of its values.
    pub resolution: f64,
    /// The allowed rise, as a share of the baseline.
    pub limit: Option<f64>,
    /// A default event, which is left out if it cannot be counted.
    pub optional: bool,
    pub supported: bool,
}

impl Quantity {
    /// Takes the name and the support that opening the event has revealed.
    pub fn opened_as(&mut self, event: &EventInfo) {
        self.name.clone_from(&event.name);
        self.supported = event.supported;
    }
}

/// From [`FIRST_EVENT`] on, the quantities are the events.
pub(super) struct Selection {
    pub events: Vec<Event>,
    pub quantities: Vec<Quantity>,
}

impl Selection {
    pub fn new(args: &Args) -> Result<Self> {
        let catalog = Catalog::new(args.tables.options());
        let of_process = OF_PROCESS.map(|(name, _, unit, resolution)| Quantity {
            name: name.to_owned(),
            unit,
            resolution,
            limit: None,
            optional: false,
            supported: true,
        });
        let mut selection = Self {
            events: Vec::new(),
            quantities: of_process.into(),
        };
        for list in &args.event {
            for event in sum_kinds_of_core(catalog.parse(list)?) {
                selection.add(event);
            }
        }
        if args.event.is_empty() {
            for event in sum_kinds_of_core(catalog.skippable(DEFAULT_EVENTS)?) {
                selection.add(event);
            }
        }
        for limit in &args.max_regression {
            let indices = selection.find_or_add(&limit.name, &catalog).context(
                "--max-regression takes wall-time, user-time, system-time, peak-memory or an event",
            )?;
            for index in indices {
                let strictest = &mut selection.quantities[index].limit;
                *strictest = Some(strictest.map_or(limit.rise, |other| other.min(limit.rise)));
            }
        }
        catalog
            .take_warnings()
            .iter()
            .map(Worded::worded)
            .for_each(say);
        Ok(selection)
    }

    /// Drops all events and returns true, unless the user asked for one of them.
    pub fn drop_events(&mut self) -> bool {
        let mut events = self.quantities[FIRST_EVENT..].iter();
        let dispensable = events.all(|event| event.optional && event.limit.is_none());
        if dispensable {
            self.events.clear();
            self.quantities.truncate(FIRST_EVENT);
        }
        dispensable
    }

    fn find_or_add(&mut self, name: &str, catalog: &Catalog) -> Result<Vec<usize>> {
        let is_named = |other: &str| other.eq_ignore_ascii_case(name);
        let found = (self.quantities.iter().position(|q| is_named(&q.name)))
            .or_else(|| OF_PROCESS.iter().position(|figure| is_named(figure.1)));
        if let Some(index) = found {
            return Ok(vec![index]);
        }
        let events = sum_kinds_of_core(catalog.parse(name)?);
        let indices = events.into_iter().map(|event| {
            let is_same = |other: &Event| event.perf().is_some() && other.source == event.source;
            match self.events.iter().position(is_same) {
                Some(index) => FIRST_EVENT + index,
                None => self.add(event),
            }
        });
        Ok(indices.collect())
    }

    /// Returns the index of the event's quantity.
    fn add(&mut self, event: Event) -> usize {
        match event.source {
            Source::Tool(Tool::Duration) => return 0,
            Source::Tool(Tool::User) => return 1,
            Source::Tool(Tool::System) => return 2,
            Source::Perf(_) | Source::Absent => {}
        }
        let (unit, resolution) = match event.unit.as_str() {
            "msec" => (Unit::Seconds, event.scale / 1e3),
            other => (Unit::Other(other.to_owned()), event.scale),
        };
        self.quantities.push(Quantity {
            name: event.name.clone(),
            unit,
            resolution,
            limit: None,
            optional: event.skippable,
            supported: true,
        });
        self.events.push(event);
        self.quantities.len() - 1
    }
}
