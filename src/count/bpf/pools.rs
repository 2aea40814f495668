//! What each line has gained since the last snapshot, not yet scaled. Pure.
//!
//! A brief cgroup may run only while an event has no counter, and scaled alone it would add nothing
//! to its parent. So a line's rows are pooled first, and scaled together.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::count::meter;
use crate::count::sheet::LineId;
use crate::snapshot::Count;
use crate::sys::perf::Reading;

/// For each event that applies: its position in the plan, and its growth.
type Growth = Vec<(usize, Reading)>;

pub(super) struct Pools<Line = LineId>(FxHashMap<(Line, Option<u32>), Growth>);

impl<Line> Default for Pools<Line> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<Line: Eq + Hash> Pools<Line> {
    /// For one CPU, `growth` always lists the same events.
    pub fn add(&mut self, line: Line, cpu: Option<u32>, growth: &[(usize, Reading)]) {
        let more = |pool: &mut Growth| {
            for ((_, sum), (_, more)) in pool.iter_mut().zip(growth) {
                *sum = [0, 1, 2].map(|i| sum[i].saturating_add(more[i]));
            }
        };
        self.0
            .entry((line, cpu))
            .and_modify(more)
            .or_insert_with(|| growth.to_vec());
    }

    pub fn drain(
        &mut self,
    ) -> impl Iterator<
        Item = (
            Line,
            Option<u32>,
            impl Iterator<Item = (usize, Count)> + Clone,
        ),
    > {
        let scale = |(event, sum)| (event, meter::difference(sum, [0; 3]));
        let pools = std::mem::take(&mut self.0).into_iter();
        pools.map(move |((line, cpu), pool)| (line, cpu, pool.into_iter().map(scale)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_child_that_never_had_the_counter_still_weighs_in_its_parent() {
        let mut pools = Pools::default();
        pools.add("parent", None, &[(0, [100, 10, 10])]);
        pools.add("parent", None, &[(0, [0, 10, 0])]);
        let values: Vec<_> = pools
            .drain()
            .flat_map(|(.., counts)| counts)
            .map(|(_, c)| c.value)
            .collect();
        assert_eq!(values, [200]);
    }
}
