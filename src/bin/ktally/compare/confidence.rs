//! How wide intervals must be to keep the stated error rate, however often one looks at them.

use statrs::distribution::{ContinuousCDF, StudentsT};

/// The chance that all intervals of a family hold their true values.
pub(super) const CONFIDENCE: f64 = 0.95;

/// Where a comparison can end early, half of the error rate goes to all of its interim looks
/// together, and half to the last.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Look {
    /// The number of runs did not depend on the results.
    Only,
    Interim,
    /// The budget has run out.
    Last,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Level {
    pub look: Look,
    intervals: usize,
}

impl Level {
    /// For `intervals` that are to hold together (Bonferroni). At 95 % each, one of eight rows would
    /// be marked by chance far too often.
    pub fn new(look: Look, intervals: usize) -> Self {
        let intervals = intervals.max(1);
        Self { look, intervals }
    }

    pub fn at(self, look: Look) -> Self {
        Self { look, ..self }
    }

    /// For stored runs, which are the same at every look.
    pub fn for_stored(self) -> Self {
        match self.look {
            Look::Only => self,
            Look::Interim | Look::Last => self.at(Look::Last),
        }
    }

    /// How many standard errors an interval spans on each side. It is infinite if no result of so
    /// few runs could be significant.
    pub fn critical_value(self, runs: usize) -> f64 {
        let (error, runs) = ((1.0 - CONFIDENCE) / self.intervals as f64, runs as f64);
        match self.look {
            Look::Only => students(error, runs),
            Look::Interim => valid_at_any_time(error / 2.0, runs),
            Look::Last => students(error / 2.0, runs),
        }
    }
}

fn students(error: f64, runs: f64) -> f64 {
    let student = StudentsT::new(0.0, 1.0, runs - 1.0);
    student.map_or(f64::INFINITY, |t| t.inverse_cdf(1.0 - error / 2.0))
}

/// The t at which the Bayes factor for an effect, of the order of one standard deviation, reaches
/// `1 / error`. Without an effect that factor is a martingale, so by Ville's inequality the chance
/// that it ever gets there is at most `error`. With n runs and x = t² / (n - 1), the factor is
/// `((1 + x) / (1 + x / (n + 1)))^(n / 2) / sqrt(n + 1)`.
fn valid_at_any_time(error: f64, runs: f64) -> f64 {
    let ratio = ((runs + 1.0) / error.powi(2)).powf(1.0 / runs);
    let x = (ratio - 1.0) / (1.0 - ratio / (runs + 1.0)).max(0.0);
    (x * (runs - 1.0)).sqrt()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn critical_values_are_those_of_the_tables() {
        for (runs, intervals, expected) in [
            (2, 1, 12.706),
            (10, 1, 2.262),
            (10, 5, 3.250),
            (1_000_000, 1, 1.960),
        ] {
            let value = Level::new(Look::Only, intervals).critical_value(runs);
            assert!((value - expected).abs() < 1e-3);
        }
    }

    #[test]
    fn an_interim_look_asks_for_more_than_the_last() {
        let value = |look, runs| Level::new(look, 1).critical_value(runs);
        assert_eq!(value(Look::Interim, 2), f64::INFINITY);
        for runs in [6, 10, 100, 1_000_000] {
            let [only, last, interim] =
                [Look::Only, Look::Last, Look::Interim].map(|look| value(look, runs));
            assert!(only < last && last < interim && interim < 10.0, "{runs}");
        }
    }
}
