//! Measures one run of a command.

use std::io;
use std::os::fd::AsFd;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use rustix::event::PollFlags;

use super::args::Args;
use super::commands::{Command, Commands};
use super::hooks::Hooks;
use super::pressure::Pressure;
use super::quantity::{Origin, Quantity, Selection};
use super::samples::{Conditions, Sample};
use super::streams::Output;
use crate::exit::status_of;
use crate::process::wait;
use crate::process::workload::cannot_run;
use crate::sys::spawner::{Launch, Run, Sink, Spawner};
use crate::wording::Worded;
use ktally::ErrorKind;
use ktally::Session;
use ktally::Snapshot;
use ktally::event::Event;
use ktally::plan::{Plan, Target, TaskSet, Tasks};

/// More CPU time than a start and an exit take, in which no event counts.
const UNCOUNTED: Duration = Duration::from_millis(50);

pub(super) struct Runner<'a> {
    args: &'a Args,
    commands: &'a Commands,
    selection: Selection,
    hooks: Hooks<'a>,
    spawner: Spawner,
    session: Session,
    /// Never enabled, and not inherited. If a child inherited all of its parent's counters, the kernel
    /// could swap the two sets, and the child's `exec` would then clear the parent's "enable on exec"
    /// flag. A counter that is not inherited prevents the swap.
    _uninherited: Session,
    totals: Snapshot,
    pressure_at_start: Option<Pressure>,
    /// For each command, with its warm-up.
    tallies: Vec<Tally>,
    /// The first command that left a process running.
    left_strays: Option<&'a Command>,
    warnings: Vec<String>,
}

#[derive(Clone, Copy, Default)]
struct Tally {
    runs: usize,
    failures: usize,
    /// The runs in which most of the CPU time passed without counters.
    escapes: usize,
}

impl<'a> Runner<'a> {
    pub fn new(args: &'a Args, commands: &'a Commands, mut selection: Selection) -> Result<Self> {
        let (mut piped, pipe) = io::pipe().context("cannot make a pipe")?;
        let launch = |command: &'a Command| Launch {
            argv: &command.argv,
            input: command.redirections.input.as_deref(),
            output: match &command.redirections.output {
                Output::Usual => None,
                Output::Pipe => Some(Sink::Descriptor(pipe.as_fd())),
                Output::File(path) => Some(Sink::File(path)),
            },
        };
        let mut programs: Vec<_> = commands.measured.iter().map(launch).collect();
        let never_starts = [c"/".to_owned()];
        programs.push(Launch {
            argv: &never_starts,
            ..Launch::default()
        });
        let spawner = Spawner::start(&programs, &commands.stdio, args.running.timeout);
        let spawner = spawner.map_err(spawner_failed)?;
        let hooks = Hooks::new(commands)?;
        if (commands.measured.iter()).any(|command| command.redirections.output == Output::Pipe) {
            let discard = move || io::copy(&mut piped, &mut io::sink());
            (std::thread::Builder::new().spawn(discard)).map_err(spawner_failed)?;
        }

        // Opened once: each run inherits the counters, and its `exec` enables them.
        let mut warnings = commands.warnings.clone();
        let mut session = match open(selection.to_open(), &spawner, true) {
            Err(error)
                if error.kind() == ErrorKind::PermissionDenied && selection.drop_events() =>
            {
                warnings.push(format!("no events were counted: {}", error.worded()));
                open(Vec::new(), &spawner, true)?
            }
            opened => opened?,
        };
        let totals = session.snapshot()?;
        selection.opened_as(&totals.events)?;
        let mut by_descriptors = selection.to_open();
        by_descriptors.retain(|event| !event.needs_bpf);
        Ok(Self {
            _uninherited: open(by_descriptors, &spawner, false)?,
            args,
            commands,
            selection,
            hooks,
            spawner,
            session,
            totals,
            pressure_at_start: Pressure::now(),
            tallies: vec![Tally::default(); commands.measured.len()],
            left_strays: None,
            warnings,
        })
    }

    pub fn quantities(&self) -> &[Quantity] {
        &self.selection.quantities
    }

    /// The exit status for the signal that asked us to stop.
    pub fn stopped_by(&self) -> Option<u8> {
        self.hooks.stop_signal.map(|number| 128 + number as u8)
    }

    pub fn clean_up(&mut self) -> Result<()> {
        self.hooks.clean_up()
    }

    /// Runs a command with its hooks. Gives `None` if asked to stop.
    pub fn run(&mut self, index: usize) -> Result<Option<Sample>> {
        if self.hooks.set_up(&self.commands.measured[index])? && self.commands.setups_differ() {
            for _ in 0..self.args.length.warmup {
                if self.run_prepared(index)?.is_none() {
                    break;
                }
            }
        }
        self.run_prepared(index)
    }

    fn run_prepared(&mut self, index: usize) -> Result<Option<Sample>> {
        let command = &self.commands.measured[index];
        if self.stopped_by().is_some() {
            return Ok(None);
        }
        self.hooks.run(command.prepare.as_ref())?;
        let sample = match self.stopped_by() {
            Some(_) => Ok(None),
            None => self.measure(index),
        };
        // Also after a failure, since it may have to stop what the preparation started.
        let concluded = self.hooks.run(command.conclude.as_ref());
        sample.and_then(|sample| concluded.map(|()| sample))
    }

    fn measure(&mut self, index: usize) -> Result<Option<Sample>> {
        let command = &self.commands.measured[index];
        command.redirections.make_ready()?;
        let run = self.spawn(index)?;
        if self.stopped_by().is_some() {
            return Ok(None);
        }
        self.check(index, &run)?;
        if run.has_strays {
            // The processes that are left have inherited the counters. Only opening new ones stops
            // counting them.
            self.left_strays.get_or_insert(command);
            self.session.disable()?;
            self.session.watch_command(self.spawner.pid(), true)?;
        }
        let totals = self.session.snapshot()?;
        let counted = totals.since(&self.totals);
        self.totals = totals;

        let counts = counted.rows.first().map_or(&[][..], |row| &row.counts);
        let times = [run.wall, run.exit.user, run.exit.system];
        let cpu_time = run.exit.user + run.exit.system;
        if let Some(seen) = counts.iter().flatten().map(|count| count.enabled).max() {
            let escaped = cpu_time > 2 * Duration::from_nanos(seen) + UNCOUNTED;
            self.tallies[index].escapes += usize::from(escaped);
        }
        let values = self.selection.values(times, run.exit.max_rss_bytes, counts);
        for (quantity, value) in self.quantities().iter().zip(&values) {
            let advice = match quantity.origin {
                Origin::Metric(_) => {
                    "check that its events can be counted, and that it does not divide by zero"
                }
                _ => "count fewer events at once",
            };
            ensure!(
                quantity.limits.is_empty() || !value.is_nan(),
                "{} was not counted in a run, so its limit cannot be checked; {advice}",
                quantity.name
            );
        }
        let thread = run.first_thread;
        let (wait, covered) = match self.selection.whole_wait(&values) {
            Some(wait) => (wait, cpu_time),
            None if thread.ran.is_zero() && thread.waited.is_zero() => (f64::NAN, thread.ran),
            None => (thread.waited.as_secs_f64(), thread.ran),
        };
        Ok(Some(Sample {
            values,
            wait,
            covered: covered.as_secs_f64(),
        }))
    }

    /// Fails if the run is no measurement of the command.
    fn check(&mut self, index: usize, run: &Run) -> Result<()> {
        let (command, tally) = (&self.commands.measured[index], &mut self.tallies[index]);
        if let Some(cause) = &run.failure {
            return Err(cannot_run(&command.argv[0].to_bytes().into(), cause));
        }
        tally.runs += 1;
        let (line, number, status) = (&command.line, tally.runs, status_of(run.exit.status));
        ensure!(
            !run.timed_out,
            "'{line}' was killed in its run {number}, which took longer than --timeout allows"
        );
        let ignored = self.args.running.ignore_failure.as_ref();
        ensure!(
            status == 0 || ignored.is_some_and(|statuses| statuses.0.contains(&status)),
            "'{line}' failed with status {status} in its run {number}; --show-output shows why, and -i measures it anyway"
        );
        tally.failures += usize::from(status != 0);
        Ok(())
    }

    fn spawn(&mut self, program: usize) -> Result<Run> {
        self.spawner.request(program).map_err(spawner_failed)?;
        loop {
            wait::until([self.hooks.signals.as_fd(), self.spawner.as_fd()], None)?;
            while let Some(signal) = self.hooks.signals.take_stop() {
                self.spawner.forward(signal.number);
                self.hooks.stop_signal.get_or_insert(signal.number);
            }
            if wait::is_ready(&self.spawner, PollFlags::IN) {
                return self.spawner.reply().map_err(spawner_failed);
            }
        }
    }

    pub fn conditions(&mut self) -> Result<Conditions> {
        let mut warnings = self.warnings.clone();
        warnings.extend(self.session.warnings().iter().map(Worded::worded));
        warnings.extend(self.totals.losses.iter().map(|loss| loss.worded()));
        warnings.extend(self.left_strays.map(|command| {
            format!(
                "'{}' left a process running, which was counted only until the command ended and may have slowed later runs",
                command.line
            )
        }));
        if self.commands.setups_differ() {
            warnings.push("the setups differ, so each was run again, with the warm-up, whenever its command's turn came".into());
        }
        let mut is_all_incomplete = !self.totals.losses.is_empty();
        for (command, tally) in self.commands.measured.iter().zip(&self.tallies) {
            let (line, Tally { runs, failures, .. }) = (&command.line, tally);
            if *failures > 0 {
                warnings.push(format!(
                    "'{line}' failed in {failures} of its {runs} runs, counting the warm-up"
                ));
            }
            // In a single run, a virtual machine may have been paused at the wrong moment.
            if 2 * tally.escapes > *runs {
                is_all_incomplete = true;
                warnings.push(format!(
                    "the events miss most of what '{line}' did; the kernel stops counting in a program that gains privileges, such as sudo, so run ktally as root"
                ));
            }
        }
        let mut extrapolated = Vec::new();
        let counts = self.totals.rows.iter().flat_map(|row| &row.counts);
        for (index, (count, event)) in counts.zip(self.totals.events.iter()).enumerate() {
            let share = count.map_or(1.0, |count| count.running_share());
            if share < 0.999 {
                let (name, percent) = (&event.name, 100.0 * share);
                extrapolated.push(index);
                warnings.push(format!(
                    "{name} was counted for {percent:.1}% of the time and is extrapolated; to avoid that, count fewer events at once"
                ));
            }
        }
        let mut quantities = self.quantities().to_vec();
        for quantity in &mut quantities {
            quantity.is_incomplete =
                (quantity.events.iter()).any(|at| is_all_incomplete || extrapolated.contains(at));
        }
        Ok(Conditions {
            cpu_pressure: self.pressure_at_start.and_then(Pressure::share_since),
            quantities,
            memory_floor: self.spawn(self.commands.measured.len())?.exit.max_rss_bytes as f64,
            warnings,
        })
    }
}

fn open(events: Vec<Event>, spawner: &Spawner, inherit: bool) -> ktally::Result<Session> {
    let mut session = Session::open(Plan {
        events,
        target: Target::Tasks(Tasks {
            which: TaskSet::Command,
            inherit,
            per_thread: false,
        }),
        ..Plan::default()
    })?;
    session.watch_command(spawner.pid(), inherit)?;
    Ok(session)
}

fn spawner_failed(cause: std::io::Error) -> anyhow::Error {
    anyhow!("cannot start the commands; are there too many processes? ({cause})")
}
