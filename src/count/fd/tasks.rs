//! Descriptors on a command or on running tasks.

use std::collections::BTreeSet;

use super::bank::Bank;
use crate::count::part::{Needs, Part};
use crate::count::sheet::Sheet;
use crate::error::{ErrorKind, Result};
use crate::host::process;
use crate::plan::{TaskSet, Tasks};
use crate::sys::perf::{Site, Start};

/// How often to start over when a process makes threads while it is being attached to.
const ATTACH_TRIES: usize = 5;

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
        let inherit = self.tasks.inherit;
        for &tid in threads {
            let line = sheet.task_line(tid, self.tasks.per_thread);
            match (self.bank).open_at(Site::Task { tid, inherit }, start, line, sheet, |_| true) {
                // An exiting thread changes owner, and is refused before it is seen to be gone.
                Err(e) if e.kind() == ErrorKind::PermissionDenied && !process::exists(tid) => {}
                other => other?,
            }
        }
        Ok(())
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
