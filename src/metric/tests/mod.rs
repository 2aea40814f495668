//! The engine from flags to values, on plain counts.

mod language;
mod machines;
mod planning;
mod published;

use std::time::Duration;

use super::*;
use crate::event::{Catalog, Event, Options};
use crate::model::error::{ErrorKind, Result};
use crate::model::plan::Plan;
use crate::model::snapshot::Count;

const ELAPSED: Duration = Duration::from_secs(2);

/// Reads a request that is written as the flags of `perf stat`.
fn request<'a>(flags: &[&'a str]) -> Request {
    let mut request = Request::default();
    let split = |flag: &&'a str| match flag.split_once('=') {
        Some((name, value)) if name.starts_with("--") => vec![name, value],
        _ => vec![*flag],
    };
    let mut words = flags.iter().flat_map(split);
    while let Some(flag) = words.next() {
        match flag {
            "-M" => request.names.extend(words.next().map(String::from)),
            "--metric" => request.formulas.extend(words.next().map(String::from)),
            "--topdown" => request.topdown = Some(1),
            "--td-level" => request.topdown = words.next().unwrap().parse().ok(),
            "-T" => request.transaction = true,
            "--metric-no-group" => request.no_group = true,
            "--metric-no-merge" => request.no_merge = true,
            "--metric-no-threshold" => request.no_threshold = true,
            _ => panic!("unknown flag {flag}"),
        }
    }
    request
}

#[derive(Debug)]
struct Planned {
    events: Vec<Event>,
    metrics: Metrics,
}

fn plan_with(catalog: &Catalog, events: Vec<Event>, flags: &[&str]) -> Result<Planned> {
    let mut plan = Plan {
        events,
        ..Plan::default()
    };
    let metrics = request(flags).plan(&mut plan, catalog)?;
    let events = plan.events;
    Ok(Planned { events, metrics })
}

fn try_plan(events: &str, flags: &[&str]) -> Result<Planned> {
    let catalog = Catalog::new(Options::default());
    let events = if events.is_empty() {
        Vec::new()
    } else {
        catalog.parse(events)?
    };
    plan_with(&catalog, events, flags)
}

fn plan(events: &str, flags: &[&str]) -> Planned {
    try_plan(events, flags).unwrap()
}

fn counted(values: &[u64]) -> Vec<Option<Count>> {
    let count = |&value| Some(Count::scaled(value, 1, 1));
    values.iter().map(count).collect()
}

impl Planned {
    /// The events, with groups in braces.
    fn layout(&self) -> String {
        let batches = self.events.chunk_by(Event::is_grouped_with);
        let batches = batches.map(|batch| {
            let names: Vec<_> = batch.iter().map(|event| event.name.as_str()).collect();
            match batch[0].group {
                Some(group) => format!(
                    "{{{}}}{}",
                    names.join(","),
                    if group.weak { ":W" } else { "" }
                ),
                None => names.join(","),
            }
        });
        batches.collect::<Vec<_>>().join(",")
    }

    /// Each event's metrics, as text.
    fn lines(&self, values: &[u64]) -> Vec<String> {
        let counts = counted(values);
        let show = |value: Value| match value.number {
            Some(number) => format!("{number}{} {}", value.format.suffix.trim(), value.unit),
            None => format!("- {}", value.unit),
        };
        let line = |event| {
            self.metrics
                .of(event, &counts, ELAPSED)
                .map(show)
                .collect::<Vec<_>>()
        };
        (0..self.events.len())
            .map(|event| line(event).join("; "))
            .collect()
    }

    fn first(&self, counts: &[Option<Count>]) -> Option<f64> {
        self.metrics.named(counts, ELAPSED).next().unwrap().number
    }
}
