//! Descriptors on a command or on running tasks.

use std::collections::BTreeSet;

use super::counter_set::CounterSet;
use crate::count::parallel;
use crate::count::part::{Needs, Part};
use crate::count::totals::{LineId, Totals};
use crate::host::{privileges, process};
use crate::model::error::Result;
use crate::model::plan::{TaskSet, Tasks};
use crate::model::warning::Warning;
use crate::sys::perf::{Site, Start};

/// How often to start over when a process makes threads while it is being attached to.
const ATTACH_TRIES: usize = 5;
/// The number of counted threads for which it pays to start a helper thread.
const BATCH: usize = 64;

pub(super) struct TaskCounters {
    tasks: Tasks,
    counters: CounterSet,
    /// The kernel will enable the counters, at the command's `exec`.
    starts_on_exec: bool,
}

impl TaskCounters {
    pub fn open(tasks: &Tasks, counters: CounterSet, totals: &mut Totals) -> Result<Self> {
        let mut this = Self {
            tasks: tasks.clone(),
            counters,
            starts_on_exec: false,
        };
        let mut threads = process::threads(&tasks.which)?;
        // A thread that started meanwhile may or may not have inherited the counters, and there is no
        // way to tell. Opening counters on it could count it twice, so start over.
        for tries_left in (0..ATTACH_TRIES).rev() {
            this.attach(&threads, Start::WhenEnabled, totals)?;
            if !matches!(tasks.which, TaskSet::Processes(_)) {
                break;
            }
            let now = process::threads(&tasks.which).unwrap_or_default();
            let newcomers = now.difference(&threads).count();
            if newcomers == 0 {
                break;
            } else if tries_left == 0 {
                totals.warn(Warning::ThreadsMissed { count: newcomers });
            } else {
                this.counters.retire(None, totals);
                threads = now;
            }
        }
        Ok(this)
    }

    fn attach(&mut self, threads: &BTreeSet<u32>, start: Start, totals: &mut Totals) -> Result<()> {
        // When attaching to our own process, helper threads would be taken for threads that started
        // meanwhile.
        let alone = threads.len() <= BATCH || threads.contains(&std::process::id());
        let mut threads = threads.iter().copied();
        while (alone || !self.counters.is_settled())
            && let Some(tid) = threads.next()
        {
            let line = totals.task_line(tid, self.tasks.per_thread);
            (self.counters).open_at(self.site(tid), start, line, totals, |_| true)?;
        }
        self.attach_in_parallel(threads, start, totals)
    }

    /// Each open interrupts the thread's CPU and waits for it. The set must be settled.
    fn attach_in_parallel(
        &mut self,
        threads: impl Iterator<Item = u32>,
        start: Start,
        totals: &mut Totals,
    ) -> Result<()> {
        let threads: Vec<_> = threads
            .map(|tid| (tid, totals.task_line(tid, self.tasks.per_thread)))
            .collect();
        if threads.is_empty() {
            return Ok(());
        }
        privileges::reserve_descriptors((threads.len() * self.counters.width()) as u64);
        let open = |&(tid, line): &(u32, LineId)| {
            (self.counters).open_settled(self.site(tid), start, line, |_| true)
        };
        let batches: Vec<_> = threads.chunks(BATCH).collect();
        let opened = parallel::map(&batches, |batch| {
            batch.iter().map(open).collect::<Result<Vec<_>>>()
        });
        for (batch, opened) in batches.into_iter().zip(opened) {
            for (&(tid, line), opened) in batch.iter().zip(opened?) {
                self.counters
                    .keep(opened, self.site(tid), line, totals, |_| true)?;
            }
        }
        Ok(())
    }

    fn site(&self, tid: u32) -> Site<'static> {
        let inherit = self.tasks.inherit;
        Site::Task {
            tid,
            inherit,
            cpu: None,
        }
    }
}

impl Part for TaskCounters {
    fn set_enabled(&mut self, enabled: bool, _: &mut Totals) -> Result<()> {
        if std::mem::take(&mut self.starts_on_exec) && enabled {
            self.counters.expect_enabling();
            return Ok(());
        }
        self.counters.set_enabled(enabled)
    }

    fn read(&mut self, totals: &mut Totals) -> Result<()> {
        self.counters.read(totals);
        Ok(())
    }

    fn watch_command(&mut self, pid: u32, enable: bool, totals: &mut Totals) -> Result<()> {
        if !matches!(self.tasks.which, TaskSet::Command) {
            return Ok(());
        }
        self.starts_on_exec = enable;
        let previous = self.counters.retire(None, totals);
        let start = if enable {
            Start::OnExec
        } else {
            Start::WhenEnabled
        };
        self.attach(&[pid].into(), start, totals)?;
        drop(previous);
        Ok(())
    }

    fn needs(&self) -> Result<Needs> {
        Ok(Needs::default())
    }
}
