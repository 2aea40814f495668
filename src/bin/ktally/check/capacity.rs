//! How many hardware counters there are, and how many are free.

use super::finding::{Finding, Verdict};
use crate::args::default_events::DefaultEvents;
use ktally::event::{Catalog, Options};
use ktally::host::nmi_watchdog_is_on;
use ktally::probe::Capacity;

/// An event that every PMU has, and that always takes a general counter.
const GENERAL_EVENT: &str = "branch-misses";

/// `None` without hardware counters.
pub(super) fn check() -> Option<Finding> {
    let catalog = Catalog::new(Options::default());
    let (mut parts, mut has_one_free) = (Vec::new(), true);
    for event in catalog.parse(GENERAL_EVENT).ok()? {
        if let Some(perf) = event.perf()
            && let Some(Capacity { all, free }) = Capacity::of(perf)
        {
            let pmu = &perf.pmu;
            parts.push(format!(
                "{free} of {all} general counters are free on {pmu}"
            ));
            has_one_free &= free > 0;
        }
    }
    if parts.is_empty() {
        return None;
    }
    let left_out = DefaultEvents::choose(&catalog, "cpu-clock").ok()?.left_out;
    if !left_out.is_empty() {
        let names = left_out.join(" and ");
        parts.push(format!("top and serve leave out {names}"));
    }
    if !has_one_free {
        parts.push(remedy().into());
    }
    let verdict = match has_one_free {
        true => Verdict::Works,
        false => Verdict::Missing,
    };
    Some(verdict.because(parts.join("; ")))
}

/// How to free a counter.
pub(super) fn remedy() -> &'static str {
    match nmi_watchdog_is_on() {
        true => "stop the programs that use them, or set kernel.nmi_watchdog=0",
        false => "stop the programs that use them",
    }
}
