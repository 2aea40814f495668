//! Frames added up: what each row has used since the start, and in the current interval.

mod record;

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rustc_hash::{FxHashMap, FxHashSet};

use self::record::{NewIds, PERIODS};
pub use self::record::{Period, Record};
use super::query::{By, GroupKey, Query};
use crate::model::frame::{Frame, FrameRow};
use crate::model::loss::Losses;
use crate::model::name::Name;
use crate::model::snapshot::{RowId, Subject};
use crate::model::waits::Waits;

/// How many exited processes, or names of those, [`History::merge_finished_for`] keeps apart.
const MOST_EXITED: usize = 32_768;
/// How many neighbours and siblings all records together may name. One victim of a fork storm
/// needs thousands.
const MOST_PAIRS: usize = 1 << 19;
/// How many each record keeps beyond that. The time behind its smallest ones becomes unknown.
const MOST_NEIGHBOURS: usize = 512;

/// A [`Record`] for each row that lives or has lived.
#[derive(Clone, Debug, Default)]
pub struct History {
    frames: u64,
    time: Option<SystemTime>,
    /// For how many frames each record remembers its use of the CPUs.
    samples: usize,
    /// For each period.
    lengths: [Duration; 2],
    losses: Losses,
    /// The rows that later frames may have, in the order of their birth.
    current: BTreeMap<RowId, Record>,
    /// Those among them that are cgroups, by path.
    cgroups: FxHashMap<Name, RowId>,
    /// The cgroups that have finished, oldest first.
    finished: VecDeque<Record>,
    /// The same for processes.
    exited: VecDeque<Record>,
    /// The sums of the finished records that are no longer kept apart, by group and CPU.
    merged: BTreeMap<(GroupKey, Option<u32>), Record>,
}

impl History {
    /// How many finished cgroups a long run should [keep apart](Self::merge_finished).
    pub const MAX_FINISHED: usize = 10_000;

    /// A history whose records have [`samples`](Record::samples) of so many frames.
    pub fn with_samples(samples: usize) -> Self {
        Self {
            samples,
            ..Self::default()
        }
    }

    /// How many frames have been added. That is also the number of the last one.
    pub fn frames(&self) -> u64 {
        self.frames
    }

    /// When the last frame ended, by the wall clock.
    pub fn time(&self) -> SystemTime {
        self.time.unwrap_or(SystemTime::UNIX_EPOCH)
    }

    /// The sum of the lengths of the frames in a period.
    pub fn length(&self, period: Period) -> Duration {
        self.lengths[period as usize]
    }

    /// The length of [`Period::Total`].
    pub fn elapsed(&self) -> Duration {
        self.length(Period::Total)
    }

    /// Those of all frames.
    pub fn losses(&self) -> Losses {
        self.losses
    }

    /// Those that live, then those that have finished.
    pub fn records(&self) -> impl Iterator<Item = &Record> + Clone {
        let gone = self.finished.iter().chain(&self.exited);
        (self.current.values().chain(gone)).chain(self.merged.values())
    }

    fn records_mut(&mut self) -> impl Iterator<Item = &mut Record> {
        let gone = self.finished.iter_mut().chain(&mut self.exited);
        (self.current.values_mut().chain(gone)).chain(self.merged.values_mut())
    }

    /// Adds a frame to both periods.
    pub fn add(&mut self, frame: &Frame) {
        // Not at the end, where finished records have yet to be merged, which leaves fewer pairs.
        self.limit_pairs();
        self.frames += 1;
        self.time = Some(frame.time);
        self.lengths = (self.lengths).map(|length| length.saturating_add(frame.length));
        self.losses += frame.losses;
        let now = self.elapsed();
        let mut caused = FxHashMap::<RowId, u64>::default();
        let waits = frame.rows.iter().filter_map(|row| row.waits.as_deref());
        for (neighbour, ns) in waits.flat_map(|waits| &waits.neighbours) {
            let sum = caused.entry(*neighbour).or_default();
            *sum = sum.saturating_add(*ns);
        }
        // A process needs its cgroup's record as this frame leaves it.
        let is_process = |row: &&FrameRow| row.subject.process().is_some();
        let others = frame.rows.iter().filter(|row| !is_process(row));
        for row in others.chain(frame.rows.iter().filter(is_process)) {
            let record = (self.current.entry(row.id)).or_insert_with(|| {
                let mut record = Record::new(row);
                match &row.subject {
                    Subject::Cgroup(path) => drop(self.cgroups.insert(path.clone(), row.id)),
                    Subject::Process(own) => record.parent = self.cgroups.get(&own.cgroup).copied(),
                    _ => {}
                }
                record
            });
            record.add(row, now);
            // Each row that is named in waits is in the frame.
            if let Some(ns) = caused.remove(&row.id) {
                record.caused = record.caused.map(|sum| sum.saturating_add(ns));
                (record.last_active, record.is_active_in_interval) = (Some(now), true);
            }
            if self.samples > 0 && !row.usage.cpu_time.is_zero() {
                if record.samples.len() == self.samples {
                    record.samples.pop_front();
                }
                let length = frame.length.max(Duration::from_nanos(1));
                let cpus = row.usage.cpu_time.div_duration_f32(length);
                record.samples.push_back((self.frames, cpus));
            }
            if let Some(parent) = record.parent {
                record.gauges = None;
                let activity = (record.last_active, record.is_active_in_interval);
                self.link_to_cgroup(row.id, parent, activity);
            }
        }
        for row in frame.rows.iter().filter(|row| row.is_last()) {
            let Some(record) = self.current.remove(&row.id) else {
                continue;
            };
            if self.cgroups.get(&record.cgroup) == Some(&record.id) {
                self.cgroups.remove(&record.cgroup);
            }
            match (record.last_active, &record.process) {
                (None, _) => {}
                (_, None) => self.finished.push_back(record),
                (_, Some(_)) => self.exited.push_back(record),
            }
        }
        self.follow_departed();
    }

    /// A process can outlive its row, whose cgroup is removed or renamed. That row then takes the
    /// name and the exit from a row that the process still has.
    fn follow_departed(&mut self) {
        fn departed(record: &Record) -> Option<(u32, u64)> {
            let process = record.process.as_ref().filter(|_| record.ended)?;
            (!process.exited).then_some((process.pid, process.start_time))
        }
        let all = self.exited.iter().filter_map(departed);
        let mut latest: FxHashMap<_, _> = all.map(|process| (process, None)).collect();
        if latest.is_empty() {
            return;
        }
        for record in self.records().filter(|record| departed(record).is_none()) {
            if let Some(process) = &record.process
                && let Some(latest) = latest.get_mut(&(process.pid, process.start_time))
            {
                *latest = Some(Arc::clone(process));
            }
        }
        for record in &mut self.exited {
            let latest = departed(record).and_then(|process| latest[&process].as_ref());
            if let Some((own, latest)) = record.process.as_mut().zip(latest) {
                let own = Arc::make_mut(own);
                (own.command, own.exited) = (latest.command.clone(), latest.exited);
            }
        }
    }

    fn limit_pairs(&mut self) {
        let all = self.records().filter_map(|record| record.waits.as_deref());
        let pairs = |waits: &Waits<RowId>| waits.neighbours.len() + waits.siblings.len();
        if all.flatten().map(pairs).sum::<usize>() > MOST_PAIRS {
            let all = self.records_mut().filter_map(|r| r.waits.as_deref_mut());
            for waits in all.flatten().filter(|waits| pairs(waits) > MOST_NEIGHBOURS) {
                waits.tidy();
                waits.keep_first(MOST_NEIGHBOURS);
            }
        }
    }

    /// A process is under the limits of its cgroup, and a cgroup is active when its processes are.
    fn link_to_cgroup(
        &mut self,
        id: RowId,
        parent: RowId,
        (at, is_active): (Option<Duration>, bool),
    ) {
        let Some(cgroup) = self.current.get_mut(&parent) else {
            return;
        };
        cgroup.last_active = cgroup.last_active.max(at);
        cgroup.is_active_in_interval |= is_active;
        let limited = (cgroup.gauges.as_ref()).filter(|both| !both[0].limits.is_empty());
        if let Some(gauges) = limited.cloned()
            && let Some(process) = self.current.get_mut(&id)
        {
            process.gauges = Some(gauges);
        }
    }

    /// Sets [`Period::Interval`] to zero.
    pub fn start_interval(&mut self) {
        self.lengths[Period::Interval as usize] = Duration::ZERO;
        for record in self
            .records_mut()
            .filter(|record| record.is_active_in_interval)
        {
            record.reset(Period::Interval);
        }
    }

    /// Sets both periods to zero, and keeps only the rows that later frames may have.
    pub fn restart(&mut self) {
        self.forget_finished();
        self.lengths = Default::default();
        for record in self.current.values_mut() {
            PERIODS.into_iter().for_each(|period| record.reset(period));
            record.last_active = None;
        }
    }

    /// Drops the finished records, and with them their part of the totals.
    pub fn forget_finished(&mut self) {
        (self.finished, self.exited) = Default::default();
        self.merged.clear();
    }

    /// Calls [`merge_finished`](Self::merge_finished) with a query's groups. Whatever `keep` is,
    /// 32,768 exited processes stay apart under [`By::Process`], and as many names under
    /// [`By::Command`].
    pub fn merge_finished_for(&mut self, query: &Query, keep: usize) {
        if query.by == By::Command {
            self.merge_commands();
        }
        self.return_exited(MOST_EXITED);
        self.merge_cgroups(keep, |record| query.key_of(record));
    }

    /// Adds up the exited processes of each cgroup that have the same name. Each sum goes on as the
    /// first of them, so this is only for a history that is never grouped by process.
    pub fn merge_commands(&mut self) {
        let (mut places, mut new_ids) = (FxHashMap::default(), NewIds::default());
        for record in std::mem::take(&mut self.exited) {
            let command = record.process.as_ref().map(|own| own.command.clone());
            let next = self.exited.len();
            let at = *places
                .entry((record.parent, record.cgroup.clone(), command))
                .or_insert(next);
            match self.exited.get_mut(at) {
                Some(sum) => sum.absorb(&record, &mut new_ids),
                None => self.exited.push_back(record),
            }
        }
        self.rename(&new_ids);
    }

    /// Keeps the last `keep` finished cgroups apart, and adds each older one to the group that
    /// `key_of` names. Memory then grows with the groups and not with the cgroups.
    ///
    /// As many exited processes stay apart: half are the latest, and half those with the most CPU
    /// time. Any other is added to the record of its cgroup.
    pub fn merge_finished(&mut self, keep: usize, key_of: impl Fn(&Record) -> GroupKey) {
        self.return_exited(keep);
        self.merge_cgroups(keep, key_of);
    }

    fn merge_cgroups(&mut self, keep: usize, key_of: impl Fn(&Record) -> GroupKey) {
        let mut new_ids = NewIds::default();
        while self.finished.len() > keep
            && let Some(record) = self.finished.pop_front()
        {
            self.merge(&record, key_of(&record), &mut new_ids);
        }
        self.finished.shrink_to(2 * keep);
        self.rename(&new_ids);
    }

    fn merge(&mut self, record: &Record, key: GroupKey, new_ids: &mut NewIds) {
        // A sum goes on under the id of its first record.
        let sum = self.merged.entry((key, record.cpu));
        let sum = sum.or_insert_with_key(|(key, cpu)| Record {
            id: record.id,
            fixed_key: Some(key.clone()),
            cpu: *cpu,
            ended: true,
            ..Record::default()
        });
        sum.absorb(record, new_ids);
    }

    /// Adds all but `keep` of the exited processes to the records of their cgroups.
    fn return_exited(&mut self, keep: usize) {
        if self.exited.len() <= keep {
            return;
        }
        let (latest, largest) = (keep / 2, keep - keep / 2);
        let mut older = Vec::from_iter(self.exited.drain(..self.exited.len() - latest));
        older.select_nth_unstable_by_key(largest, |r| Reverse(r.usage(Period::Total).cpu_time));
        let ids = self.finished.iter().map(|record| record.id);
        let mut places: FxHashMap<_, _> = ids.zip(0..).collect();
        let mut new_ids = NewIds::default();
        for mut record in older.drain(largest..) {
            let parent = record.parent.unwrap_or(record.id);
            let finished = places.get(&parent).map(|&at| &mut self.finished[at]);
            if let Some(cgroup) = self.current.get_mut(&parent).or(finished) {
                cgroup.absorb(&record, &mut new_ids);
                cgroup.absorb_samples(&record, self.samples);
            } else {
                // Its cgroup's record has been merged, so it takes that one's place.
                record.process = None;
                places.insert(parent, self.finished.len());
                self.finished.push_back(record);
            }
        }
        (older.into_iter()).for_each(|record| self.exited.push_front(record));
        self.rename(&new_ids);
    }

    /// Call it after records have absorbed others.
    fn rename(&mut self, new_ids: &NewIds) {
        if new_ids.is_empty() {
            return;
        }
        let sums: FxHashSet<_> = new_ids.values().collect();
        for record in self.records_mut() {
            if record.rename(new_ids) || sums.contains(&record.id) {
                record.tidy_waits();
            }
        }
    }
}

impl Query {
    /// The group that `record` is counted in.
    pub fn key_of(&self, record: &Record) -> GroupKey {
        match &record.process {
            Some(process) if self.selects(&record.identity) => {
                self.by.key_of_process(process, &record.identity)
            }
            _ => self.key_of_cgroup(record),
        }
    }

    /// The same if its process is not kept apart: the group that holds the rest of its container.
    pub fn key_of_cgroup(&self, record: &Record) -> GroupKey {
        (record.fixed_key.clone()).unwrap_or_else(|| self.key(&record.cgroup, &record.identity))
    }
}
