//! A bounded set of series: which rows count in each, and when each is dropped.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use ktally::{GroupKey, RowId, Usage};
use rustc_hash::{FxHashMap, FxHashSet};

use super::generations::Generations;
use super::series::{Series, Total};
use crate::serve::labels::{IDLE, Labels};

/// Stands for one series, and is never used for another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Slot(u64);

impl Slot {
    pub const OVERFLOW: Self = Self(0);
}

/// The most text that a series adds to a scrape.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct TextSize {
    pub lines: usize,
    /// Of all its lines together, without the series' own labels.
    pub bytes: usize,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Policy {
    /// These two leave out the series for the idle tasks and for the overflow.
    pub max_series: usize,
    pub max_bytes: usize,
    pub size: TextSize,
    /// How long a series stays after its last row has gone.
    pub keep_ended: Duration,
    /// How long a new series reads zero. Every scraper scrapes once in this time.
    pub hold: Duration,
}

#[derive(Debug)]
struct Tracked {
    series: Series,
    /// `None` if an earlier run of the exporter has shown its totals.
    born: Option<Duration>,
    bytes: usize,
    /// How many rows are counted in it.
    members: usize,
    /// When the last of them left, if it has none.
    ended: Duration,
    was_scraped: bool,
}

#[derive(Debug)]
pub(super) struct Table {
    policy: Policy,
    now: Duration,
    /// No hold begins before this, since nobody was scraping.
    pub watched_since: Duration,
    /// What left with dropped series.
    pub expired: Usage,
    /// The rows that have found no room in this frame.
    pub overflowing: FxHashSet<RowId>,
    tracked: FxHashMap<Slot, Tracked>,
    by_labels: BTreeMap<Arc<Labels>, Slot>,
    members: FxHashMap<RowId, Slot>,
    /// The series without members, oldest first.
    ended: BTreeSet<(Duration, Slot)>,
    generations: Generations,
    slots_used: u64,
    /// What counts against the policy's limits.
    series: usize,
    bytes: usize,
}

impl Table {
    pub fn new(policy: Policy, overflow: Labels) -> Self {
        let mut table = Self {
            policy,
            now: Duration::ZERO,
            watched_since: Duration::ZERO,
            expired: Usage::default(),
            overflowing: FxHashSet::default(),
            tracked: FxHashMap::default(),
            by_labels: BTreeMap::new(),
            members: FxHashMap::default(),
            ended: BTreeSet::new(),
            generations: Generations::new(policy.max_series),
            slots_used: 0,
            series: 0,
            bytes: 0,
        };
        // It is exported from the start, so that `rate()` sees its first step.
        table.insert_for_good(overflow, GroupKey::Other);
        table
    }

    pub fn begin_frame(&mut self, now: Duration) {
        self.now = now;
        self.overflowing.clear();
    }

    /// The series of a row, which `name` gives its labels if it has none yet. A row in the overflow
    /// is no member of it, and looks for room again in the next frame.
    pub fn place(&mut self, row: RowId, name: impl FnOnce() -> (Labels, GroupKey)) -> Slot {
        if let Some(&slot) = self.members.get(&row) {
            return slot;
        }
        if self.overflowing.contains(&row) {
            return Slot::OVERFLOW;
        }
        let (labels, group) = name();
        let slot = self.find_or_open(labels, group).unwrap_or(Slot::OVERFLOW);
        if slot == Slot::OVERFLOW {
            self.overflowing.insert(row);
        } else {
            self.members.insert(row, slot);
            let tracked = self.tracked(slot);
            tracked.members += 1;
            let ended = tracked.ended;
            self.ended.remove(&(ended, slot));
        }
        slot
    }

    /// True if the row was in a series.
    pub fn leave(&mut self, row: RowId) -> bool {
        let Some(slot) = self.members.remove(&row) else {
            return false;
        };
        let now = self.now;
        let tracked = self.tracked(slot);
        (tracked.members, tracked.ended) = (tracked.members - 1, now);
        if tracked.members == 0 {
            self.ended.insert((now, slot));
        }
        true
    }

    pub fn has(&self, slot: Slot) -> bool {
        self.tracked.contains_key(&slot)
    }

    pub fn series(&mut self, slot: Slot) -> &mut Series {
        &mut self.tracked(slot).series
    }

    pub fn all_series(&mut self) -> impl Iterator<Item = &mut Series> {
        self.tracked.values_mut().map(|tracked| &mut tracked.series)
    }

    pub fn drop_expired(&mut self) {
        while self.drop_oldest(self.policy.keep_ended) {}
    }

    /// The series as scrapers are to see them, in the order of their labels.
    pub fn scrape(&mut self) -> Vec<Series> {
        (self.tracked.values_mut()).for_each(|tracked| tracked.was_scraped = true);
        let shown = |(series, is_held): (&Series, bool)| match is_held {
            true => series.at_zero(),
            false => series.clone(),
        };
        self.in_order().map(shown).collect()
    }

    pub fn totals(&self) -> Vec<Total> {
        Vec::from_iter(
            self.in_order()
                .map(|(series, is_held)| series.total(is_held)),
        )
    }

    /// Goes on with a series of an earlier run. It has ended until a row is placed in it.
    pub fn continue_from(&mut self, total: Total) {
        let labels = Labels {
            namespace: total.namespace.clone(),
            ..Labels::with_workload(&total.workload)
        };
        let group = match labels == Labels::with_workload(IDLE) {
            true => GroupKey::Idle,
            false => GroupKey::Other,
        };
        let Some(slot) = self.find_or_open(labels, group) else {
            return;
        };
        let tracked = self.tracked(slot);
        tracked.born = tracked.born.filter(|_| total.is_held);
        tracked.series.continue_from(total);
        if tracked.members == 0 {
            self.ended.insert((self.now, slot));
        }
    }

    /// Each series in the order of the labels, and whether it still reads zero.
    fn in_order(&self) -> impl Iterator<Item = (&Series, bool)> {
        let is_held = |born: Duration| self.now < born.max(self.watched_since) + self.policy.hold;
        let all = self.by_labels.values().map(|slot| &self.tracked[slot]);
        all.map(move |tracked| (&tracked.series, tracked.born.is_some_and(is_held)))
    }

    fn find_or_open(&mut self, labels: Labels, group: GroupKey) -> Option<Slot> {
        match self.by_labels.get(&labels) {
            Some(&slot) => Some(slot),
            // In the overflow, idle time would pass for work.
            None if group == GroupKey::Idle => Some(self.insert_for_good(labels, group)),
            None => self.open(labels, group),
        }
    }

    fn tracked(&mut self, slot: Slot) -> &mut Tracked {
        (self.tracked.get_mut(&slot)).expect("a series with members is not dropped")
    }

    /// `None` if there is no room, even without the series that have ended.
    fn open(&mut self, labels: Labels, group: GroupKey) -> Option<Slot> {
        let Policy { size, hold, .. } = self.policy;
        let bytes = size.bytes + size.lines * labels.width();
        while self.series >= self.policy.max_series || self.bytes + bytes > self.policy.max_bytes {
            // Scrapers need one hold to see the zero, and another to see the total.
            let is_seen = self.now >= self.watched_since + 2 * hold;
            if !is_seen || !self.drop_oldest(2 * hold) {
                return None;
            }
        }
        (self.series, self.bytes) = (self.series + 1, self.bytes + bytes);
        Some(self.insert(labels, group, bytes))
    }

    fn insert_for_good(&mut self, labels: Labels, group: GroupKey) -> Slot {
        let slot = self.insert(labels, group, 0);
        self.tracked(slot).members = 1;
        slot
    }

    fn insert(&mut self, labels: Labels, group: GroupKey, bytes: usize) -> Slot {
        let slot = Slot(self.slots_used);
        self.slots_used += 1;
        let generation = self.generations.next(&labels);
        let series = Series::new(labels, group, generation);
        self.by_labels.insert(Arc::clone(&series.labels), slot);
        let tracked = Tracked {
            series,
            born: Some(self.now),
            bytes,
            members: 0,
            ended: self.now,
            was_scraped: false,
        };
        self.tracked.insert(slot, tracked);
        slot
    }

    /// Drops the series that ended first, if that was at least `age` ago.
    fn drop_oldest(&mut self, age: Duration) -> bool {
        let oldest = self.ended.first().filter(|(at, _)| *at + age <= self.now);
        let Some(&(at, slot)) = oldest else {
            return false;
        };
        self.ended.remove(&(at, slot));
        let tracked = self.tracked.remove(&slot).expect("it has only ended");
        let series = tracked.series;
        self.by_labels.remove(&series.labels);
        (self.series, self.bytes) = (self.series - 1, self.bytes - tracked.bytes);
        self.expired += &series.usage;
        // A held series comes back at zero, which Prometheus takes for the reset that it is.
        if tracked.was_scraped && self.policy.hold.is_zero() {
            self.generations.retire(&series.labels, series.generation);
        }
        true
    }
}
