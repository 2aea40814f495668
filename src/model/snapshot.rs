//! What was counted, as plain data.

use std::ops::AddAssign;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::model::cpus::CpuSet;
use crate::model::loss::Losses;
use crate::model::name::Name;
use crate::model::process::Process;
use crate::model::waits::Waits;

/// The totals of a session at one moment, or the difference between two such moments.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Snapshot {
    /// For how long counting was enabled.
    pub elapsed: Duration,
    /// The events, in the order of each row's counts.
    pub events: Arc<[EventInfo]>,
    /// One row for each subject, and for each CPU if the session keeps them apart.
    pub rows: Vec<Row>,
    /// What could not be counted or attributed.
    pub losses: Losses,
    /// Why rows have waited **since the previous snapshot**, if the session asks. These are no
    /// totals, which would have to name every neighbour that a row ever had.
    pub waits: Vec<(RowId, Waits<RowId>)>,
    /// For each event, the CPUs that count it. Filled in only if CPUs are kept apart.
    pub event_cpus: Arc<[CpuSet]>,
    /// What counting has cost.
    pub hook_cost: HookCost,
}

/// The CPU time that the BPF programs have taken from other tasks since the session was opened.
#[derive(Clone, Copy, Debug, Default)]
pub struct HookCost {
    /// An estimate, from the number of switches.
    pub switches: Duration,
    /// Measured, but only under a cap on overhead.
    pub hardware_reads: Duration,
}

/// An event as it was opened.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct EventInfo {
    /// The name as given, with `:u` added if only user mode may be counted.
    pub name: String,
    /// The unit of a count once it has been multiplied by `scale`; empty for plain numbers.
    pub unit: String,
    /// The factor from a count to `unit`.
    pub scale: f64,
    /// False if this machine cannot count the event.
    pub supported: bool,
    /// True if the event reports a current level, of which differences mean nothing.
    pub is_level: bool,
}

impl EventInfo {
    /// A supported event that counts plain numbers.
    pub fn new(name: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            unit: String::new(),
            scale: 1.0,
            supported: true,
            is_level: false,
        }
    }
}

/// Identifies a row in every snapshot of one session. Never used twice.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct RowId(pub u64);

/// The counts of one subject.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Row {
    /// The same in every snapshot that has this row.
    pub id: RowId,
    /// Whose counts these are.
    pub subject: Subject,
    /// The CPU, if the session keeps CPUs apart. Rows of one subject are then adjacent.
    pub cpu: Option<u32>,
    /// True if the cgroup has been removed and these counts are final.
    pub ended: bool,
    /// One entry for each event; `None` if the event is not [supported](EventInfo::supported), or
    /// does not apply to this row.
    pub counts: Vec<Option<Count>>,
}

impl Row {
    /// A row of all CPUs together that has not ended.
    pub fn new(id: RowId, subject: Subject, counts: Vec<Option<Count>>) -> Self {
        Self {
            id,
            subject,
            cpu: None,
            ended: false,
            counts,
        }
    }

    /// False if all of its counts and times are zero.
    pub fn has_counts(&self) -> bool {
        let mut counts = self.counts.iter().flatten();
        counts.any(|count| *count != Count::default())
    }

    /// A copy of `other` that allocates nothing if this was the same row before.
    pub(crate) fn overwrite(&mut self, other: &Self) {
        let mut counts = std::mem::take(&mut self.counts);
        counts.clone_from(&other.counts);
        *self = Self {
            subject: other.subject.clone(),
            counts,
            ..*other
        };
    }
}

/// Whom a row belongs to.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Subject {
    /// The whole target: the command, the tasks or the CPUs. Beside cgroup rows, it holds the
    /// events that belong to no cgroup.
    Target,
    /// A cgroup, by its path without the leading `/`. The root is `/`.
    Cgroup(Name),
    /// A thread, together with what it started.
    Thread {
        /// Its id in the caller's pid namespace.
        tid: u32,
        /// Its command name.
        comm: Name,
    },
    /// The CPUs' idle tasks, where they are kept apart from the root cgroup.
    Idle,
    /// A process, where those are kept apart. Its cgroup's row then leaves it out.
    Process(Arc<Process>),
}

impl Subject {
    /// The path of a cgroup, or of a process's cgroup.
    pub fn cgroup(&self) -> Option<&Name> {
        match self {
            Self::Cgroup(path) => Some(path),
            Self::Process(process) => Some(&process.cgroup),
            Self::Target | Self::Thread { .. } | Self::Idle => None,
        }
    }

    /// The process, if it is one.
    pub fn process(&self) -> Option<&Arc<Process>> {
        match self {
            Self::Process(process) => Some(process),
            _ => None,
        }
    }
}

/// One event's count for one subject.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Count {
    /// The count, extrapolated over any time in which the event had no hardware counter or was not
    /// read. It is an estimate whenever `running` is less than `enabled`.
    pub value: u64,
    /// What was really counted.
    pub raw: u64,
    /// For how many nanoseconds the subject ran with the event enabled.
    pub enabled: u64,
    /// For how many of those nanoseconds the event had a counter.
    pub running: u64,
}

impl Count {
    /// A count from its four fields.
    pub fn new(value: u64, raw: u64, enabled: u64, running: u64) -> Self {
        Self {
            value,
            raw,
            enabled,
            running,
        }
    }

    /// Extrapolates `raw` from `running` to `enabled` nanoseconds.
    pub fn scaled(raw: u64, enabled: u64, running: u64) -> Self {
        let value = if running == 0 || running >= enabled {
            raw
        } else {
            let estimate = u128::from(raw) * u128::from(enabled) / u128::from(running);
            u64::try_from(estimate).unwrap_or(u64::MAX)
        };
        Self {
            value,
            raw,
            enabled,
            running,
        }
    }

    /// False if there is neither a count nor an estimate: the subject never ran while the event had
    /// a counter, and nothing else says at which rate it would have counted.
    pub fn was_counted(&self) -> bool {
        self.running > 0 || self.value > 0
    }

    /// The share of the enabled time in which the event had a counter, from 0 to 1.
    pub fn running_share(&self) -> f64 {
        if self.running >= self.enabled {
            1.0
        } else {
            self.running as f64 / self.enabled as f64
        }
    }

    /// What was added after an `earlier` count of the same event and subject.
    pub fn since(self, earlier: Self) -> Self {
        Self {
            value: self.value.saturating_sub(earlier.value),
            raw: self.raw.saturating_sub(earlier.raw),
            enabled: self.enabled.saturating_sub(earlier.enabled),
            running: self.running.saturating_sub(earlier.running),
        }
    }
}

impl AddAssign for Count {
    fn add_assign(&mut self, other: Self) {
        self.value = self.value.saturating_add(other.value);
        self.raw = self.raw.saturating_add(other.raw);
        self.enabled = self.enabled.saturating_add(other.enabled);
        self.running = self.running.saturating_add(other.running);
    }
}

impl Snapshot {
    /// A snapshot in which nothing was lost.
    pub fn new(elapsed: Duration, events: Arc<[EventInfo]>, rows: Vec<Row>) -> Self {
        Self {
            elapsed,
            events,
            rows,
            ..Self::default()
        }
    }

    /// The count of the event called `name` for the tasks or CPUs that the session counts, over all
    /// of their rows. For a cgroup, use [`count_in`](Self::count_in).
    ///
    /// `None` if there is no such event, the machine does not support it, or it
    /// [was not counted](Count::was_counted).
    pub fn count(&self, name: &str) -> Option<Count> {
        let position = self.position(name)?;
        let is_target =
            |row: &&Row| matches!(row.subject, Subject::Target | Subject::Thread { .. });
        let mut total = Count::default();
        for row in self.rows.iter().filter(is_target) {
            total += row.counts[position].unwrap_or_default();
        }
        total.was_counted().then_some(total)
    }

    /// The same for one of this snapshot's rows.
    pub fn count_in(&self, row: &Row, name: &str) -> Option<Count> {
        (*row.counts.get(self.position(name)?)?).filter(Count::was_counted)
    }

    /// The position of the event called `name` in [`events`](Self::events) and in each row's counts.
    ///
    /// If no event has exactly that name, it finds one with a `u` or `H` modifier added, as happens
    /// when the kernel permits only user mode or only the host to be counted.
    pub fn position(&self, name: &str) -> Option<usize> {
        let name = name.trim();
        let was_narrowed = |event: &EventInfo| {
            let added = event.name.strip_prefix(name);
            let added = match name.contains([':', '/']) {
                true => added,
                false => added.and_then(|added| added.strip_prefix(':')),
            };
            matches!(added, Some("u" | "H" | "uH" | "Hu"))
        };
        let exact = self.events.iter().position(|event| event.name == name);
        exact.or_else(|| self.events.iter().position(was_narrowed))
    }

    /// What was counted between an `earlier` snapshot of the same session and this one.
    ///
    /// It has this snapshot's rows; a row that is new counts from zero.
    pub fn since(&self, earlier: &Self) -> Self {
        self.clone().minus(earlier)
    }

    /// [`Snapshot::since`] without a copy.
    pub fn minus(mut self, earlier: &Self) -> Self {
        let earlier_rows: FxHashMap<_, _> = earlier.rows.iter().map(|row| (row.id, row)).collect();
        for row in &mut self.rows {
            let Some(before) = earlier_rows.get(&row.id) else {
                continue;
            };
            let cells = row.counts.iter_mut().zip(&before.counts);
            for ((count, before), event) in cells.zip(self.events.iter()) {
                if let (Some(count), Some(before)) = (count, before) {
                    let Count { value, raw, .. } = *count;
                    *count = count.since(*before);
                    if event.is_level {
                        (count.value, count.raw) = (value, raw);
                    }
                }
            }
        }
        self.elapsed = self.elapsed.saturating_sub(earlier.elapsed);
        self.losses = self.losses.since(earlier.losses);
        self
    }
}
