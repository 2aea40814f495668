//! How each event appears in a report: its name, and whether it is summed with another.

use rustc_hash::FxHashMap;

use super::{Layout, Split};
use ktally::EventInfo;
use ktally::event::{Event, Scope, Source};
use ktally::host::Level;

#[derive(Clone, Debug)]
pub(super) struct Column {
    /// The event on whose line this one is counted: itself, or the first instance of its PMU.
    pub line: usize,
    pub is_tool: bool,
    pub belongs_to_tasks: bool,
    /// Summed by core although the report is by CPU.
    pub per_core: bool,
    /// Part of a default metric group, which is shown whole or not at all.
    optional: bool,
    naming: Naming,
}

#[derive(Clone, Debug)]
enum Naming {
    AsOpened,
    /// One of several instances that are not summed, so it needs its PMU's name. A name that the
    /// user chose is never changed.
    WithPmu(String),
}

impl Column {
    pub fn all(events: &[Event], layout: &Layout) -> Vec<Self> {
        let by_cpu = layout.split == Split::Cpus(Level::Cpu);
        let mut columns = Vec::<Self>::with_capacity(events.len());
        // An event that was asked for twice has two lines: the nth on one PMU joins the nth on
        // the others.
        let mut times_seen = FxHashMap::default();
        let mut first_instances = FxHashMap::default();
        for (index, event) in events.iter().enumerate() {
            let mut column = Self {
                line: index,
                is_tool: matches!(event.source, Source::Tool(_)),
                belongs_to_tasks: event.belongs_to_tasks()
                    && !matches!(event.source, Source::Tool(_)),
                per_core: by_cpu && event.perf().is_some_and(|perf| perf.per_core),
                optional: event.skippable && event.group.is_some(),
                naming: Naming::AsOpened,
            };
            if let Some(perf) = event
                .perf()
                .filter(|perf| matches!(perf.scope, Scope::Uncore(_)))
            {
                let kind = (
                    &event.name,
                    &event.unit,
                    event.scale.to_bits(),
                    &event.cgroup,
                    event.is_labelled,
                );
                let nth = times_seen.entry((kind, &perf.pmu)).or_insert(0usize);
                *nth += 1;
                let first = *first_instances.entry((kind, *nth)).or_insert(index);
                if !by_cpu {
                    column.line = first;
                } else if first != index && !event.is_labelled {
                    column.naming = Naming::WithPmu(perf.pmu.clone());
                    let first_pmu = events[first].perf().map(|perf| perf.pmu.clone());
                    columns[first].naming = Naming::WithPmu(first_pmu.unwrap_or_default());
                }
            }
            columns.push(column);
        }
        columns
    }

    pub fn is_hidden(&self, event: &EventInfo) -> bool {
        self.optional && !event.supported
    }

    /// The printed name of the event that was opened as `name`.
    pub fn name(&self, name: &str) -> String {
        match (&self.naming, name.split_once('/')) {
            (Naming::WithPmu(pmu), Some((_, terms))) => format!("{pmu}/{terms}"),
            (Naming::WithPmu(pmu), None) => format!("{name} [{pmu}]"),
            _ => name.to_owned(),
        }
    }
}
