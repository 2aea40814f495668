//! A resolved event: all that is needed to open it and to print it.

use perf_event_open_sys::bindings::{
    PERF_TYPE_BREAKPOINT, PERF_TYPE_SOFTWARE, PERF_TYPE_TRACEPOINT,
};

use crate::model::cpus::CpuSet;
use crate::model::error::{Error, ErrorKind, Result};
use crate::model::name::Name;
use crate::model::snapshot::EventInfo;

/// One thing to count on one PMU. A wildcard or a hybrid CPU yields several.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// The printed name.
    pub name: String,
    /// True if the name was given with the `name` term.
    pub is_labelled: bool,
    /// Where its counts come from.
    pub source: Source,
    /// The unit of a count once it has been multiplied by `scale`; empty for plain numbers.
    pub unit: String,
    /// The factor from a count to `unit`.
    pub scale: f64,
    /// Members of a group are adjacent, leader first.
    pub group: Option<Group>,
    /// Failing to open it is never fatal; it is then unsupported, with all of its group.
    pub skippable: bool,
    /// The `b` modifier.
    pub needs_bpf: bool,
    /// The one cgroup to count it in. See [`Selection::PerEvent`](crate::plan::Selection::PerEvent).
    pub cgroup: Option<Name>,
    /// On a hybrid CPU, the sum to which it can be added, and the number of its kind of core.
    pub part_of: Option<(Sum, usize)>,
}

/// Where an event's counts come from.
#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    /// ktally measures it.
    Tool(Tool),
    /// The kernel counts it.
    Perf(PerfEvent),
    /// Known not to exist on this machine, so it is not even opened.
    Absent,
}

/// Events that ktally measures itself. Times are in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Tool {
    /// `duration_time`: the time on the clock.
    Duration,
    /// `user_time`: CPU time in user mode.
    User,
    /// `system_time`: CPU time in the kernel.
    System,
    /// A fact about the machine or the run, named like the constant of metrics that has its value.
    Constant(&'static str),
}

/// Events that are on the hardware at the same time, so that their ratios are exact.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Group {
    /// Differs between adjacent groups.
    pub id: usize,
    /// If the kernel refuses a member, count all of them singly.
    pub weak: bool,
}

/// An event that the kernel counts.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PerfEvent {
    /// What the kernel is asked for.
    pub encoding: Encoding,
    /// The PMU's name in sysfs.
    pub pmu: String,
    /// The CPUs on which it can be counted.
    pub scope: Scope,
    /// The CPUs to which the `cpu` term confines it.
    pub cpus: Option<CpuSet>,
    /// The kinds of core, if it is the sum over them.
    pub kinds: Vec<Kind>,
    /// A tracepoint filter.
    pub filter: Option<String>,
    /// Count on one CPU of each package.
    pub per_package: bool,
    /// A level rather than a total (`.snapshot` in sysfs).
    pub is_level: bool,
    /// The `percore` term.
    pub per_core: bool,
    /// The `P` modifier: lower `precise_ip` until the event opens.
    pub highest_precision: bool,
    /// `G` or `H` was given, so no fallback may change `exclude_guest`.
    pub guest_given: bool,
    /// It counts guests by default and not at the user's request, so its name is left unchanged if the
    /// kernel refuses that.
    pub prefers_guests: bool,
    /// Intel's `slots`, or one of the events that only `slots` may lead.
    pub is_topdown: bool,
}

/// An event name that stands for one event on every kind of core.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Sum {
    /// As it was typed, such as `cycles:u`.
    pub name: String,
    /// How many kinds of core there are.
    pub kinds: usize,
}

/// What differs between the parts of a sum.
#[derive(Clone, Debug, PartialEq)]
pub struct Kind {
    /// The name in sysfs of this kind's PMU.
    pub pmu: String,
    /// The CPUs of this kind.
    pub scope: Scope,
    pub(crate) type_: u32,
    pub(crate) config: [u64; 4],
}

/// The CPUs on which a PMU counts.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Scope {
    /// Every CPU.
    #[default]
    AnyCpu,
    /// A core PMU that covers some of the CPUs.
    Cores(CpuSet),
    /// A PMU outside the cores, opened on these CPUs and never for a task.
    Uncore(CpuSet),
}

/// The fields of `perf_event_attr` that say what is counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Encoding {
    /// The number of the PMU, or of a generic type of event.
    pub type_: u32,
    /// `config` to `config3`. A breakpoint has its address and length in the second and third.
    pub config: [u64; 4],
    /// One more word, which few PMUs and only recent kernels have.
    pub config4: u64,
    /// The accesses that trigger a breakpoint.
    pub bp_type: u32,
    /// When not to count.
    pub exclude: Exclude,
    /// The precision that is asked for, from 0 to 3.
    pub precise_ip: u8,
    /// Never take turns with other events.
    pub pinned: bool,
    /// Count only while no other group is on the PMU.
    pub exclusive: bool,
}

/// The states of the CPU in which an event does not count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Exclude {
    /// User mode.
    pub user: bool,
    /// Kernel mode.
    pub kernel: bool,
    /// The hypervisor.
    pub hypervisor: bool,
    /// The idle task.
    pub idle: bool,
    /// Outside virtual machines.
    pub host: bool,
    /// Inside virtual machines.
    pub guest: bool,
}

/// `config` to `config4`.
pub(crate) type ConfigWords = [u64; 5];

impl Encoding {
    pub(crate) fn words(&self) -> ConfigWords {
        let [a, b, c, d] = self.config;
        [a, b, c, d, self.config4]
    }

    pub(crate) fn with_words(self, [config @ .., config4]: ConfigWords) -> Self {
        Self {
            config,
            config4,
            ..self
        }
    }
}

impl Event {
    /// The CPUs to which the `cpu` term confines it.
    pub(crate) fn chosen_cpus(&self) -> Option<&CpuSet> {
        self.perf()?.cpus.as_ref()
    }

    pub(crate) fn is_topdown(&self) -> bool {
        self.perf().is_some_and(|perf| perf.is_topdown)
    }

    /// False for an event that the kernel counts in software, which never waits for a counter.
    pub fn can_multiplex(&self) -> bool {
        let in_software = [
            PERF_TYPE_SOFTWARE,
            PERF_TYPE_TRACEPOINT,
            PERF_TYPE_BREAKPOINT,
        ];
        (self.perf()).is_some_and(|perf| !in_software.contains(&perf.encoding.type_))
    }

    pub(crate) fn is_grouped_with(&self, neighbour: &Self) -> bool {
        self.group.is_some() && self.group == neighbour.group
    }

    /// False if it belongs to the machine or to a command, and not to the running task.
    pub fn belongs_to_tasks(&self) -> bool {
        match &self.source {
            Source::Perf(perf) => {
                !perf.is_level && !perf.per_package && !matches!(perf.scope, Scope::Uncore(_))
            }
            Source::Absent => true,
            Source::Tool(tool) => matches!(tool, Tool::User | Tool::System),
        }
    }

    /// Refuses an event that cannot be counted for a cgroup.
    pub fn ensure_belongs_to_tasks(&self) -> Result<()> {
        if self.belongs_to_tasks() {
            return Ok(());
        }
        let message = format!(
            "'{}' cannot be counted per cgroup",
            self.name.escape_debug()
        );
        Err(Error::new(ErrorKind::InvalidEvent, message))
    }

    /// How snapshots describe it, unless opening it changes that.
    pub fn info(&self) -> EventInfo {
        EventInfo {
            unit: self.unit.clone(),
            scale: self.scale,
            is_level: self.perf().is_some_and(|perf| perf.is_level)
                || matches!(self.source, Source::Tool(Tool::Constant(_))),
            ..EventInfo::new(&self.name)
        }
    }

    /// An ungrouped event that counts plain numbers.
    pub fn new(name: impl Into<String>, source: Source) -> Self {
        Self {
            name: name.into(),
            is_labelled: false,
            source,
            unit: String::new(),
            scale: 1.0,
            group: None,
            skippable: false,
            needs_bpf: false,
            cgroup: None,
            part_of: None,
        }
    }

    /// Its details, if the kernel counts it.
    pub fn perf(&self) -> Option<&PerfEvent> {
        match &self.source {
            Source::Perf(perf) => Some(perf),
            Source::Tool(_) | Source::Absent => None,
        }
    }
}

/// A metric as a vendor's table defines it. A field that the table leaves out is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct VendorMetric {
    pub name: String,
    /// In perf's expression language.
    pub expression: String,
    pub groups: Vec<String>,
    /// A factor and a unit, such as `100%`.
    pub scale_unit: Option<String>,
    pub threshold: Option<String>,
    /// For example `NO_GROUP_EVENTS`.
    pub constraint: Option<String>,
    /// The PMU whose events it means, such as `cpu_atom`.
    pub pmu: Option<String>,
    pub description: String,
}

/// The constraint of a metric whose source does not say when its events can be grouped.
pub(crate) const UNKNOWN_CONSTRAINT: &str = "UNKNOWN";
