//! All runs of one invocation, with the commands around them.

use std::io::{IsTerminal, stderr};
use std::os::unix::process::ExitStatusExt;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};
use indicatif::{ProgressBar, ProgressStyle};

use super::args::Args;
use super::run::Runner;
use crate::exit::{OrExit, status_of};
use crate::process::workload::{Exit, Workload};
use crate::sys::signal;

/// A series that takes longer than this shows its progress.
const PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct Series {
    workload: Option<Workload>,
    pre: Option<Workload>,
    post: Option<Workload>,
    sync: bool,
    /// How the command ended the last time.
    pub exit: Option<Exit>,
}

impl Series {
    pub fn new(args: &Args) -> Result<Self> {
        Ok(Self {
            workload: (!args.command.is_empty())
                .then(|| Workload::new(&args.command))
                .transpose()?,
            pre: args.timing.pre.as_ref().map(Workload::shell).transpose()?,
            post: args.timing.post.as_ref().map(Workload::shell).transpose()?,
            sync: args.timing.sync,
            exit: None,
        })
    }

    /// Adds each run to the reporter. The last totals are left for the caller to print.
    pub fn run(&mut self, runner: &mut Runner) -> Result<()> {
        let runs = runner.schedule.runs;
        let started = Instant::now();
        let mut progress = None;
        for done in 0u64.. {
            hook("--pre", self.pre.as_ref(), runner)?;
            if self.sync {
                rustix::fs::sync();
            }
            runner.take_signals(None);
            if runner.stopped_by.is_some() {
                break;
            }
            let outcome = runner.run(self.workload.as_ref())?;
            self.exit = outcome.exit;
            self.tell_of_signal(runner);
            // A run that was cut short is left out, because it would distort the mean of the complete
            // ones.
            let spoils_mean = runner.stopped_by.is_some() && runs.is_some() && done > 0;
            if runner.prints_totals && !spoils_mean {
                runner.reporter.add_run(&outcome.counted);
            }
            if self.exit.is_none_or(|exit| exit.status.success()) {
                hook("--post", self.post.as_ref(), runner)?;
            }
            let tasks_ended = runner
                .attached
                .as_mut()
                .is_some_and(|tasks| tasks.have_ended());
            if runner.stopped_by.is_some() || tasks_ended || runs.map(u64::from) == Some(done + 1) {
                break;
            }
            match runs {
                None => self.print_totals(runner)?,
                Some(runs) if started.elapsed() > PATIENCE => {
                    progress
                        .get_or_insert_with(|| progress_bar(runs, started, runner))
                        .set_position(done + 1);
                }
                Some(_) => {}
            }
        }
        Ok(())
    }

    pub fn print_totals(&self, runner: &mut Runner) -> Result<()> {
        let exit = self
            .exit
            .filter(|_| runner.counts_command && !runner.schedule.is_repeated());
        runner
            .reporter
            .totals(exit.map(|exit| (exit.user, exit.system)))
    }

    fn tell_of_signal(&self, runner: &Runner) {
        if let (Some(workload), Some(number)) = (
            &self.workload,
            self.exit.and_then(|exit| exit.status.signal()),
        ) {
            let line = format!("{}: {}", workload.name(), signal::describe(number));
            runner.reporter.messages.status(line);
        }
    }
}

/// A hook that fails ends the series with its status.
fn hook(option: &str, command: Option<&Workload>, runner: &mut Runner) -> Result<()> {
    let Some(command) = command else {
        return Ok(());
    };
    match status_of(command.run(&runner.signals, &mut runner.stopped_by)?.status) {
        0 => Ok(()),
        status => Err(anyhow!("the {option} command failed with status {status}")).or_exit(status),
    }
}

/// It is drawn only between runs, and clears itself when it is dropped.
fn progress_bar(runs: u32, started: Instant, runner: &Runner) -> ProgressBar {
    if runner.reporter.messages.quiet
        || runner.schedule.interval.is_some()
        || !stderr().is_terminal()
    {
        return ProgressBar::hidden();
    }
    let style = ProgressStyle::with_template("run {pos}/{len} {wide_bar} {elapsed}");
    ProgressBar::new(runs.into())
        .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
        .with_elapsed(started.elapsed())
}
