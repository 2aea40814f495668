//! Keeps listings of all containers, so that looking up many of them stays linear.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::{Duration, Instant};

const MIN_LIFETIME: Duration = Duration::from_millis(20);
/// A listing lives this many times as long as it took to read, which bounds the share of a CPU
/// spent on it however fast containers come.
const LIFETIME_PER_COST: u32 = 20;

#[derive(Debug)]
pub(super) struct Cache<K, V>(HashMap<K, (V, Instant)>);

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<K: Eq + Hash, V> Cache<K, V> {
    pub fn get(&mut self, key: K, read: impl FnOnce(&K) -> V) -> &V {
        let (value, _) = self.0.entry(key).or_insert_with_key(|key| {
            let start = Instant::now();
            let value = read(key);
            let lifetime = MIN_LIFETIME.max(start.elapsed() * LIFETIME_PER_COST);
            (value, start + lifetime)
        });
        value
    }

    pub fn expire(&mut self) {
        let now = Instant::now();
        self.0.retain(|_, (_, expiry)| *expiry > now);
    }
}
