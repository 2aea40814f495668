//! Scales what descriptors have counted in one period, and adds it to the totals.

use rustc_hash::FxHashMap;

use crate::count::estimate::{Growth, History, Peers};
use crate::count::totals::{LineId, Totals};

/// One event of one line, on one CPU or in one task.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Source {
    pub line: LineId,
    pub cpu: Option<u32>,
    pub task: Option<u32>,
    pub event: usize,
}

#[derive(Default)]
pub(super) struct Estimates {
    period: FxHashMap<Source, Growth>,
    histories: FxHashMap<Source, History>,
    peers: FxHashMap<usize, Peers>,
}

impl Estimates {
    /// The same source is added once for each kind of core. Each of a task's counters is enabled
    /// wherever the task runs, but runs only on its own kind.
    pub fn add(&mut self, source: Source, growth: Growth) {
        let add_kind = |sum: &mut Growth| {
            sum.raw += growth.raw;
            sum.enabled = sum.enabled.min(growth.enabled);
            sum.running += growth.running;
        };
        (self.period.entry(source).and_modify(add_kind)).or_insert(growth);
    }

    pub fn end_period(&mut self, totals: &mut Totals) {
        if self.period.is_empty() && self.peers.is_empty() {
            return;
        }
        let estimate = |(source, growth): (Source, Growth)| {
            let peers = self.peers.entry(source.event).or_default();
            let history = self.histories.entry(source).or_default();
            (source, history.estimate(growth, peers))
        };
        let estimated: Vec<_> = self.period.drain().map(estimate).collect();
        for (source, (mut count, gaps)) in estimated {
            let fill = |gap| self.peers[&source.event].fill(gap);
            count.value += gaps.into_iter().flatten().map(fill).sum::<u64>();
            totals.add(source.line, source.cpu, [(source.event, count)]);
        }
        self.peers.values_mut().for_each(Peers::end_period);
    }
}
