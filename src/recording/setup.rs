//! What was counted, and on which sort of machine.

use std::collections::BTreeMap;

use super::stored::{self, MAX_EVENTS, Start};
use crate::event::{Catalog, Encoding, Event, Exclude, Group, PerfEvent, Source, Tool};
use crate::metric::{self, Metrics};
use crate::model::frame::Header;
use crate::model::name::Name;
use crate::model::plan::Plan;
use crate::model::waits::WaitDetail;

const WAIT_DETAILS: [WaitDetail; 3] = [
    WaitDetail::Off,
    WaitDetail::Causes,
    WaitDetail::Interference,
];
/// Of an event's name and of a warning, as they are shown.
const MAX_TEXT: usize = 2000;

/// What a recording needs to know of a plan and of this machine, so that metrics can be computed
/// from it elsewhere.
#[derive(Clone, Debug, Default)]
pub struct Setup {
    pub(super) events: Vec<Event>,
    aliases: BTreeMap<String, String>,
    pub(super) constants: BTreeMap<String, f64>,
    pub(super) cpu_id: String,
}

impl Setup {
    /// Describes the plan whose frames are to be recorded, and the metrics that are bound to it.
    pub fn new(plan: &Plan, metrics: &Metrics) -> Self {
        let catalog = Catalog::new(Default::default());
        let aliases = (metrics.aliases.iter())
            .filter_map(|(alias, at)| Some((alias.clone(), plan.events.get(*at)?.name.clone())));
        Self {
            events: plan.events.clone(),
            aliases: aliases.collect(),
            constants: metric::known_constants(catalog.sysfs(), &plan.target),
            cpu_id: catalog.cpu_id().unwrap_or_default(),
        }
    }

    /// `header` says how the events were opened.
    pub(super) fn store(self, header: &Header, run: u64) -> Start {
        let events = self.events.iter().zip(header.events.iter());
        let events = events.map(|(event, info)| {
            let perf = event.perf().cloned().unwrap_or_default();
            let mut exclude = perf.encoding.exclude;
            let excluded = modifiers(&mut exclude).into_iter().filter(|m| *m.1);
            let source = match event.source {
                Source::Perf(_) => "perf",
                Source::Tool(Tool::User) => "user_time",
                Source::Tool(Tool::System) => "system_time",
                Source::Tool(Tool::Duration | Tool::Constant(_)) | Source::Absent => "absent",
            };
            stored::Event {
                name: info.name.clone(),
                unit: info.unit.clone(),
                scale: info.scale,
                supported: info.supported,
                source: source.into(),
                pmu: perf.pmu,
                type_: perf.encoding.type_,
                config: perf.encoding.config,
                filter: perf.filter,
                exclude: excluded.map(|(letter, _)| letter).collect(),
                group: event.group.map(|group| group.id),
            }
        });
        let waits = WAIT_DETAILS.iter().position(|&own| own == header.waits);
        Start {
            run,
            events: events.collect(),
            aliases: self.aliases,
            waits: waits.unwrap_or(0) as u8,
            constants: self.constants,
            cpu_id: self.cpu_id,
            ..Start::default()
        }
    }
}

fn modifiers(exclude: &mut Exclude) -> [(char, &mut bool); 6] {
    [
        ('u', &mut exclude.user),
        ('k', &mut exclude.kernel),
        ('h', &mut exclude.hypervisor),
        ('I', &mut exclude.idle),
        ('H', &mut exclude.host),
        ('G', &mut exclude.guest),
    ]
}

/// Reads a file's first block, and makes its texts safe to print.
pub(super) fn parse_start(content: &[u8]) -> Option<Start> {
    const MAX_BYTES: usize = 1 << 20;
    let content = Some(content).filter(|content| content.len() <= MAX_BYTES)?;
    let mut start: Start = serde_json::from_slice(content).ok()?;
    let of_events = (start.events.iter_mut()).flat_map(|e| [&mut e.name, &mut e.unit, &mut e.pmu]);
    for text in of_events
        .chain(&mut start.warnings)
        .chain([&mut start.cpu_id])
    {
        *text = format!("{:.MAX_TEXT$}", Name::from(text.as_str()));
    }
    (start.events.len() <= MAX_EVENTS).then_some(start)
}

pub(super) fn wait_detail(start: &Start) -> WaitDetail {
    WAIT_DETAILS[usize::from(start.waits).min(WAIT_DETAILS.len() - 1)]
}

pub(super) fn load_event(stored: &stored::Event) -> Event {
    let mut exclude = Exclude::default();
    for (letter, is_excluded) in modifiers(&mut exclude) {
        *is_excluded = stored.exclude.contains(letter);
    }
    let source = match stored.source.as_str() {
        "perf" => Source::Perf(PerfEvent {
            encoding: Encoding {
                type_: stored.type_,
                config: stored.config,
                exclude,
                ..Encoding::default()
            },
            pmu: stored.pmu.clone(),
            filter: stored.filter.clone(),
            ..PerfEvent::default()
        }),
        "user_time" => Source::Tool(Tool::User),
        "system_time" => Source::Tool(Tool::System),
        _ => Source::Absent,
    };
    Event {
        unit: stored.unit.clone(),
        scale: stored.scale,
        // A catalog counts the ids of new groups up from zero.
        group: (stored.group).map(|id| Group {
            id: !id,
            weak: true,
        }),
        ..Event::new(&stored.name, source)
    }
}
