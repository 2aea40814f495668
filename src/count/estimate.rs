//! Extrapolates over the time in which an event had no counter, or was not read. Pure.
//!
//! A subject is scaled by its own rate in the same period. Where it has none, because it ran only
//! while the event was not counting, that time is a gap. A gap is filled at the subject's earlier
//! rate, or for a new subject at the rate of other new ones that ran about as long. Chance decided
//! which of those were counted, so sums over many short jobs come out right.
//!
//! Under a cap on overhead, a subject's unread slices are scaled by its sample of them. A slice that
//! is read is not quite like one that is not, so the known total of all unread slices corrects that.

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
    /// Under a cap on overhead: the time of the unread slices, and a sample's count and time.
    pub unread: u64,
    pub sample: [u64; 2],
}

impl Growth {
    pub fn new([raw, enabled, running]: [u64; 3]) -> Self {
        Self {
            raw,
            enabled,
            running,
            ..Self::default()
        }
    }

    pub fn has_any(self) -> bool {
        self.raw > 0 || self.enabled > 0
    }

    /// Scaled by its own times alone.
    pub fn count(self) -> Count {
        // A count can be read just before its times are updated. It must not look "not counted" then.
        let running = match self.running {
            0 if self.raw > 0 && (self.enabled as f64) < LEAST_SAMPLE_NS => self.enabled.max(1),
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
    /// The count of unread slices, at the rate of the subject's sample.
    Sampled(f64),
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
    /// The period's count, and the gaps that are not in it. `peers` learn from a new subject.
    pub fn estimate(&mut self, growth: Growth, peers: &mut Peers) -> (Count, [Option<Gap>; 2]) {
        let mut count = growth.count();
        let (raw, enabled, running) = (count.raw, count.enabled, count.running);
        if enabled == 0 {
            return (count, [None; 2]);
        }
        let (class, is_new) = (size_class(enabled), !self.rate.is_known());
        let unread = growth.unread.min(enabled - running);
        let read = enabled - unread;
        // What the period has shown, and the time of which it has shown too little.
        let (mut shown, mut missing) = (Rate::default(), 0);

        if running as f64 >= LEAST_SAMPLE_NS || 4 * running >= read {
            count.value = Count::scaled(raw, read, running).value;
            shown.add(count.value, read);
        } else {
            (count.value, missing) = (raw, read - running);
            shown.add(raw, running);
        }
        let mut sample = Rate::default();
        sample.add(growth.sample[0], growth.sample[1]);
        let sampled = (unread > 0 && sample.is_known()).then(|| sample.over(unread as f64));
        if let Some(sampled) = sampled {
            shown.add(sampled as u64, unread);
            peers.sampled.add(sampled as u64, unread);
        } else {
            missing += unread;
        }

        if shown.time > 0.0 {
            self.rate.age();
            self.rate.add(shown.count as u64, shown.time as u64);
            self.uncounted = 0;
            peers.learn(is_new.then_some(class), shown);
        } else {
            self.uncounted += enabled;
            peers.uncounted += enabled;
        }
        let gap = match self.rate.is_known() {
            true => Gap::Filled(self.rate.over(missing as f64)),
            false => Gap::Open(missing as f64, class),
        };
        let has_gap = missing > 0 && self.uncounted <= LONGEST_GAP_NS;
        (count, [sampled.map(Gap::Sampled), has_gap.then_some(gap)])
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
    /// The unread slices of this period, as the samples have them and as they really were.
    sampled: Rate,
    unread: Rate,
    /// For how long all subjects have run since the last period in which the event counted for any of
    /// them.
    uncounted: u64,
}

impl Peers {
    fn learn(&mut self, class: Option<u8>, shown: Rate) {
        self.has_counted = true;
        if let Some(class) = class {
            self.rates[usize::from(class)].add(shown.count as u64, shown.time as u64);
            self.fresh |= 1 << class;
        }
    }

    /// Notes what the unread slices of all subjects have counted, and in how long.
    pub fn note_unread(&mut self, [count, time]: [u64; 2]) {
        self.unread.add(count, time);
    }

    /// By how much the samples of this period are too low.
    fn correction(&self) -> f64 {
        let (real, sampled) = (self.unread, self.sampled);
        // With less, the two cover different slices, and the factor would add more error than it takes.
        let are_alike = real.time >= 50.0 * LEAST_SAMPLE_NS
            && (0.1..=2.0).contains(&(real.time / sampled.time));
        match are_alike && sampled.count > 0.0 {
            true => (real.over(sampled.time) / sampled.count).clamp(0.5, 2.0),
            false => 1.0,
        }
    }

    /// The estimated count for a gap in this period, or 0 if there is no rate to estimate it from.
    pub fn fill(&self, gap: Gap) -> u64 {
        let count = match gap {
            _ if !self.has_counted && self.uncounted > LONGEST_GAP_NS => 0.0,
            Gap::Filled(count) => count,
            Gap::Sampled(count) => count * self.correction(),
            Gap::Open(time, class) => {
                let seen = (0..).zip(self.rates).filter(|(_, rate)| rate.time > 0.0);
                let best = seen.min_by_key(|(own, rate)| (!rate.is_known(), class.abs_diff(*own)));
                best.map_or(0.0, |(_, rate)| rate.over(time))
            }
        };
        count.round() as u64
    }

    pub fn end_period(&mut self) {
        (self.sampled, self.unread) = Default::default();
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
        let fill = |gaps: &[Option<Gap>]| {
            gaps.iter()
                .flatten()
                .map(|&gap| peers.fill(gap))
                .sum::<u64>()
        };
        let values = counts
            .iter()
            .map(|(count, gaps)| count.value + fill(gaps))
            .collect();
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
        assert_eq!(
            (count.value, count.was_counted(), gap),
            (5, true, [None; 2])
        );
    }

    #[test]
    fn a_count_without_running_time_does_not_pass_for_a_long_periods_whole() {
        assert_eq!(Growth::new([5, MS, 0]).count().running_share(), 0.0);
        assert_eq!(periods(&[[300, MS, MS], [5, 2 * MS, 0]]), [300, 605]);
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
    fn unread_slices_take_their_samples_rate_and_the_known_total_corrects_it() {
        // 10 ms at 1 a nanosecond were read. The sample of the 10 ms that were not says 3.
        let growth = Growth {
            unread: 10 * MS,
            sample: [27 * MS, 9 * MS],
            ..Growth::new([10 * MS, 20 * MS, 10 * MS])
        };
        for (real, expected) in [([0, 0], 40 * MS), ([32 * MS, 8 * MS], 50 * MS)] {
            let mut peers = Peers::default();
            peers.note_unread(real);
            assert_eq!(
                period(&mut [(History::default(), growth)], &mut peers),
                [expected]
            );
        }
    }
}
