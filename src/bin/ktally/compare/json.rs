//! The result as one JSON document.

use std::borrow::Cow;

use serde::Serialize;

use super::analysis::{Comparison, QuantityResult};
use super::quantity::Unit;
use super::statistics::CONFIDENCE;

#[derive(Serialize)]
struct Document<'a> {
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
    measurements: Vec<Measurement<'a>>,
}

#[derive(Serialize)]
struct Measurement<'a> {
    name: &'a str,
    unit: &'a str,
    status: &'a str,
    mean: Option<f64>,
    stddev: Option<f64>,
    min: Option<f64>,
    max: Option<f64>,
    change: Option<Change>,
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

pub(super) fn render(comparison: &Comparison) -> serde_json::Result<String> {
    let commands = comparison.commands.iter().map(|command| Command {
        name: command.name.text(),
        command: command.line.text(),
        measurements: command.rows.iter().map(measurement).collect(),
    });
    let document = Document {
        runs: comparison.runs,
        confidence: CONFIDENCE,
        shell: comparison.shell.as_ref().map(|shell| shell.text()),
        warnings: &comparison.warnings,
        commands: commands.collect(),
    };
    Ok(serde_json::to_string_pretty(&document)? + "\n")
}

fn measurement(row: &QuantityResult) -> Measurement<'_> {
    let summary = row.summary.as_ref().ok();
    let percent = |share: f64| 100.0 * share;
    Measurement {
        name: &row.quantity.name,
        unit: match &row.quantity.unit {
            Unit::Seconds => "seconds",
            Unit::Bytes => "bytes",
            Unit::Other(unit) => unit,
        },
        status: match &row.summary {
            Ok(summary) if summary.is_upper_bound => "upper bound",
            Ok(_) => "counted",
            Err(reason) => reason,
        },
        mean: summary.map(|summary| summary.mean),
        stddev: summary.map(|summary| summary.deviation),
        min: summary.map(|summary| summary.min),
        max: summary.map(|summary| summary.max),
        change: row.change.as_ref().map(|change| Change {
            percent: change.estimate.map(percent),
            low: change.interval.map(|[low, _]| percent(low)),
            high: change.interval.map(|[_, high]| percent(high)),
            verdict: change.verdict(),
            limit: row.quantity.limit.map(percent),
            regression: change.exceeds_limit,
        }),
        values: summary.map_or(&[], |summary| &summary.values),
    }
}
