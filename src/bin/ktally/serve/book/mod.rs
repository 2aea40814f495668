//! The exported series and their lives. Pure: the caller brings the charges and the time.
//!
//! `rate()` sees a series grow, but not the value that it had when it was first scraped, and for a
//! short job that value is everything. So when a series is dropped, that value and no more is added
//! to a lasting series, its heir: `sum(increase())` then meets every event once.

mod generations;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use self::generations::Generations;
use super::feed::Charge;
use super::labels::{ENDED, IDLE, Labels, OVERFLOW};
use ktally::Count;

/// How long an heir stays after the last fold into it.
const HEIR_LIFE: Duration = Duration::from_secs(3600);
/// What a series holds when it is first scraped at a greater age is history from before anyone
/// watched. Folding it would put a spike into `rate()`.
const MAX_UNSEEN_AGE: Duration = Duration::from_secs(300);

#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    /// The most label sets, beside `(idle)`, `(ended)` and `(overflow)`.
    pub max_series: usize,
    /// How long a series stays after its last cgroup has gone.
    pub keep_ended: Duration,
}

/// One label set, with a count for each event.
#[derive(Clone, Debug)]
pub(super) struct Series {
    pub labels: Arc<Labels>,
    /// How many dropped series had these labels before.
    pub generation: u32,
    pub counts: Box<[Count]>,
}

#[derive(Debug)]
struct Entry {
    series: Series,
    born: Duration,
    /// The last round in which a living cgroup was charged to it.
    alive_in: u64,
    /// When it will be dropped; `None` while it lives.
    expires: Option<Duration>,
    /// What `rate()` has missed of it; `None` until it is scraped.
    unseen: Option<Box<[Count]>>,
}

/// The state of a book at one moment.
#[derive(Clone, Debug, Default)]
pub(super) struct Page {
    pub series: Vec<Series>,
    /// What left with dropped series. With all series it adds up to all that was charged.
    pub expired: Vec<u64>,
    /// The cgroups that were charged to `(overflow)` in the last round.
    pub overflowing: usize,
}

#[derive(Debug)]
pub(super) struct Book {
    limits: Limits,
    entries: BTreeMap<Arc<Labels>, Entry>,
    /// Both are exported from the start, so that `rate()` sees their first step.
    ended: Series,
    overflow: Series,
    /// It needs no room, since in `(overflow)` it would pass for work.
    idle: Option<Series>,
    expired: Vec<u64>,
    overflowing: usize,
    generations: Generations,
    round: u64,
}

impl Book {
    pub fn new(events: usize, limits: Limits) -> Self {
        Self {
            limits,
            entries: BTreeMap::new(),
            ended: Series::new(Labels::with_id(ENDED), 0, events),
            overflow: Series::new(Labels::with_id(OVERFLOW), 0, events),
            idle: None,
            expired: vec![0; events],
            overflowing: 0,
            generations: Generations::new(limits.max_series),
            round: 0,
        }
    }

    /// Takes a charge from every cgroup that has ever run: a series that gets none has ended.
    pub fn record(&mut self, charges: impl Iterator<Item = Charge>, now: Duration) {
        self.round += 1;
        self.overflowing = 0;
        for charge in charges {
            self.charge(charge, now);
        }
        self.mark_ended(now);
        self.fold_expired(now);
    }

    /// The series as they stand, which count as seen from now on.
    pub fn scrape(&mut self, now: Duration) -> Page {
        for entry in self.entries.values_mut() {
            entry.unseen.get_or_insert_with(|| {
                let is_young = now.saturating_sub(entry.born) <= MAX_UNSEEN_AGE;
                let mut unseen = entry.series.counts.clone();
                if !is_young {
                    unseen.fill(Count::default());
                }
                unseen
            });
        }
        let series = self.entries.values().map(|entry| &entry.series);
        Page {
            series: series
                .chain(&self.idle)
                .chain([&self.ended, &self.overflow])
                .cloned()
                .collect(),
            expired: self.expired.clone(),
            overflowing: self.overflowing,
        }
    }

    fn charge(&mut self, charge: Charge, now: Duration) {
        if charge.labels.id == IDLE {
            let open = || Series::new(charge.labels, 0, charge.counts.len());
            return self.idle.get_or_insert_with(open).add(&charge.counts);
        }
        let round = self.round;
        let ran = charge.counts.iter().any(|count| *count != Count::default());
        let entry = if ran {
            self.open(charge.labels, now)
        } else {
            self.entries.get_mut(&charge.labels)
        };
        if let Some(entry) = entry {
            entry.series.add(&charge.counts);
            entry.expires = None;
            if !charge.ended {
                entry.alive_in = round;
            }
        } else if ran {
            self.overflow.add(&charge.counts);
            self.overflowing += 1;
        }
    }

    /// The entry with these labels, new if need be; `None` if there is no room.
    fn open(&mut self, labels: Labels, now: Duration) -> Option<&mut Entry> {
        // A group can be named like one of the fixed series.
        if labels == *self.ended.labels || labels == *self.overflow.labels {
            return None;
        }
        if self.entries.len() >= self.limits.max_series || self.entries.contains_key(&labels) {
            return self.entries.get_mut(&labels);
        }
        let generation = self.generations.next(&labels);
        let series = Series::new(labels, generation, self.expired.len());
        let vacancy = self.entries.entry(Arc::clone(&series.labels));
        Some(vacancy.or_insert(Entry {
            series,
            born: now,
            alive_in: 0,
            expires: None,
            unseen: None,
        }))
    }

    /// Starts the grace period of the series that have ended, and opens their heirs, so that
    /// those are scraped before they grow.
    fn mark_ended(&mut self, now: Duration) {
        let expires = now + self.limits.keep_ended;
        let mut heirs = Vec::new();
        for (labels, entry) in &mut self.entries {
            if entry.alive_in != self.round && entry.expires.is_none() {
                entry.expires = Some(expires);
                heirs.push(labels.heir());
            }
        }
        for labels in heirs {
            if let Some(heir) = self.open(labels, now) {
                heir.expires = Some(expires + HEIR_LIFE);
            }
        }
    }

    fn fold_expired(&mut self, now: Duration) {
        let is_due = |_: &_, entry: &mut Entry| entry.expires.is_some_and(|at| at <= now);
        let due: Vec<_> = self.entries.extract_if(.., is_due).collect();
        for (labels, Entry { series, unseen, .. }) in due {
            if unseen.is_some() {
                self.generations.retire(&labels, series.generation);
            }
            let unseen = unseen.as_ref().unwrap_or(&series.counts);
            // An heir that found room only later may not have been scraped yet.
            let is_established = |heir: &&mut Entry| heir.born + self.limits.keep_ended <= now;
            let heir = self.entries.get_mut(&labels.heir()).filter(is_established);
            heir.map_or(&mut self.ended, |heir| &mut heir.series)
                .add(unseen);
            for ((expired, total), folded) in
                self.expired.iter_mut().zip(&series.counts).zip(unseen)
            {
                *expired = expired.saturating_add(total.value - folded.value);
            }
        }
    }
}

impl Series {
    fn new(labels: Labels, generation: u32, events: usize) -> Self {
        Self {
            labels: Arc::new(labels),
            generation,
            counts: vec![Count::default(); events].into(),
        }
    }

    fn add(&mut self, counts: &[Count]) {
        for (total, more) in self.counts.iter_mut().zip(counts) {
            *total += *more;
        }
    }
}
