//! The columns: which events they need, and their value for a group of cgroups.

use std::collections::HashSet;
use std::time::Duration;

use anyhow::Result;
use perf_event_open_sys::bindings as perf;

use super::model::{Model, Record, Span};
use super::view::Sort;
use crate::cli::select::{add, cpu_time, ensure_per_cgroup};
use crate::event::{Catalog, Event};
use crate::metric::{self, Level, Metrics};
use crate::plan::Plan;
use crate::snapshot::Count;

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

/// Where there are several indices, a hybrid CPU counts the event on several PMUs.
#[derive(Debug)]
enum Kind {
    Cpu,
    Limit,
    Throttled,
    Pressure,
    /// The ratio that `stat` prints beside these events.
    Ratio(Vec<usize>),
    /// The sum of these events, and the factor to their unit.
    Rate(Vec<usize>, f64),
    Metric(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Cell {
    pub number: Option<f64>,
    pub level: Level,
}

#[derive(Debug)]
pub(super) struct Columns {
    pub list: Vec<Column>,
    metrics: Metrics,
}

type Code = (u32, u32);
const SWITCHES: Code = (
    perf::PERF_TYPE_SOFTWARE,
    perf::PERF_COUNT_SW_CONTEXT_SWITCHES,
);
const FAULTS: Code = (perf::PERF_TYPE_SOFTWARE, perf::PERF_COUNT_SW_PAGE_FAULTS);
const INSTRUCTIONS: Code = (perf::PERF_TYPE_HARDWARE, perf::PERF_COUNT_HW_INSTRUCTIONS);
const CACHE_MISSES: Code = (perf::PERF_TYPE_HARDWARE, perf::PERF_COUNT_HW_CACHE_MISSES);
const BRANCH_MISSES: Code = (perf::PERF_TYPE_HARDWARE, perf::PERF_COUNT_HW_BRANCH_MISSES);

fn code(event: &Event) -> Option<Code> {
    // The upper half of `config` names the PMU of a hybrid CPU.
    (event.perf()).map(|perf| (perf.encoding.type_, perf.encoding.config[0] as u32))
}

impl Columns {
    /// Puts the events that the columns need into `plan`.
    pub fn plan(
        plan: &mut Plan,
        catalog: &Catalog,
        event_lists: &[String],
        metrics: &metric::Args,
    ) -> Result<Self> {
        let mut events = catalog.defaults(true)?;
        events.retain(|event| !event.name.contains("stalled") && event.name != "cpu-migrations");
        events.extend(catalog.parse("cache-references,cache-misses")?);
        events.iter_mut().for_each(|event| event.skippable = true);
        let all = |wanted| {
            (0..events.len())
                .filter(|&at| code(&events[at]) == Some(wanted))
                .collect()
        };
        let mut list = Vec::from(
            [
                ("cpu", "CPU", 1, Kind::Cpu),
                ("limit", "LIMIT", 0, Kind::Limit),
                ("throttled", "THR%", 0, Kind::Throttled),
                ("wait", "WAIT%", 0, Kind::Pressure),
                ("ipc", "IPC", 2, Kind::Ratio(all(INSTRUCTIONS))),
                ("cache-misses", "CMIS%", 1, Kind::Ratio(all(CACHE_MISSES))),
                ("branch-misses", "BMIS%", 1, Kind::Ratio(all(BRANCH_MISSES))),
                ("context-switches", "CS", 0, Kind::Rate(all(SWITCHES), 1.0)),
                ("page-faults", "FLT", 0, Kind::Rate(all(FAULTS), 1.0)),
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
            for event in catalog.parse(event_list)? {
                let decimals = if event.unit.is_empty() { 0 } else { 2 };
                let kind = Kind::Rate(vec![events.len()], event.scale);
                list.push(Column::requested(&event.name, decimals, kind));
                events.push(event);
            }
        }
        plan.events = events;
        let metrics = metrics.plan(plan, catalog)?;
        plan.events.iter().try_for_each(ensure_per_cgroup)?;
        let named = metrics.named(&[], Duration::ZERO).enumerate();
        list.extend(named.map(|(at, value)| Column::requested(value.name, 2, Kind::Metric(at))));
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
            Kind::Rate(events, _) => events.iter().any(is_supported),
            Kind::Ratio(_) => cells[at].number.is_some_and(|number| number > 0.0),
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
            Kind::Ratio(events) => self.ratio(events, &counts, elapsed),
            Kind::Rate(events, scale) => Cell::plain(sum(events, &counts).map(|n| n * scale / per)),
            Kind::Metric(at) => named[*at].into(),
        };
        self.list.iter().map(cell).collect()
    }

    /// On a hybrid CPU, the ratio on the kind of core where most was counted.
    fn ratio(&self, events: &[usize], counts: &[Option<Count>], elapsed: Duration) -> Cell {
        let raw = |at: &&usize| counts.get(**at).copied().flatten().map(|count| count.raw);
        let busiest = events.iter().max_by_key(raw);
        let value = busiest.and_then(|&event| self.metrics.of(event, counts, elapsed).next());
        value.map_or(Cell::plain(None), Cell::from)
    }
}

/// Nothing if the subject ran but the events were never counted.
fn sum(events: &[usize], counts: &[Option<Count>]) -> Option<f64> {
    let counted = events.iter().filter_map(|&at| *counts.get(at)?);
    let values = counted.filter(Count::was_counted).map(|c| c.value as f64);
    (values.reduce(|a, b| a + b)).or((cpu_time(counts) == 0).then_some(0.0))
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
    fn plain(number: Option<f64>) -> Self {
        let level = Level::Plain;
        Self { number, level }
    }

    /// A percentage of time lost.
    fn graded(number: Option<f64>) -> Self {
        let level = match number.unwrap_or(0.0) {
            ..10.0 => Level::Plain,
            ..40.0 => Level::Yellow,
            _ => Level::Red,
        };
        Self { number, level }
    }
}

impl From<metric::Value<'_>> for Cell {
    fn from(metric::Value { number, level, .. }: metric::Value) -> Self {
        Self { number, level }
    }
}
