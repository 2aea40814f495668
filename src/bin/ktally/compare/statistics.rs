//! The change between two series whose values were measured in pairs.

use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::Statistics;

/// The chance that all intervals of a comparison hold their true values.
pub(super) const CONFIDENCE: f64 = 0.95;

/// How many standard errors an interval spans on each side, so that `intervals` of them hold
/// together (Bonferroni). At 95 % each, one of eight rows would be marked by chance far too often.
pub(super) fn critical_value(runs: usize, intervals: usize) -> f64 {
    let tail = (1.0 - CONFIDENCE) / 2.0 / intervals.max(1) as f64;
    let student = StudentsT::new(0.0, 1.0, runs as f64 - 1.0);
    student.map_or(f64::INFINITY, |student| student.inverse_cdf(1.0 - tail))
}

/// A paired t-test of `new` against any multiple of `old`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Paired {
    old: f64,
    /// The mean of `new - old`. Two counts often agree in many digits, so working with their
    /// differences keeps the variance precise.
    rise: f64,
    /// The variances and covariance of those two means, times the critical value squared.
    old_noise: f64,
    rise_noise: f64,
    shared_noise: f64,
}

impl Paired {
    /// Values are known only to within `resolution`, so a few equal differences prove little.
    pub fn new(old: &[f64], new: &[f64], resolution: f64, critical_value: f64) -> Self {
        let rises: Vec<_> = new.iter().zip(old).map(|(new, old)| new - old).collect();
        let factor = critical_value.powi(2) / old.len() as f64;
        let rounding = resolution.powi(2) / 6.0;
        Self {
            old: old.mean(),
            rise: rises.iter().mean(),
            old_noise: factor * old.variance(),
            rise_noise: factor * (rises.iter().variance() + rounding),
            shared_noise: factor * old.covariance(&rises),
        }
    }

    /// The change as a share of the old mean, unless that is zero.
    pub fn change(&self) -> Option<f64> {
        Some(self.rise / self.old).filter(|change| change.is_finite())
    }

    /// Whether the change is significantly above `share`, or below, or neither.
    pub fn compare_with(&self, share: f64) -> std::cmp::Ordering {
        let excess = self.rise - share * self.old;
        let noise =
            self.rise_noise - 2.0 * share * self.shared_noise + share.powi(2) * self.old_noise;
        match excess.powi(2) > noise {
            true => excess.total_cmp(&0.0),
            false => std::cmp::Ordering::Equal,
        }
    }

    /// The changes that [`Self::compare_with`] cannot rule out (Fieller's interval). They have no
    /// bounds if the old mean cannot be told from zero.
    pub fn interval(&self) -> Option<[f64; 2]> {
        let a = self.old.powi(2) - self.old_noise;
        let b = self.old * self.rise - self.shared_noise;
        let c = self.rise.powi(2) - self.rise_noise;
        let reach = (b * b - a * c).max(0.0).sqrt();
        // A quantity cannot fall by more than 100 %.
        (a > 0.0).then(|| [((b - reach) / a).max(-1.0), (b + reach) / a])
    }
}

#[cfg(test)]
mod tests {
    use std::cmp::Ordering::{Equal, Greater, Less};

    use super::*;

    fn paired(old: &[f64], new: &[f64]) -> Paired {
        Paired::new(old, new, 0.0, critical_value(old.len(), 1))
    }

    #[test]
    fn critical_values_are_those_of_the_tables() {
        for (runs, intervals, expected) in [
            (2, 1, 12.706),
            (10, 1, 2.262),
            (10, 5, 3.250),
            (1_000_000, 1, 1.960),
        ] {
            assert!((critical_value(runs, intervals) - expected).abs() < 1e-3);
        }
    }

    /// Student's own sleep data, whose paired interval is 0.7001 to 2.4599 hours.
    #[test]
    fn a_steady_baseline_gives_students_interval() {
        let gains = [1.2, 2.4, 1.3, 1.3, 0.0, 1.0, 1.8, 0.8, 4.6, 1.4];
        let [low, high] = paired(&[100.0; 10], &gains.map(|gain| 100.0 + gain))
            .interval()
            .unwrap();
        assert!((low - 0.007001).abs() < 1e-6 && (high - 0.024599).abs() < 1e-6);
    }

    #[test]
    fn limits_and_the_interval_agree() {
        let test = paired(&[10.0, 12.0, 11.0, 13.0], &[15.0, 19.0, 16.0, 18.0]);
        let [low, high] = test.interval().unwrap();
        let verdicts = [low - 1e-6, low + 1e-6, high - 1e-6, high + 1e-6];
        assert_eq!(
            verdicts.map(|share| test.compare_with(share)),
            [Greater, Equal, Equal, Less]
        );
    }

    #[test]
    fn a_rise_from_zero_exceeds_every_limit() {
        let test = paired(&[0.0; 4], &[7.0, 8.0, 7.0, 8.0]);
        assert_eq!((test.change(), test.interval()), (None, None));
        assert_eq!(test.compare_with(1000.0), Greater);
        assert_eq!(paired(&[0.0; 4], &[0.0; 4]).compare_with(0.0), Equal);
    }

    #[test]
    fn two_equal_differences_of_one_step_prove_nothing() {
        let verdict = |runs| {
            let (old, new) = (vec![50.0; runs], vec![51.0; runs]);
            Paired::new(&old, &new, 1.0, critical_value(runs, 6)).compare_with(0.0)
        };
        assert_eq!((verdict(2), verdict(10)), (Equal, Greater));
    }

    #[test]
    fn drift_and_spikes_are_rarely_taken_for_a_change() {
        let mut random = fastrand::Rng::with_seed(8);
        let critical = critical_value(10, 6);
        let mut row_is_marked = || {
            let (mut old, mut new, mut load) = (Vec::new(), Vec::new(), 1.0);
            for _ in 0..10 {
                load += random.f64();
                for series in [&mut old, &mut new] {
                    let spike = if random.u8(..10) == 0 { 20.0 } else { 0.0 };
                    series.push(load + random.f64() + spike * random.f64());
                }
            }
            Paired::new(&old, &new, 0.0, critical).compare_with(0.0) != Equal
        };
        let marked = (0..1000)
            .filter(|_| (0..6).any(|_| row_is_marked()))
            .count();
        assert!(marked <= 50, "{marked} of 1000");
    }
}
