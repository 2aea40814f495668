//! What one row has used, over many frames.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::model::frame::{FrameRow, Gauges, Usage};
use crate::model::name::Name;
use crate::model::process::Process;
use crate::model::snapshot::RowId;
use crate::model::waits::Waits;
use crate::view::query::GroupKey;
use crate::workloads::Identity;

/// The time that a view covers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Period {
    /// Since [`History::start_interval`](super::History::start_interval).
    #[default]
    Interval,
    /// Since the first frame, or [`History::restart`](super::History::restart).
    Total,
}

pub(super) const PERIODS: [Period; 2] = [Period::Interval, Period::Total];
/// The longest that an exited process lingers, because a host may start thousands in a minute.
const EXITED_LINGER: Duration = Duration::from_secs(5);

/// For each record that has been added to another, that one's id.
pub(super) type NewIds = FxHashMap<RowId, RowId>;

/// One row over many frames.
#[derive(Clone, Debug, Default)]
pub struct Record {
    /// How the waits of other records name it.
    pub id: RowId,
    /// Empty if the record has a `fixed_key`.
    pub cgroup: Name,
    /// Whom the cgroup belongs to.
    pub identity: Arc<Identity>,
    /// The process, if those are kept apart and the record is not the rest of its cgroup.
    pub process: Option<Arc<Process>>,
    /// The group of a record that is not one cgroup: the idle tasks, or merged records.
    pub fixed_key: Option<GroupKey>,
    /// The CPU, if CPUs are kept apart.
    pub cpu: Option<u32>,
    /// True if the cgroup has been removed.
    pub ended: bool,
    /// How many CPUs it used in those of the last frames in which it ran, by the frame's number.
    pub samples: VecDeque<(u64, f32)>,
    /// The record of a process's cgroup.
    pub(super) parent: Option<RowId>,
    /// For each period.
    pub(super) usage: [Usage; 2],
    /// The same, once it has waited.
    pub(super) waits: Option<Box<[Waits<RowId>; 2]>>,
    /// The same: the nanoseconds for which other records waited behind it.
    pub(super) caused: [u64; 2],
    /// The same, if they are read.
    pub(super) gauges: Option<Box<[Gauges; 2]>>,
    /// When it last ran or waited, or ended if it is a container.
    pub(super) last_active: Option<Duration>,
    pub(super) is_active_in_interval: bool,
}

impl Record {
    pub(super) fn new(row: &FrameRow) -> Self {
        Self {
            id: row.id,
            cgroup: row.cgroup().cloned().unwrap_or_default(),
            identity: Arc::clone(&row.identity),
            process: None,
            fixed_key: row.cgroup().is_none().then_some(GroupKey::Idle),
            cpu: row.cpu,
            ended: false,
            samples: VecDeque::new(),
            parent: None,
            usage: Default::default(),
            waits: None,
            caused: [0; 2],
            gauges: None,
            last_active: None,
            is_active_in_interval: false,
        }
    }

    /// What it used in a period.
    pub fn usage(&self, period: Period) -> &Usage {
        &self.usage[period as usize]
    }

    /// Its neighbours and siblings are the [`id`](Self::id)s of records. They are in no order, and
    /// may come more than once.
    pub fn waits(&self, period: Period) -> Option<&Waits<RowId>> {
        Some(&self.waits.as_ref()?[period as usize])
    }

    /// The nanoseconds for which all other records together waited behind it.
    pub fn caused(&self, period: Period) -> u64 {
        self.caused[period as usize]
    }

    /// The CPU limits that held for it in a period, if they are read.
    pub fn gauges(&self, period: Period) -> Option<&Gauges> {
        Some(&self.gauges.as_ref()?[period as usize])
    }

    /// True for the root cgroup.
    pub fn is_root(&self) -> bool {
        self.cgroup.as_bytes() == b"/"
    }

    /// False for a cgroup whose work is all in the records of its processes.
    pub fn has_been_active(&self) -> bool {
        !self.usage(Period::Total).is_zero() || self.waits.is_some()
    }

    /// A container that did not run is news; a slice that only holds other cgroups is not.
    pub(in crate::view) fn is_notable(
        &self,
        period: Period,
        now: Duration,
        linger: Duration,
    ) -> bool {
        let is_always_shown =
            self.identity.is_container() || self.is_root() || self.fixed_key.is_some();
        let linger = match self.ended && self.process.is_some() {
            true => linger.min(EXITED_LINGER),
            false => linger,
        };
        let is_recent = |at| self.is_active_in_interval || now.saturating_sub(at) < linger;
        (is_always_shown && !self.ended && self.process.is_none())
            || (self.last_active).is_some_and(|at| period == Period::Total || is_recent(at))
    }

    pub(super) fn add(&mut self, row: &FrameRow, now: Duration) {
        if !Arc::ptr_eq(&self.identity, &row.identity) {
            self.identity = Arc::clone(&row.identity);
        }
        self.process = row.subject.process().cloned();
        self.usage.iter_mut().for_each(|sum| *sum += &row.usage);
        if let Some(waits) = &row.waits {
            (PERIODS.into_iter()).for_each(|period| self.add_waits(period, waits, |row| row));
        }
        if let Some(more) = &row.gauges {
            let sums = self.gauges.get_or_insert_default();
            sums.iter_mut().for_each(|sum| sum.add(more));
        }
        let container_ends = row.ended && !self.ended && row.identity.is_container();
        self.ended = row.ended;
        let was_busy = !row.usage.is_zero() || row.waits.is_some();
        if container_ends || was_busy {
            (self.last_active, self.is_active_in_interval) = (Some(now), true);
        }
    }

    pub(super) fn absorb(&mut self, other: &Self, new_ids: &mut NewIds) {
        if other.caused != [0; 2] || other.waits.is_some() {
            new_ids.insert(other.id, self.id);
        }
        for period in PERIODS {
            let caused = &mut self.caused[period as usize];
            *caused = caused.saturating_add(other.caused(period));
            if let Some(waits) = other.waits(period) {
                self.add_waits(period, waits, |row| row);
            }
            self.usage[period as usize] += other.usage(period);
        }
        self.last_active = self.last_active.max(other.last_active);
        self.is_active_in_interval |= other.is_active_in_interval;
    }

    pub(super) fn absorb_samples(&mut self, other: &Self, most: usize) {
        for &(frame, cpus) in &other.samples {
            match self.samples.binary_search_by_key(&frame, |&(own, _)| own) {
                Ok(at) => self.samples[at].1 += cpus,
                Err(at) => self.samples.insert(at, (frame, cpus)),
            }
        }
        self.samples
            .drain(..self.samples.len().saturating_sub(most));
    }

    fn add_waits(&mut self, period: Period, more: &Waits<RowId>, id_of: impl Fn(RowId) -> RowId) {
        let sum = &mut self.waits.get_or_insert_default()[period as usize];
        sum.make_room(more);
        let own = sum.own.saturating_add(more.own);
        sum.add(self.id, more, |&row| Some(id_of(row)));
        // What has turned from a wait behind it into its own is no longer a wait that it caused.
        let caused = &mut self.caused[period as usize];
        *caused = caused.saturating_sub(sum.own - own);
    }

    pub(super) fn tidy_waits(&mut self) {
        (self.waits.as_deref_mut().into_iter().flatten()).for_each(Waits::tidy);
    }

    /// Makes its waits name the sums that other records have been merged into. True if any changed.
    pub(super) fn rename(&mut self, new_ids: &NewIds) -> bool {
        let is_outdated =
            |waits: &Waits<RowId>| waits.others().any(|row| new_ids.contains_key(row));
        let Some(old) = self.waits.take_if(|waits| waits.iter().any(is_outdated)) else {
            return false;
        };
        for (period, waits) in PERIODS.into_iter().zip(old.iter()) {
            self.add_waits(period, waits, |row| *new_ids.get(&row).unwrap_or(&row));
        }
        true
    }

    pub(super) fn reset(&mut self, period: Period) {
        self.caused[period as usize] = 0;
        if let Some(waits) = &mut self.waits {
            waits[period as usize].clear();
        }
        self.is_active_in_interval = false;
        self.usage[period as usize].reset();
        if let Some(gauges) = &mut self.gauges {
            gauges[period as usize].reset();
        }
    }
}

impl AsRef<Self> for Record {
    fn as_ref(&self) -> &Self {
        self
    }
}
