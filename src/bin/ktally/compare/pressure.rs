//! How much all tasks of the machine wait for a CPU. It stands in where a command's own waits are
//! not known.

use std::time::{Duration, Instant};

use ktally::host::number_after;

#[derive(Clone, Copy)]
pub(super) struct Pressure {
    at: Instant,
    /// The time since the boot in which some task waited, averaged over the busy CPUs.
    stalled: Duration,
}

impl Pressure {
    /// `None` if the kernel keeps no such figure.
    pub fn now() -> Option<Self> {
        let text = std::fs::read_to_string("/proc/pressure/cpu").ok()?;
        // The line for "some" comes first.
        let stalled = Duration::from_micros(number_after(&text, "total=")?);
        let at = Instant::now();
        Some(Self { at, stalled })
    }

    /// The share of the time since this reading in which some task waited.
    pub fn share_since(self) -> Option<f64> {
        let now = Self::now()?;
        let stalled = now.stalled.saturating_sub(self.stalled);
        Some(stalled.div_duration_f64(now.at - self.at).min(1.0))
    }
}
