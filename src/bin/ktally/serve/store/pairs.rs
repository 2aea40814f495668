//! The pairs of workloads in which one has lately cost the other the most time.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::table::Slot;
use crate::serve::labels::Labels;

pub(super) const MAX_EXPORTED: usize = 100;
/// At twice as many, the smaller half is forgotten.
const MAX_KEPT: usize = 2048;
/// The weight of a pair's time halves in this time.
const HALF_LIFE: Duration = Duration::from_secs(120);
/// In seconds. Smaller pairs would come and go, and each leave a series in Prometheus.
const MIN_WEIGHT: f64 = 0.1;

#[derive(Clone, Debug)]
pub(crate) struct Pair {
    pub victim: Arc<Labels>,
    pub culprit: Arc<Labels>,
    pub nanoseconds: u64,
    weight: f64,
}

#[derive(Debug, Default)]
pub(super) struct Pairs(FxHashMap<[Slot; 2], Pair>);

impl Pairs {
    /// Both arrays hold the victim and then the culprit.
    pub fn add(&mut self, slots: [Slot; 2], ns: u64, labels: impl FnOnce() -> [Arc<Labels>; 2]) {
        let pair = self.0.entry(slots).or_insert_with(|| {
            let [victim, culprit] = labels();
            Pair {
                victim,
                culprit,
                nanoseconds: 0,
                weight: 0.0,
            }
        });
        pair.nanoseconds += ns;
        pair.weight += ns as f64 / 1e9;
    }

    /// Ages the pairs, and forgets those of a series that is gone, whose labels may be used again.
    pub fn pass(&mut self, time: Duration, exists: impl Fn(Slot) -> bool) {
        let factor = 0.5_f64.powf(time.div_duration_f64(HALF_LIFE));
        self.0.retain(|slots, pair| {
            pair.weight *= factor;
            slots.iter().all(|&slot| exists(slot))
        });
        if self.0.len() >= 2 * MAX_KEPT {
            let mut pairs = Vec::from_iter(self.0.drain());
            pairs.select_nth_unstable_by(MAX_KEPT, |a, b| b.1.weight.total_cmp(&a.1.weight));
            self.0.extend(pairs.into_iter().take(MAX_KEPT));
        }
    }

    pub fn largest(&self) -> Vec<Pair> {
        let mut pairs = Vec::from_iter(self.0.values().filter(|pair| pair.weight >= MIN_WEIGHT));
        pairs.sort_unstable_by(|a, b| b.weight.total_cmp(&a.weight));
        pairs.into_iter().take(MAX_EXPORTED).cloned().collect()
    }
}
