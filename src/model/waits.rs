//! The time for which a row's tasks were runnable but not running, and why.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

/// The kinds of softirq, as `/proc/softirqs` has them.
pub const SOFTIRQ_KINDS: [&str; 10] = [
    "hi", "timer", "net_tx", "net_rx", "block", "irq_poll", "tasklet", "sched", "hrtimer", "rcu",
];

/// How much a session finds out about why cgroups wait. Each level includes those before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub enum WaitDetail {
    /// Nothing but the events `wait_time` and `throttled_time`, if they are asked for.
    #[default]
    Off,
    /// The causes of waits, and a histogram of their lengths.
    Causes,
    /// Also what slows a row while it runs: softirqs, and the sibling hyperthread.
    Interference,
}

/// The waits of one row in one interval, in nanoseconds. `Key` identifies another row.
///
/// The five causes add up to [`total`](Self::total), which is exact.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Waits<Key> {
    /// The other rows that held the CPU meanwhile, each once.
    pub neighbours: Vec<(Key, u64)>,
    /// Another of its own tasks held the CPU.
    pub own: u64,
    /// Its cgroup, or an ancestor, had used up its CPU limit.
    pub throttled: u64,
    /// The CPU was idle, and had yet to wake up.
    pub wakeup: u64,
    /// Who held the CPU is not known.
    pub unknown: u64,
    /// How much of the total was split among its causes by sampling, not exactly.
    pub sampled: u64,
    /// The lengths of the waits that ended, without their throttled time.
    pub lengths: Histogram,
    /// The CPUs on which it waited, ascending. Throttled time is on none.
    pub cpus: Vec<(u32, u64)>,
    /// While it ran: the time that each of [`SOFTIRQ_KINDS`] took from it.
    pub softirqs: [u64; SOFTIRQ_KINDS.len()],
    /// While it ran: the rows that ran on the sibling hyperthread, which may include itself.
    pub siblings: Vec<(Key, u64)>,
    /// The same for rows whose names were not kept.
    pub unknown_siblings: u64,
}

impl<Key> Default for Waits<Key> {
    fn default() -> Self {
        Self {
            neighbours: Vec::new(),
            own: 0,
            throttled: 0,
            wakeup: 0,
            unknown: 0,
            sampled: 0,
            lengths: Histogram::default(),
            cpus: Vec::new(),
            softirqs: Default::default(),
            siblings: Vec::new(),
            unknown_siblings: 0,
        }
    }
}

impl<Key> Waits<Key> {
    /// The time behind all other rows together.
    pub fn behind_neighbours(&self) -> u64 {
        (self.neighbours.iter()).fold(0, |sum, (_, ns)| sum.saturating_add(*ns))
    }

    /// All of the time that it waited.
    pub fn total(&self) -> u64 {
        let causes = [self.own, self.throttled, self.wakeup, self.unknown];
        (causes.into_iter()).fold(self.behind_neighbours(), u64::saturating_add)
    }

    /// The time that all kinds of softirq together took from it.
    pub fn softirq_time(&self) -> u64 {
        self.softirqs.into_iter().fold(0, u64::saturating_add)
    }

    /// The other rows that it names, as neighbours or as siblings.
    pub fn others(&self) -> impl Iterator<Item = &Key> {
        (self.neighbours.iter().chain(&self.siblings)).map(|(key, _)| key)
    }

    /// The same waits with each key replaced.
    pub fn map_keys<New>(self, new: impl Fn(Key) -> New) -> Waits<New> {
        let map = |list: Vec<_>| list.into_iter().map(|(key, ns)| (new(key), ns)).collect();
        Waits {
            neighbours: map(self.neighbours),
            own: self.own,
            throttled: self.throttled,
            wakeup: self.wakeup,
            unknown: self.unknown,
            sampled: self.sampled,
            lengths: self.lengths,
            cpus: self.cpus,
            softirqs: self.softirqs,
            siblings: map(self.siblings),
            unknown_siblings: self.unknown_siblings,
        }
    }

    /// Keeps the first `most` neighbours and siblings, and counts the others as unknown.
    pub(crate) fn keep_first(&mut self, most: usize) {
        for (list, rest) in [
            (&mut self.neighbours, &mut self.unknown),
            (&mut self.siblings, &mut self.unknown_siblings),
        ] {
            let dropped = list.drain(most.min(list.len())..);
            *rest = dropped.fold(*rest, |sum, (_, ns)| sum.saturating_add(ns));
            list.shrink_to(most);
        }
    }

    /// Sets it to zero, and keeps the memory of its lists.
    pub(crate) fn clear(&mut self) {
        let old = std::mem::take(self);
        (self.neighbours, self.siblings, self.cpus) = (old.neighbours, old.siblings, old.cpus);
        self.neighbours.clear();
        self.siblings.clear();
        self.cpus.clear();
    }
}

impl<Key: Copy + Ord> Waits<Key> {
    /// Adds another row's waits to these, which are those of `own`. `key_of` translates the other
    /// row's keys: a neighbour that becomes `own` counts as its own time, and one that becomes
    /// `None` as unknown. Call [`tidy`](Self::tidy) after the last.
    pub fn add<Other>(
        &mut self,
        own: Key,
        other: &Waits<Other>,
        mut key_of: impl FnMut(&Other) -> Option<Key>,
    ) {
        let add = |sum: &mut u64, more: u64| *sum = sum.saturating_add(more);
        for (neighbour, ns) in &other.neighbours {
            match key_of(neighbour) {
                None => add(&mut self.unknown, *ns),
                Some(key) if key == own => add(&mut self.own, *ns),
                Some(key) => self.neighbours.push((key, *ns)),
            }
        }
        for (sibling, ns) in &other.siblings {
            match key_of(sibling) {
                None => add(&mut self.unknown_siblings, *ns),
                Some(key) => self.siblings.push((key, *ns)),
            }
        }
        add(&mut self.own, other.own);
        add(&mut self.throttled, other.throttled);
        add(&mut self.wakeup, other.wakeup);
        add(&mut self.unknown, other.unknown);
        add(&mut self.sampled, other.sampled);
        add(&mut self.unknown_siblings, other.unknown_siblings);
        self.lengths.add(&other.lengths);
        for (sum, more) in self.softirqs.iter_mut().zip(&other.softirqs) {
            add(sum, *more);
        }
        self.cpus.extend(&other.cpus);
    }

    /// Call it before each [`add`](Self::add) of `more` to a lasting sum. It is cheaper than `tidy`
    /// after each, because it merges only a list that would have to grow.
    pub(crate) fn make_room<Other>(&mut self, more: &Waits<Other>) {
        for (list, more) in [
            (&mut self.neighbours, more.neighbours.len()),
            (&mut self.siblings, more.siblings.len()),
        ] {
            if list.len() + more > list.capacity() {
                merge(list);
                list.reserve_exact(more + list.len() / 2);
            }
        }
        merge(&mut self.cpus);
    }

    /// Merges the entries of one key, and puts the largest neighbours and siblings first.
    pub fn tidy(&mut self) {
        for list in [&mut self.neighbours, &mut self.siblings] {
            merge(list);
            list.sort_unstable_by_key(|&(key, ns)| (Reverse(ns), key));
        }
        merge(&mut self.cpus);
    }
}

/// Leaves the list in the order of its keys.
fn merge<Key: Copy + Ord>(list: &mut Vec<(Key, u64)>) {
    list.sort_unstable_by_key(|&(key, _)| key);
    list.dedup_by(|(key, ns), (kept_key, kept)| {
        let is_same = key == kept_key;
        *kept = kept.saturating_add(if is_same { *ns } else { 0 });
        is_same
    });
}

/// How many waits had a length in each of 24 ranges, which double from about a microsecond.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Histogram(pub [u64; Histogram::BUCKETS]);

impl Histogram {
    /// The number of ranges.
    pub const BUCKETS: usize = 24;

    /// The nanoseconds that the waits in a bucket are shorter than. The last bucket has no end.
    pub fn end_of(bucket: usize) -> Option<u64> {
        (bucket + 1 < Self::BUCKETS).then(|| 1024 << bucket)
    }

    /// Adds the waits of another histogram.
    pub fn add(&mut self, other: &Self) {
        for (sum, more) in self.0.iter_mut().zip(other.0) {
            *sum = sum.saturating_add(more);
        }
    }

    /// The number of waits.
    pub fn count(&self) -> u64 {
        self.0.iter().copied().fold(0, u64::saturating_add)
    }

    /// The length, in nanoseconds, that this share of the waits did not exceed. It is interpolated
    /// within a bucket, so it can be off by up to a factor of two. `None` if there was no wait.
    pub fn quantile(&self, share: f64) -> Option<f64> {
        let mut rank = share * self.count() as f64;
        for (bucket, &waits) in self.0.iter().enumerate().filter(|(_, waits)| **waits > 0) {
            if rank <= waits as f64 {
                let end = (1024_u64 << bucket) as f64;
                let start = if bucket == 0 { 0.0 } else { end / 2.0 };
                return Some(start + (end - start) * rank / waits as f64);
            }
            rank -= waits as f64;
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_takes_its_members_as_itself_and_keeps_the_total() {
        let member = |neighbours: &[(&'static str, u64)]| Waits {
            neighbours: neighbours.to_vec(),
            throttled: 1,
            cpus: vec![(3, 5)],
            ..Waits::default()
        };
        let members = [
            member(&[("a2", 10), ("b1", 100), ("?", 7)]),
            member(&[("c1", 1000), ("b2", 200)]),
        ];
        let mut group = Waits::default();
        for member in &members {
            group.add('a', member, |name| {
                name.chars().next().filter(|&c| c != '?')
            });
        }
        group.tidy();
        assert_eq!(group.neighbours, [('c', 1000), ('b', 300)]);
        assert_eq!((group.own, group.unknown, group.throttled), (10, 7, 2));
        assert_eq!((group.total(), group.cpus), (1319, vec![(3, 10)]));
    }

    #[test]
    fn quantiles_lie_in_their_bucket() {
        let mut lengths = Histogram::default();
        assert_eq!(lengths.quantile(0.5), None);
        (lengths.0[1], lengths.0[11]) = (98, 2);
        assert_eq!(lengths.quantile(0.49), Some(1536.0));
        assert_eq!(lengths.quantile(0.99), Some(1536.0 * 1024.0));
    }
}
