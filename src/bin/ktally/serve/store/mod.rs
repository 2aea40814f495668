//! The exported series, from frames. Each row is counted twice: in its container, and in its workload.
//!
//! `increase()` sees a series grow, but not the value that it had when it was first scraped, and for
//! a short job that value is everything. So a workload's series outlasts its containers, and reads
//! zero until every scraper has seen it.

mod generations;
mod pairs;
mod series;
mod table;
#[cfg(test)]
mod tests;

use std::mem;
use std::sync::Arc;
use std::time::Duration;

use ktally::view::Query;
use ktally::{Frame, FrameRow, GroupKey, Identity, Name, RowId, Usage, Waits};
use rustc_hash::{FxHashMap, FxHashSet};

pub(super) use self::pairs::Pair;
use self::pairs::Pairs;
pub(super) use self::series::{Others, Series, Total};
pub(super) use self::table::TextSize;
use self::table::{Policy, Slot, Table};
use super::labels::{IDLE, Labels, OVERFLOW};

/// How long a workload's series stays after its last cgroup has gone.
const WORKLOAD_LIFE: Duration = Duration::from_secs(3600);
/// What the workloads hold at a first scrape that comes later is history from before anyone watched.
/// Holding it back would put a spike into `rate()`.
const MAX_UNWATCHED: Duration = Duration::from_secs(300);
/// Metrics cover at least this much of the recent past, and about twice as much at most. It does
/// not depend on scrapes, so that several scrapers see the same.
const METRIC_WINDOW: Duration = Duration::from_secs(30);
/// The part of a scrape that is kept for pairs and for the series that always exist.
const RESERVED_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    /// The most containers, and the most workloads.
    pub max_series: usize,
    pub max_scrape_bytes: usize,
    /// How long a container's series stays after its last cgroup has gone.
    pub keep_ended: Duration,
    /// The longest time between two scrapes by one scraper.
    pub scrape_interval: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scope {
    /// Or whatever `--by` chose.
    Containers,
    Workloads,
}

/// How one row was held up by another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Contact {
    /// It waited while the other held the CPU.
    Behind,
    /// It ran while the other ran on the sibling hyperthread.
    Beside,
}

/// The state of a store at one moment.
#[derive(Clone, Debug, Default)]
pub(super) struct Page {
    /// By [`Scope`].
    pub series: [Vec<Series>; 2],
    /// By [`Contact`].
    pub pairs: [Vec<Pair>; 2],
    /// What left with dropped containers. With all containers it adds up to all frames.
    pub expired: Usage,
    /// The cgroups of the last frame that were counted in an `(overflow)`.
    pub overflowing: usize,
    /// The length of all frames, and of the time that [`Series::recent`] covers.
    pub elapsed: Duration,
    pub window: Duration,
}

/// A row whose name is settled.
#[derive(Debug)]
struct Named {
    /// `None` for the idle tasks.
    cgroup: Option<Name>,
    identity: Arc<Identity>,
}

#[derive(Debug)]
pub(super) struct SeriesStore {
    tables: [Table; 2],
    pairs: [Pairs; 2],
    named: FxHashMap<RowId, Named>,
    /// What the rows have used whose names may still be found.
    unnamed: FxHashMap<RowId, (Usage, Waits<RowId>)>,
    /// The time between a victim and a culprit, until both have their names.
    contacts: FxHashMap<(Contact, [RowId; 2]), u64>,
    /// The rows that have ended, until no contact names them.
    ended: Vec<RowId>,
    now: Duration,
    was_scraped: bool,
    /// `None` without metrics.
    window_starts: Option<[Duration; 2]>,
}

impl SeriesStore {
    pub fn new(limits: Limits, size_of: impl Fn(Scope) -> TextSize, has_metrics: bool) -> Self {
        let bytes = limits.max_scrape_bytes.saturating_sub(RESERVED_BYTES);
        let containers = Policy {
            max_series: limits.max_series,
            max_bytes: bytes / 3 * 2,
            size: size_of(Scope::Containers),
            keep_ended: limits.keep_ended,
            hold: Duration::ZERO,
        };
        // A scrape can be a little late.
        let hold = limits.scrape_interval + Duration::from_secs(1).max(limits.scrape_interval / 10);
        let workloads = Policy {
            max_bytes: bytes / 3,
            size: size_of(Scope::Workloads),
            keep_ended: WORKLOAD_LIFE.max(2 * hold + MAX_UNWATCHED),
            hold,
            ..containers
        };
        Self {
            tables: [
                Table::new(containers, Labels::with_id(OVERFLOW)),
                Table::new(workloads, Labels::with_workload(OVERFLOW)),
            ],
            pairs: Default::default(),
            named: FxHashMap::default(),
            unnamed: FxHashMap::default(),
            contacts: FxHashMap::default(),
            ended: Vec::new(),
            now: Duration::ZERO,
            was_scraped: false,
            window_starts: has_metrics.then(Default::default),
        }
    }

    pub fn add(&mut self, frame: &Frame, query: &Query) {
        self.advance_window();
        self.now += frame.length;
        for table in &mut self.tables {
            table.begin_frame(self.now);
        }
        for row in &frame.rows {
            self.add_row(row, query);
        }
        self.add_contacts(query);
        self.let_ended_rows_go();
        self.tables.iter_mut().for_each(Table::drop_expired);
        let workloads = &self.tables[Scope::Workloads as usize];
        for pairs in &mut self.pairs {
            pairs.pass(frame.length, |slot| workloads.has(slot));
        }
    }

    /// The series as they stand, which count as seen from now on.
    pub fn scrape(&mut self) -> Page {
        if !mem::replace(&mut self.was_scraped, true) && self.now <= MAX_UNWATCHED {
            self.tables[Scope::Workloads as usize].watched_since = self.now;
        }
        let [containers, workloads] = &self.tables;
        let overflowing = containers.overflowing.union(&workloads.overflowing).count();
        Page {
            series: self.tables.each_mut().map(Table::scrape),
            pairs: self.pairs.each_ref().map(Pairs::largest),
            expired: self.tables[Scope::Containers as usize].expired.clone(),
            overflowing,
            elapsed: self.now,
            window: self.now - self.window_starts.unwrap_or_default()[0],
        }
    }

    /// What the next run of the exporter should go on from. Before the first scrape that is `None`,
    /// since it is not yet known which series will read zero.
    pub fn totals(&self) -> Option<Vec<Total>> {
        (self.was_scraped).then(|| self.tables[Scope::Workloads as usize].totals())
    }

    /// Call it before the first frame.
    pub fn continue_from(&mut self, totals: Vec<Total>) {
        let workloads = &mut self.tables[Scope::Workloads as usize];
        (totals.into_iter()).for_each(|total| workloads.continue_from(total));
    }

    fn add_row(&mut self, row: &FrameRow, query: &Query) {
        let waits = row.waits.as_deref();
        if let Some(waits) = waits {
            for (contact, others) in [
                (Contact::Behind, &waits.neighbours),
                (Contact::Beside, &waits.siblings),
            ] {
                for &(other, ns) in others {
                    *self.contacts.entry((contact, [row.id, other])).or_default() += ns;
                }
            }
        }
        if !row.identity.settled {
            let (usage, held) = self.unnamed.entry(row.id).or_default();
            *usage += &row.usage;
            if let Some(waits) = waits {
                held.add(row.id, waits, |&other| Some(other));
                held.tidy();
            }
            return;
        }
        self.learn_name(row, query);
        if let Some((usage, waits)) = self.unnamed.remove(&row.id) {
            let waits = Some(&waits).filter(|waits| **waits != Waits::default());
            self.add_own(row.id, &usage, waits, query);
        }
        self.add_own(row.id, &row.usage, waits, query);
        if row.ended {
            self.ended.push(row.id);
        }
    }

    /// A row whose name has changed moves to the series of the new one.
    fn learn_name(&mut self, row: &FrameRow, query: &Query) {
        if (self.named.get(&row.id)).is_some_and(|known| known.identity == row.identity) {
            return;
        }
        let named = Named {
            cgroup: row.cgroup().cloned(),
            identity: Arc::clone(&row.identity),
        };
        self.named.insert(row.id, named);
        if self.leave(row.id) {
            self.place(row.id, query);
        }
    }

    fn add_own(&mut self, row: RowId, usage: &Usage, waits: Option<&Waits<RowId>>, query: &Query) {
        if usage.is_zero() && waits.is_none() {
            return;
        }
        let slots = self.place(row, query);
        for (table, slot) in self.tables.iter_mut().zip(slots) {
            let series = table.series(slot);
            series.add(usage);
            waits.inspect(|waits| series.add_waits(waits));
        }
    }

    fn add_contacts(&mut self, query: &Query) {
        for ((contact, rows), ns) in mem::take(&mut self.contacts) {
            if rows.iter().any(|row| self.unnamed.contains_key(row)) {
                self.contacts.insert((contact, rows), ns);
                continue;
            }
            let [victim, culprit] = rows.map(|row| self.place(row, query));
            for scope in [Scope::Containers, Scope::Workloads] {
                let slots = [victim[scope as usize], culprit[scope as usize]];
                self.add_contact(scope, contact, slots, ns);
            }
        }
    }

    fn add_contact(&mut self, scope: Scope, contact: Contact, slots: [Slot; 2], ns: u64) {
        let (table, [victim, culprit]) = (&mut self.tables[scope as usize], slots);
        let totals = table.series(victim).waits_mut();
        let others = match contact {
            Contact::Behind => &mut totals.behind,
            Contact::Beside => &mut totals.beside,
        };
        // The rows in the overflow have nothing to do with each other.
        if victim == culprit && victim != Slot::OVERFLOW {
            others.own += ns;
            return;
        }
        others.neighbour += ns;
        if contact == Contact::Behind {
            table.series(culprit).waits_mut().caused += ns;
        }
        if scope == Scope::Workloads {
            let labels = || slots.map(|slot| Arc::clone(&table.series(slot).labels));
            self.pairs[contact as usize].add(slots, ns, labels);
        }
    }

    /// The series of a row in each scope, which are opened if need be.
    fn place(&mut self, row: RowId, query: &Query) -> [Slot; 2] {
        let Some(Named { cgroup, identity }) = self.named.get(&row) else {
            return [Slot::OVERFLOW; 2];
        };
        let [containers, workloads] = &mut self.tables;
        [
            containers.place(row, || match cgroup {
                Some(cgroup) => {
                    let labels = Labels::of(cgroup, identity, query);
                    (labels, query.key(cgroup, identity))
                }
                None => (Labels::with_id(IDLE), GroupKey::Idle),
            }),
            workloads.place(row, || match cgroup {
                Some(_) => (Labels::of_workload(identity, query), GroupKey::Other),
                None => (Labels::with_workload(IDLE), GroupKey::Idle),
            }),
        ]
    }

    /// True if the row was in any series.
    fn leave(&mut self, row: RowId) -> bool {
        let left = self.tables.each_mut().map(|table| table.leave(row));
        left.contains(&true)
    }

    fn let_ended_rows_go(&mut self) {
        let needed: FxHashSet<_> = self.contacts.keys().flat_map(|&(_, rows)| rows).collect();
        let gone = Vec::from_iter(self.ended.extract_if(.., |row| !needed.contains(row)));
        for row in gone {
            self.leave(row);
            self.named.remove(&row);
        }
    }

    fn advance_window(&mut self) {
        let now = self.now;
        let is_due = |[_, next]: &[Duration; 2]| now - *next >= METRIC_WINDOW;
        if let Some([_, next]) = self.window_starts.filter(is_due) {
            self.window_starts = Some([next, now]);
            let containers = self.tables[Scope::Containers as usize].all_series();
            containers.for_each(Series::advance_window);
        }
    }
}
