//! The library's way to say what to count.

use std::path::PathBuf;

use crate::count::{Session, Silence};
use crate::event::{Catalog, Options, sum_kinds_of_core};
use crate::host::cpus::{CpuSet, MAX_CPUS};
use crate::model::error::{Error, ErrorKind, Result};
use crate::model::name::Name;
use crate::model::plan::{
    Backend, Cgroups, CpuRows, DEFAULT_MAX_CGROUPS, MaxOverhead, Plan, Selection, Target, TaskSet,
    Tasks,
};
use crate::model::waits::WaitDetail;

/// Describes a [`Session`]. Unless told otherwise it counts perf's default events on all CPUs.
///
/// Of the methods that choose whom to count, from [`cgroups`](Self::cgroups) to
/// [`this_thread`](Self::this_thread), the last one called wins.
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    events: Vec<String>,
    whom: Whom,
    cpus: Option<Vec<u32>>,
    backend: Backend,
    per_cpu: bool,
    per_thread: bool,
    inherit: bool,
    cgroup_root: Option<PathBuf>,
    max_cgroups: u32,
    max_processes: Option<u32>,
    forget_ended: bool,
    max_overhead: f64,
    waits: WaitDetail,
}

#[derive(Clone, Debug)]
enum Whom {
    Machine,
    Cgroups(Selection),
    Tasks(TaskSet),
}

impl Session {
    /// Starts to describe a session.
    pub fn builder() -> Builder {
        Builder {
            events: Vec::new(),
            whom: Whom::Machine,
            cpus: None,
            backend: Backend::Auto,
            per_cpu: false,
            per_thread: false,
            inherit: true,
            cgroup_root: None,
            max_cgroups: DEFAULT_MAX_CGROUPS,
            max_processes: None,
            forget_ended: false,
            max_overhead: 100.0,
            waits: WaitDetail::Off,
        }
    }
}

impl Builder {
    /// Adds events in the syntax of `perf stat -e`, such as `cycles,instructions:u`.
    ///
    /// On a hybrid CPU, `cycles` is the sum over the kinds of core; `cpu_core/cycles/` names one kind.
    pub fn events(mut self, list: impl Into<String>) -> Self {
        self.events.push(list.into());
        self
    }

    /// Counts each of these cgroups with its descendants. Paths start at the root of the cgroup
    /// tree, and need not exist yet.
    pub fn cgroups(self, paths: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        self.count(Whom::Cgroups(Selection::Names(names(paths))))
    }

    /// Counts each cgroup whose path matches one of these POSIX basic regular expressions, with its
    /// descendants. With BPF that includes cgroups made later.
    pub fn cgroups_matching(self, patterns: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        self.count(Whom::Cgroups(Selection::Patterns(names(patterns))))
    }

    /// Counts every cgroup without its descendants, and idle time apart, so that the rows add up to
    /// the machine. This needs BPF.
    pub fn every_cgroup(self) -> Self {
        self.count(Whom::Cgroups(Selection::Partition))
    }

    /// Counts all threads of these processes.
    pub fn processes(self, pids: impl IntoIterator<Item = u32>) -> Self {
        self.count(Whom::Tasks(TaskSet::Processes(pids.into_iter().collect())))
    }

    /// Counts these threads.
    pub fn threads(self, tids: impl IntoIterator<Item = u32>) -> Self {
        self.count(Whom::Tasks(TaskSet::Threads(tids.into_iter().collect())))
    }

    /// Counts the thread that calls this method, and the threads and processes that it starts after
    /// [`open`](Self::open). Add [`inherit(false)`](Self::inherit) to count this thread alone.
    /// Threads that already exist, such as those of a pool, are not counted.
    pub fn this_thread(self) -> Self {
        self.threads([rustix::thread::gettid().as_raw_pid().cast_unsigned()])
    }

    /// Counts the machine or the cgroups on these CPUs alone.
    pub fn cpus(mut self, cpus: impl IntoIterator<Item = u32>) -> Self {
        self.cpus = Some(cpus.into_iter().take(MAX_CPUS as usize + 1).collect());
        self
    }

    /// Chooses between BPF and perf descriptors.
    pub fn backend(mut self, backend: Backend) -> Self {
        self.backend = backend;
        self
    }

    /// Gives the machine, or each cgroup, a row for each CPU.
    pub fn per_cpu(mut self, per_cpu: bool) -> Self {
        self.per_cpu = per_cpu;
        self
    }

    /// Gives each thread that exists at the start a row.
    pub fn per_thread(mut self, per_thread: bool) -> Self {
        self.per_thread = per_thread;
        self
    }

    /// Whether to count the threads and children that counted tasks start. They are counted by default.
    pub fn inherit(mut self, inherit: bool) -> Self {
        self.inherit = inherit;
        self
    }

    /// Where the cgroup tree is mounted, such as the host's tree inside a container.
    pub fn cgroup_root(mut self, mount: impl Into<PathBuf>) -> Self {
        self.cgroup_root = Some(mount.into());
        self
    }

    /// How many cgroups can have a row at one time; 32,768 by default. Any more are counted in
    /// their parents, and in [`Losses`](crate::Losses).
    pub fn max_cgroups(mut self, limit: u32) -> Self {
        self.max_cgroups = limit;
        self
    }

    /// With [`every_cgroup`](Self::every_cgroup), gives each process a row in each cgroup that it
    /// runs in, and implies [`forget_ended`](Self::forget_ended). Past `limit` processes between two
    /// snapshots, the rest are counted in their cgroups' rows, and in [`Losses`](crate::Losses).
    pub fn per_process(mut self, limit: u32) -> Self {
        self.max_processes = Some(limit);
        self
    }

    /// Drops a removed cgroup's row after the one snapshot that shows it as
    /// [`ended`](crate::Row::ended). A session that runs for long needs this to keep its memory flat.
    pub fn forget_ended(mut self, forget: bool) -> Self {
        self.forget_ended = forget;
        self
    }

    /// The most that BPF may spend on reading hardware counters, in percent of each CPU. Above it
    /// they are read for a random part of the time and scaled, like multiplexed ones. Software events
    /// stay exact. The default is 100, which is no cap.
    pub fn max_overhead(mut self, percent: f64) -> Self {
        self.max_overhead = percent;
        self
    }

    /// Finds out why cgroups wait for a CPU, for [`Snapshot::waits`](crate::Snapshot::waits). It needs
    /// [`every_cgroup`](Self::every_cgroup), and all CPUs together.
    pub fn waits(mut self, detail: WaitDetail) -> Self {
        self.waits = detail;
        self
    }

    /// Opens the counters. They count nothing until [`Session::enable`].
    ///
    /// libbpf's log, which is one for the whole process, is silent during the call. If the counters
    /// need more descriptors than the process may have, its limit is raised.
    ///
    /// # Errors
    ///
    /// See [`ErrorKind`]. An event that the machine lacks is no error: it is not
    /// [`supported`](crate::EventInfo::supported), and has no count in any row.
    pub fn open(self) -> Result<Session> {
        let plan = self.plan(&Catalog::new(Options::default()))?;
        let _silence = Silence::begin();
        Session::open(plan)
    }

    fn count(mut self, whom: Whom) -> Self {
        self.whom = whom;
        self
    }

    pub(crate) fn plan(self, catalog: &Catalog) -> Result<Plan> {
        let refuse = |message| Err(Error::new(ErrorKind::InvalidInput, message));
        let of_tasks = matches!(self.whom, Whom::Tasks(_));
        if of_tasks && (self.per_cpu || self.cpus.is_some()) {
            return refuse(
                "tasks are counted on all CPUs together; leave out `cpus` and `per_cpu`",
            );
        } else if matches!(&self.whom, Whom::Tasks(TaskSet::Processes(ids) | TaskSet::Threads(ids)) if ids.is_empty())
        {
            return refuse("`processes` and `threads` need at least one id");
        } else if !of_tasks && self.per_thread {
            return refuse("`per_thread` needs `processes` or `threads`");
        } else if self
            .cpus
            .iter()
            .any(|cpus| cpus.is_empty() || cpus.iter().any(|&cpu| cpu >= MAX_CPUS))
        {
            return refuse("`cpus` needs at least one CPU, and none above 8191");
        }
        let mut events = Vec::new();
        for list in &self.events {
            events.extend(catalog.parse(list)?);
        }
        if self.events.is_empty() {
            events = catalog.defaults(!of_tasks)?;
        }
        let cpus = self.cpus.map(CpuSet::from_iter);
        let target = match self.whom {
            Whom::Machine => Target::Cpus(cpus),
            Whom::Cgroups(selection) => Target::Cgroups(Cgroups {
                cpus,
                root: self.cgroup_root,
                max_cgroups: self.max_cgroups,
                max_processes: self.max_processes,
                forget_ended: self.forget_ended || self.max_processes.is_some(),
                ..Cgroups::new(selection)
            }),
            Whom::Tasks(which) => Target::Tasks(Tasks {
                which,
                inherit: self.inherit,
                per_thread: self.per_thread,
            }),
        };
        Ok(Plan {
            events: sum_kinds_of_core(events),
            target,
            backend: self.backend,
            waits: self.waits,
            max_overhead: MaxOverhead::from_percent(self.max_overhead)?,
            placeholders: false,
            cpu_rows: if self.per_cpu {
                CpuRows::Each
            } else {
                CpuRows::Together
            },
        })
    }
}

fn names(names: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<Name> {
    names.into_iter().map(|name| name.as_ref().into()).collect()
}
