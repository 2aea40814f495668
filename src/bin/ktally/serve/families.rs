//! The families that have lines for each container or workload: their names, lines and values.

use std::collections::HashSet;
use std::time::Duration;

use ktally::view::View;
use ktally::{EventInfo, Header, Histogram, SOFTIRQ_KINDS, WaitDetail};
use prometheus_client::metrics::MetricType;

use super::store::{Others, Scope, Series, TextSize};

const CAUSES: [&str; 5] = ["neighbour", "self", "unknown", "throttled", "wakeup"];
const SIBLINGS: [&str; 3] = ["neighbour", "self", "unknown"];
/// The buckets of a [`Histogram`] whose ends are exported: every second, from 16 µs to 1.07 s.
const BUCKETS: [usize; 9] = [4, 6, 8, 10, 12, 14, 16, 18, 20];
/// In a line: the longest suffix of a name, the punctuation, and the longest number.
const LINE_BYTES: usize = "_bucket{=\"\"} \n".len() + 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Quantity {
    Events,
    Modes,
    Ratios,
    Metrics,
    Waits,
    Caused,
    Sampled,
    Lengths,
    Softirqs,
    Siblings,
}

#[derive(Debug)]
pub(super) struct Family {
    pub scope: Scope,
    pub quantity: Quantity,
    /// Without the suffix that its type adds.
    pub name: &'static str,
    pub help: &'static str,
    /// The label that tells the lines of one series apart, if it has several.
    pub label: Option<&'static str>,
    /// For each line, the position of its event, metric, cause or kind, and the label's value.
    pub lines: Vec<(usize, String)>,
}

#[derive(Debug)]
pub(super) enum Value {
    Count(u64),
    Seconds(f64),
    Gauge(f64),
    /// The sum, and the end and own count of each bucket.
    Histogram(f64, Vec<(f64, u64)>),
}

/// The events with their positions. Of two with one name, as in two groups, only the first.
pub(super) fn distinct(events: &[EventInfo]) -> impl Iterator<Item = (usize, &EventInfo)> {
    let mut seen = HashSet::new();
    (events.iter().enumerate()).filter(move |(_, event)| seen.insert(&event.name))
}

/// All families that have lines. `can_multiplex` has an entry for each event.
pub(super) fn families(header: &Header, can_multiplex: &[bool], view: &View) -> Vec<Family> {
    use Quantity::*;
    use Scope::{Containers, Workloads};

    let counted = distinct(&header.events).filter(|(_, event)| event.supported);
    let events = Vec::from_iter(counted.map(|(at, event)| (at, event.name.clone())));
    let mut seen = HashSet::new();
    let metrics = view.columns.metrics().named(&[], Duration::ZERO);
    let metrics = metrics.map(|value| value.name.to_owned()).enumerate();
    let metrics = Vec::from_iter(metrics.filter(|(_, name)| seen.insert(name.clone())));
    let numbered = |names: &[&str]| names.iter().map(|&name| name.into()).enumerate().collect();
    let lines = |quantity| match quantity {
        Events => (Some("event"), events.clone()),
        Modes => {
            let line = |mode: &str| {
                let at = *header.positions(&format!("{mode}_time")).first()?;
                Some((at, mode.to_owned()))
            };
            let lines = ["user", "system"].into_iter().filter_map(line);
            (Some("mode"), lines.collect())
        }
        Ratios => {
            let lines = events.iter().filter(|&&(at, _)| can_multiplex[at]);
            (Some("event"), lines.cloned().collect())
        }
        Metrics => (Some("metric"), metrics.clone()),
        Waits => (Some("cause"), numbered(&CAUSES)),
        Softirqs => (Some("kind"), numbered(&SOFTIRQ_KINDS)),
        Siblings => (Some("sibling"), numbered(&SIBLINGS)),
        Caused | Sampled | Lengths => (None, numbered(&[""])),
    };
    let family = |&(scope, quantity, name): &(Scope, Quantity, &'static str)| {
        let (label, lines) = lines(quantity);
        Family {
            scope,
            quantity,
            name,
            help: quantity.help(),
            label,
            lines,
        }
    };
    let all = [
        (Containers, Events, "container_perf_events"),
        (Containers, Ratios, "container_perf_events_scaling_ratio"),
        (Containers, Modes, "ktally_cpu_seconds"),
        (Containers, Metrics, "ktally_metric"),
        (Containers, Waits, "ktally_cpu_wait_seconds"),
        (Containers, Caused, "ktally_cpu_wait_caused_seconds"),
        (Containers, Softirqs, "ktally_softirq_seconds"),
        (Containers, Siblings, "ktally_sibling_seconds"),
        (Workloads, Events, "ktally_workload_events"),
        (Workloads, Modes, "ktally_workload_cpu_seconds"),
        (Workloads, Waits, "ktally_workload_cpu_wait_seconds"),
        (Workloads, Caused, "ktally_workload_cpu_wait_caused_seconds"),
        (
            Workloads,
            Sampled,
            "ktally_workload_cpu_wait_sampled_seconds",
        ),
        (Workloads, Lengths, "ktally_workload_cpu_latency_seconds"),
        (Workloads, Softirqs, "ktally_workload_softirq_seconds"),
        (Workloads, Siblings, "ktally_workload_sibling_seconds"),
    ];
    let has_lines =
        |family: &Family| !family.lines.is_empty() && family.quantity.needs() <= header.waits;
    all.iter().map(family).filter(has_lines).collect()
}

pub(super) fn text_size(families: &[Family], scope: Scope) -> TextSize {
    let mut size = TextSize::default();
    for family in families.iter().filter(|family| family.scope == scope) {
        let (lines, label) = (family.line_count(), family.label.unwrap_or("le"));
        let values = family.lines.iter().map(|(_, value)| value.len());
        size.lines += lines;
        size.bytes += lines * (family.name.len() + label.len() + LINE_BYTES);
        size.bytes += match family.quantity {
            Quantity::Lengths => lines * "0.000016384".len(),
            _ => values.sum(),
        };
    }
    size
}

impl Quantity {
    fn help(self) -> &'static str {
        match self {
            Self::Events => "Events counted here and in no other series, scaled if multiplexed.",
            Self::Modes => "CPU time in user mode and in the kernel.",
            Self::Ratios => "Share of its running time for which the event had a counter.",
            Self::Metrics => "The value of a metric over the last 30 to 60 seconds.",
            Self::Waits => "Time for which its tasks were runnable but not running, by cause.",
            Self::Caused => {
                "Time for which the tasks of other series waited while it held their CPU."
            }
            Self::Sampled => {
                "The part of its waiting time whose causes were estimated by sampling."
            }
            Self::Lengths => "The lengths of its waits for a CPU, without throttled time.",
            Self::Softirqs => "Time that softirqs took from its tasks while they ran.",
            Self::Siblings => "Time for which its tasks ran beside a busy sibling hyperthread.",
        }
    }

    fn needs(self) -> WaitDetail {
        match self {
            Self::Events | Self::Modes | Self::Ratios | Self::Metrics => WaitDetail::Off,
            Self::Waits | Self::Caused | Self::Sampled | Self::Lengths => WaitDetail::Causes,
            Self::Softirqs | Self::Siblings => WaitDetail::Interference,
        }
    }
}

impl Family {
    pub fn kind(&self) -> MetricType {
        match self.quantity {
            Quantity::Ratios | Quantity::Metrics => MetricType::Gauge,
            Quantity::Lengths => MetricType::Histogram,
            _ => MetricType::Counter,
        }
    }

    /// The most lines of text for one series.
    pub fn line_count(&self) -> usize {
        match self.quantity {
            // With the last bucket, the sum and the count.
            Quantity::Lengths => BUCKETS.len() + 3,
            _ => self.lines.len(),
        }
    }

    /// The value of the line at a position. A metric that cannot be worked out has none.
    pub fn value(
        &self,
        series: &Series,
        at: usize,
        view: &View,
        window: Duration,
    ) -> Option<Value> {
        let count = || series.usage.count(at).unwrap_or_default();
        let split = |others: Others| [others.neighbour, others.own, others.unknown];
        let waits = series.waits();
        let ns = match self.quantity {
            Quantity::Events => return Some(Value::Count(count().value)),
            Quantity::Ratios => return Some(Value::Gauge(count().running_share())),
            Quantity::Metrics => {
                let value = (view.columns.metrics()).named_at(at, &series.recent().counts, window);
                return value?.number.map(Value::Gauge);
            }
            Quantity::Lengths => {
                let sum = split(waits.behind).iter().sum::<u64>() + waits.wakeup;
                return Some(Value::Histogram(seconds(sum), buckets(&waits.lengths)));
            }
            Quantity::Waits => {
                let [neighbour, own, unknown] = split(waits.behind);
                [neighbour, own, unknown, waits.throttled, waits.wakeup][at]
            }
            Quantity::Modes => count().value,
            Quantity::Caused => waits.caused,
            Quantity::Sampled => waits.sampled,
            Quantity::Softirqs => waits.softirqs[at],
            Quantity::Siblings => split(waits.beside)[at],
        };
        Some(Value::Seconds(seconds(ns)))
    }
}

pub(super) fn seconds(ns: u64) -> f64 {
    ns as f64 / 1e9
}

fn buckets(lengths: &Histogram) -> Vec<(f64, u64)> {
    let mut first = 0;
    let up_to = |last: usize| {
        let count = lengths.0[first..=last].iter().sum();
        first = last + 1;
        let end = Histogram::end_of(last);
        (end.map_or(f64::INFINITY, seconds), count)
    };
    let ends = BUCKETS.into_iter().chain([Histogram::BUCKETS - 1]);
    ends.map(up_to).collect()
}
