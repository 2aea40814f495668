//! The default hardware events of `top` and `serve`: as many as fit the counters without multiplexing.

use ktally::Result;
use ktally::event::{Catalog, Event};
use ktally::probe::fit_together;

/// In the order in which they get a counter.
const HARDWARE: [&str; 4] = ["cycles", "instructions", "cache-misses", "branch-misses"];
/// Without these there is no IPC, so they stay even on the smallest PMU.
const ALWAYS: usize = 2;

#[derive(Debug)]
pub(crate) struct DefaultEvents {
    /// The run goes on without any of these that cannot be opened.
    pub events: Vec<Event>,
    /// The events that were left out because the PMU has too few counters.
    pub left_out: &'static [&'static str],
}

impl DefaultEvents {
    /// The events of the list `software`, then the hardware events.
    pub fn choose(catalog: &Catalog, software: &str) -> Result<Self> {
        let hardware = HARDWARE.iter().map(|name| catalog.default_hardware(name));
        let hardware: Vec<_> = hardware.collect::<Result<_>>()?;
        // A sum over the kinds of core needs the event on each, so the smallest PMU decides.
        let kinds = 0..hardware[0].len();
        let fitting = kinds.map(|kind| fitting_on(kind, &hardware)).min();
        let kept = fitting.unwrap_or_default().max(ALWAYS);
        let mut events = catalog.skippable(software)?;
        events.extend(hardware.into_iter().take(kept).flatten());
        Ok(Self {
            events,
            left_out: &HARDWARE[kept..],
        })
    }
}

/// How many of [`HARDWARE`] fit one kind of core beside another `cycles`, which the NMI watchdog or
/// some other tool usually holds.
fn fitting_on(kind: usize, hardware: &[Vec<Event>]) -> usize {
    let positions = std::iter::once(0).chain(0..hardware.len());
    let present = positions.filter_map(|at| Some((at, hardware[at].get(kind)?.perf()?)));
    let (positions, events): (Vec<_>, Vec<_>) = present.unzip();
    let first_without_room = positions.get(fit_together(&events));
    first_without_room.copied().unwrap_or(hardware.len())
}
