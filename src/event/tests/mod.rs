//! Event lists on made-up machines.

mod formats;
mod grammar;
mod machines;
mod properties;
mod published;
mod reports;
mod tables;

use super::fixture::Machine;
use super::*;

/// Each event as `name type:config`, with groups in braces.
fn layout(events: &[Event]) -> String {
    let describe = |event: &Event| match &event.source {
        Source::Perf(perf) => {
            let Encoding { type_, config, .. } = perf.encoding;
            let used = config.iter().rposition(|word| *word != 0).unwrap_or(0);
            let words: Vec<_> = config[..=used].iter().map(|w| format!("{w:x}")).collect();
            format!("{} {type_}:{}", event.name, words.join(":"))
        }
        other => format!("{} {other:?}", event.name),
    };
    let batches = events.chunk_by(Event::is_grouped_with);
    let batches = batches.map(|batch| {
        let members = batch.iter().map(describe).collect::<Vec<_>>().join(", ");
        match batch[0].group {
            Some(_) => format!("{{{members}}}"),
            None => members,
        }
    });
    batches.collect::<Vec<_>>().join(", ")
}

#[track_caller]
fn assert_layouts(catalog: &Catalog, cases: &[(&str, &str)]) {
    for (list, expected) in cases {
        let events = catalog
            .parse(list)
            .unwrap_or_else(|error| panic!("{error}"));
        assert_eq!(layout(&events), *expected, "{list}");
    }
}

/// Each list is refused with a message that holds the phrase.
#[track_caller]
fn assert_refusals(catalog: &Catalog, cases: &[(&str, &str)]) {
    for (list, phrase) in cases {
        let message = catalog.parse(list).expect_err(list).to_string();
        assert!(message.contains(phrase), "{list}: {message}");
    }
}

fn only(catalog: &Catalog, list: &str) -> PerfEvent {
    let events = catalog.parse(list).unwrap();
    assert_eq!(events.len(), 1, "{list}");
    events[0].perf().unwrap().clone()
}
