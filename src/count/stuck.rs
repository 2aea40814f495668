//! Notices hardware counters that run and stay at zero, as on some virtual machines.

use perf_event_open_sys::bindings::{
    PERF_COUNT_HW_CPU_CYCLES, PERF_COUNT_HW_INSTRUCTIONS, PERF_TYPE_HARDWARE,
};

use crate::event::Event;
use crate::model::plan::{Plan, Target, TaskSet};
use crate::model::snapshot::{Count, Row};

/// Nothing runs for this many nanoseconds without a cycle or an instruction.
const PATIENCE: u64 = 100_000;

/// The events that must grow whenever they run, and have not yet run long enough to be judged.
pub(super) struct Unproven(Vec<usize>);

impl Unproven {
    pub fn new(plan: &Plan) -> Self {
        // Other tasks and CPUs may never enter user mode.
        let is_command =
            matches!(&plan.target, Target::Tasks(tasks) if matches!(tasks.which, TaskSet::Command));
        let must_grow = |event: &Event| {
            event.perf().is_some_and(|perf| {
                let (encoding, exclude) = (perf.encoding, perf.encoding.exclude);
                // The upper half names the PMU.
                let id = encoding.config[0] as u32;
                encoding.type_ == PERF_TYPE_HARDWARE
                    && matches!(id, PERF_COUNT_HW_CPU_CYCLES | PERF_COUNT_HW_INSTRUCTIONS)
                    && !(exclude.user || exclude.host || exclude.idle)
                    && (is_command || !exclude.kernel)
            })
        };
        Self(Vec::from_iter(
            (0..plan.events.len()).filter(|&at| must_grow(&plan.events[at])),
        ))
    }

    /// How many events these totals newly show to be stuck.
    pub fn count_stuck(&mut self, rows: &[Row]) -> u64 {
        let mut stuck = 0;
        self.0.retain(|&event| {
            let mut total = Count::default();
            for count in rows.iter().filter_map(|row| row.counts[event]) {
                total += count;
            }
            stuck += u64::from(total.raw == 0 && total.running >= PATIENCE);
            total.raw == 0 && total.running < PATIENCE
        });
        stuck
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::{Catalog, Options};
    use crate::model::snapshot::{RowId, Subject};

    #[test]
    fn only_an_event_that_must_grow_is_stuck_at_zero() {
        let catalog = Catalog::new(Options::default());
        let first = |name| catalog.parse(name).unwrap().remove(0);
        let names = ["cycles", "instructions", "cycles:u", "branch-misses"];
        let mut unproven = Unproven::new(&Plan {
            events: names.map(first).into(),
            ..Plan::default()
        });
        let mut stuck_after = |time| {
            let counts = [0, 5, 0, 0].map(|raw| Some(Count::scaled(raw, time, time)));
            unproven.count_stuck(&[Row {
                id: RowId(0),
                subject: Subject::Target,
                cpu: None,
                ended: false,
                counts: counts.into(),
            }])
        };
        assert_eq!(
            [10, PATIENCE, 2 * PATIENCE].map(&mut stuck_after),
            [0, 1, 0]
        );
    }
}
