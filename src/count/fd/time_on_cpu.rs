//! How long a task has run on one CPU.
//!
//! A task's counter for one CPU is enabled wherever the task runs, so it looks multiplexed. With this
//! time in place of its own, it is scaled only for the time that it really lacked a counter.

use std::io;

use super::hotplug_probe::unprivileged_dummy;
use crate::sys::perf::{Counter, Site, Start};

pub(super) struct TimeOnCpu(Counter);

impl TimeOnCpu {
    /// `None` unless `site` is a task on one CPU.
    pub fn open(site: Site<'_>, start: Start) -> io::Result<Option<Self>> {
        if !matches!(site, Site::Task { cpu: Some(_), .. }) {
            return Ok(None);
        }
        match Counter::open(&unprivileged_dummy(), site, start, None) {
            // The task has just exited, so its counters will never run.
            Err(cause) if cause.raw_os_error() == Some(libc::ESRCH) => Ok(None),
            opened => Ok(Some(Self(opened?))),
        }
    }

    pub fn counter(&self) -> &Counter {
        &self.0
    }

    pub fn nanoseconds(&self) -> Option<u64> {
        self.0.read().map(|[_, _, running]| running)
    }
}
