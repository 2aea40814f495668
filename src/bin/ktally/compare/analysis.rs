//! From the samples to the result, as plain data.

use std::cmp::Ordering;

use statrs::statistics::Statistics;

use super::commands::Commands;
use super::quantity::{PEAK_MEMORY, Quantity};
use super::rounds::Samples;
use super::runner::Conditions;
use super::statistics::{Paired, critical_value};
use ktally::Name;

pub(super) struct Comparison {
    pub runs: usize,
    pub shell: Option<Name>,
    /// The baseline comes first.
    pub commands: Vec<CommandResult>,
    pub warnings: Vec<String>,
}

pub(super) struct CommandResult {
    pub name: Name,
    pub line: Name,
    pub rows: Vec<QuantityResult>,
}

pub(super) struct QuantityResult {
    pub quantity: Quantity,
    /// The figures, or the reason why there are none.
    pub summary: Result<Summary, &'static str>,
    pub change: Option<Change>,
}

pub(super) struct Summary {
    pub mean: f64,
    pub deviation: f64,
    pub min: f64,
    pub max: f64,
    pub values: Vec<f64>,
    /// The true values may be smaller.
    pub is_upper_bound: bool,
}

/// From the baseline, as shares of its mean.
pub(super) struct Change {
    pub estimate: Option<f64>,
    pub interval: Option<[f64; 2]>,
    /// `Equal` is within noise.
    pub direction: Ordering,
    pub exceeds_limit: bool,
}

impl Change {
    pub fn verdict(&self) -> &'static str {
        match self.direction {
            Ordering::Less => "lower",
            Ordering::Equal => "within noise",
            Ordering::Greater => "higher",
        }
    }
}

impl Comparison {
    pub fn new(commands: &Commands, conditions: Conditions, samples: &Samples) -> Self {
        let mut shown: Vec<_> = conditions.quantities.iter().enumerate().collect();
        shown.retain(|(_, quantity)| quantity.supported || !quantity.optional);
        let supported = shown.iter().filter(|(_, quantity)| quantity.supported);
        let intervals = supported.count() * (commands.measured.len() - 1);
        let critical = critical_value(samples.rounds(), intervals);

        let floor = conditions.memory_floor + conditions.quantities[PEAK_MEMORY].resolution;
        let is_hidden = |index, values: &[f64]| index == PEAK_MEMORY && values.mean() <= floor;
        let row = |command, &(index, quantity): &(usize, &Quantity)| {
            let (old, new) = (samples.series(0, index), samples.series(command, index));
            let comparable = command > 0 && !old.iter().chain(&new).any(|value| value.is_nan());
            let is_upper_bound = is_hidden(index, &new);
            let comparable = comparable && !(is_upper_bound && is_hidden(index, &old));
            let change = comparable.then(|| {
                let test = Paired::new(&old, &new, quantity.resolution, critical);
                Change {
                    estimate: test.change(),
                    interval: test.interval(),
                    direction: test.compare_with(0.0),
                    exceeds_limit: (quantity.limit).is_some_and(|l| test.compare_with(l).is_gt()),
                }
            });
            QuantityResult {
                quantity: quantity.clone(),
                summary: summarize(quantity, new, is_upper_bound),
                change,
            }
        };
        let numbered = commands.measured.iter().enumerate();
        let results = numbered.map(|(index, command)| CommandResult {
            name: command.name.clone(),
            line: command.line.clone(),
            rows: shown.iter().map(|quantity| row(index, quantity)).collect(),
        });
        Self {
            runs: samples.rounds(),
            shell: commands.shell.clone(),
            commands: results.collect(),
            warnings: conditions.warnings.clone(),
        }
    }
}

fn summarize(
    quantity: &Quantity,
    values: Vec<f64>,
    is_upper_bound: bool,
) -> Result<Summary, &'static str> {
    if !quantity.supported {
        return Err("not supported");
    }
    if values.iter().any(|value| value.is_nan()) {
        return Err("not counted");
    }
    Ok(Summary {
        mean: values.iter().mean(),
        deviation: values.iter().std_dev(),
        min: Statistics::min(&values),
        max: Statistics::max(&values),
        values,
        is_upper_bound,
    })
}
