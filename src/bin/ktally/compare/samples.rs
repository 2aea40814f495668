//! What the runs have measured.

use super::quantity::Quantity;

/// The runs of one command. Each series has a value for each round.
#[derive(Clone, Default)]
pub(super) struct Runs {
    /// One series for each quantity.
    pub series: Vec<Vec<f64>>,
    /// The seconds for which it waited for a CPU; NaN where the kernel did not say.
    pub waits: Vec<f64>,
    /// The CPU time of the threads whose waits those are, in all runs together.
    pub covered: f64,
}

/// One run.
#[derive(Default)]
pub(super) struct Sample {
    /// One for each quantity; NaN if it was not counted.
    pub values: Vec<f64>,
    pub wait: f64,
    pub covered: f64,
}

impl Runs {
    pub fn len(&self) -> usize {
        self.waits.len()
    }

    pub fn push(&mut self, sample: Sample) {
        self.series.resize(sample.values.len(), Vec::new());
        for (series, value) in self.series.iter_mut().zip(sample.values) {
            series.push(value);
        }
        self.waits.push(sample.wait);
        self.covered += sample.covered;
    }
}

/// What is known about the measurements as a whole.
pub(super) struct Conditions {
    pub quantities: Vec<Quantity>,
    /// A process's peak includes its size before `exec`, so smaller peaks cannot be seen.
    pub memory_floor: f64,
    /// The share of the time in which some task of the machine waited for a CPU.
    pub cpu_pressure: Option<f64>,
    pub warnings: Vec<String>,
}
