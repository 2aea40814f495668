//! The result for services that track benchmarks over time. Names and units never change with the
//! figures, since each makes a series there.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::compare::analysis::{CommandResult, Comparison, Summary};
use crate::compare::quantity::{Origin, Quantity, WALL_TIME};
use crate::compare::units::Unit;

/// For the tool `customSmallerIsBetter` of github-action-benchmark.
pub(super) fn github_benchmark(comparison: &Comparison) -> Vec<Value> {
    let mut entries = Vec::new();
    for (name, command) in named(comparison) {
        for (quantity, summary) in tracked(command) {
            let (factor, unit) = match &quantity.unit {
                Unit::Seconds => (1e3, "ms"),
                Unit::Other(unit) if unit.is_empty() => (1.0, quantity.name.as_str()),
                unit => (1.0, unit.name()),
            };
            entries.push(json!({
                "name": format!("{name}: {}", quantity.name),
                "unit": unit,
                "value": factor * summary.mean,
                "range": format!("± {:.3}", factor * summary.deviation),
                "extra": format!("{} runs", comparison.runs),
            }));
        }
    }
    entries
}

/// In version 1 of the Bencher Metric Format, a benchmark is a list of variants.
pub(super) fn bencher(comparison: &Comparison) -> BTreeMap<String, Value> {
    let benchmarks = bencher_v0(comparison).into_iter();
    (benchmarks.map(|(name, measures)| (name, json!([{ "measures": measures }])))).collect()
}

pub(super) fn bencher_v0(comparison: &Comparison) -> BTreeMap<String, Value> {
    let measure = |(quantity, summary): (&Quantity, &Summary)| {
        // Bencher's own measure of time is `latency`, in nanoseconds.
        let factor = if quantity.unit == Unit::Seconds {
            1e9
        } else {
            1.0
        };
        let name = match quantity.origin {
            Origin::Process(WALL_TIME) => "latency",
            _ => &quantity.name,
        };
        let metric = json!({
            "value": factor * summary.mean,
            "lower_value": factor * (summary.mean - summary.deviation).max(summary.min),
            "upper_value": factor * (summary.mean + summary.deviation).min(summary.max),
        });
        (name.to_owned(), metric)
    };
    let benchmarks = named(comparison).into_iter();
    (benchmarks.map(|(name, command)| (name, tracked(command).map(measure).collect()))).collect()
}

/// The commands, each with a name that no other has.
fn named(comparison: &Comparison) -> Vec<(String, &CommandResult)> {
    let mut named = Vec::new();
    for (number, command) in (1..).zip(&comparison.commands) {
        let mut name = command.name.to_string();
        while named.iter().any(|(other, _)| *other == name) {
            name += &format!(" ({number})");
        }
        named.push((name, command));
    }
    named
}

/// Leaves out what has no figure, or only an upper bound.
fn tracked(command: &CommandResult) -> impl Iterator<Item = (&Quantity, &Summary)> {
    let rows = command.rows.iter();
    let counted = rows.filter_map(|row| Some((&row.quantity, row.summary.as_ref().ok()?)));
    counted.filter(|(_, summary)| !summary.is_upper_bound)
}
