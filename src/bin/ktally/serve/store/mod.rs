//! The exported series and their lives, from frames.
//!
//! `rate()` sees a series grow, but not the value that it had when it was first scraped, and for a
//! short job that value is everything. So when a series is dropped, that value and no more is added
//! to a lasting `(ended)` series: `sum(increase())` then meets every event once.

mod generations;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use ktally::view::Query;
use ktally::{Frame, FrameRow, GroupKey, Identity, Name, RowId, Usage};
use rustc_hash::FxHashMap;

use self::generations::Generations;
use super::labels::{ENDED, IDLE, Labels, OVERFLOW};

/// How long an `(ended)` series with labels stays after the last fold into it.
const ENDED_LIFE: Duration = Duration::from_secs(3600);
/// What a series holds when it is first scraped at a greater age is history from before anyone
/// watched. Folding it would put a spike into `rate()`.
const MAX_UNSEEN_AGE: Duration = Duration::from_secs(300);
/// Metrics cover at least this much of the recent past, and about twice as much at most. It does
/// not depend on scrapes, so that several scrapers see the same.
const METRIC_WINDOW: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    /// The most label sets, beside `(idle)`, `(ended)` and `(overflow)`.
    pub max_series: usize,
    /// How long a series stays after its last cgroup has gone.
    pub keep_ended: Duration,
}

/// One label set and its totals. A copy shares the totals until they change.
#[derive(Clone, Debug)]
pub(super) struct Series {
    pub labels: Arc<Labels>,
    /// The view's group, of which it may be a part.
    pub group: GroupKey,
    /// How many dropped series had these labels before.
    pub generation: u32,
    pub usage: Arc<Usage>,
    /// The totals at the starts of the metrics' current and next window.
    window_starts: [Option<Arc<Usage>>; 2],
}

/// A series that can end.
#[derive(Debug)]
struct Tracked {
    series: Series,
    born: Duration,
    /// How many living rows are counted in it.
    members: usize,
    /// When it will be dropped; `None` while it lives.
    expires: Option<Duration>,
    /// What `rate()` has missed of it; `None` until it is scraped.
    unseen: Option<Arc<Usage>>,
}

/// The state of a store at one moment.
#[derive(Clone, Debug, Default)]
pub(super) struct Page {
    pub series: Vec<Series>,
    /// What left with dropped series. With all series it adds up to all frames.
    pub expired: Usage,
    /// The cgroups of the last frame that were counted in `(overflow)`.
    pub overflowing: usize,
    /// The length of all frames, and of the time that [`Series::recent`] covers.
    pub elapsed: Duration,
    pub window: Duration,
}

#[derive(Debug)]
pub(super) struct SeriesStore {
    limits: Limits,
    tracked: BTreeMap<Arc<Labels>, Tracked>,
    /// Both are exported from the start, so that `rate()` sees their first step.
    ended: Series,
    overflow: Series,
    /// It needs no room, since in `(overflow)` it would pass for work.
    idle: Option<Series>,
    /// For each living row that has run, its series and the identity that chose it.
    members: FxHashMap<RowId, (Arc<Labels>, Arc<Identity>)>,
    /// What the rows have used whose names may still be found.
    waiting: FxHashMap<RowId, Usage>,
    expired: Usage,
    overflowing: usize,
    generations: Generations,
    now: Duration,
    /// `None` without metrics.
    window_starts: Option<[Duration; 2]>,
}

impl SeriesStore {
    pub fn new(limits: Limits, has_metrics: bool) -> Self {
        Self {
            limits,
            tracked: BTreeMap::new(),
            ended: Series::new(Labels::with_id(ENDED), GroupKey::Other, 0),
            overflow: Series::new(Labels::with_id(OVERFLOW), GroupKey::Other, 0),
            idle: None,
            members: FxHashMap::default(),
            waiting: FxHashMap::default(),
            expired: Usage::default(),
            overflowing: 0,
            generations: Generations::new(limits.max_series),
            now: Duration::ZERO,
            window_starts: has_metrics.then(Default::default),
        }
    }

    pub fn add(&mut self, frame: &Frame, query: &Query) {
        self.advance_window();
        self.now += frame.length;
        self.overflowing = 0;
        for row in &frame.rows {
            if !row.identity.settled {
                *self.waiting.entry(row.id).or_default() += &row.usage;
            } else if let Some(mut usage) = self.waiting.remove(&row.id) {
                usage += &row.usage;
                self.add_row(row, &usage, query);
            } else {
                self.add_row(row, &row.usage, query);
            }
        }
        self.mark_ended();
        self.fold_expired();
    }

    /// The series as they stand, which count as seen from now on.
    pub fn scrape(&mut self) -> Page {
        for tracked in self.tracked.values_mut() {
            let is_young = self.now - tracked.born <= MAX_UNSEEN_AGE;
            tracked.unseen.get_or_insert_with(|| match is_young {
                true => Arc::clone(&tracked.series.usage),
                false => Arc::default(),
            });
        }
        Page {
            series: self.all_series().map(|series| series.clone()).collect(),
            expired: self.expired.clone(),
            overflowing: self.overflowing,
            elapsed: self.now,
            window: self.now - self.window_starts.unwrap_or_default()[0],
        }
    }

    fn all_series(&mut self) -> impl Iterator<Item = &mut Series> {
        let tracked = self.tracked.values_mut().map(|tracked| &mut tracked.series);
        (tracked.chain(&mut self.idle)).chain([&mut self.ended, &mut self.overflow])
    }

    fn add_row(&mut self, row: &FrameRow, usage: &Usage, query: &Query) {
        let Some(cgroup) = row.cgroup() else {
            let open = || Series::new(Labels::with_id(IDLE), GroupKey::Idle, 0);
            return self.idle.get_or_insert_with(open).add(usage);
        };
        let ran = !usage.is_zero();
        let member = self.members.get(&row.id);
        let is_renamed = member.is_some_and(|(_, identity)| *identity != row.identity);
        if is_renamed || (ran && member.is_none()) {
            self.leave(row.id);
            self.join(row, cgroup, query, ran);
        }
        if ran {
            let member = self.members.get(&row.id);
            match member.and_then(|(labels, _)| self.tracked.get_mut(labels)) {
                Some(tracked) => tracked.series.add(usage),
                None => {
                    self.overflow.add(usage);
                    self.overflowing += 1;
                }
            }
        }
        if row.ended {
            self.leave(row.id);
        }
    }

    /// Makes a row keep its series alive, if there is one or `may_open` and room allow a new one.
    fn join(&mut self, row: &FrameRow, cgroup: &Name, query: &Query, may_open: bool) {
        let labels = Labels::of(cgroup, &row.identity, query);
        let tracked = match may_open {
            true => self.open(labels, query.key(cgroup, &row.identity)),
            false => self.tracked.get_mut(&labels),
        };
        if let Some(tracked) = tracked {
            (tracked.members, tracked.expires) = (tracked.members + 1, None);
            let member = (tracked.series.labels.clone(), row.identity.clone());
            self.members.insert(row.id, member);
        }
    }

    fn leave(&mut self, row: RowId) {
        let member = self.members.remove(&row);
        if let Some(tracked) = member.and_then(|(labels, _)| self.tracked.get_mut(&labels)) {
            tracked.members -= 1;
        }
    }

    /// The series with these labels, new if need be; `None` if there is no room.
    fn open(&mut self, labels: Labels, group: GroupKey) -> Option<&mut Tracked> {
        // A group can be named like one of the fixed series.
        if labels == *self.ended.labels || labels == *self.overflow.labels {
            return None;
        }
        if self.tracked.len() >= self.limits.max_series || self.tracked.contains_key(&labels) {
            return self.tracked.get_mut(&labels);
        }
        let generation = self.generations.next(&labels);
        let series = Series::new(labels, group, generation);
        let vacancy = self.tracked.entry(Arc::clone(&series.labels));
        Some(vacancy.or_insert(Tracked {
            series,
            born: self.now,
            members: 0,
            expires: None,
            unseen: None,
        }))
    }

    /// Starts the grace period of the series that have lost their last row, and opens their
    /// `(ended)` series, so that those are scraped before they grow.
    fn mark_ended(&mut self) {
        let expires = self.now + self.limits.keep_ended;
        let mut successors = Vec::new();
        for (labels, tracked) in &mut self.tracked {
            if tracked.members == 0 && tracked.expires.is_none() {
                tracked.expires = Some(expires);
                successors.push(labels.once_ended());
            }
        }
        for labels in successors {
            let successor = self.open(labels, GroupKey::Other);
            if let Some(successor) = successor.filter(|tracked| tracked.members == 0) {
                successor.expires = Some(expires + ENDED_LIFE);
            }
        }
    }

    fn fold_expired(&mut self) {
        let now = self.now;
        let is_due = |_: &_, tracked: &mut Tracked| tracked.expires.is_some_and(|at| at <= now);
        let due: Vec<_> = self.tracked.extract_if(.., is_due).collect();
        for (labels, Tracked { series, unseen, .. }) in due {
            if unseen.is_some() {
                self.generations.retire(&labels, series.generation);
            }
            let unseen = unseen.as_ref().unwrap_or(&series.usage);
            // One that found room only later may not have been scraped yet.
            let is_established = |other: &&mut Tracked| other.born + self.limits.keep_ended <= now;
            let successor = (self.tracked.get_mut(&labels.once_ended())).filter(is_established);
            (successor.map_or(&mut self.ended, |tracked| &mut tracked.series)).add(unseen);
            self.expired += &series.usage.since(unseen);
        }
    }

    fn advance_window(&mut self) {
        let now = self.now;
        let is_due = |[_, next]: &[Duration; 2]| now - *next >= METRIC_WINDOW;
        if let Some([_, next]) = self.window_starts.filter(is_due) {
            self.window_starts = Some([next, now]);
            for series in self.all_series() {
                let next = series.window_starts[1].take();
                series.window_starts = [next, Some(Arc::clone(&series.usage))];
            }
        }
    }
}

impl Series {
    pub fn new(labels: Labels, group: GroupKey, generation: u32) -> Self {
        Self {
            labels: Arc::new(labels),
            group,
            generation,
            usage: Arc::default(),
            window_starts: [None, None],
        }
    }

    /// What it has used in the metrics' window.
    pub fn recent(&self) -> Usage {
        let start = self.window_starts[0].as_deref();
        self.usage.since(start.unwrap_or(&Usage::default()))
    }

    pub fn add(&mut self, usage: &Usage) {
        *Arc::make_mut(&mut self.usage) += usage;
    }
}
