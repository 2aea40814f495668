//! Counts as they are printed: one row for each place, one cell for each event.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::number;
use ktally::host::Unit;
use ktally::{Count, EventInfo, GroupKey, Subject};

const PERF_CGROUP_WIDTH: usize = 16;
/// Holds the path of a Kubernetes container, which has about 200 characters.
const MAX_CGROUP_WIDTH: usize = 256;

/// Whose counts a row of the table holds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Place {
    pub subject: Whose,
    pub unit: Option<Unit>,
    /// The CPU's core, where some event is summed by core.
    pub core: Option<Unit>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Whose {
    /// A row of a snapshot.
    Row(Subject),
    /// A group of the view.
    Group(GroupKey),
}

/// The cells are flat arrays, so that refilling a table allocates nothing.
#[derive(Debug, Default)]
pub(crate) struct CountTable {
    pub(super) elapsed: Duration,
    pub(super) events: Arc<[EventInfo]>,
    /// Places of one subject are adjacent.
    pub(super) places: Vec<Place>,
    pub(super) counts: Vec<Option<Count>>,
    /// How many CPUs went into each count.
    pub(super) cpus: Vec<u32>,
    /// The standard error of each count in percent; empty unless the counts are means.
    pub(super) noise: Vec<f64>,
}

impl CountTable {
    /// Empties the table, and reserves room for this many places. Growing in steps would fragment the
    /// heap.
    pub(super) fn clear_for(&mut self, places: usize) {
        fn clear<T>(list: &mut Vec<T>, room: usize) {
            list.clear();
            list.reserve(room);
        }
        clear(&mut self.places, places);
        clear(&mut self.counts, places * self.events.len());
        clear(&mut self.cpus, places * self.events.len());
    }

    /// Adds a row of empty cells, and gives their indices.
    pub(super) fn push(&mut self, place: Place) -> Range<usize> {
        self.places.push(place);
        let cells = self.cells(self.places.len() - 1);
        self.counts.resize(cells.end, None);
        self.cpus.resize(cells.end, 0);
        cells
    }

    pub(super) fn cells(&self, place: usize) -> Range<usize> {
        let width = self.events.len();
        place * width..(place + 1) * width
    }

    /// The width of perf's cgroup column, or with `fit` that of the longest name within reason.
    pub(super) fn cgroup_width(&self, fit: bool) -> usize {
        let widths = self
            .places
            .iter()
            .take_while(|_| fit)
            .map(|place| match &place.subject {
                Whose::Row(Subject::Cgroup(name)) => number::width(&name.text()),
                Whose::Group(key) => number::width(&key.label().text()),
                _ => 0,
            });
        widths
            .max()
            .unwrap_or(0)
            .clamp(PERF_CGROUP_WIDTH, MAX_CGROUP_WIDTH)
    }
}
