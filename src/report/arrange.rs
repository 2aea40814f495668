//! From a snapshot to a table: sums CPUs into units, and PMU instances into one event.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::columns::Column;
use super::table::{Place, Table};
use super::{Layout, Split};
use crate::event::Event;
use crate::host::topology::{Level, Topology, Unit};
use crate::snapshot::{Count, Row, Snapshot};

#[derive(Debug)]
pub(crate) struct Arranger {
    layout: Layout,
    columns: Vec<Column>,
    units: Option<Topology>,
    /// Only if some event is summed by core in a report by CPU.
    cores: Option<Topology>,
    table: Table,
}

impl Arranger {
    pub fn new(events: &[Event], layout: Layout, sysfs: &Path) -> Self {
        let columns = Column::all(events, &layout);
        let topology = |level| Topology::new(sysfs.to_owned(), level);
        Self {
            layout,
            units: match layout.split {
                Split::Cpus(level) => Some(topology(level)),
                Split::None | Split::Threads => None,
            },
            cores: columns
                .iter()
                .any(|column| column.per_core)
                .then(|| topology(Level::Core)),
            columns,
            table: Table::default(),
        }
    }

    /// Gives up the last table, whose memory the next would reuse.
    pub fn take_table(&mut self) -> Table {
        std::mem::take(&mut self.table)
    }

    /// As [`Arranger::arrange`], for a table that is to be kept.
    pub fn arrange_owned(&mut self, snapshot: &Snapshot) -> Table {
        self.arrange(snapshot);
        self.take_table()
    }

    pub fn arrange(&mut self, snapshot: &Snapshot) -> &Table {
        self.table.elapsed = snapshot.elapsed;
        self.table.events = Arc::clone(&snapshot.events);
        self.table.clear_for(snapshot.rows.len());
        let mut by_unit: Vec<(Option<Unit>, &Row)> = Vec::new();
        // A cgroup that was named twice has its rows twice.
        for rows in snapshot
            .rows
            .chunk_by(|a, b| a.cpu < b.cpu && a.subject == b.subject)
        {
            by_unit.clear();
            by_unit.extend(rows.iter().map(|row| (unit_of(&mut self.units, row), row)));
            by_unit.sort_unstable_by(|a, b| a.0.cmp(&b.0));
            let first_place = self.table.places.len();
            for same_unit in by_unit.chunk_by(|a, b| a.0 == b.0) {
                let (unit, first_row) = &same_unit[0];
                let cells = self.table.push(Place {
                    subject: first_row.subject.clone(),
                    unit: unit.clone(),
                    core: unit_of(&mut self.cores, first_row),
                });
                for (_, row) in same_unit {
                    self.add(row, cells.start);
                }
            }
            if self.cores.is_some() {
                self.sum_cores(first_place..self.table.places.len());
            }
        }
        &self.table
    }

    fn add(&mut self, row: &Row, first_cell: usize) {
        for (event, (count, column)) in row.counts.iter().zip(&self.columns).enumerate() {
            let Some(mut count) = *count else { continue };
            if self.layout.unscaled {
                count.value = count.raw;
            }
            *self.table.counts[first_cell + column.line].get_or_insert_default() += count;
            self.table.cpus[first_cell + event] += u32::from(self.table.events[event].supported);
        }
    }

    /// Moves each `percore` count to the first CPU of its core, or copies the sum to all of them.
    fn sum_cores(&mut self, places: Range<usize>) {
        let table = &mut self.table;
        for event in (0..self.columns.len()).filter(|&event| self.columns[event].per_core) {
            let cell = |place: usize| place * self.columns.len() + event;
            let mut sums = FxHashMap::<_, Count>::default();
            for place in places.clone() {
                if let Some(count) = table.counts[cell(place)] {
                    *sums.entry(&table.places[place].core).or_default() += count;
                }
            }
            for place in places.clone() {
                let core = &table.places[place].core;
                table.counts[cell(place)] = if self.layout.core_sum_on_each_cpu {
                    sums.get(core).copied()
                } else {
                    sums.remove(core)
                };
            }
        }
    }
}

/// A row for all CPUs beside rows for each, such as a command's times, goes with CPU 0.
fn unit_of(topology: &mut Option<Topology>, row: &Row) -> Option<Unit> {
    Some(topology.as_mut()?.unit_of(row.cpu.unwrap_or(0)).clone())
}
