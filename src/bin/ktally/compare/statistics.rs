//! The change between two series of values.

use std::cmp::Ordering;

use statrs::statistics::Statistics;

/// The mean of a series that has no partner measured beside it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Mean {
    value: f64,
    /// Its variance, times the critical value squared.
    noise: f64,
}

impl Mean {
    pub fn of(values: &[f64], resolution: f64, critical_value: f64) -> Self {
        // Nothing cancels a drift here, and runs that drift together say less than their number
        // suggests. The means of longer stretches show that.
        let length = values.len().isqrt();
        let stretches = values.chunks_exact(length).map(|stretch| stretch.mean());
        let variance = values.variance().max(stretches.variance() * length as f64);
        let rounding = resolution.powi(2) / 12.0;
        Self {
            value: values.mean(),
            noise: critical_value.powi(2) * variance.max(rounding) / values.len() as f64,
        }
    }

    pub fn exact(value: f64) -> Self {
        Self { value, noise: 0.0 }
    }

    pub fn interval(&self) -> Option<[f64; 2]> {
        let reach = self.noise.sqrt();
        (reach.is_finite()).then_some([self.value - reach, self.value + reach])
    }
}

/// A t-test of `new` against any multiple of `old`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Difference {
    /// The size of the old mean. A metric can be negative, and a rise is then still a rise.
    old: f64,
    /// The mean of `new - old`. Two counts often agree in many digits, so working with their
    /// differences keeps the variance precise.
    rise: f64,
    /// The variances and covariance of those two means, times the critical value squared.
    old_noise: f64,
    rise_noise: f64,
    shared_noise: f64,
}

impl Difference {
    /// Values are known only to within `resolution`, so a few equal differences prove little.
    pub fn paired(old: &[f64], new: &[f64], resolution: f64, critical_value: f64) -> Self {
        let rises: Vec<_> = new.iter().zip(old).map(|(new, old)| new - old).collect();
        let factor = critical_value.powi(2) / old.len() as f64;
        let rounding = resolution.powi(2) / 6.0;
        let mean = old.mean();
        Self {
            old: mean.abs(),
            rise: rises.iter().mean(),
            old_noise: factor * old.variance(),
            rise_noise: factor * rises.iter().variance().max(rounding),
            shared_noise: factor * old.covariance(&rises) * mean.signum(),
        }
    }

    /// Of means that were measured apart. Each has its own critical value (Banerjee's test).
    pub fn between(old: Mean, new: Mean) -> Self {
        Self {
            old: old.value.abs(),
            rise: new.value - old.value,
            old_noise: old.noise,
            rise_noise: old.noise + new.noise,
            shared_noise: -old.noise * old.value.signum(),
        }
    }

    /// As if the new mean were higher by `amount`.
    pub fn raised(self, amount: f64) -> Self {
        let rise = self.rise + amount;
        Self { rise, ..self }
    }

    /// The change as a share of the old mean, unless that is zero.
    pub fn change(&self) -> Option<f64> {
        Some(self.rise / self.old).filter(|change| change.is_finite())
    }

    /// How far the new mean is above a change of `share`.
    pub fn excess(&self, share: f64) -> f64 {
        self.rise - share * self.old
    }

    /// The square of the largest such excess that is not significant.
    pub fn noise(&self, share: f64) -> f64 {
        self.rise_noise - 2.0 * share * self.shared_noise + share.powi(2) * self.old_noise
    }

    /// Whether the change is significantly above `share`, or below, or neither.
    pub fn compare_with(&self, share: f64) -> Ordering {
        let excess = self.excess(share);
        match excess != 0.0 && excess.powi(2) > self.noise(share) {
            true => excess.total_cmp(&0.0),
            false => Ordering::Equal,
        }
    }

    /// The changes that [`Self::compare_with`] cannot rule out (Fieller's interval). They have no
    /// bounds if the old mean cannot be told from zero.
    pub fn interval(&self) -> Option<[f64; 2]> {
        let a = self.old.powi(2) - self.old_noise;
        let b = self.old * self.rise - self.shared_noise;
        let c = self.rise.powi(2) - self.rise_noise;
        let reach = (b * b - a * c).max(0.0).sqrt();
        (a > 0.0).then(|| [(b - reach) / a, (b + reach) / a])
    }
}

#[cfg(test)]
mod tests {
    use std::cmp::Ordering::{Equal, Greater, Less};

    use super::*;
    use crate::compare::confidence::{Level, Look};

    fn critical_value(runs: usize, intervals: usize) -> f64 {
        Level::new(Look::Only, intervals).critical_value(runs)
    }

    fn paired(old: &[f64], new: &[f64]) -> Difference {
        Difference::paired(old, new, 0.0, critical_value(old.len(), 1))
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
    fn a_negative_metric_rises_when_it_nears_zero() {
        let test = paired(&[-10.0, -10.1, -9.9], &[-8.0, -8.1, -7.9]);
        assert_eq!([0.1, 0.3].map(|s| test.compare_with(s)), [Greater, Less]);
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
            Difference::paired(&old, &new, 1.0, critical_value(runs, 6)).compare_with(0.0)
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
            Difference::paired(&old, &new, 0.0, critical).compare_with(0.0) != Equal
        };
        let marked = (0..1000)
            .filter(|_| (0..6).any(|_| row_is_marked()))
            .count();
        assert!(marked <= 50, "{marked} of 1000");
    }
}
