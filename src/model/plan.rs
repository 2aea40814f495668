//! What to count, in full detail.
//!
//! A [`Builder`](crate::Builder) makes a [`Plan`] for the usual cases. Fill one in yourself to count
//! a command from its `exec`, BPF programs, or events that you have changed after parsing them.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use crate::model::cpus::CpuSet;
use crate::model::cpus::Level;
use crate::model::error::{Error, ErrorKind, Result};
use crate::model::event::Event;
use crate::model::name::Name;
use crate::model::waits::WaitDetail;

/// The most events in one session, after wildcards have been expanded.
pub const MAX_EVENTS: usize = 4096;
/// How many cgroups get a row of their own at one time, unless the plan says otherwise.
pub const DEFAULT_MAX_CGROUPS: u32 = 32_768;
/// How many processes can have a row between two snapshots, unless the caller says otherwise.
pub const DEFAULT_MAX_PROCESSES: u32 = 32_768;
/// The most that a plan may ask for.
pub(crate) const MAX_MAX_CGROUPS: u32 = 1 << 20;

/// How events are counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Backend {
    /// BPF for cgroups where it is permitted, perf descriptors for everything else.
    #[default]
    Auto,
    /// BPF, or an error if it cannot be had.
    Bpf,
    /// Perf descriptors alone.
    Descriptors,
}

/// Everything that [`Session::open`](crate::Session::open) needs to know.
#[derive(Clone, Debug, Default)]
pub struct Plan {
    /// The events, in the order of each row's counts.
    pub events: Vec<Event>,
    /// Whom to count.
    pub target: Target,
    /// How to count.
    pub backend: Backend,
    /// Which CPUs get rows of their own.
    pub cpu_rows: CpuRows,
    /// A cap on the cost of reading hardware counters.
    pub max_overhead: Option<MaxOverhead>,
    /// Gives an unsupported event an empty count in each row that it belongs to, where it otherwise
    /// has none. This tells a report where to print `<not supported>`.
    pub placeholders: bool,
    /// Only for [`Selection::Partition`], with all CPUs together.
    pub waits: WaitDetail,
}

/// The largest share of each CPU that BPF may spend on reading hardware counters.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MaxOverhead {
    percent: f64,
}

impl MaxOverhead {
    /// 100 % is no cap.
    pub fn from_percent(percent: f64) -> Result<Option<Self>> {
        if !(0.01..=100.0).contains(&percent) {
            let message =
                "the most overhead must be a percentage from 0.01 to 100, which is no cap";
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        Ok((percent < 100.0).then_some(Self { percent }))
    }

    pub(crate) fn share(self) -> f64 {
        self.percent / 100.0
    }
}

/// Which CPUs are kept apart. Only for the CPU and cgroup targets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum CpuRows {
    /// Each subject has one row for all CPUs.
    #[default]
    Together,
    /// Every subject has a row for every CPU.
    Each,
    /// The CPUs of one core, socket or other unit share a row, which names the first of them. A CPU
    /// that comes online later has a row of its own. Beyond its first row, a cgroup has rows only
    /// where it has run.
    Units(Level),
}

/// Whom to count.
#[derive(Clone, Debug)]
pub enum Target {
    /// Everything on these CPUs; `None` is every CPU, also those that come online later.
    Cpus(Option<CpuSet>),
    /// Cgroups, with a row each.
    Cgroups(Cgroups),
    /// Processes or threads.
    Tasks(Tasks),
    /// The time spent in the loaded BPF programs with these ids.
    BpfPrograms(Vec<u32>),
}

impl Target {
    /// The CPUs to which counting is restricted.
    pub fn cpus(&self) -> Option<&CpuSet> {
        match self {
            Self::Cpus(cpus) => cpus.as_ref(),
            Self::Cgroups(cgroups) => cgroups.cpus.as_ref(),
            Self::Tasks(_) | Self::BpfPrograms(_) => None,
        }
    }
}

impl Default for Target {
    fn default() -> Self {
        Self::Cpus(None)
    }
}

/// The processes or threads to count.
#[derive(Clone, Debug)]
pub struct Tasks {
    /// Which ones.
    pub which: TaskSet,
    /// Also count the threads and children that they start.
    pub inherit: bool,
    /// Keep a row for each thread that exists at the start.
    pub per_thread: bool,
}

/// A choice of tasks.
#[derive(Clone, Debug)]
pub enum TaskSet {
    /// Whatever `Session::watch_command` is given.
    Command,
    /// All threads of the processes with these ids.
    Processes(Vec<u32>),
    /// The threads with these ids.
    Threads(Vec<u32>),
    /// Every thread of the machine.
    All,
}

/// Is called with the name of each selected cgroup as soon as it gets a row, once for each row. It must
/// not block.
pub type BirthListener = Arc<dyn Fn(&Name) + Send + Sync>;

/// The cgroups to count.
#[derive(Clone)]
pub struct Cgroups {
    /// Which ones.
    pub selection: Selection,
    /// Count on these CPUs alone.
    pub cpus: Option<CpuSet>,
    /// Where the hierarchy is mounted; `None` looks in the mount table.
    pub root: Option<PathBuf>,
    /// How many can have a row at one time.
    pub max_cgroups: u32,
    /// Gives each process a row, up to so many between two snapshots. The others are counted in their
    /// cgroups' rows. It needs [`Selection::Partition`], `forget_ended`, and all CPUs together.
    pub max_processes: Option<u32>,
    /// Drop the row of a removed cgroup once a snapshot has shown it as ended, so that memory
    /// stays flat. Its counts stay in its parents' totals. Made again, the name gets a new row.
    pub forget_ended: bool,
    /// Hears of each cgroup that gets a row.
    pub on_birth: Option<BirthListener>,
}

impl fmt::Debug for Cgroups {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cgroups")
            .field("selection", &self.selection)
            .finish_non_exhaustive()
    }
}

impl Cgroups {
    /// These cgroups on all CPUs, with the default limits.
    pub fn new(selection: Selection) -> Self {
        Self {
            selection,
            cpus: None,
            root: None,
            max_cgroups: DEFAULT_MAX_CGROUPS,
            max_processes: None,
            forget_ended: false,
            on_birth: None,
        }
    }
}

/// A choice of cgroups.
#[derive(Clone, Debug)]
pub enum Selection {
    /// Paths below the root, in this order. A row includes the cgroup's descendants.
    Names(Vec<Name>),
    /// POSIX basic regular expressions. A row includes the cgroup's descendants.
    Patterns(Vec<Name>),
    /// The names in [`Event::cgroup`]; events without one count on all CPUs, in a
    /// `Subject::Target` row.
    PerEvent,
    /// Every cgroup with its own counts, descendants left out, and a `Subject::Idle` row, so
    /// that the rows add up to the machine. Needs BPF.
    Partition,
}
