//! One interval of a machine's life, as plain data.

use std::ops::AddAssign;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use super::identity::Identity;
use super::loss::Losses;
use super::name::Name;
use super::snapshot::{Count, EventInfo, RowId, Subject};
use super::waits::{WaitDetail, Waits};
use super::warning::Warning;

/// What all frames of one [`Monitor`](crate::Monitor) have in common.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Header {
    /// The events, in the order of each row's counts.
    pub events: Arc<[EventInfo]>,
    /// Further names, each for the sum of the events at some positions. `cycles` is such a name if
    /// the event was given as `cpu-cycles`, or is counted apart on each kind of core.
    pub aliases: Vec<(String, Vec<usize>)>,
    /// How much the rows' [`waits`](FrameRow::waits) hold.
    #[serde(default)]
    pub waits: WaitDetail,
}

impl Header {
    /// The positions of the events whose sum is called `name`, in any case. Empty if there is none.
    pub fn positions(&self, name: &str) -> Vec<usize> {
        let matches = |own: &str| own.eq_ignore_ascii_case(name);
        if let Some(at) = self.events.iter().position(|event| matches(&event.name)) {
            return vec![at];
        }
        let alias = self.aliases.iter().find(|(alias, _)| matches(alias));
        alias.map(|(_, at)| at.clone()).unwrap_or_default()
    }
}

/// What the cgroups of a machine did in one interval.
///
/// The first frame has a row for every cgroup. Later frames have only the rows that ran or waited,
/// were made or removed, changed their name or gauges, or are named in another row's waits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Frame {
    /// When the interval ended, by the wall clock.
    pub time: SystemTime,
    /// For how long it was counted.
    pub length: Duration,
    /// No work is in two rows, so together they add up to the machine.
    pub rows: Vec<FrameRow>,
    /// What could not be counted or attributed in this interval.
    pub losses: Losses,
    /// What the user should be told, and no earlier frame has said.
    pub warnings: Vec<Warning>,
}

impl Frame {
    /// A frame in which nothing was lost.
    pub fn new(time: SystemTime, length: Duration, rows: Vec<FrameRow>) -> Self {
        Self {
            time,
            length,
            rows,
            losses: Losses::default(),
            warnings: Vec::new(),
        }
    }
}

/// One cgroup without its descendants, one process in one cgroup, or the CPUs' idle tasks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FrameRow {
    /// The same in every frame that has this row.
    pub id: RowId,
    /// A [`Subject::Cgroup`], [`Subject::Process`] or [`Subject::Idle`].
    pub subject: Subject,
    /// The container, pod and unit that it belongs to. A name can be found some frames after the
    /// row's first counts, and then applies to those too.
    pub identity: Arc<Identity>,
    /// The CPU, if CPUs are kept apart.
    pub cpu: Option<u32>,
    /// What it used in this interval.
    pub usage: Usage,
    /// Why it waited for a CPU in this interval; `None` if it did not, or if waits are off. Each
    /// row that this names is in the same frame.
    pub waits: Option<Box<Waits<RowId>>>,
    /// The CPU limits that hold for it, if they were read in this interval.
    pub gauges: Option<Gauges>,
    /// True if the cgroup or process is gone. The row may come again, but only to bring its name.
    pub ended: bool,
}

impl FrameRow {
    /// A row of all CPUs together that has not ended.
    pub fn new(id: RowId, subject: Subject, identity: Arc<Identity>, usage: Usage) -> Self {
        Self {
            id,
            subject,
            identity,
            cpu: None,
            usage,
            waits: None,
            gauges: None,
            ended: false,
        }
    }

    /// The path of its cgroup; `None` for the idle tasks.
    pub fn cgroup(&self) -> Option<&Name> {
        self.subject.cgroup()
    }

    /// True if no later frame has this row.
    pub fn is_last(&self) -> bool {
        self.ended && self.identity.settled
    }
}

/// What a row used. It can be added up over rows and over time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Usage {
    /// For how long its tasks ran, on all CPUs together.
    pub cpu_time: Duration,
    /// One entry for each event of the [`Header`]; `None` where the event was not counted.
    pub counts: Vec<Option<Count>>,
}

impl Usage {
    /// A usage from its two fields.
    pub fn new(cpu_time: Duration, counts: Vec<Option<Count>>) -> Self {
        Self { cpu_time, counts }
    }

    /// True if nothing was used.
    pub fn is_zero(&self) -> bool {
        let mut counts = self.counts.iter().flatten();
        self.cpu_time.is_zero() && counts.all(|count| *count == Count::default())
    }

    /// The count of the event at this position.
    pub fn count(&self, event: usize) -> Option<Count> {
        *self.counts.get(event)?
    }

    /// What was added to an `earlier` sum to make this one.
    pub fn since(&self, earlier: &Self) -> Self {
        let counts = self.counts.iter().enumerate();
        let growth = |(at, now): (usize, &Option<Count>)| {
            now.map(|now| now.since(earlier.count(at).unwrap_or_default()))
        };
        let cpu_time = self.cpu_time.saturating_sub(earlier.cpu_time);
        Self::new(cpu_time, counts.map(growth).collect())
    }

    /// Sets everything to zero. The events that had a count still have one.
    pub(crate) fn reset(&mut self) {
        self.cpu_time = Duration::ZERO;
        (self.counts.iter_mut().flatten()).for_each(|count| *count = Count::default());
    }
}

impl AddAssign<&Self> for Usage {
    fn add_assign(&mut self, other: &Self) {
        self.cpu_time = self.cpu_time.saturating_add(other.cpu_time);
        if let Some(missing) = other.counts.len().checked_sub(self.counts.len()) {
            self.counts.reserve_exact(missing);
            self.counts.resize(other.counts.len(), None);
        }
        for (total, count) in self.counts.iter_mut().zip(&other.counts) {
            if let Some(count) = count {
                *total.get_or_insert_default() += *count;
            }
        }
    }
}

/// The CPU limits that hold for a cgroup, and how they held it back in some period.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Gauges {
    /// Those of its ancestors, outermost first, and then its own, as they were at the period's end.
    pub limits: Vec<Limit>,
}

/// One cgroup's CPU limit. The figures cover all its descendants and all CPUs, so those in
/// different rows cannot be added up.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Limit {
    /// The cgroup on which it is set.
    pub cgroup: Name,
    /// How many CPUs it allows.
    pub cpus: f64,
    /// In how many of the limit's periods something ran.
    pub periods: u64,
    /// In how many of those the limit was reached.
    pub throttled: u64,
}

impl Limit {
    /// A limit from its four fields.
    pub fn new(cgroup: Name, cpus: f64, periods: u64, throttled: u64) -> Self {
        Self {
            cgroup,
            cpus,
            periods,
            throttled,
        }
    }
}

impl Gauges {
    /// Gauges from their limits.
    pub fn new(limits: Vec<Limit>) -> Self {
        Self { limits }
    }

    /// Adds the period after this one.
    pub(crate) fn add(&mut self, later: &Self) {
        let earlier = std::mem::replace(self, later.clone());
        for limit in &mut self.limits {
            if let Some(before) = earlier.limits.iter().find(|l| l.cgroup == limit.cgroup) {
                limit.periods = limit.periods.saturating_add(before.periods);
                limit.throttled = limit.throttled.saturating_add(before.throttled);
            }
        }
    }

    /// Starts a new period under the same limits.
    pub(crate) fn reset(&mut self) {
        (self.limits.iter_mut()).for_each(|limit| (limit.periods, limit.throttled) = (0, 0));
    }

    /// The share of its periods in which a limit was reached, for the limit with the highest.
    pub(crate) fn throttled_share(&self) -> Option<f64> {
        let share = |limit: &Limit| limit.throttled as f64 / limit.periods.max(1) as f64;
        self.limits.iter().map(share).reduce(f64::max)
    }
}
