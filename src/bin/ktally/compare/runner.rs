//! Measures one run of a command.

use std::os::fd::{AsFd, OwnedFd};

use anyhow::{Result, anyhow, bail, ensure};
use rustix::event::PollFlags;

use super::commands::{Command, Commands};
use super::quantity::{FIRST_EVENT, Quantity, Selection};
use crate::exit::status_of;
use crate::process::signals::Signals;
use crate::process::wait;
use crate::process::workload::{Exit, Workload, cannot_run};
use crate::sys::spawner::{Run, Spawner};
use crate::wording::Worded;
use ktally::ErrorKind;
use ktally::Session;
use ktally::Snapshot;
use ktally::event::Event;
use ktally::plan::{Backend, Plan, Target, TaskSet, Tasks};

pub(super) struct Runner<'a> {
    commands: &'a Commands,
    quantities: Vec<Quantity>,
    ignore_failure: bool,
    signals: Signals,
    spawner: Spawner,
    prepare: Option<(&'a Command, Workload)>,
    session: Session,
    /// Never enabled, and not inherited. If a child inherited all of its parent's counters, the kernel
    /// could swap the two sets, and the child's `exec` would then clear the parent's "enable on exec"
    /// flag. A counter that is not inherited prevents the swap.
    _uninherited: Session,
    totals: Snapshot,
    stop_signal: Option<i32>,
    /// The first command that left a process running.
    left_strays: Option<&'a Command>,
    warnings: Vec<String>,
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
        let mut programs: Vec<_> = commands.measured.iter().map(|c| &c.argv[..]).collect();
        let never_starts = [c"/".to_owned()];
        programs.push(&never_starts);
        let spawner = Spawner::start(&programs, &commands.stdio).map_err(spawner_failed)?;
        let prepare = commands.prepare.as_ref().map(|prepare| {
            let [input, output, error] = commands.stdio.each_ref().map(OwnedFd::try_clone);
            let stdio = Some([input?, output?, error?]);
            anyhow::Ok((prepare, Workload::with_stdio(prepare.argv.clone(), stdio)?))
        });
        let prepare = prepare.transpose()?;
        let signals = Signals::catch()?;
        // Opened once: each run inherits the counters, and its `exec` enables them.
        let (mut selection, mut warnings) = (selection, Vec::new());
        let session = match open(selection.events.clone(), &spawner, true) {
            Err(error)
                if error.kind() == ErrorKind::PermissionDenied && selection.drop_events() =>
            {
                warnings.push(format!("no events were counted: {}", error.worded()));
                open(Vec::new(), &spawner, true)?
            }
            opened => opened?,
        };
        Ok(Self {
            _uninherited: open(selection.events, &spawner, false)?,
            spawner,
            prepare,
            commands,
            quantities: selection.quantities,
            ignore_failure,
            signals,
            session,
            totals: Snapshot::default(),
            stop_signal: None,
            left_strays: None,
            warnings,
        })
    }

    pub fn quantities(&self) -> usize {
        self.quantities.len()
    }

    /// The exit status for the signal that asked us to stop.
    pub fn stopped_by(&self) -> Option<u8> {
        self.stop_signal.map(|number| 128 + number as u8)
    }

    /// Gives a value for each quantity, NaN if it was not counted; or `None` if asked to stop.
    pub fn run(&mut self, command: usize) -> Result<Option<Vec<f64>>> {
        self.run_prepare()?;
        if self.stop_signal.is_some() {
            return Ok(None);
        }
        let Run {
            exit,
            wall,
            failure,
            has_strays,
        } = self.spawn(command)?;
        let command = &self.commands.measured[command];
        if self.stop_signal.is_some() {
            return Ok(None);
        }
        if let Some(cause) = failure {
            return Err(cannot_run(&command.argv[0].to_bytes().into(), &cause));
        }
        if !self.ignore_failure {
            check(
                command,
                exit,
                "--show-output shows why, and -i measures it anyway",
            )?;
        }
        if has_strays {
            // The processes that are left have inherited the counters. Only opening new ones stops
            // counting them.
            self.left_strays.get_or_insert(command);
            self.session.disable()?;
            self.session.watch_command(self.spawner.pid(), true)?;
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

    fn run_prepare(&mut self) -> Result<()> {
        let Some((command, workload)) = &self.prepare else {
            return Ok(());
        };
        let exit = workload.run(&self.signals, &mut self.stop_signal)?;
        match self.stop_signal {
            Some(_) => Ok(()),
            None => check(command, exit, "--show-output shows why"),
        }
    }

    fn spawn(&mut self, program: usize) -> Result<Run> {
        self.spawner.request(program).map_err(spawner_failed)?;
        loop {
            wait::until([self.signals.as_fd(), self.spawner.as_fd()], None)?;
            while let Some(signal) = self.signals.take_stop() {
                self.spawner.forward(signal.number);
                self.stop_signal.get_or_insert(signal.number);
            }
            if wait::is_ready(&self.spawner, PollFlags::IN) {
                return self.spawner.reply().map_err(spawner_failed);
            }
        }
    }

    pub fn conditions(&mut self) -> Result<Conditions> {
        let mut warnings = std::mem::take(&mut self.warnings);
        warnings.extend(self.session.warnings().iter().map(Worded::worded));
        warnings.extend(self.totals.losses.iter().map(|loss| loss.worded()));
        warnings.extend(self.left_strays.map(|command| {
            format!(
                "'{}' left a process running, which was counted only until the command ended and may have slowed later runs",
                command.line
            )
        }));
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
            memory_floor: self.spawn(self.commands.measured.len())?.exit.max_rss_bytes as f64,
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

fn open(events: Vec<Event>, spawner: &Spawner, inherit: bool) -> ktally::Result<Session> {
    let mut session = Session::open(Plan {
        events,
        target: Target::Tasks(Tasks {
            which: TaskSet::Command,
            inherit,
            per_thread: false,
        }),
        backend: Backend::Descriptors,
        ..Plan::default()
    })?;
    session.watch_command(spawner.pid(), inherit)?;
    Ok(session)
}

/// `cause` goes into the text and not into the error chain, where a broken pipe would be taken for a
/// closed output and end the process with status 0.
fn spawner_failed(cause: std::io::Error) -> anyhow::Error {
    anyhow!("cannot start the commands; are there too many processes? ({cause})")
}
