//! Runs the commands in rounds, so that whatever slows the machine slows them alike.

use std::time::Instant;

use anyhow::Result;

use super::analysis::{Analyst, Comparison};
use super::args::{Args, MIN_RUNS};
use super::confidence::Look;
use super::goal::{Goal, reorder};
use super::runner::Runner;
use super::samples::{Runs, Sample};

const BAR_STEPS: f64 = 1000.0;

/// Warms up and measures. If asked to stop, it keeps the rounds that are complete, and gives `None`
/// if those are too few.
pub(super) fn measure(
    runner: &mut Runner,
    analyst: &Analyst,
    goal: &Goal,
    args: &Args,
) -> Result<Option<Comparison>> {
    let commands = analyst.commands;
    let mut order: Vec<_> = (0..commands.measured.len()).collect();
    let hidden = args.running.shows_output() || !args.report.shows_progress();
    let bar = super::progress::bar(BAR_STEPS as u64, hidden)?;

    bar.set_message("Warming up");
    // Where setups differ, the runner warms up after each.
    let warmup = if commands.setups_differ() {
        0
    } else {
        args.length.warmup
    };
    for done in 0..warmup {
        bar.set_position((BAR_STEPS * f64::from(done) / f64::from(warmup)) as u64);
        if run_round(runner, &order)?.is_none() {
            return Ok(None);
        }
    }

    bar.reset();
    bar.set_message("Measuring");
    let mut runs = vec![Runs::default(); order.len()];
    let (mut random, start) = (fastrand::Rng::new(), Instant::now());
    let look = loop {
        let done = runs[0].len();
        let progress = goal.progress(done, start.elapsed());
        if progress >= 1.0 {
            break goal.last_look(true);
        }
        if goal.looks_after(done) {
            let so_far = analyst.compare(runner.conditions()?, &runs, Look::Interim);
            if so_far.is_settled() {
                return Ok(Some(so_far));
            }
        }
        bar.set_position((BAR_STEPS * progress) as u64);
        reorder(&mut order, done, &mut random);
        let Some(round) = run_round(runner, &order)? else {
            break goal.last_look(false);
        };
        (runs.iter_mut().zip(round)).for_each(|(runs, sample)| runs.push(sample));
    };
    if runs[0].len() < MIN_RUNS {
        return Ok(None);
    }
    Ok(Some(analyst.compare(runner.conditions()?, &runs, look)))
}

/// A sample of each command, in the order in which the user gave them.
fn run_round(runner: &mut Runner, order: &[usize]) -> Result<Option<Vec<Sample>>> {
    let mut round: Vec<_> = order.iter().map(|_| Sample::default()).collect();
    for &command in order {
        let Some(sample) = runner.run(command)? else {
            return Ok(None);
        };
        round[command] = sample;
    }
    Ok(Some(round))
}
