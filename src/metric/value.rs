//! Metrics bound to the events of a plan, and the plain values that they give for a row.

use std::time::Duration;

use super::program::{Input, Operand, Program};
use crate::model::snapshot::Count;

/// One metric's result for one row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Value<'a> {
    /// Finite; `None` if it cannot be computed.
    pub number: Option<f64>,
    /// Empty for the built-in ratios.
    pub name: &'a str,
    /// All the text after the number.
    pub unit: &'a str,
    /// How perf writes the number.
    pub format: NumberFormat,
    /// How worrying the number is.
    pub level: Level,
    /// Whether perf shows it in a report that has only metrics.
    pub in_metric_only: bool,
}

/// How a number is written for people.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NumberFormat {
    /// The least number of characters.
    pub width: usize,
    /// The number of digits after the point.
    pub decimals: usize,
    /// Directly follows the number.
    pub suffix: &'static str,
}

impl NumberFormat {
    pub(super) const fn new(width: usize, decimals: usize, suffix: &'static str) -> Self {
        Self {
            width,
            decimals,
            suffix,
        }
    }
}

/// How worrying a value is, as the colour that perf gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// The metric has no threshold, or the value is below the first of several.
    Plain,
    /// Within the metric's threshold.
    Green,
    /// Above the first of three thresholds.
    Yellow,
    /// Above the second of three thresholds.
    Magenta,
    /// Beyond the last threshold.
    Red,
}

/// All metrics of a plan. Counts are indexed like the plan's events.
#[derive(Clone, Debug, Default)]
pub struct Metrics {
    bound: Vec<Bound>,
    /// For each event, the metrics on its line.
    by_event: Vec<Vec<usize>>,
    /// True if some metrics are for one kind of core, and would be wrong for counts that are summed
    /// over the kinds.
    pub need_cores_apart: bool,
    /// The names that formulas have for events which the plan calls otherwise, and their indices.
    pub(crate) aliases: Vec<(String, usize)>,
}

impl Metrics {
    /// The metrics on the line of `event`: equally many for every row.
    pub fn of<'a>(
        &'a self,
        event: usize,
        counts: &'a [Option<Count>],
        elapsed: Duration,
    ) -> impl Iterator<Item = Value<'a>> {
        let on_line = self.by_event.get(event).into_iter().flatten();
        on_line.map(move |&index| self.bound[index].evaluate(counts, elapsed))
    }

    /// The metrics that were asked for, in that order.
    pub fn named<'a>(
        &'a self,
        counts: &'a [Option<Count>],
        elapsed: Duration,
    ) -> impl Iterator<Item = Value<'a>> {
        (self.asked_for()).map(move |bound| bound.evaluate(counts, elapsed))
    }

    /// The one of those at this position.
    pub fn named_at(
        &self,
        at: usize,
        counts: &[Option<Count>],
        elapsed: Duration,
    ) -> Option<Value<'_>> {
        Some(self.asked_for().nth(at)?.evaluate(counts, elapsed))
    }

    /// The events that each of those metrics reads.
    pub fn events_of_named(&self) -> impl Iterator<Item = Vec<usize>> {
        let events = |bound: &Bound| bound.inputs.iter().flat_map(|i| i.events.clone()).collect();
        self.asked_for().map(events)
    }

    /// True if the one at this position depends on the elapsed time, which is none of its events.
    pub fn reads_elapsed_time(&self, at: usize) -> bool {
        (self.asked_for().nth(at)).is_some_and(|bound| bound.program.reads_elapsed_time())
    }

    fn asked_for(&self) -> impl Iterator<Item = &Bound> {
        self.bound.iter().filter(|bound| !bound.name.is_empty())
    }

    pub(super) fn add(&mut self, event: usize, bound: Bound) {
        if self.by_event.len() <= event {
            self.by_event.resize(event + 1, Vec::new());
        }
        self.by_event[event].push(self.bound.len());
        self.bound.push(bound);
    }
}

#[derive(Clone, Debug)]
pub(super) struct Bound {
    pub name: String,
    pub unit: String,
    pub format: NumberFormat,
    pub style: Style,
    pub program: Program,
    pub inputs: Vec<Input>,
    pub value: Operand,
    pub threshold: Operand,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Style {
    Plain,
    /// Left out by `--metric-only`.
    Utilization,
    /// Per second, with a prefix that fits the number. Left out by `--metric-only`.
    Rate,
    /// Yellow, magenta and red above these values.
    Graded([f64; 3]),
    /// Multiplied by this, after the threshold has been applied.
    Scaled(f64),
}

impl Bound {
    fn evaluate(&self, counts: &[Option<Count>], elapsed: Duration) -> Value<'_> {
        let outputs = [self.value, self.threshold];
        let [mut number, alarm] = self.program.run(&self.inputs, outputs, counts, elapsed);
        let mut unit = self.unit.as_str();
        let mut level = match alarm {
            _ if alarm.is_nan() || !number.is_finite() => Level::Plain,
            0.0 => Level::Green,
            _ => Level::Red,
        };
        match self.style {
            Style::Plain | Style::Utilization => {}
            Style::Rate => {
                for larger in ["K/sec", "M/sec", "G/sec"] {
                    if number > 1000.0 {
                        (number, unit) = (number / 1000.0, larger);
                    }
                }
            }
            Style::Graded(limits) => {
                let passed = limits.iter().filter(|&&limit| number > limit).count();
                level = [Level::Plain, Level::Yellow, Level::Magenta, Level::Red][passed];
            }
            Style::Scaled(scale) => number *= scale,
        }
        Value {
            // Adding zero turns -0 into 0.
            number: number.is_finite().then_some(number + 0.0),
            name: &self.name,
            unit,
            format: self.format,
            level,
            in_metric_only: !matches!(self.style, Style::Utilization | Style::Rate),
        }
    }
}
