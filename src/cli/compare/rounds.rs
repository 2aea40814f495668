//! Runs the commands in rounds, so that whatever slows the machine slows them alike.

use std::time::{Duration, Instant};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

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
    let bar = progress_bar(args)?;

    bar.set_message("Warming up");
    for done in 0..args.warmup {
        bar.set_position((BAR_STEPS * f64::from(done) / f64::from(args.warmup)) as u64);
        if run_round(runner, &order)?.is_none() {
            return Ok(samples);
        }
    }

    bar.reset();
    bar.set_message("Measuring");
    let (goal, start) = (Goal::new(args), Instant::now());
    for done in 0.. {
        let progress = goal.progress(done, start.elapsed());
        if progress >= 1.0 {
            break;
        }
        bar.set_position((BAR_STEPS * progress) as u64);
        // A random order defeats periodic noise. Its mirror image then cancels any gain from
        // running first, and any steady drift.
        match done % 2 {
            0 => fastrand::shuffle(&mut order),
            _ => order.reverse(),
        }
        let Some(round) = run_round(runner, &order)? else {
            break;
        };
        samples.values.extend(round.into_iter().flatten());
    }
    Ok(samples)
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

/// Drawn only on a terminal, and only between runs: a thread that draws would disturb them.
fn progress_bar(args: &Args) -> Result<ProgressBar> {
    if args.show_output {
        return Ok(ProgressBar::hidden());
    }
    let style = ProgressStyle::with_template("{msg:10} {wide_bar} {eta:>4} left")?;
    let bar = ProgressBar::new(BAR_STEPS as u64).with_style(style);
    Ok(bar.with_finish(ProgressFinish::AndClear))
}
