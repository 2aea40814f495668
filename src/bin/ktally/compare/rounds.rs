//! Runs the commands in rounds, so that whatever slows the machine slows them alike.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::args::{Args, MAX_RUNS, MIN_RUNS};
use super::runner::Runner;

const DEFAULT_RUNS: usize = 10;
const DEFAULT_TIME_PER_COMMAND: Duration = Duration::from_secs(3);
const BAR_STEPS: f64 = 1000.0;

/// A value for each round, command and quantity.
pub(super) struct Samples {
    values: Vec<f64>,
    commands: usize,
    quantities: usize,
}

impl Samples {
    pub fn rounds(&self) -> usize {
        self.values.len() / (self.commands * self.quantities)
    }

    /// One value for each round.
    pub fn series(&self, command: usize, quantity: usize) -> Vec<f64> {
        let rounds = self.values.chunks(self.commands * self.quantities);
        (rounds.map(|round| round[command * self.quantities + quantity])).collect()
    }
}

/// Measuring ends once both have been reached.
struct Goal {
    runs: usize,
    time: Duration,
}

impl Goal {
    fn new(args: &Args) -> Self {
        let default_time = DEFAULT_TIME_PER_COMMAND * args.commands.len() as u32;
        let (runs, time) = match (args.runs, args.time) {
            (Some(runs), _) => (runs, Duration::ZERO),
            (None, Some(time)) => (MIN_RUNS, time),
            (None, None) => (DEFAULT_RUNS, default_time),
        };
        Self { runs, time }
    }

    /// Reaches 1 at the end.
    fn progress(&self, runs: usize, time: Duration) -> f64 {
        let by_runs = runs as f64 / self.runs as f64;
        let by_both = by_runs.min(time.div_duration_f64(self.time));
        by_both.max(runs as f64 / MAX_RUNS as f64)
    }
}

/// Warms up and measures. If asked to stop, it keeps the rounds that are complete.
pub(super) fn measure(runner: &mut Runner, args: &Args) -> Result<Samples> {
    let commands = args.commands.len();
    let mut samples = Samples {
        values: Vec::new(),
        commands,
        quantities: runner.quantities(),
    };
    let mut order: Vec<_> = (0..commands).collect();
    let bar = super::progress::bar(BAR_STEPS as u64, args.show_output)?;

    bar.set_message("Warming up");
    for done in 0..args.warmup {
        bar.set_position((BAR_STEPS * f64::from(done) / f64::from(args.warmup)) as u64);
        if run_round(runner, &order)?.is_none() {
            return Ok(samples);
        }
    }

    bar.reset();
    bar.set_message("Measuring");
    let mut random = fastrand::Rng::new();
    let (goal, start) = (Goal::new(args), Instant::now());
    for done in 0.. {
        let progress = goal.progress(done, start.elapsed());
        if progress >= 1.0 {
            break;
        }
        bar.set_position((BAR_STEPS * progress) as u64);
        reorder(&mut order, done, &mut random);
        let Some(round) = run_round(runner, &order)? else {
            break;
        };
        samples.values.extend(round.into_iter().flatten());
    }
    Ok(samples)
}

/// A random order keeps periodic noise from always hitting the same command. The next round reverses
/// it, which cancels any gain from running first, and any steady drift.
fn reorder(order: &mut [usize], round: usize, random: &mut fastrand::Rng) {
    match round % 2 {
        0 => random.shuffle(order),
        _ => order.reverse(),
    }
}

/// The values of each command, in the order in which the user gave them.
fn run_round(runner: &mut Runner, order: &[usize]) -> Result<Option<Vec<Vec<f64>>>> {
    let mut round = vec![Vec::new(); order.len()];
    for &command in order {
        let Some(values) = runner.run(command)? else {
            return Ok(None);
        };
        round[command] = values;
    }
    Ok(Some(round))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compare::statistics::{Paired, critical_value};

    /// With a time budget, the number of runs depends on the measured times. The t-test assumes that it
    /// does not.
    #[test]
    fn stopping_on_a_time_budget_adds_no_false_marks() {
        let goal = Goal {
            runs: DEFAULT_RUNS,
            time: 2 * DEFAULT_TIME_PER_COMMAND,
        };
        let mut random = fastrand::Rng::with_seed(8);
        let mut is_marked = |typical: f64| {
            let (mut times, mut order) = ([Vec::new(), Vec::new()], [0, 1]);
            let (mut spent, mut load) = (0.0, 1.0);
            while goal.progress(times[0].len(), Duration::from_secs_f64(spent)) < 1.0 {
                reorder(&mut order, times[0].len(), &mut random);
                for command in order {
                    load *= 0.95 + 0.1 * random.f64();
                    let skewed = -(1.0 - random.f64()).ln();
                    let time = typical * load * (0.7 + 0.3 * skewed);
                    times[command].push(time);
                    spent += time;
                }
            }
            let critical = critical_value(times[0].len(), 1);
            let test = Paired::new(&times[0], &times[1], 0.0, critical);
            test.compare_with(0.0).is_ne()
        };
        for typical in [0.03, 0.1, 0.25] {
            let marked = (0..2000).filter(|_| is_marked(typical)).count();
            // 5 %, give or take three standard errors.
            assert!(
                (70..=130).contains(&marked),
                "{marked} of 2000 at {typical} s"
            );
        }
    }
}
