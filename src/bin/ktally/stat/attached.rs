//! Noticing that the tasks of `-p` or `-t` have all ended.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::event::PollFlags;
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use crate::process::wait::is_ready;
use ktally::plan::{Target, TaskSet, Tasks};

/// How often a task without a pidfd is looked at.
const CHECK_EVERY: Duration = Duration::from_millis(100);

/// All must end, so it is enough to wait for one at a time.
#[derive(Debug)]
pub(super) struct Attached {
    waiting: Vec<u32>,
    are_processes: bool,
    /// The pidfd of the last task in `waiting`. Threads have no pidfd before Linux 6.9.
    pidfd: Option<OwnedFd>,
}

impl Attached {
    pub fn of(target: &Target) -> Option<Self> {
        let Target::Tasks(Tasks { which, .. }) = target else {
            return None;
        };
        let (waiting, are_processes) = match which {
            TaskSet::Processes(ids) => (ids.clone(), true),
            TaskSet::Threads(ids) => (ids.clone(), false),
            TaskSet::Command | TaskSet::All => return None,
        };
        Some(Self {
            waiting,
            are_processes,
            pidfd: None,
        })
    }

    pub fn have_ended(&mut self) -> bool {
        while let Some(&id) = self.waiting.last() {
            if self.pidfd.is_none() && self.are_processes {
                let pid = Pid::from_raw(id as i32);
                self.pidfd = pid.and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok());
            }
            let ended = match &self.pidfd {
                Some(pidfd) => is_ready(pidfd, PollFlags::IN),
                None => is_gone(id),
            };
            if !ended {
                return false;
            }
            self.waiting.pop();
            self.pidfd = None;
        }
        true
    }

    /// Becomes readable when `have_ended` is worth asking again.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.pidfd.as_ref().map(AsFd::as_fd)
    }

    /// How long to wait before asking again, if there is no descriptor.
    pub fn patience(&self) -> Option<Duration> {
        self.pidfd.is_none().then_some(CHECK_EVERY)
    }
}

fn is_gone(id: u32) -> bool {
    let stat = std::fs::read(format!("/proc/{id}/stat")).unwrap_or_default();
    // The state follows the name, which may itself hold parentheses.
    let after_name = stat.rsplit(|&byte| byte == b')').next().unwrap_or_default();
    matches!(after_name, [] | [b' ', b'Z' | b'X', ..])
}
