//! Descriptors on a command or on running tasks.

use std::collections::BTreeSet;

use super::bank::Bank;
use crate::count::parallel;
use crate::count::part::{Needs, Part};
use crate::count::sheet::{LineId, Sheet};
use crate::error::Result;
use crate::host::{privileges, process};
use crate::plan::{TaskSet, Tasks};
use crate::sys::perf::{Site, Start};

/// How often to start over when a process makes threads while it is being attached to.
const ATTACH_TRIES: usize = 5;
/// So many threads are worth a helper thread.
const BATCH: usize = 64;

pub(super) struct TaskCounters {
    tasks: Tasks,
    bank: Bank,
    /// The kernel will enable the counters, at the command's `exec`.
    starts_on_exec: bool,
}

impl TaskCounters {
    pub fn open(tasks: &Tasks, bank: Bank, sheet: &mut Sheet) -> Result<Self> {
        let mut this = Self {
            tasks: tasks.clone(),
            bank,
            starts_on_exec: false,
        };
        let mut threads = process::threads(&tasks.which)?;
        // A thread born meanwhile may or may not have inherited counters, and nothing tells
        // which. Opening more could count it twice, so start over.
        for tries_left in (0..ATTACH_TRIES).rev() {
            this.attach(&threads, Start::WhenEnabled, sheet)?;
            if !matches!(tasks.which, TaskSet::Processes(_)) {
                break;
            }
            let now = process::threads(&tasks.which).unwrap_or_default();
            let newcomers = now.difference(&threads).count();
            if newcomers == 0 {
                break;
            } else if tries_left == 0 {
                sheet.notices.push(format!(
                    "{newcomers} threads that started during the attach may not be counted; --bpf-counters misses none"
                ));
            } else {
                this.bank.retire(None, sheet);
                threads = now;
            }
        }
        Ok(this)
    }

    fn attach(&mut self, threads: &BTreeSet<u32>, start: Start, sheet: &mut Sheet) -> Result<()> {
        // Helper threads would look like newcomers in our own process.
        let alone = threads.len() <= BATCH || threads.contains(&std::process::id());
        let mut threads = threads.iter().copied();
        while (alone || !self.bank.is_settled())
            && let Some(tid) = threads.next()
        {
            let line = sheet.task_line(tid, self.tasks.per_thread);
            (self.bank).open_at(self.site(tid), start, line, sheet, |_| true)?;
        }
        self.attach_in_parallel(threads, start, sheet)
    }

    /// Each open interrupts the thread's CPU and waits for it. The bank must be settled.
    fn attach_in_parallel(
        &mut self,
        threads: impl Iterator<Item = u32>,
        start: Start,
        sheet: &mut Sheet,
    ) -> Result<()> {
        let threads: Vec<_> = threads
            .map(|tid| (tid, sheet.task_line(tid, self.tasks.per_thread)))
            .collect();
        if threads.is_empty() {
            return Ok(());
        }
        privileges::reserve_descriptors((threads.len() * self.bank.width()) as u64);
        let open = |&(tid, line): &(u32, LineId)| {
            (self.bank).open_settled(self.site(tid), start, line, |_| true)
        };
        let batches: Vec<_> = threads.chunks(BATCH).collect();
        let opened = parallel::map(&batches, |batch| {
            batch.iter().map(open).collect::<Result<Vec<_>>>()
        });
        for (batch, opened) in batches.into_iter().zip(opened) {
            for (&(tid, line), opened) in batch.iter().zip(opened?) {
                self.bank
                    .keep(opened, self.site(tid), line, sheet, |_| true)?;
            }
        }
        Ok(())
    }

    fn site(&self, tid: u32) -> Site<'static> {
        let inherit = self.tasks.inherit;
        Site::Task { tid, inherit }
    }
}

impl Part for TaskCounters {
    fn set_enabled(&mut self, enabled: bool, _: &mut Sheet) -> Result<()> {
        if std::mem::take(&mut self.starts_on_exec) && enabled {
            self.bank.expect_enabling();
            return Ok(());
        }
        self.bank.set_enabled(enabled)
    }

    fn read(&mut self, sheet: &mut Sheet) -> Result<()> {
        self.bank.read(sheet);
        Ok(())
    }

    fn watch_command(&mut self, pid: u32, enable: bool, sheet: &mut Sheet) -> Result<()> {
        if !matches!(self.tasks.which, TaskSet::Command) {
            return Ok(());
        }
        self.starts_on_exec = enable;
        let previous = self.bank.retire(None, sheet);
        let start = if enable {
            Start::OnExec
        } else {
            Start::WhenEnabled
        };
        self.attach(&[pid].into(), start, sheet)?;
        drop(previous);
        Ok(())
    }

    fn needs(&self) -> Result<Needs> {
        Ok(Needs::default())
    }
}
