//! One run: from releasing the command to the last reading.

use std::ffi::c_int;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use rustix::process::Signal;

use super::attached::Attached;
use super::clock::{Alarm, Clock};
use super::control::{Command, Control};
use super::counters::Counters;
use super::reporter::Reporter;
use super::schedule::{Schedule, Start};
use crate::exit::is_closed_pipe;
use crate::process::signals::Signals;
use crate::process::wait;
use crate::process::workload::{Child, Exit, Workload, take_stops};
use crate::wording::LossLog;
use ktally::Name;
use ktally::{EventInfo, Row, Snapshot};

/// The state that all runs share.
pub(super) struct Runner {
    pub schedule: Schedule,
    pub counters: Counters,
    pub reporter: Reporter,
    pub losses: LossLog,
    pub control: Control,
    pub signals: Signals,
    /// The command is the target, and does not only set the duration.
    pub counts_command: bool,
    /// Totals are wanted, and not only intervals.
    pub prints_totals: bool,
    /// The tasks whose end ends a run; `None` if there is a command.
    pub attached: Option<Attached>,
    /// The first signal that asked us to stop.
    pub stopped_by: Option<c_int>,
}

pub(super) struct Outcome {
    /// What this run counted.
    pub counted: Snapshot,
    pub exit: Option<Exit>,
}

impl Runner {
    pub fn run(&mut self, workload: Option<&Workload>) -> Result<Outcome> {
        let mut child = workload.map(Workload::hold).transpose()?;
        let outcome = self.count(child.as_mut());
        // If the reader has closed the pipe, as `head` does, the command is left running.
        if let (Err(error), Some(child)) = (&outcome, &child)
            && !is_closed_pipe(error)
        {
            child.signal(Signal::TERM);
        }
        outcome
    }

    fn count(&mut self, mut child: Option<&mut Child>) -> Result<Outcome> {
        let mut baseline = self.counters.snapshot()?;
        // Rows of zeros need no baseline, since a row that is missing from it counts from zero.
        baseline.rows.retain(Row::has_counts);
        baseline.rows.shrink_to_fit();
        self.pass_frames_on();
        if let Some(containers) = &mut self.reporter.containers {
            containers.start_run();
        }
        let at_once = self.schedule.start == Start::AtOnce;
        if !at_once {
            self.reporter.messages.status("Events disabled");
        }
        self.counters
            .start(child.as_ref().map(|child| child.pid()), at_once)?;
        self.counters.tell_notices(self.reporter.messages);
        let clock = Clock::start(self.schedule, Instant::now());
        if let Some(child) = &mut child {
            child.release();
            if !at_once || self.control.descriptor().is_some() {
                child.wait_for_exec()?;
            }
        }
        let mut run = Run {
            runner: self,
            child,
            clock,
            printed: None,
            baseline,
            intervals: 0,
        };
        let (totals, exit) = run.until_the_end()?;
        let (losses, counted) = (totals.losses, totals.minus(&run.baseline));
        self.reporter.messages.warn_all(&self.losses.note(losses));
        self.pass_frames_on();
        Ok(Outcome { counted, exit })
    }

    fn pass_frames_on(&mut self) {
        if let Some(containers) = &mut self.reporter.containers {
            (self.counters.take_frames().iter()).for_each(|frame| containers.add(frame));
        }
    }

    pub fn take_signals(&mut self, child: Option<&Child>) {
        take_stops(&self.signals, child, &mut self.stopped_by);
    }
}

struct Run<'a> {
    runner: &'a mut Runner,
    child: Option<&'a mut Child>,
    clock: Clock,
    baseline: Snapshot,
    /// The totals at the end of the last interval.
    printed: Option<Snapshot>,
    intervals: u64,
}

impl Run<'_> {
    /// Gives the session's totals at the end, and how the command ended.
    fn until_the_end(&mut self) -> Result<(Snapshot, Option<Exit>)> {
        let exit = loop {
            self.runner.counters.forget_ended()?;
            self.runner.pass_frames_on();
            self.wait()?;
            self.runner.take_signals(self.child.as_deref());
            if let Some(command) = self.runner.control.next_command() {
                self.obey(command)?;
            }
            if let Some(child) = &mut self.child {
                if let Some(exit) = child.try_wait()? {
                    break Some(exit);
                }
            } else if self.runner.stopped_by.is_some()
                || self
                    .runner
                    .attached
                    .as_mut()
                    .is_some_and(Attached::have_ended)
            {
                break None;
            }
            match (self.clock.take_alarm(Instant::now()), &self.child) {
                (None, _) => {}
                (Some(Alarm::DelayOver), _) => self.end_delay()?,
                (Some(Alarm::Timeout), Some(child)) => child.signal(Signal::TERM),
                (Some(Alarm::Timeout), None) => break None,
                (Some(Alarm::Interval), _) => {
                    self.intervals += 1;
                    if Some(self.intervals) == self.runner.schedule.interval_count {
                        return self.stop_early();
                    }
                    let now = Instant::now();
                    let totals = self.runner.counters.snapshot()?;
                    self.print_interval(totals, now)?;
                }
            }
        };
        Ok((self.stop(exit)?, exit))
    }

    fn wait(&mut self) -> Result<()> {
        let runner = &mut *self.runner;
        if runner.attached.as_mut().is_some_and(Attached::have_ended) {
            return Ok(());
        }
        let attached = runner.attached.as_ref();
        let readable = [
            Some(runner.signals.as_fd()),
            runner.control.descriptor(),
            attached.and_then(Attached::descriptor),
        ];
        let next_look = attached
            .and_then(Attached::patience)
            .map(|patience| Instant::now() + patience);
        let deadlines = [self.clock.deadline(), next_look, runner.counters.next_check];
        wait::until(
            readable.into_iter().flatten(),
            deadlines.into_iter().flatten().min(),
        )
    }

    fn stop(&mut self, exit: Option<Exit>) -> Result<Snapshot> {
        let now = Instant::now();
        let totals = self
            .runner
            .counters
            .stop(exit.map(|exit| (exit.user, exit.system)))?;
        if self.runner.schedule.interval.is_some() {
            match self.print_interval(totals.clone(), now) {
                // The command's status is still worth having.
                Err(error) if exit.is_some() && is_closed_pipe(&error) => {}
                other => other?,
            }
        }
        Ok(totals)
    }

    /// Counting is over, but the command runs to its own end.
    fn stop_early(&mut self) -> Result<(Snapshot, Option<Exit>)> {
        let totals = self.stop(None)?;
        let Runner {
            signals,
            stopped_by,
            ..
        } = self.runner;
        let exit = self
            .child
            .as_mut()
            .map(|child| child.wait(signals, stopped_by));
        Ok((totals, exit.transpose()?))
    }

    fn end_delay(&mut self) -> Result<()> {
        self.runner.counters.start(None, true)?;
        self.clock.restart(Instant::now());
        self.runner.reporter.messages.status("Events enabled");
        Ok(())
    }

    fn print_interval(&mut self, totals: Snapshot, end: Instant) -> Result<()> {
        self.runner.pass_frames_on();
        let counted = totals.since(self.printed.as_ref().unwrap_or(&self.baseline));
        self.runner
            .reporter
            .interval(&counted, self.clock.time(end))?;
        let lost = self.runner.losses.note(totals.losses);
        self.runner.reporter.messages.warn_all(&lost);
        self.printed = Some(totals);
        Ok(())
    }

    fn obey(&mut self, command: Command) -> Result<()> {
        let messages = self.runner.reporter.messages;
        let now = Instant::now();
        let mut totals = None;
        match command {
            Command::Ping => {}
            Command::Malformed => messages.status("failed: wrong command"),
            Command::ListEvents => {
                for event in &*self.event_names()? {
                    messages.status(Name::from(event.name.as_str()));
                }
            }
            Command::Switch { on, event } => totals = self.switch(event, on)?,
        }
        self.runner.control.acknowledge();
        match totals {
            // A control command ends the delay.
            Some(_) if self.clock.is_delaying() => self.clock.restart(now),
            Some(totals) if self.runner.schedule.interval.is_some() => {
                self.print_interval(totals, now)?
            }
            _ => {}
        }
        Ok(())
    }

    /// Gives the totals at the moment of the switch, unless there is no such event.
    fn switch(&mut self, event: Option<Name>, on: bool) -> Result<Option<Snapshot>> {
        let messages = self.runner.reporter.messages;
        let state = if on { "enabled" } else { "disabled" };
        let Some(name) = event else {
            let totals = self.runner.counters.switch(None, on)?;
            messages.status(format_args!("Events {state}"));
            return Ok(Some(totals));
        };
        let events = self.event_names()?;
        let chosen = self.runner.counters.find(&name, &events);
        if !chosen.contains(&true) {
            messages.status(format_args!("failed: can't find '{name}' event"));
            return Ok(None);
        }
        let totals = self.runner.counters.switch(Some(&chosen), on)?;
        messages.status(format_args!("Event {name} {state}"));
        Ok(Some(totals))
    }

    /// The events as they are printed. Only when a command is counted can they change after the
    /// baseline. In other runs, avoid a snapshot: it would drop the rows of ended cgroups unprinted.
    fn event_names(&mut self) -> Result<Arc<[EventInfo]>> {
        if self.runner.counts_command {
            return Ok(self.runner.counters.snapshot()?.events);
        }
        Ok(Arc::clone(&self.baseline.events))
    }
}
