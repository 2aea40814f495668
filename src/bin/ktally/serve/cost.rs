//! What the exporter itself uses.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use ktally::HookCost;

#[derive(Debug, Default)]
pub(super) struct Cost {
    pub snapshot: Duration,
    pub cpu: Duration,
    pub hooks: HookCost,
    pub resident_bytes: Option<usize>,
}

impl Cost {
    pub fn measure(snapshot: Duration, hooks: HookCost) -> Self {
        let statm = std::fs::read_to_string("/proc/self/statm").unwrap_or_default();
        let pages = statm
            .split(' ')
            .nth(1)
            .and_then(|n| n.parse::<usize>().ok());
        Self {
            snapshot,
            hooks,
            cpu: clock_gettime(ClockId::ProcessCPUTime)
                .try_into()
                .unwrap_or_default(),
            resident_bytes: pages.map(|pages| pages * rustix::param::page_size()),
        }
    }
}
