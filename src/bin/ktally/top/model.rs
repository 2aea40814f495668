//! What has been counted so far, for each cgroup that lives or has lived. Pure.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::gauges::Gauges;
use crate::select::{Key, add, cpu_time};
use ktally::Name;
use ktally::workloads::Identity;
use ktally::{Count, RowId, Snapshot, Subject};

/// How many intervals the history graph can show.
pub(super) const HISTORY: usize = 60;
/// Beyond this, the oldest finished cgroups are added to `(other)` or `(host)`.
pub(super) const MAX_FINISHED: usize = 10_000;

/// What the model needs to know besides counts.
pub(super) trait Host {
    fn identify(&self, cgroup: &Name) -> Arc<Identity>;
    /// The name of this removed cgroup will not be asked for again.
    fn forget(&self, cgroup: &Name);
    fn gauges(&self, cgroup: &Name) -> Option<Gauges>;
}

#[derive(Clone, Debug, Default)]
pub(super) struct Record {
    pub cgroup: Name,
    pub identity: Arc<Identity>,
    /// The group of a record that is not one cgroup.
    pub key: Option<Key>,
    pub total: Span,
    /// The last interval.
    pub recent: Span,
    /// The CPUs used in those of the last intervals in which it ran, by the interval's number.
    pub history: VecDeque<(u64, f32)>,
    /// When it was seen to be removed.
    pub ended: Option<Duration>,
    /// Its files as they were first and last read.
    readings: Option<(Gauges, Gauges)>,
    forgotten: bool,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Span {
    pub counts: Vec<Option<Count>>,
    pub gauges: Gauges,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Model {
    /// How many intervals have passed.
    pub ticks: u64,
    /// The length of the last one.
    pub interval: Duration,
    /// The session's totals.
    pub snapshot: Snapshot,
    /// In the order of birth, which is also that of their memory.
    living: BTreeMap<RowId, Record>,
    /// Oldest first.
    finished: VecDeque<Record>,
    /// The sums of what `finished` had no room for.
    retired: HashMap<Key, Record>,
}

impl Model {
    /// Starts from a snapshot taken before counting was enabled.
    pub fn new(start: Snapshot, host: &impl Host) -> Self {
        let mut model = Self::default();
        model.absorb(start, host);
        model
    }

    pub fn advance(&mut self, snapshot: Snapshot, host: &impl Host) {
        self.ticks += 1;
        self.absorb(snapshot, host);
    }

    pub fn records(&self) -> impl Iterator<Item = &Record> {
        (self.living.values().chain(&self.finished)).chain(self.retired.values())
    }

    fn absorb(&mut self, snapshot: Snapshot, host: &impl Host) {
        let recent = snapshot.since(&self.snapshot);
        self.interval = recent.elapsed;
        for record in &mut self.finished {
            record.recent = Span::default();
        }
        for (total, recent) in snapshot.rows.iter().zip(recent.rows) {
            let record = self.living.entry(total.id).or_default();
            match &total.subject {
                Subject::Cgroup(cgroup) => record.cgroup = cgroup.clone(),
                Subject::Idle => record.key = Some(Key::Idle),
                _ => record.key = Some(Key::Other),
            }
            record.total.counts.clone_from(&total.counts);
            record.recent.counts = recent.counts;
            record.remember(self.ticks, self.interval);
            record.ended = total.ended.then_some(snapshot.elapsed);
        }
        self.snapshot = snapshot;
        self.name(host);
        self.read_gauges(host);
        self.retire(host);
    }

    /// A name can arrive late, also after a short job has ended.
    fn name(&mut self, host: &impl Host) {
        let records = self.living.values_mut().chain(&mut self.finished);
        for record in records.filter(|record| record.key.is_none() && !record.forgotten) {
            record.identity = host.identify(&record.cgroup);
            if record.ended.is_some() && record.identity.settled {
                host.forget(&record.cgroup);
                record.forgotten = true;
            }
        }
    }

    /// Reads the files of new cgroups and of those that ran or waited, so that idle ones cost
    /// nothing. The worst victim is the one that gets no CPU for a whole interval.
    fn read_gauges(&mut self, host: &impl Host) {
        let ran = self.living.values().filter(|record| record.ran());
        let owners: HashSet<_> = ran.map(|record| record.identity.cgroup.clone()).collect();
        // The root's pressure is that of the whole machine.
        let has_files = |record: &&mut Record| record.key.is_none() && !record.is_root();
        for record in self.living.values_mut().filter(has_files) {
            let is_due = record.readings.is_none()
                || record.ran()
                || record.recent.gauges.waited > Some(0)
                || owners.contains(&record.cgroup);
            // After its end, the path may be that of a new cgroup.
            let now = (is_due && record.ended.is_none())
                .then(|| host.gauges(&record.cgroup))
                .flatten();
            // What was there at the start is not ours to show; a later cgroup starts from zero.
            let origin = now.filter(|_| self.ticks == 0).unwrap_or_default();
            let (first, last) = record.readings.unwrap_or((origin, origin));
            let now = now.unwrap_or(last);
            record.recent.gauges = now.since(last);
            record.total.gauges = now.since(first);
            record.readings = Some((first, now));
        }
    }

    fn retire(&mut self, host: &impl Host) {
        let ended = self
            .living
            .extract_if(.., |_, record| record.ended.is_some());
        for (_, record) in ended {
            if cpu_time(&record.total.counts) > 0 {
                self.finished.push_back(record);
            } else if !record.forgotten {
                host.forget(&record.cgroup);
            }
        }
        for sum in self.retired.values_mut() {
            sum.recent = Span::default();
        }
        let excess = self.finished.len().saturating_sub(MAX_FINISHED);
        for record in self.finished.drain(..excess) {
            if !record.forgotten {
                host.forget(&record.cgroup);
            }
            let is_host = record.identity.is_host();
            let key = if is_host { Key::Host } else { Key::Other };
            let sum = self.retired.entry(key.clone()).or_default();
            (sum.key, sum.ended) = (Some(key), record.ended);
            add(&mut sum.total.counts, &record.total.counts);
            add(&mut sum.recent.counts, &record.recent.counts);
        }
    }
}

impl Record {
    /// True if it ran in the last interval.
    pub fn ran(&self) -> bool {
        cpu_time(&self.recent.counts) > 0
    }

    pub fn span(&self, cumulative: bool) -> &Span {
        if cumulative {
            &self.total
        } else {
            &self.recent
        }
    }

    pub fn is_root(&self) -> bool {
        self.cgroup.as_bytes() == b"/"
    }

    fn remember(&mut self, tick: u64, interval: Duration) {
        if self.ran() {
            if self.history.len() == HISTORY {
                self.history.pop_front();
            }
            let cpus = cpu_time(&self.recent.counts) as f32 / interval.as_nanos().max(1) as f32;
            self.history.push_back((tick, cpus));
        }
    }
}
