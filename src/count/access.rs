//! What this process may count, found out by trying, and the least that would allow more.

use std::io;

use perf_event_open_sys::bindings::{PERF_COUNT_SW_DUMMY, PERF_TYPE_SOFTWARE};
use rustix::thread::CapabilitySet;

use crate::event::Encoding;
use crate::host::privileges;
use crate::sys::perf::{Counter, Site, Start};

/// What a process may count. Each level includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    /// The user-mode work of one's own tasks.
    OwnTasksInUserMode,
    /// One's own tasks, also while they run in the kernel.
    OwnTasks,
    /// Whole CPUs and cgroups.
    WholeCpus,
}

pub(super) fn is_denial(cause: &io::Error) -> bool {
    cause.kind() == io::ErrorKind::PermissionDenied
}

impl Access {
    /// `None` if the kernel grants it. Otherwise the cause and the remedy, to follow the words
    /// "no permission to count this".
    pub fn obstacle(self) -> Option<String> {
        self.denial()?;
        // Levels below 2 would open the machine to all of its users, so they are never advised.
        const SYSCTL: &str = "run `sysctl kernel.perf_event_paranoid=2`";
        let level = privileges::paranoid_level().unwrap_or_default();
        let setting = format!("while kernel.perf_event_paranoid is {level}");
        let is_admin = privileges::has(CapabilitySet::SYS_ADMIN);
        let lacks_capability = self > Self::OwnTasksInUserMode
            && !is_admin
            && !privileges::has(CapabilitySet::PERFMON);
        let refuses_all = Self::OwnTasksInUserMode.denial();
        Some(match refuses_all.map(|cause| cause.raw_os_error()) {
            None if lacks_capability => format!("{setting}; run as root or with CAP_PERFMON"),
            None => "from a user namespace or under a security module; run outside it, with CAP_PERFMON".into(),
            // Levels above 2 come from a distribution's patch. On Debian, only CAP_SYS_ADMIN overrides
            // them.
            Some(Some(libc::EACCES)) if level > 2 && lacks_capability => {
                format!("{setting}; run as root, or {SYSCTL} and grant CAP_PERFMON")
            }
            Some(Some(libc::EACCES)) if level > 2 && !is_admin => {
                format!("{setting}; {SYSCTL}, or run as root")
            }
            Some(Some(libc::EACCES)) if level > 2 => {
                format!("from a user namespace {setting}; run outside it")
            }
            Some(_) => "in a sandbox that forbids perf_event_open; allow that system call, as container runtimes do for CAP_PERFMON".into(),
        })
    }

    /// Tests access by opening an event that counts nothing. Only a denial counts as a lack of access.
    fn denial(self) -> Option<io::Error> {
        let mut dummy = Encoding {
            type_: PERF_TYPE_SOFTWARE,
            config: [PERF_COUNT_SW_DUMMY.into(), 0, 0, 0],
            ..Encoding::default()
        };
        dummy.exclude.kernel = self == Self::OwnTasksInUserMode;
        let site = match self {
            Self::WholeCpus => Site::Cpu(rustix::thread::sched_getcpu() as u32),
            Self::OwnTasks | Self::OwnTasksInUserMode => Site::THIS_THREAD,
        };
        let failure = Counter::open(&dummy, site, Start::WhenEnabled, None).err();
        failure.filter(is_denial)
    }
}
