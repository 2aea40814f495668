//! Tells a series apart from a dropped one with the same labels, such as a timer's last run.
//! Prometheus would take the two for one counter that fell.

use std::hash::{BuildHasher, RandomState};
use std::mem;

use rustc_hash::FxHashMap;

use crate::serve::labels::Labels;

/// Remembers at least the last `capacity` dropped label sets, and at most twice as many.
#[derive(Debug)]
pub(super) struct Generations {
    capacity: usize,
    hasher: RandomState,
    recent: FxHashMap<u64, u32>,
    older: FxHashMap<u64, u32>,
}

impl Generations {
    pub fn new(capacity: usize) -> Self {
        Self {
            capacity,
            hasher: RandomState::new(),
            recent: FxHashMap::default(),
            older: FxHashMap::default(),
        }
    }

    /// The generation of a new series.
    pub fn next(&self, labels: &Labels) -> u32 {
        let key = self.hasher.hash_one(labels);
        let last = self.recent.get(&key).or_else(|| self.older.get(&key));
        last.map_or(0, |last| last.wrapping_add(1))
    }

    pub fn retire(&mut self, labels: &Labels, generation: u32) {
        if self.recent.len() >= self.capacity {
            mem::swap(&mut self.recent, &mut self.older);
            self.recent.clear();
        }
        self.recent.insert(self.hasher.hash_one(labels), generation);
    }
}
