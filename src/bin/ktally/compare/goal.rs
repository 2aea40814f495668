//! How many rounds are run, in which order, and when the results are looked at.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::args::{Args, MAX_RUNS, MIN_RUNS};
use super::confidence::Look;

const DEFAULT_RUNS: usize = 10;
const DEFAULT_TIME_PER_COMMAND: Duration = Duration::from_secs(3);
/// With limits it can be generous, since only a close case uses it up.
const DEFAULT_BUDGET_PER_COMMAND: Duration = Duration::from_secs(30);

/// Measuring ends once both `runs` and `time` have been reached.
pub(super) struct Goal {
    runs: usize,
    time: Duration,
    most_runs: usize,
    /// From this many rounds on, measuring also ends once every limit is decided.
    first_look: Option<usize>,
}

impl Goal {
    pub fn new(args: &Args, commands: usize) -> Result<Self> {
        let (flags, has_limits) = (&args.length, args.gate.limits().next().is_some());
        let most_runs = args.max_runs().unwrap_or(MAX_RUNS);
        ensure!(
            (MIN_RUNS..=MAX_RUNS).contains(&most_runs),
            "give -M a metric, or a number of runs from {MIN_RUNS} to {MAX_RUNS}"
        );
        ensure!(
            flags.runs.or(flags.min_runs).unwrap_or(0) <= most_runs,
            "more runs are asked for than --max-runs allows"
        );
        let default_time = match has_limits {
            true => DEFAULT_BUDGET_PER_COMMAND,
            false => DEFAULT_TIME_PER_COMMAND,
        };
        let (runs, time) = match (flags.runs, flags.time) {
            (Some(runs), _) => (runs, Duration::ZERO),
            (None, Some(time)) => (MIN_RUNS, time),
            (None, None) => (DEFAULT_RUNS, default_time * commands as u32),
        };
        Ok(Self {
            runs: flags.min_runs.unwrap_or(runs),
            time,
            most_runs,
            first_look: (has_limits && flags.runs.is_none())
                .then_some(flags.min_runs.unwrap_or(DEFAULT_RUNS)),
        })
    }

    /// Reaches 1 at the end.
    pub fn progress(&self, runs: usize, time: Duration) -> f64 {
        let by_runs = runs as f64 / self.runs as f64;
        let by_both = by_runs.min(time.div_duration_f64(self.time));
        by_both.max(runs as f64 / self.most_runs as f64)
    }

    /// Whether to judge the limits after so many rounds. That is only after an even number, when the
    /// order has been balanced, and ever more rarely, since a look reads all earlier runs.
    pub fn looks_after(&self, runs: usize) -> bool {
        let step = (runs.next_power_of_two() / 32).max(2);
        self.first_look.is_some_and(|first| runs >= first) && runs.is_multiple_of(step)
    }

    /// The look that ends a comparison which has not ended early.
    pub fn last_look(&self, is_reached: bool) -> Look {
        match (self.first_look, is_reached) {
            (None, _) => Look::Only,
            (Some(_), true) => Look::Last,
            (Some(_), false) => Look::Interim,
        }
    }
}

/// A random order keeps periodic noise from always hitting the same command. The next round reverses
/// it, which cancels any gain from running first, and any steady drift.
pub(super) fn reorder(order: &mut [usize], round: usize, random: &mut fastrand::Rng) {
    match round % 2 {
        0 => random.shuffle(order),
        _ => order.reverse(),
    }
}
