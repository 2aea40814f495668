//! The settings of the cap in `bpf/overhead.h`, and what the hooks have cost.

use std::time::Duration;

use crate::sys::bpf::types::{limit, settings};

/// The reads swing around the share that they aim at, so that lies a little below the cap.
const AIM: f64 = 0.9;
/// A step of debt is what the cap permits in this time. A burst may use ten steps unchecked.
const STEP_NS: f64 = 10e6;
/// The part of the cap that goes to reads after a stretch of unread slices.
const FORCED_READS: f64 = 0.25;
/// What the benchmark measures for a switch between cgroups with four software events, rounded up.
/// Timing it here would cost a third of that again.
pub(super) const SWITCH_COST: Duration = Duration::from_nanos(200);

/// Adds a cap, which is a share of each CPU above 0.
pub(super) fn with_cap(settings: settings, share: Option<f64>) -> settings {
    let Some(share) = share else {
        return settings;
    };
    let share = share * AIM;
    settings {
        overhead_share: (share * f64::from(1 << limit::OVERHEAD_SHARE_BITS.0)).ceil() as u64,
        debt_step_ns: (share * STEP_NS).ceil() as u64,
        unread_factor: (FORCED_READS * share).recip() as u64,
        ..settings
    }
}
