//! One test, for each way of telling ktally whom to count.

use std::sync::atomic::{AtomicU32, Ordering};

use super::{Backend, GETPPID, Need, Scratch, Stat};

#[derive(Clone, Copy, Debug)]
pub enum Scope {
    Command,
    Cpus,
    Cgroup,
}

impl Scope {
    pub const ALL: [Self; 3] = [Self::Command, Self::Cpus, Self::Cgroup];

    pub(super) fn name_and_need(self) -> (&'static str, Need) {
        match self {
            Self::Command => ("command", Need::Root),
            Self::Cpus => ("cpus", Need::Root),
            Self::Cgroup => ("cgroup", Need::Cgroups),
        }
    }
}

/// Makes runs that count their own workload and nothing else, in one row for each event.
#[derive(Debug)]
pub struct Target {
    pub options: String,
    /// Other programs make the same calls, so whole CPUs are filtered by the workload's name.
    filter: String,
    /// The steps with which a workload comes into view.
    pub entry: String,
    _cgroup: Option<Scratch>,
}

impl Target {
    pub fn new(backend: Backend, scope: Scope) -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let mut target = Self {
            options: backend.flag().into(),
            filter: String::new(),
            entry: String::new(),
            _cgroup: None,
        };
        match scope {
            Scope::Command => {}
            Scope::Cpus => {
                let serial = NEXT.fetch_add(1, Ordering::Relaxed);
                let name = format!("kt{}x{serial}", std::process::id());
                target.options += " -a";
                target.filter = format!("--filter 'comm==\"{name}\"'");
                target.entry = format!("name {name}");
            }
            Scope::Cgroup => {
                let cgroup = Scratch::new();
                target.options += &format!(" -a --for-each-cgroup {}", cgroup.name);
                target.entry = format!("join {}", *cgroup);
                target._cgroup = Some(cgroup);
            }
        }
        target
    }

    pub fn stat(&self, options: &str) -> Stat {
        Stat::new(&self.options).with(options).entering(&self.entry)
    }

    /// Counts the workload's `calls`.
    pub fn calls(&self) -> Stat {
        self.stat(&format!("-e {GETPPID} {}", self.filter))
    }
}
