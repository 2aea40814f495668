//! Whether a result is below its limit, above it, or undecided.

use std::cmp::Ordering;

use statrs::statistics::Statistics;

use super::args::MAX_RUNS;
use super::confidence::{Level, Look};
use super::limit::Limit;
use super::statistics::{Difference, Mean};

/// So many equal values are taken for an exact count.
const RUNS_TO_BE_EXACT: usize = 3;
/// The standard errors that give four chances in five to reach a verdict.
const POWER_MARGIN: f64 = 0.84;
/// What happens three times in n runs on average is missed by n runs one time in twenty.
const UNSEEN_RUNS: f64 = 3.0;
/// How far out such runs are supposed to lie: half as long again, where runs vary by 2 %.
const UNSEEN_DEVIATIONS: f64 = 25.0;

/// What a command's values are compared with.
#[derive(Clone, Copy)]
pub(super) enum Reference<'a> {
    /// The baseline's values from the same rounds.
    Paired(&'a [f64]),
    Stored(&'a [f64]),
    Constant(f64),
}

/// The values of one quantity.
#[derive(Clone, Copy)]
pub(super) struct Evidence<'a> {
    pub old: Reference<'a>,
    pub new: &'a [f64],
    pub resolution: f64,
    /// Equal times show only that the clock is too coarse, so they are never exact.
    pub is_time: bool,
    /// Whether the old values, and the new ones, are only upper bounds.
    pub upper_bounds: [bool; 2],
}

/// From the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Verdict {
    Met,
    Undecided(Obstacle),
    Broken,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Obstacle {
    /// About so many runs would probably settle it.
    TooFewRuns(usize),
    TooClose,
    /// The stored runs alone leave it open.
    NoisyBaseline,
    /// A peak of memory was too small to be measured.
    HiddenPeak,
    /// It would be met, but the count is extrapolated or has gaps.
    Incomplete,
}

impl<'a> Evidence<'a> {
    /// Of values that are known precisely.
    pub fn new(old: Reference<'a>, new: &'a [f64]) -> Self {
        Self {
            old,
            new,
            resolution: 0.0,
            is_time: false,
            upper_bounds: [false; 2],
        }
    }

    pub fn difference(&self, level: Level) -> Difference {
        self.scaled(
            self.stored_critical_value(level),
            level.critical_value(self.new.len()),
        )
    }

    fn stored_critical_value(&self, level: Level) -> f64 {
        match self.old {
            Reference::Stored(old) => level.for_stored().critical_value(old.len()),
            Reference::Paired(_) | Reference::Constant(_) => 0.0,
        }
    }

    /// With these critical values for the stored runs and for those of this comparison.
    fn scaled(&self, stored: f64, live: f64) -> Difference {
        let old = match self.old {
            Reference::Paired(old) => {
                return Difference::paired(old, self.new, self.resolution, live);
            }
            Reference::Stored(old) => Mean::of(old, self.resolution, stored),
            Reference::Constant(value) => Mean::exact(value),
        };
        Difference::between(old, Mean::of(self.new, self.resolution, live))
    }

    /// The variance of the mean change, as far as it comes from the runs of this comparison.
    pub fn variance(&self, share: f64) -> f64 {
        self.scaled(0.0, 1.0).noise(share)
    }

    /// What `limit` is judged on: an absolute one takes the place of the baseline.
    fn for_limit(self, limit: Limit) -> Self {
        match limit.kind.is_relative() {
            true => self,
            false => Self {
                old: Reference::Constant(limit.value),
                upper_bounds: [false, self.upper_bounds[1]],
                ..self
            },
        }
    }

    pub fn judge(self, limit: Limit, level: Level) -> Verdict {
        let evidence = self.for_limit(limit);
        let share = limit.share();
        let (difference, good_side) = (evidence.difference(level), limit.kind.good_side());
        let side = match difference.compare_with(share) {
            // No number of runs could tell an exact count from a limit that it just meets.
            Ordering::Equal if evidence.is_exact() => {
                let excess = difference.excess(share);
                let is_on_limit = excess.abs() <= self.new[0].abs() * 1e-13;
                match is_on_limit || excess.total_cmp(&0.0) == good_side {
                    true => good_side,
                    false => Ordering::Equal,
                }
            }
            side if side == good_side => {
                let room = evidence.room_for_unseen_runs(limit, level.look, self.new.len());
                match difference.raised(room).compare_with(share) == good_side {
                    true => good_side,
                    false => Ordering::Equal,
                }
            }
            side => side,
        };
        match (side, evidence.upper_bounds) {
            (_, [true, true]) | (Ordering::Less, [true, _]) | (Ordering::Greater, [_, true]) => {
                Verdict::Undecided(Obstacle::HiddenPeak)
            }
            (Ordering::Equal, _) => Verdict::Undecided(evidence.obstacle(limit, level)),
            _ if side == good_side => Verdict::Met,
            _ => Verdict::Broken,
        }
    }

    /// The interval that [`Self::judge`] goes by, as changes or as amounts.
    pub fn interval(self, limit: Limit, level: Level) -> Option<[f64; 2]> {
        let runs = self.new.len();
        let with_room = |room: f64| match limit.kind.is_relative() {
            true => self.difference(level).raised(room).interval(),
            false => Mean::of(self.new, self.resolution, level.critical_value(runs))
                .interval()
                .map(|ends| ends.map(|end| end + room)),
        };
        let room = (self.for_limit(limit)).room_for_unseen_runs(limit, level.look, runs);
        Some([with_room(room.min(0.0))?[0], with_room(room.max(0.0))?[1]])
    }

    /// How far towards the limit the mean of so many runs could move by cases that they have missed.
    /// Runs that have missed a command's rare slow cases look both fast and steady. A baseline of no
    /// more runs is as likely to have missed its own, unless the new runs can stop when they look best.
    fn room_for_unseen_runs(&self, limit: Limit, look: Look, runs: usize) -> f64 {
        let of_old = match self.old {
            Reference::Paired(_) => return 0.0,
            Reference::Stored(old) if look != Look::Interim => 1.0 / old.len() as f64,
            Reference::Stored(_) | Reference::Constant(_) => 0.0,
        };
        let unseen = UNSEEN_RUNS * (1.0 / runs as f64 - of_old).max(0.0);
        let room = unseen * UNSEEN_DEVIATIONS * self.new.std_dev();
        match limit.kind.good_side() {
            Ordering::Less => room,
            _ => -room,
        }
    }

    fn is_exact(&self) -> bool {
        let is_steady = |values: &[f64]| {
            values.len() >= RUNS_TO_BE_EXACT && values.iter().all(|&value| value == values[0])
        };
        !self.is_time
            && is_steady(self.new)
            && match self.old {
                Reference::Paired(old) | Reference::Stored(old) => is_steady(old),
                Reference::Constant(_) => true,
            }
    }

    /// Takes the measured change for the true one, and works out what a fixed number of runs needs.
    fn obstacle(&self, limit: Limit, level: Level) -> Obstacle {
        let (level, done, share) = (level.at(Look::Only), self.new.len(), limit.share());
        let stored = self.scaled(self.stored_critical_value(level), 0.0);
        let side = stored.compare_with(share);
        if side.is_eq() {
            return match self.old {
                _ if done < RUNS_TO_BE_EXACT => Obstacle::TooFewRuns(RUNS_TO_BE_EXACT),
                Reference::Stored(_) => Obstacle::NoisyBaseline,
                Reference::Paired(_) | Reference::Constant(_) => Obstacle::TooClose,
            };
        }
        let variance = self.variance(share);
        let mut runs = round_up(1.5 * done as f64);
        let room_in = |runs| match side == limit.kind.good_side() {
            true => self.room_for_unseen_runs(limit, Look::Only, runs).abs(),
            false => 0.0,
        };
        while runs <= MAX_RUNS {
            let gap = (stored.excess(share).abs() - room_in(runs)).max(0.0);
            let settles = |critical_value: f64| {
                let live = (critical_value + POWER_MARGIN).powi(2) * variance * done as f64;
                stored.noise(share) + live / (runs as f64) < gap.powi(2)
            };
            // No critical value is below 1.9, and the true one is slow to work out.
            if settles(1.9) && settles(level.critical_value(runs)) {
                return Obstacle::TooFewRuns(runs);
            }
            runs = round_up(1.1 * runs as f64);
        }
        Obstacle::TooClose
    }
}

/// To two significant digits.
fn round_up(runs: f64) -> usize {
    let runs = runs.ceil() as usize;
    runs.next_multiple_of(10_usize.pow(runs.ilog10().saturating_sub(1)))
}

#[cfg(test)]
mod tests {
    use super::Obstacle::*;
    use super::Verdict::*;
    use super::*;
    use crate::compare::limit::Kind;

    fn judge(
        old: Reference,
        new: &[f64],
        upper_bounds: [bool; 2],
        kind: Kind,
        value: f64,
    ) -> Verdict {
        let evidence = Evidence {
            resolution: 1.0,
            upper_bounds,
            ..Evidence::new(old, new)
        };
        evidence.judge(Limit { kind, value }, Level::new(Look::Only, 1))
    }

    #[test]
    fn two_noisy_runs_pass_nothing() {
        let old = Reference::Paired(&[1000.0, 1100.0]);
        let verdict = judge(
            old,
            &[1650.0, 1470.0],
            [false; 2],
            Kind::MaxRegression,
            0.05,
        );
        assert!(
            matches!(verdict, Undecided(TooFewRuns(3..=10))),
            "{verdict:?}"
        );
    }

    #[test]
    fn an_exact_count_may_just_meet_its_limit() {
        for old in [
            Reference::Paired(&[1000.0; 5]),
            Reference::Stored(&[1000.0; 5]),
        ] {
            for (new, kind, value, verdict) in [
                (1000.0, Kind::MaxRegression, 0.0, Met),
                (1001.0, Kind::MaxRegression, 0.0, Broken),
                (1070.0, Kind::MaxRegression, 0.07, Met),
                (900.0, Kind::MaxDrop, -0.1, Met),
                (899.0, Kind::MaxDrop, -0.1, Broken),
                (7.0, Kind::MaxValue, 7.0, Met),
                (8.0, Kind::MaxValue, 7.0, Broken),
                (0.0, Kind::MaxValue, 0.0, Met),
                (6.0, Kind::MinValue, 7.0, Broken),
            ] {
                assert_eq!(
                    judge(old, &[new; 5], [false; 2], kind, value),
                    verdict,
                    "{new}"
                );
            }
        }
    }

    /// As when no timer tick has hit a short command in the kernel.
    #[test]
    fn times_that_are_all_zero_meet_no_small_limit() {
        let evidence = Evidence {
            resolution: 4e-3,
            is_time: true,
            ..Evidence::new(Reference::Paired(&[0.0; 10]), &[0.0; 10])
        };
        let judge = |kind, value| evidence.judge(Limit { kind, value }, Level::new(Look::Only, 1));
        assert!(matches!(judge(Kind::MaxRegression, 0.05), Undecided(_)));
        assert!(matches!(judge(Kind::MaxValue, 1e-5), Undecided(_)));
        assert_eq!(judge(Kind::MaxValue, 0.01), Met);
    }

    #[test]
    fn a_limit_is_undecided_just_where_its_interval_includes_it() {
        let (new, stored) = ([100.0, 101.0, 99.0, 102.0, 98.0], [99.0, 101.0].repeat(20));
        let (evidence, level) = (
            Evidence::new(Reference::Stored(&stored), &new),
            Level::new(Look::Only, 1),
        );
        for (kind, verdicts) in [
            (Kind::MaxValue, [Broken, Met]),
            (Kind::MinValue, [Met, Broken]),
            (Kind::MaxRegression, [Broken, Met]),
            (Kind::MaxDrop, [Met, Broken]),
        ] {
            let limit = |value| Limit { kind, value };
            let [low, high] = evidence.interval(limit(0.0), level).unwrap();
            let judge = |value| evidence.judge(limit(value), level);
            assert_eq!([low - 1e-6, high + 1e-6].map(judge), verdicts);
            let inside = [low + 1e-6, high - 1e-6].map(judge);
            assert!(matches!(inside, [Undecided(_), Undecided(_)]), "{kind:?}");
        }
    }

    #[test]
    fn an_upper_bound_decides_only_what_it_proves() {
        let hidden = Undecided(HiddenPeak);
        for (new, upper_bounds, kind, value, verdict) in [
            (100.0, [true, true], Kind::MaxRegression, 0.1, hidden),
            (105.0, [true, false], Kind::MaxRegression, 0.1, hidden),
            (200.0, [true, false], Kind::MaxRegression, 0.1, Broken),
            (50.0, [false, true], Kind::MaxRegression, 0.1, Met),
            (100.0, [true, true], Kind::MaxValue, 200.0, Met),
            (100.0, [true, true], Kind::MaxValue, 50.0, hidden),
        ] {
            let old = Reference::Paired(&[100.0; 5]);
            assert_eq!(
                judge(old, &[new; 5], upper_bounds, kind, value),
                verdict,
                "{new}"
            );
        }
    }

    #[test]
    fn more_runs_cannot_make_up_for_a_noisy_baseline() {
        let old = Reference::Stored(&[800.0, 1000.0, 1200.0]);
        let verdict = judge(old, &[1000.0; 50], [false; 2], Kind::MaxRegression, 0.05);
        assert_eq!(verdict, Undecided(NoisyBaseline));
    }
}
