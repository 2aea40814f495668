//! Extrapolates over the time in which an event had no counter, or was not read. Pure.
//!
//! A subject is scaled by its own rate in the same period. Where it has none, because it ran only
//! while the event was not counting, that time is a gap. A gap is filled at the subject's earlier
//! rate, or for a new subject at the rate of other new ones that ran about as long. Chance decided
//! which of those were counted, so sums over many short jobs come out right.

use crate::model::snapshot::Count;

/// A rate that is measured over less time than this is mostly the error of the clocks.
const LEAST_SAMPLE_NS: f64 = 20_000.0;
/// If an event has had no counter for this long, its gaps are no longer filled.
const LONGEST_GAP_NS: u64 = 1_000_000_000;
/// Subjects are alike if their times are within a factor of four.
const SIZE_CLASSES: usize = 32;

/// The growth of one counter for one subject in one period.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Growth {
    pub raw: u64,
    pub enabled: u64,
    pub running: u64,
    /// Under a cap on overhead, what must be added to `raw` and `running` to get a fair sample.
    pub extra: [u64; 2],
}

impl Growth {
    pub fn new([raw, enabled, running]: [u64; 3]) -> Self {
        Self {
            raw,
            enabled,
            running,
            extra: [0; 2],
        }
    }

    pub fn has_any(self) -> bool {
        self.raw > 0 || self.enabled > 0
    }

    /// Scaled by its own times alone.
    pub fn count(self) -> Count {
        // A count can be read just before its times are updated. It must not look "not counted" then.
        let running = match self.running {
            0 if self.raw > 0 => self.enabled.max(1),
            running => running,
        };
        Count::scaled(self.raw, self.enabled.max(running), running)
    }
}

/// Time for which a subject has no rate of that period.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Gap {
    /// The count, at the subject's earlier rate.
    Filled(f64),
    /// The nanoseconds of a new subject, and the class of its size.
    Open(f64, u8),
}

#[derive(Clone, Copy, Debug, Default)]
struct Rate {
    count: f64,
    time: f64,
}

impl Rate {
    fn add(&mut self, count: u64, time: u64) {
        self.count += count as f64;
        self.time += time as f64;
    }

    fn is_known(self) -> bool {
        self.time >= LEAST_SAMPLE_NS
    }

    /// Halves the weight of earlier samples, unless too little time would be left to give a rate.
    fn age(&mut self) {
        if self.time >= 2.0 * LEAST_SAMPLE_NS {
            (self.count, self.time) = (self.count / 2.0, self.time / 2.0);
        }
    }

    fn over(self, time: f64) -> f64 {
        self.count * time / self.time
    }
}

/// What is known so far about one event's rate for one subject.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct History {
    rate: Rate,
    /// For how long it has run since the event last counted for it.
    uncounted: u64,
}

impl History {
    /// Returns the period's count, and any gap that this count leaves out. A new subject's rate is
    /// added to `peers`.
    pub fn estimate(&mut self, growth: Growth, peers: &mut Peers) -> (Count, Option<Gap>) {
        let (mut count, extra) = (growth.count(), growth.extra);
        let (raw, enabled, running) = (count.raw, count.enabled, count.running);
        if enabled == 0 {
            return (count, None);
        }
        let [sampled, sampled_time] = [raw.saturating_add(extra[0]), running + extra[1]];
        let is_sample = sampled_time as f64 >= LEAST_SAMPLE_NS || 4 * sampled_time >= enabled;
        count.value = match (is_sample && running < enabled, extra) {
            (false, _) => raw,
            (true, [_, 0]) => count.value,
            (true, _) => raw.max((sampled as f64 * enabled as f64 / sampled_time as f64) as u64),
        };
        let (class, is_new) = (size_class(enabled), !self.rate.is_known());
        if sampled_time > 0 {
            let (value, time) = match is_sample {
                true => (count.value, enabled),
                false => (sampled, sampled_time),
            };
            self.rate.age();
            self.rate.add(value, time);
            self.uncounted = 0;
            peers.learn(is_new.then_some(class), value, time);
        } else {
            self.uncounted += enabled;
            peers.uncounted += enabled;
        }
        let time = (enabled - running) as f64;
        let gap = match self.rate.is_known() {
            true => Gap::Filled(self.rate.over(time)),
            false => Gap::Open(time, class),
        };
        let has_gap = !is_sample && self.uncounted <= LONGEST_GAP_NS;
        (count, has_gap.then_some(gap))
    }
}

fn size_class(time: u64) -> u8 {
    (time.ilog2() / 2) as u8
}

/// What is known so far about one event's rate over all subjects.
#[derive(Clone, Debug, Default)]
pub(super) struct Peers {
    /// The rates of new subjects, by the class of their size.
    rates: [Rate; SIZE_CLASSES],
    /// A bit for each class that has had a new subject in this period.
    fresh: u32,
    has_counted: bool,
    /// For how long all subjects have run since the last period in which the event counted for any of
    /// them.
    uncounted: u64,
}

impl Peers {
    fn learn(&mut self, class: Option<u8>, count: u64, time: u64) {
        self.has_counted = true;
        if let Some(class) = class {
            self.rates[usize::from(class)].add(count, time);
            self.fresh |= 1 << class;
        }
    }

    /// The estimated count for a gap in this period, or 0 if there is no rate to estimate it from.
    pub fn fill(&self, gap: Gap) -> u64 {
        let count = match gap {
            _ if !self.has_counted && self.uncounted > LONGEST_GAP_NS => 0.0,
            Gap::Filled(count) => count,
            Gap::Open(time, class) => {
                let seen = (0..).zip(self.rates).filter(|(_, rate)| rate.time > 0.0);
                let best = seen.min_by_key(|(own, rate)| (!rate.is_known(), class.abs_diff(*own)));
                best.map_or(0.0, |(_, rate)| rate.over(time))
            }
        };
        count.round() as u64
    }

    pub fn end_period(&mut self) {
        if std::mem::take(&mut self.has_counted) {
            self.uncounted = 0;
        }
        let fresh = std::mem::take(&mut self.fresh);
        for (class, rate) in self.rates.iter_mut().enumerate() {
            if fresh >> class & 1 == 1 {
                rate.age();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    /// One period of these subjects; gives their values.
    fn period(subjects: &mut [(History, Growth)], peers: &mut Peers) -> Vec<u64> {
        let estimate = |(history, growth): &mut (History, Growth)| history.estimate(*growth, peers);
        let counts: Vec<_> = subjects.iter_mut().map(estimate).collect();
        let fill = |gap: Option<Gap>| gap.map_or(0, |gap| peers.fill(gap));
        let values = (counts.iter().map(|(count, gap)| count.value + fill(*gap))).collect();
        peers.end_period();
        values
    }

    /// The values of one subject in successive periods.
    fn periods(growths: &[[u64; 3]]) -> Vec<u64> {
        let (mut subject, mut peers) = ([<(History, Growth)>::default()], Peers::default());
        let value = |&growth| {
            subject[0] = (subject[0].0, Growth::new(growth));
            period(&mut subject, &mut peers)[0]
        };
        growths.iter().map(value).collect()
    }

    #[test]
    fn each_period_is_scaled_by_its_own_times() {
        let values = periods(&[[100, MS, MS], [50, 4 * MS, MS], [1 << 60, 1 << 41, 1 << 40]]);
        assert_eq!(values, [100, 200, 1 << 61]);
    }

    #[test]
    fn a_count_ahead_of_its_times_is_kept() {
        let growth = Growth::new([5, 0, 0]);
        let (count, gap) = History::default().estimate(growth, &mut Peers::default());
        assert_eq!((count.value, count.was_counted(), gap), (5, true, None));
    }

    #[test]
    fn a_period_without_the_counter_takes_the_earlier_rate_until_the_event_is_starved() {
        let starved = [0, 600 * MS, 0];
        let values = periods(&[[300, MS, MS], [0, 2 * MS, 0], starved, starved]);
        assert_eq!(values, [300, 600, 180_000, 0]);
    }

    #[test]
    fn a_moment_with_the_counter_is_not_extrapolated() {
        assert_eq!(periods(&[[1000, MS, MS], [50, MS, 10]])[1] / 100, 11);
    }

    #[test]
    fn new_jobs_take_the_rate_of_their_like_and_not_of_the_machine() {
        let new = |growth| (History::default(), Growth::new(growth));
        let mut subjects = [
            new([0, MS, 0]),
            new([700, MS, MS]),
            new([1 << 40, 900 * MS, 300 * MS]),
        ];
        let values = period(&mut subjects, &mut Peers::default());
        assert_eq!(values, [700, 700, 3 << 40]);
    }

    #[test]
    fn slices_that_were_rarely_read_weigh_more() {
        // 10 ms at 1 a nanosecond, all read, and 10 ms at 3, of which a tenth was.
        let growth = Growth {
            extra: [27 * MS, 9 * MS],
            ..Growth::new([13 * MS, 20 * MS, 11 * MS])
        };
        let values = period(&mut [(History::default(), growth)], &mut Peers::default());
        assert_eq!(values, [40 * MS]);
    }
}
