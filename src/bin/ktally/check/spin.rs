//! Work for the checks to count.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// Uses this much CPU time, most of it in user mode.
pub(super) fn spin(time: Duration) {
    let used = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
    let end = used() + time;
    while used() < end {
        (0..10_000).for_each(|turn| _ = std::hint::black_box(turn));
    }
}
