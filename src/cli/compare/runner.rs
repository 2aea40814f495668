//! Measures one run of a command.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::event::{PollFd, PollFlags, poll};

use super::commands::{Command, Commands};
use super::quantity::{FIRST_EVENT, Quantity, Selection};
use crate::cli::exit::{say, status_of};
use crate::cli::signals::Signals;
use crate::cli::workload::{Child, Exit, Workload};
use crate::count::Session;
use crate::plan::{Plan, Target, TaskSet, Tasks};
use crate::snapshot::Snapshot;

pub(super) struct Runner<'a> {
    commands: &'a Commands,
    quantities: Vec<Quantity>,
    ignore_failure: bool,
    signals: Signals,
    session: Session,
    totals: Snapshot,
    stop_signal: Option<i32>,
}

/// What is known about the measurements as a whole.
pub(super) struct Conditions {
    pub quantities: Vec<Quantity>,
    /// A process's peak includes its size before `exec`, so smaller peaks cannot be seen.
    pub memory_floor: f64,
    pub warnings: Vec<String>,
}

impl<'a> Runner<'a> {
    pub fn new(commands: &'a Commands, selection: Selection, ignore_failure: bool) -> Result<Self> {
        let signals = Signals::catch()?;
        let session = Session::open(Plan {
            events: selection.events,
            target: Target::Tasks(Tasks {
                which: TaskSet::Command,
                inherit: true,
                per_thread: false,
            }),
            ..Plan::default()
        })?;
        Ok(Self {
            commands,
            quantities: selection.quantities,
            ignore_failure,
            signals,
            session,
            totals: Snapshot::default(),
            stop_signal: None,
        })
    }

    /// The exit status for the signal that asked us to stop.
    pub fn stopped_by(&self) -> Option<u8> {
        self.stop_signal.map(|number| 128 + number as u8)
    }

    /// Gives a value for each quantity, NaN if it was not counted; or `None` if asked to stop.
    pub fn run(&mut self, command: usize) -> Result<Option<Vec<f64>>> {
        let commands = self.commands;
        if let Some(prepare) = &commands.prepare {
            let (exit, _) = self.run_to_end(prepare.workload.hold()?)?;
            if self.stop_signal.is_some() {
                return Ok(None);
            }
            check(prepare, exit, "--show-output shows why")?;
        }
        let command = &commands.measured[command];
        let child = command.workload.hold()?;
        self.session.watch_command(child.pid(), true)?;
        let (exit, wall) = self.run_to_end(child)?;
        self.session.disable()?;
        if self.stop_signal.is_some() {
            return Ok(None);
        }
        if !self.ignore_failure {
            check(
                command,
                exit,
                "--show-output shows why, and -i measures it anyway",
            )?;
        }
        let totals = self.session.snapshot()?;
        let run = totals.since(&self.totals);
        if self.totals.events.is_empty() {
            let quantities = self.quantities[FIRST_EVENT..].iter_mut();
            quantities
                .zip(totals.events.iter())
                .for_each(|(q, event)| q.opened_as(event));
        }
        self.totals = totals;

        let mut values = Vec::from([wall, exit.user, exit.system].map(|time| time.as_secs_f64()));
        values.push(exit.max_rss_bytes as f64);
        for (index, quantity) in self.quantities[FIRST_EVENT..].iter().enumerate() {
            let count = run.rows.first().and_then(|row| row.counts[index]);
            let count = count.filter(|count| count.was_counted());
            let name = &quantity.name;
            if quantity.limit.is_some() {
                ensure!(
                    quantity.supported,
                    "this machine cannot count {name}, so its limit cannot be checked"
                );
                ensure!(
                    count.is_some(),
                    "{name} was not counted in a run, so its limit cannot be checked; count fewer events at once"
                );
            }
            values.push(count.map_or(f64::NAN, |count| count.value as f64 * quantity.resolution));
        }
        Ok(Some(values))
    }

    fn run_to_end(&mut self, mut child: Child) -> Result<(Exit, Duration)> {
        let start = Instant::now();
        child.release();
        loop {
            let mut signals = [PollFd::new(&self.signals, PollFlags::IN)];
            rustix::io::retry_on_intr(|| poll(&mut signals, None))
                .context("cannot wait for the command")?;
            let wall = start.elapsed();
            while let Some(signal) = self.signals.take_stop() {
                child.forward(signal);
                self.stop_signal = Some(signal.number);
            }
            if let Some(exit) = child.try_wait()? {
                return Ok((exit, wall));
            }
        }
    }

    /// Call it before reading the samples back, which makes this process larger.
    pub fn conditions(&self) -> Result<Conditions> {
        self.session.notices().iter().for_each(say);
        let losses = self.totals.losses.each().filter(|loss| loss.1 > 0);
        let mut warnings: Vec<_> = losses.map(|(_, n, what)| format!("{n} {what}")).collect();
        let counts = self.totals.rows.iter().flat_map(|row| &row.counts);
        for (count, event) in counts.zip(self.totals.events.iter()) {
            if let Some(share) = count
                .map(|count| count.running_share())
                .filter(|&s| s < 0.999)
            {
                let (name, percent) = (&event.name, 100.0 * share);
                warnings.push(format!(
                    "{name} was counted for {percent:.1}% of the time and is extrapolated"
                ));
            }
        }
        Ok(Conditions {
            quantities: self.quantities.clone(),
            memory_floor: size_before_exec()? as f64,
            warnings,
        })
    }
}

fn check(command: &Command, exit: Exit, advice: &str) -> Result<()> {
    if !exit.status.success() {
        let status = status_of(exit.status);
        bail!("'{}' failed with status {status}; {advice}", command.line);
    }
    Ok(())
}

/// The peak memory of a child whose `exec` fails.
fn size_before_exec() -> Result<u64> {
    let mut child = Workload::new(&["/"])?.hold()?;
    child.release();
    // The first wait reports the failure, and the second how the child ended.
    Ok(child.wait().or_else(|_| child.wait())?.max_rss_bytes)
}
