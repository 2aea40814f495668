//! The result as one JSON document. People keep these files as baselines, so a key keeps its meaning.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Serialize;

use super::findings::outcome;
use crate::compare::analysis::{Check, Comparison, QuantityResult};
use crate::compare::baseline::{UPPER_BOUND, VERSION};
use crate::compare::confidence::CONFIDENCE;
use crate::compare::limit::Kind;
use crate::compare::machine::Machine;
use crate::compare::verdict::{Obstacle, Verdict};

#[derive(Serialize)]
pub(super) struct Document<'a> {
    version: u64,
    machine: &'a Machine,
    baseline_file: Option<Cow<'a, str>>,
    outcome: Option<&'static str>,
    runs: usize,
    confidence: f64,
    shell: Option<Cow<'a, str>>,
    warnings: &'a [String],
    commands: Vec<Command<'a>>,
}

#[derive(Serialize)]
struct Command<'a> {
    name: Cow<'a, str>,
    command: Cow<'a, str>,
    parameters: BTreeMap<&'a str, &'a str>,
    baseline: Option<usize>,
    cpu_wait: Option<CpuWait>,
    measurements: Vec<Measurement<'a>>,
}

#[derive(Serialize)]
struct CpuWait {
    mean: f64,
    lower_bound: bool,
}

#[derive(Serialize)]
struct Measurement<'a> {
    name: &'a str,
    unit: &'a str,
    status: &'a str,
    incomplete: bool,
    mean: Option<f64>,
    stddev: Option<f64>,
    min: Option<f64>,
    max: Option<f64>,
    change: Option<Change>,
    limits: Vec<Limit>,
    values: &'a [f64],
}

#[derive(Serialize)]
struct Change {
    percent: Option<f64>,
    low: Option<f64>,
    high: Option<f64>,
    verdict: &'static str,
    limit: Option<f64>,
    regression: bool,
}

#[derive(Serialize)]
struct Limit {
    kind: &'static str,
    limit: f64,
    verdict: &'static str,
    passed: bool,
    runs_needed: Option<usize>,
}

pub(super) fn document(comparison: &Comparison) -> Document<'_> {
    let commands = comparison.commands.iter().map(|command| Command {
        name: command.name.text(),
        command: command.line.text(),
        parameters: (command
            .setting
            .0
            .iter()
            .map(|(name, value)| (&**name, &**value)))
        .collect(),
        baseline: command.baseline,
        cpu_wait: command.waiting.map(|waiting| CpuWait {
            mean: waiting.seconds,
            lower_bound: waiting.is_lower_bound,
        }),
        measurements: command.rows.iter().map(measurement).collect(),
    });
    Document {
        version: VERSION,
        machine: &comparison.machine,
        baseline_file: comparison.baseline_file.as_ref().map(|path| path.text()),
        outcome: comparison.verdict().map(outcome),
        runs: comparison.runs,
        confidence: CONFIDENCE,
        shell: comparison.shell.as_ref().map(|shell| shell.text()),
        warnings: &comparison.warnings,
        commands: commands.collect(),
    }
}

fn percent(share: f64) -> f64 {
    100.0 * share
}

fn limit(check: &Check) -> Limit {
    let (kind, value) = (check.limit.kind, check.limit.value);
    Limit {
        kind: kind.name(),
        limit: if kind.is_relative() {
            percent(value)
        } else {
            value
        },
        verdict: check.side(),
        passed: check.verdict == Verdict::Met,
        runs_needed: match check.verdict {
            Verdict::Undecided(Obstacle::TooFewRuns(runs)) => Some(runs),
            _ => None,
        },
    }
}

fn measurement(row: &QuantityResult) -> Measurement<'_> {
    let summary = row.summary.as_ref().ok();
    let max_regression = (row.quantity.limits.iter()).find(|l| l.kind == Kind::MaxRegression);
    Measurement {
        name: &row.quantity.name,
        unit: row.quantity.unit.name(),
        status: match &row.summary {
            Ok(summary) if summary.is_upper_bound => UPPER_BOUND,
            Ok(_) => "counted",
            Err(reason) => reason,
        },
        incomplete: row.quantity.is_incomplete,
        mean: summary.map(|summary| summary.mean),
        stddev: summary.map(|summary| summary.deviation),
        min: summary.map(|summary| summary.min),
        max: summary.map(|summary| summary.max),
        change: row.change.as_ref().map(|change| Change {
            percent: change.estimate.map(percent),
            low: change.interval.map(|[low, _]| percent(low)),
            high: change.interval.map(|[_, high]| percent(high)),
            verdict: change.verdict(),
            limit: max_regression.map(|limit| percent(limit.value)),
            regression: row.is_regression(),
        }),
        limits: row.checks.iter().map(limit).collect(),
        values: summary.map_or(&[], |summary| &summary.values),
    }
}
