//! One label set and its totals.

use std::sync::Arc;

use ktally::{GroupKey, Histogram, RowId, SOFTIRQ_KINDS, Usage, Waits};
use serde::{Deserialize, Serialize};

use crate::serve::labels::Labels;

/// A copy shares the totals until they change.
#[derive(Clone, Debug)]
pub(crate) struct Series {
    pub labels: Arc<Labels>,
    /// The view's group, of which it may be a part.
    pub group: GroupKey,
    /// How many dropped series had these labels before.
    pub generation: u32,
    pub usage: Arc<Usage>,
    /// `None` until it has any.
    waits: Option<Arc<WaitTotals>>,
    /// The totals at the starts of the metrics' current and next window.
    window_starts: [Option<Arc<Usage>>; 2],
}

/// A workload's series, as one run of the exporter hands it to the next.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Total {
    pub namespace: String,
    pub workload: String,
    /// Whether it still read zero.
    pub is_held: bool,
    usage: Arc<Usage>,
    waits: Option<Arc<WaitTotals>>,
}

/// Times are in nanoseconds.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct WaitTotals {
    /// Who held the CPU while it waited.
    pub behind: Others,
    pub throttled: u64,
    pub wakeup: u64,
    pub sampled: u64,
    /// How long other series waited behind it.
    pub caused: u64,
    pub lengths: Histogram,
    pub softirqs: [u64; SOFTIRQ_KINDS.len()],
    /// Who ran on the sibling hyperthread while it ran.
    pub beside: Others,
}

/// A time, split by who else was running.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Others {
    pub neighbour: u64,
    pub own: u64,
    pub unknown: u64,
}

impl Series {
    pub fn new(labels: Labels, group: GroupKey, generation: u32) -> Self {
        Self {
            labels: Arc::new(labels),
            group,
            generation,
            usage: Arc::default(),
            waits: None,
            window_starts: [None, None],
        }
    }

    pub fn add(&mut self, usage: &Usage) {
        *Arc::make_mut(&mut self.usage) += usage;
    }

    /// Adds all but the time that names another row.
    pub(super) fn add_waits(&mut self, waits: &Waits<RowId>) {
        let totals = self.waits_mut();
        totals.behind.own += waits.own;
        totals.behind.unknown += waits.unknown;
        totals.beside.unknown += waits.unknown_siblings;
        totals.throttled += waits.throttled;
        totals.wakeup += waits.wakeup;
        totals.sampled += waits.sampled;
        let sums = totals.lengths.0.iter_mut().chain(&mut totals.softirqs);
        for (sum, more) in sums.zip(waits.lengths.0.iter().chain(&waits.softirqs)) {
            *sum += more;
        }
    }

    pub fn waits(&self) -> WaitTotals {
        self.waits.as_deref().copied().unwrap_or_default()
    }

    pub(super) fn waits_mut(&mut self) -> &mut WaitTotals {
        Arc::make_mut(self.waits.get_or_insert_default())
    }

    /// What it has used in the metrics' window.
    pub fn recent(&self) -> Usage {
        let start = self.window_starts[0].as_deref();
        self.usage.since(start.unwrap_or(&Usage::default()))
    }

    pub(super) fn advance_window(&mut self) {
        let next = self.window_starts[1].take();
        self.window_starts = [next, Some(Arc::clone(&self.usage))];
    }

    pub(super) fn total(&self, is_held: bool) -> Total {
        Total {
            namespace: self.labels.namespace.clone(),
            workload: self.labels.workload.clone(),
            is_held,
            usage: Arc::clone(&self.usage),
            waits: self.waits.clone(),
        }
    }

    pub(super) fn continue_from(&mut self, total: Total) {
        (self.usage, self.waits) = (total.usage, total.waits);
    }

    pub(super) fn at_zero(&self) -> Self {
        Self {
            usage: Arc::default(),
            waits: None,
            ..self.clone()
        }
    }
}
