//! The columns: which events they need, and their value for a group of cgroups.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::Result;
use perf_event_open_sys::bindings as perf;

use super::model::{Model, Record, Span};
use super::view::Sort;
use crate::select::{add, cpu_time, ensure_per_cgroup};
use ktally::Count;
use ktally::event::{Catalog, Event, sum_kinds_of_core};
use ktally::metric::{self, Level, Metrics};
use ktally::plan::Plan;

#[derive(Debug)]
pub(super) struct Column {
    /// Its name for `--sort`.
    pub key: String,
    pub decimals: usize,
    /// Asked for by a flag, so it is the last to go from a narrow screen.
    pub requested: bool,
    title: String,
    kind: Kind,
}

/// An event is given by its position, and is `None` if the machine is known to lack it.
#[derive(Debug)]
enum Kind {
    Cpu,
    Limit,
    Throttled,
    Pressure,
    /// The first event, times the factor, over the second.
    Ratio([Option<usize>; 2], f64),
    /// The event, and the factor to its unit.
    Rate(Option<usize>, f64),
    /// The position of a named metric, and the events that it reads.
    Metric(usize, Vec<usize>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Cell {
    pub number: Option<f64>,
    pub level: Level,
    /// The share of the time from which the number is estimated; 1 if it is exact.
    pub counted_share: f64,
}

#[derive(Debug)]
pub(super) struct Columns {
    pub list: Vec<Column>,
    metrics: Metrics,
}

pub(super) const SOFTWARE_EVENTS: &str = "cpu-clock,context-switches,page-faults";

type Code = (u32, u32);
const SWITCHES: Code = (
    perf::PERF_TYPE_SOFTWARE,
    perf::PERF_COUNT_SW_CONTEXT_SWITCHES,
);
const FAULTS: Code = (perf::PERF_TYPE_SOFTWARE, perf::PERF_COUNT_SW_PAGE_FAULTS);
const CYCLES: Code = (perf::PERF_TYPE_HARDWARE, perf::PERF_COUNT_HW_CPU_CYCLES);
const INSTRUCTIONS: Code = (perf::PERF_TYPE_HARDWARE, perf::PERF_COUNT_HW_INSTRUCTIONS);
const CACHE_MISSES: Code = (perf::PERF_TYPE_HARDWARE, perf::PERF_COUNT_HW_CACHE_MISSES);
const BRANCH_MISSES: Code = (perf::PERF_TYPE_HARDWARE, perf::PERF_COUNT_HW_BRANCH_MISSES);

fn code(event: &Event) -> Option<Code> {
    // The upper half of `config` names the PMU of a hybrid CPU.
    (event.perf()).map(|perf| (perf.encoding.type_, perf.encoding.config[0] as u32))
}

impl Columns {
    /// Makes columns of the default events in `plan`, and adds the events that flags ask for.
    pub fn plan(
        plan: &mut Plan,
        catalog: &Catalog,
        event_lists: &[String],
        metrics: &crate::args::MetricFlags,
    ) -> Result<Self> {
        let mut events = sum_kinds_of_core(std::mem::take(&mut plan.events));
        let find = |wanted| events.iter().position(|event| code(event) == Some(wanted));
        let ratio = |of, per, factor| Kind::Ratio([of, per].map(find), factor);
        let misses = |of| ratio(of, INSTRUCTIONS, 1000.0);
        let mut list = Vec::from(
            [
                ("cpu", "CPU", 1, Kind::Cpu),
                ("limit", "LIMIT", 0, Kind::Limit),
                ("throttled", "THR%", 0, Kind::Throttled),
                ("wait", "WAIT%", 0, Kind::Pressure),
                ("ipc", "IPC", 2, ratio(INSTRUCTIONS, CYCLES, 1.0)),
                ("cache-misses", "CMPKI", 2, misses(CACHE_MISSES)),
                ("branch-misses", "BMPKI", 2, misses(BRANCH_MISSES)),
                ("context-switches", "CS", 0, Kind::Rate(find(SWITCHES), 1.0)),
                ("page-faults", "FLT", 0, Kind::Rate(find(FAULTS), 1.0)),
            ]
            .map(|(key, title, decimals, kind)| Column {
                key: key.into(),
                decimals,
                requested: false,
                title: title.into(),
                kind,
            }),
        );

        for event_list in event_lists {
            for event in sum_kinds_of_core(catalog.parse(event_list)?) {
                let decimals = if event.unit.is_empty() { 0 } else { 2 };
                let kind = Kind::Rate(Some(events.len()), event.scale);
                list.push(Column::requested(&event.name, decimals, kind));
                events.push(event);
            }
        }
        plan.events = events;
        let metrics = metrics.plan(plan, catalog)?;
        plan.events.iter().try_for_each(ensure_per_cgroup)?;
        let named = metrics.named(&[], Duration::ZERO).enumerate();
        for ((at, value), events) in named.zip(metrics.events_of_named()) {
            list.push(Column::requested(value.name, 2, Kind::Metric(at, events)));
        }
        Ok(Self { list, metrics })
    }

    pub fn sort_keys(&self) -> Vec<(&str, Sort)> {
        let columns = self.list.iter().enumerate();
        let columns = columns.map(|(at, column)| (column.key.as_str(), Sort::Column(at)));
        columns.chain([("name", Sort::Name)]).collect()
    }

    /// The columns to show: all but those of missing counters, and ratios of nothing.
    pub fn shown(&self, model: &Model) -> Vec<usize> {
        let machine: Vec<_> = model.records().collect();
        let cells = self.cells(&machine, true, model.snapshot.elapsed);
        let is_supported = |&event: &usize| model.snapshot.events[event].supported;
        let is_shown = |&at: &usize| match &self.list[at].kind {
            Kind::Rate(event, _) => event.iter().any(is_supported),
            Kind::Ratio(..) => cells[at].number.is_some_and(|number| number > 0.0),
            _ => true,
        };
        (0..self.list.len()).filter(is_shown).collect()
    }

    /// What to say about the columns that are not among `shown`.
    pub fn absence(&self, shown: &[usize]) -> Option<String> {
        let absent = (0..self.list.len()).filter(|at| !shown.contains(at));
        let absent: Vec<_> = absent.map(|at| self.list[at].title.as_str()).collect();
        let titles = absent.join(", ");
        (!absent.is_empty())
            .then(|| format!("no hardware counters for {titles}; `ktally check` says why"))
    }

    /// Every column's value for `members` together, over a span that took `elapsed`.
    pub fn cells(&self, members: &[&Record], cumulative: bool, elapsed: Duration) -> Vec<Cell> {
        let spans = members.iter().map(|record| record.span(cumulative));
        let mut counts = Vec::new();
        spans
            .clone()
            .for_each(|span| add(&mut counts, &span.counts));
        let seconds = elapsed.as_secs_f64().max(f64::MIN_POSITIVE);
        let per = if cumulative { 1.0 } else { seconds };
        // Shares of different cgroups do not add up; the worst shows that there is a victim.
        let worst = |share: &dyn Fn(&Span) -> Option<f64>| {
            let worst = spans.clone().filter_map(share).reduce(f64::max);
            Cell::graded(worst.map(|share| 100.0 * share.min(1.0)))
        };
        let named: Vec<_> = self.metrics.named(&counts, elapsed).collect();
        let cell = |column: &Column| match &column.kind {
            Kind::Cpu if cumulative => Cell::plain(Some(cpu_time(&counts) as f64 / 1e9)),
            Kind::Cpu => Cell::plain(Some(cpu_time(&counts) as f64 / 1e7 / seconds)),
            Kind::Limit => Cell::plain(limit(members).map(|cpus| 100.0 * cpus)),
            Kind::Throttled => worst(&|span| span.gauges.throttled_share()),
            Kind::Pressure => worst(&|span| Some(span.gauges.waited? as f64 / 1e6 / seconds)),
            Kind::Ratio(sides, factor) => Cell::plain(ratio(sides, &counts).map(|n| n * factor)),
            Kind::Rate(event, scale) => {
                Cell::plain(value(*event, &counts).map(|n| n * scale / per))
            }
            Kind::Metric(at, _) => named[*at].into(),
        };
        let marked = |column: &Column| {
            let read = column.events().filter_map(|at| *counts.get(at)?);
            Cell {
                counted_share: read.map(|count| count.running_share()).fold(1.0, f64::min),
                ..cell(column)
            }
        };
        self.list.iter().map(marked).collect()
    }
}

fn ratio(&[of, per]: &[Option<usize>; 2], counts: &[Option<Count>]) -> Option<f64> {
    Some(value(of, counts)? / value(per, counts)?).filter(|ratio| ratio.is_finite())
}

/// Nothing if the subject ran but the event was never counted.
fn value(event: Option<usize>, counts: &[Option<Count>]) -> Option<f64> {
    let count = event.and_then(|at| *counts.get(at)?);
    let value = count.filter(Count::was_counted).map(|c| c.value as f64);
    value.or((cpu_time(counts) == 0).then_some(0.0))
}

/// The sum of the limits of the containers that ran, or else of all; nothing if one has none.
fn limit(members: &[&Record]) -> Option<f64> {
    let living = members.iter().filter(|record| record.ended.is_none());
    let ran = living.clone().filter(|record| record.ran());
    let ran: HashSet<_> = ran.map(|record| &record.identity.cgroup).collect();
    let mut owners = living.filter(|record| match ran.is_empty() {
        true => record.identity.cgroup == record.cgroup,
        false => ran.contains(&record.cgroup),
    });
    let first = owners.next()?.recent.gauges.limit?;
    owners.try_fold(first, |sum, owner| Some(sum + owner.recent.gauges.limit?))
}

impl Column {
    fn requested(name: &str, decimals: usize, kind: Kind) -> Self {
        Self {
            key: name.into(),
            decimals,
            requested: true,
            title: name.into(),
            kind,
        }
    }

    /// The events that its value is made of.
    fn events(&self) -> impl Iterator<Item = usize> {
        let (own, of_metric) = match &self.kind {
            Kind::Ratio(sides, _) => (*sides, &[][..]),
            Kind::Rate(event, _) => ([*event, None], &[][..]),
            Kind::Metric(_, events) => ([None; 2], &events[..]),
            Kind::Cpu | Kind::Limit | Kind::Throttled | Kind::Pressure => Default::default(),
        };
        own.into_iter().flatten().chain(of_metric.iter().copied())
    }

    pub fn title(&self, cumulative: bool) -> String {
        let suffix = match (&self.kind, cumulative) {
            (Kind::Cpu, false) => "%",
            (Kind::Cpu, true) => "sec",
            (Kind::Rate(..), false) => "/s",
            _ => "",
        };
        format!("{}{suffix}", self.title)
    }
}

impl Cell {
    fn new(number: Option<f64>, level: Level) -> Self {
        Self {
            number,
            level,
            counted_share: 1.0,
        }
    }

    fn plain(number: Option<f64>) -> Self {
        Self::new(number, Level::Plain)
    }

    pub fn is_estimate(&self) -> bool {
        self.counted_share < 1.0
    }

    /// A percentage of time lost.
    fn graded(number: Option<f64>) -> Self {
        let level = match number.unwrap_or(0.0) {
            ..10.0 => Level::Plain,
            ..40.0 => Level::Yellow,
            _ => Level::Red,
        };
        Self::new(number, level)
    }
}

impl From<metric::Value<'_>> for Cell {
    fn from(metric::Value { number, level, .. }: metric::Value) -> Self {
        Self::new(number, level)
    }
}
