//! The numbers that can be shown for a group and sorted by.

use std::collections::HashSet;
use std::time::Duration;

use super::blame::{caused_by, waited_behind_others};
use super::history::{Period, Record};
use super::limits::effective_limit;
use super::query::GroupKey;
use crate::metric::{Level, Metrics};
use crate::model::frame::{Header, Usage};
use crate::model::snapshot::{Count, RowId};
use crate::model::waits::{Histogram, WaitDetail, Waits};

/// Key, title, the event above and below the line, and a factor.
#[rustfmt::skip]
const RATIOS: [(&str, &str, [&str; 2], f64); 3] = [
    ("ipc", "IPC", ["instructions", "cycles"], 1.0),
    ("cmpki", "CMPKI", ["cache-misses", "instructions"], 1000.0),
    ("bmpki", "BMPKI", ["branch-misses", "instructions"], 1000.0),
];
/// The event, which is also the key, and the title.
const RATES: [(&str, &str); 2] = [("context-switches", "CS"), ("page-faults", "FLT")];

/// What groups are ordered by. Numbers go from the largest down.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Sort {
    /// The name of the group.
    Name,
    /// The position of a column. The first is CPU time.
    Column(usize),
}

impl Default for Sort {
    fn default() -> Self {
        Self::Column(0)
    }
}

/// The built-in columns, and then those that were asked for.
#[derive(Debug)]
pub struct Columns {
    /// In the order in which they are shown.
    pub list: Vec<Column>,
    metrics: Metrics,
}

/// One number that is shown for each group.
#[derive(Debug)]
pub struct Column {
    /// Its name for sorting.
    pub key: String,
    /// How many digits to show after the point.
    pub decimals: usize,
    /// False if it is built in.
    pub requested: bool,
    title: String,
    kind: Kind,
}

/// Events are given as the positions of the counts to add up; there are none if it is not counted.
#[derive(Debug)]
enum Kind {
    Cpu,
    Limit,
    Throttled,
    Wait(WaitKind),
    /// The first event, times the factor, over the second.
    Ratio([Vec<usize>; 2], f64),
    /// The event, and the factor to its unit.
    Rate(Vec<usize>, f64),
    /// The position among the named metrics, and the events that it reads.
    Metric(usize, Vec<usize>),
}

#[derive(Clone, Copy, Debug)]
enum WaitKind {
    Total,
    P99,
    Caused,
    /// The wait behind others less the wait caused, in which equal rivals come out at zero.
    Net,
    Softirqs,
}

/// One group's value in one column.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cell {
    /// `None` if it cannot be computed.
    pub number: Option<f64>,
    /// How worrying the number is.
    pub level: Level,
    /// The share of the time from which the number is estimated; 1 if it is exact.
    pub counted_share: f64,
}

impl Default for Columns {
    fn default() -> Self {
        Self::new(&Header::default(), &[], Metrics::default())
    }
}

impl Columns {
    /// The built-in columns, one for each of the `events` at these positions, and one for each
    /// named metric.
    pub fn new(header: &Header, events: &[usize], metrics: Metrics) -> Self {
        let mut list = vec![
            Column::built_in("cpu", "CPU", 1, Kind::Cpu),
            Column::built_in("limit", "LIMIT", 0, Kind::Limit),
            Column::built_in("throttled", "THR%", 0, Kind::Throttled),
            Column::built_in("wait", "WAIT%", 0, Kind::Wait(WaitKind::Total)),
            Column::built_in("p99", "P99ms", 1, Kind::Wait(WaitKind::P99)),
            Column::built_in("caused", "CAUS%", 0, Kind::Wait(WaitKind::Caused)),
            Column::built_in("victim", "NET%", 0, Kind::Wait(WaitKind::Net)),
            Column::built_in("softirq", "SIRQ%", 1, Kind::Wait(WaitKind::Softirqs)),
        ];
        list.extend(RATIOS.map(|(key, title, sides, factor)| {
            let sides = sides.map(|event| header.positions(event));
            Column::built_in(key, title, 2, Kind::Ratio(sides, factor))
        }));
        list.extend(RATES.map(|(event, title)| {
            Column::built_in(event, title, 0, Kind::Rate(header.positions(event), 1.0))
        }));
        let of_event = |&at: &usize| Column::of_event(&header.events[at].name, vec![at], header);
        list.extend(events.iter().map(of_event));
        let named = metrics.named(&[], Duration::ZERO).enumerate();
        for ((at, value), events) in named.zip(metrics.events_of_named()) {
            list.push(Column::requested(value.name, 2, Kind::Metric(at, events)));
        }
        Self { list, metrics }
    }

    /// The hardware events that must be counted to sort by `key`, if it is a built-in ratio or one
    /// of the events in those.
    pub fn events_for(key: &str) -> Vec<&'static str> {
        let is_key = |name: &str| name.eq_ignore_ascii_case(key);
        match RATIOS.iter().find(|(own, ..)| is_key(own)) {
            Some((_, _, events, _)) => events.to_vec(),
            None => {
                let mut events = RATIOS.iter().flat_map(|(_, _, events, _)| *events);
                Vec::from_iter(events.find(|event| is_key(event)))
            }
        }
    }

    /// The order that `key` names, in any case. An event that has no column yet gets one.
    pub fn sort_by(&mut self, key: &str, header: &Header) -> Option<Sort> {
        // From the end, so that the user's own metric wins over a built-in column of its name.
        let is_meant =
            |column: &Column| column.key.eq_ignore_ascii_case(key) && column.has_events();
        if let Some(at) = self.list.iter().rposition(is_meant) {
            return Some(Sort::Column(at));
        } else if key.eq_ignore_ascii_case("name") {
            return Some(Sort::Name);
        }
        let events = Some(header.positions(key)).filter(|events| !events.is_empty())?;
        self.list.push(Column::of_event(key, events, header));
        Some(Sort::Column(self.list.len() - 1))
    }

    /// Every key that [`sort_by`](Self::sort_by) takes, each once.
    pub fn sort_keys<'a>(&'a self, header: &'a Header) -> Vec<&'a str> {
        let is_offered =
            |column: &&Column| matches!(column.kind, Kind::Ratio(..)) || column.has_events();
        let columns = self.list.iter().filter(is_offered);
        let keys = columns.map(|column| column.key.as_str()).chain(["name"]);
        let aliases = header.aliases.iter().map(|(name, _)| name.as_str());
        let events = header.events.iter().map(|event| event.name.as_str());
        let mut seen = HashSet::new();
        let keys = keys.chain(events).chain(aliases);
        keys.filter(|key| seen.insert(*key)).collect()
    }

    /// True if sorting in this way needs the cgroups' gauges.
    pub fn needs_gauges(&self, sort: Sort) -> bool {
        matches!(sort, Sort::Column(at)
            if matches!(self.list[at].kind, Kind::Limit | Kind::Throttled))
    }

    /// What must be found out about waits to sort in this way.
    pub fn needs_waits(&self, sort: Sort) -> WaitDetail {
        match sort {
            Sort::Column(at) => self.list[at].needs_waits(),
            Sort::Name => WaitDetail::Off,
        }
    }

    /// The metrics behind the columns.
    pub fn metrics(&self) -> &Metrics {
        &self.metrics
    }

    /// The positions of the columns that the machine can fill: all but those of missing counters
    /// or waits, and ratios of counters that stay at zero. `total` is all that the machine has used.
    pub fn available(&self, header: &Header, total: &Usage) -> Vec<usize> {
        let is_supported = |&at: &usize| header.events.get(at).is_some_and(|e| e.supported);
        let is_available = |&at: &usize| match &self.list[at].kind {
            Kind::Rate(events, _) => events.iter().any(is_supported),
            Kind::Ratio(sides, _) => ratio(sides, total).is_some_and(|ratio| ratio > 0.0),
            _ => self.list[at].needs_waits() <= header.waits,
        };
        (0..self.list.len()).filter(is_available).collect()
    }

    /// The value in the column `at` for `members`, which used `usage` in a period of this `length`.
    pub(super) fn cell<M: AsRef<Record>>(
        &self,
        at: usize,
        usage: &Usage,
        members: &[M],
        period: Period,
        length: Duration,
    ) -> Cell {
        let records = members.iter().map(AsRef::as_ref);
        let seconds = length.as_secs_f64().max(f64::MIN_POSITIVE);
        let cpu_seconds = usage.cpu_time.as_secs_f64();
        let plain = |number| (number, Level::Plain);
        let column = &self.list[at];
        let (number, level) = match (&column.kind, period) {
            (Kind::Cpu, Period::Total) => plain(Some(cpu_seconds)),
            (Kind::Cpu, Period::Interval) => plain(Some(100.0 * cpu_seconds / seconds)),
            (Kind::Limit, _) => plain(effective_limit(records).map(|cpus| 100.0 * cpus)),
            (Kind::Throttled, _) => {
                // Shares of different cgroups do not add up; the worst shows that there is a victim.
                let shares = records.filter_map(|record| record.gauges(period)?.throttled_share());
                graded(shares.reduce(f64::max).map(|share| 100.0 * share.min(1.0)))
            }
            (Kind::Wait(kind), _) => kind.of(members, period, seconds),
            (Kind::Ratio(sides, factor), _) => plain(ratio(sides, usage).map(|n| n * factor)),
            (Kind::Rate(events, scale), _) => {
                let per = if period == Period::Total {
                    1.0
                } else {
                    seconds
                };
                plain(sum(events, usage).map(|n| n * scale / per))
            }
            (Kind::Metric(metric, _), _) => {
                let value = self.metrics.named_at(*metric, &usage.counts, length);
                value.map_or(plain(None), |value| (value.number, value.level))
            }
        };
        let counts = column.events().filter_map(|at| usage.count(at));
        Cell {
            number,
            level,
            counted_share: counts
                .map(|count| count.running_share())
                .fold(1.0, f64::min),
        }
    }
}

fn ratio([above, below]: &[Vec<usize>; 2], usage: &Usage) -> Option<f64> {
    Some(sum(above, usage)? / sum(below, usage)?).filter(|ratio| ratio.is_finite())
}

/// `None` if the group ran but none of the events was counted.
fn sum(events: &[usize], usage: &Usage) -> Option<f64> {
    let counts = events.iter().filter_map(|&at| usage.count(at));
    let values = counts.filter(Count::was_counted).map(|c| c.value as f64);
    (values.reduce(|a, b| a + b)).or(usage.cpu_time.is_zero().then_some(0.0))
}

impl WaitKind {
    /// Times are in percent of `seconds`, so that 100 is one task that waits all the time.
    fn of<M: AsRef<Record>>(
        self,
        members: &[M],
        period: Period,
        seconds: f64,
    ) -> (Option<f64>, Level) {
        let records = members.iter().map(AsRef::as_ref);
        if (records.clone()).all(|record| record.fixed_key == Some(GroupKey::Idle)) {
            return (None, Level::Plain);
        }
        let waits = records.filter_map(|record| record.waits(period));
        let percent = |ns: u64| graded(Some(ns as f64 / 1e7 / seconds));
        let sum =
            |time: fn(&Waits<RowId>) -> u64| waits.clone().map(time).fold(0, u64::saturating_add);
        match self {
            Self::Total => percent(sum(Waits::total)),
            Self::Net => {
                let net = waited_behind_others(members, period) as f64
                    - caused_by(members, period) as f64;
                // Otherwise a small one would read `-0`.
                let net = Some(net / 1e7 / seconds).filter(|net| !(-0.5..0.0).contains(net));
                graded(net.or(Some(0.0)))
            }
            Self::Caused => percent(caused_by(members, period)),
            Self::Softirqs => percent(sum(Waits::softirq_time)),
            Self::P99 => {
                let mut lengths = Histogram::default();
                waits.for_each(|waits| lengths.add(&waits.lengths));
                (lengths.quantile(0.99).map(|ns| ns / 1e6), Level::Plain)
            }
        }
    }
}

/// A percentage of time lost, with its colour.
fn graded(number: Option<f64>) -> (Option<f64>, Level) {
    let level = match number.unwrap_or(0.0) {
        ..10.0 => Level::Plain,
        ..40.0 => Level::Yellow,
        _ => Level::Red,
    };
    (number, level)
}

impl Column {
    fn built_in(key: &str, title: &str, decimals: usize, kind: Kind) -> Self {
        Self {
            key: key.into(),
            decimals,
            requested: false,
            title: title.into(),
            kind,
        }
    }

    fn requested(name: &str, decimals: usize, kind: Kind) -> Self {
        Self {
            requested: true,
            ..Self::built_in(name, name, decimals, kind)
        }
    }

    fn of_event(name: &str, positions: Vec<usize>, header: &Header) -> Self {
        let event = header.events.get(positions[0]);
        let has_unit = event.is_some_and(|event| !event.unit.is_empty());
        let scale = event.map_or(1.0, |event| event.scale);
        Self::requested(
            name,
            if has_unit { 2 } else { 0 },
            Kind::Rate(positions, scale),
        )
    }

    /// What must be found out about waits to fill it.
    pub fn needs_waits(&self) -> WaitDetail {
        match self.kind {
            Kind::Wait(WaitKind::Softirqs) => WaitDetail::Interference,
            Kind::Wait(_) => WaitDetail::Causes,
            _ => WaitDetail::Off,
        }
    }

    /// False if one of the events that it needs is not among those of the header.
    fn has_events(&self) -> bool {
        match &self.kind {
            Kind::Ratio(sides, _) => sides.iter().all(|events| !events.is_empty()),
            Kind::Rate(events, _) => !events.is_empty(),
            _ => true,
        }
    }

    fn events(&self) -> impl Iterator<Item = usize> {
        let lists: &[Vec<usize>] = match &self.kind {
            Kind::Ratio(sides, _) => sides,
            Kind::Rate(events, _) | Kind::Metric(_, events) => std::slice::from_ref(events),
            Kind::Cpu | Kind::Limit | Kind::Throttled | Kind::Wait(_) => &[],
        };
        lists.iter().flatten().copied()
    }

    /// Its title without a unit.
    pub fn name(&self) -> &str {
        &self.title
    }

    /// Its title over the numbers of this period.
    pub fn title(&self, period: Period) -> String {
        let suffix = match (&self.kind, period) {
            (Kind::Cpu, Period::Interval) => "%",
            (Kind::Cpu, Period::Total) => "sec",
            (Kind::Rate(..), Period::Interval) => "/s",
            _ => "",
        };
        format!("{}{suffix}", self.title)
    }
}

impl Cell {
    /// True if the number is scaled up from part of the time.
    pub fn is_estimate(&self) -> bool {
        self.counted_share < 1.0
    }
}
