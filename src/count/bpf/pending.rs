//! What each line has gained since the last snapshot. Pure.
//!
//! The gaps of rows that never had a counter wait here too, until the rest of the period has shown
//! at which rate to fill them.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use crate::count::estimate::Gap;
use crate::count::totals::LineId;
use crate::model::snapshot::Count;

/// The counts of some outputs, and the gaps that they lack.
#[derive(Clone, Default)]
pub(super) struct Pending {
    /// Each with its output's position.
    pub counts: Vec<(usize, Count)>,
    /// Each with a position in `counts`.
    pub gaps: Vec<(usize, Gap)>,
}

impl Pending {
    fn add(&mut self, more: &Self) {
        for ((_, sum), (_, count)) in self.counts.iter_mut().zip(&more.counts) {
            *sum += *count;
        }
        for &(at, gap) in &more.gaps {
            let kind = |gap: &Gap| match *gap {
                Gap::Filled(_) => (0, 0),
                Gap::Sampled(_) => (1, 0),
                Gap::Open(_, class) => (2, class),
            };
            let is_alike =
                |(own, other): &&mut (usize, Gap)| *own == at && kind(other) == kind(&gap);
            let (Gap::Filled(amount) | Gap::Sampled(amount) | Gap::Open(amount, _)) = gap;
            match self.gaps.iter_mut().find(is_alike) {
                Some((_, Gap::Filled(sum) | Gap::Sampled(sum) | Gap::Open(sum, _))) => {
                    *sum += amount
                }
                None => self.gaps.push((at, gap)),
            }
        }
    }

    /// `fill` gives the count for a gap of an output.
    pub fn filled(mut self, fill: impl Fn(usize, Gap) -> u64) -> Vec<(usize, Count)> {
        for (at, gap) in self.gaps {
            let (output, count) = &mut self.counts[at];
            count.value = count.value.saturating_add(fill(*output, gap));
        }
        self.counts
    }
}

pub(super) struct PendingCounts<Line = LineId>(FxHashMap<(Line, Option<u32>), Pending>);

impl<Line> Default for PendingCounts<Line> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<Line: Eq + Hash> PendingCounts<Line> {
    /// For one CPU, `growth` always lists the same outputs.
    pub fn add(&mut self, line: Line, cpu: Option<u32>, growth: &Pending) {
        (self.0.entry((line, cpu)))
            .and_modify(|pending| pending.add(growth))
            .or_insert_with(|| growth.clone());
    }

    pub fn drain(&mut self) -> impl Iterator<Item = ((Line, Option<u32>), Pending)> + use<Line> {
        std::mem::take(&mut self.0).into_iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn children_that_never_had_the_counter_still_weigh_in_their_parent() {
        let mut pending = PendingCounts::default();
        let child = |raw, running, gap: Option<Gap>| Pending {
            counts: vec![(7, Count::scaled(raw, 10, running))],
            gaps: Vec::from_iter(gap.map(|gap| (0, gap))),
        };
        pending.add("parent", None, &child(100, 10, None));
        for gap in [Gap::Open(10.0, 1), Gap::Open(10.0, 1), Gap::Filled(5.0)] {
            pending.add("parent", None, &child(0, 0, Some(gap)));
        }
        let (_, pending) = pending.drain().next().unwrap();
        assert_eq!(pending.gaps.len(), 2);
        let counts = pending.filled(|_, gap| match gap {
            Gap::Filled(count) | Gap::Sampled(count) => count as u64,
            Gap::Open(time, _) => 10 * time as u64,
        });
        let (output, count) = counts[0];
        assert_eq!((output, count.value, count.enabled), (7, 305, 40));
    }
}
