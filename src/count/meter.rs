//! From a counter's growing totals to scaled differences.

use crate::snapshot::Count;
use crate::sys::perf::Reading;

/// What was counted between two readings, scaled by the times of that period alone.
pub(super) fn difference(now: Reading, before: Reading) -> Count {
    let [raw, enabled, running] = [0, 1, 2].map(|i| now[i].saturating_sub(before[i]));
    if running == 0 && raw > 0 {
        // The count was read just ahead of its times. It must not pass for "not counted".
        let time = enabled.max(1);
        return Count::scaled(raw, time, time);
    }
    Count::scaled(raw, enabled.max(running), running)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_period_is_scaled_by_its_own_times() {
        assert_eq!(difference([150, 300, 150], [100, 100, 100]).value, 200);
    }

    #[test]
    fn a_dead_event_does_not_climb() {
        let count = difference([100, 900, 100], [100, 100, 100]);
        assert_eq!((count.value, count.was_counted()), (0, false));
    }

    #[test]
    fn a_count_ahead_of_its_times_is_kept() {
        let count = difference([105, 100, 100], [100, 100, 100]);
        assert_eq!((count.value, count.was_counted()), (5, true));
    }

    #[test]
    fn large_counts_scale_without_overflow() {
        assert_eq!(
            difference([1 << 60, 1 << 41, 1 << 40], [0; 3]).value,
            1 << 61
        );
    }
}
