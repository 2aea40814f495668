//! The numbers that can be shown for a group and sorted by.

use std::collections::HashSet;
use std::time::Duration;

use super::history::{Period, Record};
use crate::metric::{Level, Metrics};
use crate::model::frame::{Gauges, Header, Usage};
use crate::model::snapshot::Count;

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
    Pressure,
    /// The first event, times the factor, over the second.
    Ratio([Vec<usize>; 2], f64),
    /// The event, and the factor to its unit.
    Rate(Vec<usize>, f64),
    /// The position among the named metrics, and the events that it reads.
    Metric(usize, Vec<usize>),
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
            Column::built_in("wait", "WAIT%", 0, Kind::Pressure),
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
            if matches!(self.list[at].kind, Kind::Limit | Kind::Throttled | Kind::Pressure))
    }

    /// The metrics behind the columns.
    pub fn metrics(&self) -> &Metrics {
        &self.metrics
    }

    /// The positions of the columns that the machine can fill: all but those of missing counters,
    /// and ratios of counters that stay at zero. `total` is all that the machine has used.
    pub fn available(&self, header: &Header, total: &Usage) -> Vec<usize> {
        let is_supported = |&at: &usize| header.events.get(at).is_some_and(|e| e.supported);
        let is_available = |&at: &usize| match &self.list[at].kind {
            Kind::Rate(events, _) => events.iter().any(is_supported),
            Kind::Ratio(sides, _) => ratio(sides, total).is_some_and(|ratio| ratio > 0.0),
            _ => true,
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
        let members = members.iter().map(AsRef::as_ref);
        let seconds = length.as_secs_f64().max(f64::MIN_POSITIVE);
        let cpu_seconds = usage.cpu_time.as_secs_f64();
        // Shares of different cgroups do not add up; the worst shows that there is a victim.
        let worst = |share: &dyn Fn(Gauges) -> Option<f64>| {
            let shares = (members.clone()).filter_map(|record| share(record.gauges(period)?));
            graded(shares.reduce(f64::max).map(|share| 100.0 * share.min(1.0)))
        };
        let plain = |number| (number, Level::Plain);
        let column = &self.list[at];
        let (number, level) = match (&column.kind, period) {
            (Kind::Cpu, Period::Total) => plain(Some(cpu_seconds)),
            (Kind::Cpu, Period::Interval) => plain(Some(100.0 * cpu_seconds / seconds)),
            (Kind::Limit, _) => plain(limit(members.clone()).map(|cpus| 100.0 * cpus)),
            (Kind::Throttled, _) => worst(&Gauges::throttled_share),
            (Kind::Pressure, _) => worst(&|gauges| Some(gauges.pressure?.as_secs_f64() / seconds)),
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

/// A percentage of time lost, with its colour.
fn graded(number: Option<f64>) -> (Option<f64>, Level) {
    let level = match number.unwrap_or(0.0) {
        ..10.0 => Level::Plain,
        ..40.0 => Level::Yellow,
        _ => Level::Red,
    };
    (number, level)
}

/// The sum of the limits of the containers that ran, or else of all; `None` if one has no limit.
fn limit<'a>(members: impl Iterator<Item = &'a Record> + Clone) -> Option<f64> {
    let living = members.filter(|record| !record.ended);
    let ran = (living.clone()).filter(|record| !record.usage(Period::Interval).cpu_time.is_zero());
    let ran: HashSet<_> = ran.map(|record| &record.identity.cgroup).collect();
    let containers = living.filter(|record| match ran.is_empty() {
        true => record.identity.cgroup == record.cgroup,
        false => ran.contains(&record.cgroup),
    });
    // Where CPUs are kept apart, a cgroup has several records, and not all have its gauges.
    let mut seen = HashSet::new();
    let mut limits = containers
        .filter(|r| {
            r.cpu.is_none() || (r.gauges(Period::Total).is_some() && seen.insert(&r.cgroup))
        })
        .map(|record| record.gauges(Period::Total)?.limit);
    let first = limits.next()??;
    limits.try_fold(first, |sum, limit| Some(sum + limit?))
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
            Kind::Cpu | Kind::Limit | Kind::Throttled | Kind::Pressure => &[],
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
