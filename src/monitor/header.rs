//! The header for the events of a plan.

use perf_event_open_sys::bindings as perf;

use crate::event::{Event, parts_of_sums};
use crate::model::frame::Header;

const HARDWARE: u32 = perf::PERF_TYPE_HARDWARE;
const SOFTWARE: u32 = perf::PERF_TYPE_SOFTWARE;

/// The events that views look for, however the user spelled them.
#[rustfmt::skip]
const WELL_KNOWN: [(&str, u32, u32); 6] = [
    ("cycles", HARDWARE, perf::PERF_COUNT_HW_CPU_CYCLES),
    ("instructions", HARDWARE, perf::PERF_COUNT_HW_INSTRUCTIONS),
    ("cache-misses", HARDWARE, perf::PERF_COUNT_HW_CACHE_MISSES),
    ("branch-misses", HARDWARE, perf::PERF_COUNT_HW_BRANCH_MISSES),
    ("context-switches", SOFTWARE, perf::PERF_COUNT_SW_CONTEXT_SWITCHES),
    ("page-faults", SOFTWARE, perf::PERF_COUNT_SW_PAGE_FAULTS),
];

/// The header as far as it is known before the events are opened: all of them count as supported.
pub fn describe(events: &[Event]) -> Header {
    let sums = parts_of_sums(events);
    let named_sums = sums.iter().filter_map(|parts| {
        let (sum, _) = events[parts[0]].part_of.as_ref()?;
        Some((sum.name.clone(), parts.clone()))
    });
    let well_known = WELL_KNOWN.iter().filter_map(|&(name, type_, config)| {
        // The upper half of `config` names the PMU of a hybrid CPU.
        let at = events.iter().position(|event| {
            let encoding = event.perf().map(|perf| perf.encoding);
            encoding.is_some_and(|own| (own.type_, own.config[0] as u32) == (type_, config))
        })?;
        let parts = sums.iter().find(|parts| parts.contains(&at));
        Some((name.to_owned(), parts.cloned().unwrap_or(vec![at])))
    });
    Header {
        events: events.iter().map(Event::info).collect(),
        aliases: named_sums.chain(well_known).collect(),
        ..Header::default()
    }
}
