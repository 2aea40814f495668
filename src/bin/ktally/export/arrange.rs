//! From a snapshot to a table: sums CPUs into units, and PMU instances into one event.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::columns::Column;
use super::table::{CountTable, Place, Whose};
use super::{CgroupColumn, Layout, Split};
use ktally::event::Event;
use ktally::host::{Level, Topology, Unit};
use ktally::{Count, GroupKey, Snapshot, Subject};

#[derive(Debug)]
pub(crate) struct Arranger {
    layout: Layout,
    columns: Vec<Column>,
    units: Option<Topology>,
    /// Only if some event is summed by core in a report by CPU.
    cores: Option<Topology>,
    table: CountTable,
}

/// A group of the view: its counts on all CPUs together, or on each.
#[derive(Debug)]
pub(crate) struct GroupCounts {
    pub key: GroupKey,
    pub by_cpu: Vec<(Option<u32>, Vec<Option<Count>>)>,
}

/// A unit, one of its CPUs, and the counts there. Without counts, the cgroup has not run there.
type Spot<'a> = (Option<Unit>, u32, Option<&'a [Option<Count>]>);

/// The CPUs of one unit that count anything.
struct UnitCpus {
    first: u32,
    /// How many of them count each event.
    counting: Vec<u32>,
    /// Whether any of those events can be a cgroup's.
    has_tasks: bool,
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
            table: CountTable::default(),
        }
    }

    /// Gives up the last table, whose memory the next would reuse.
    pub fn take_table(&mut self) -> CountTable {
        std::mem::take(&mut self.table)
    }

    /// As [`Arranger::arrange`], for a table that is to be kept.
    pub fn arrange_owned(&mut self, groups: &[GroupCounts], snapshot: &Snapshot) -> CountTable {
        self.arrange(groups, snapshot);
        self.take_table()
    }

    /// The table has the groups first, and then the snapshot's own rows.
    pub fn arrange(&mut self, groups: &[GroupCounts], snapshot: &Snapshot) -> &CountTable {
        self.table.elapsed = snapshot.elapsed;
        self.table.events = Arc::clone(&snapshot.events);
        let units = self.units_of(snapshot);
        // A cgroup that was named twice has its rows twice.
        let subjects = (snapshot.rows).chunk_by(|a, b| a.cpu < b.cpu && a.subject == b.subject);
        self.table.clear_for(match units.len() {
            0 => groups.len() + snapshot.rows.len(),
            units => units * (groups.len() + subjects.clone().count()),
        });
        let mut spots = Vec::new();
        for GroupCounts { key, by_cpu } in groups {
            let rows = by_cpu.iter().map(|(cpu, counts)| (*cpu, &counts[..]));
            self.add_places(Whose::Group(key.clone()), rows, &units, &mut spots);
        }
        for rows in subjects {
            let whose = Whose::Row(rows[0].subject.clone());
            let rows = rows.iter().map(|row| (row.cpu, &row.counts[..]));
            self.add_places(whose, rows, &units, &mut spots);
        }
        &self.table
    }

    /// Adds the places of one subject or group. `spots` is scratch space.
    fn add_places<'a>(
        &mut self,
        whose: Whose,
        rows: impl Iterator<Item = (Option<u32>, &'a [Option<Count>])>,
        units: &BTreeMap<Unit, UnitCpus>,
        spots: &mut Vec<Spot<'a>>,
    ) {
        let is_everywhere =
            self.layout.cgroups == CgroupColumn::Outermost && whose != Whose::Row(Subject::Target);
        spots.clear();
        for (cpu, counts) in rows {
            // A row for all CPUs beside rows for each, such as a command's times, goes with CPU 0.
            let cpu = cpu.unwrap_or(0);
            spots.push((unit_of(&mut self.units, cpu), cpu, Some(counts)));
        }
        let idle = (units.iter()).filter(|(_, unit)| is_everywhere && unit.has_tasks);
        spots.extend(idle.map(|(unit, cpus)| (Some(unit.clone()), cpus.first, None)));
        spots.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let first_place = self.table.places.len();
        for same_unit in spots.chunk_by(|a, b| a.0 == b.0) {
            let (unit, cpu, _) = &same_unit[0];
            let cells = self.table.push(Place {
                subject: whose.clone(),
                unit: unit.clone(),
                core: unit_of(&mut self.cores, *cpu),
            });
            for counts in same_unit.iter().filter_map(|(.., counts)| *counts) {
                self.add(counts, cells.start);
            }
            if let Some(cpus) = unit.as_ref().and_then(|unit| units.get(unit)) {
                self.complete(cpus, is_everywhere, cells.start);
            }
        }
        if self.cores.is_some() {
            self.sum_cores(first_place..self.table.places.len());
        }
    }

    fn units_of(&mut self, snapshot: &Snapshot) -> BTreeMap<Unit, UnitCpus> {
        let mut units = BTreeMap::new();
        for (event, cpus) in snapshot.event_cpus.iter().enumerate() {
            for cpu in cpus.iter() {
                let Some(unit) = unit_of(&mut self.units, cpu) else {
                    continue;
                };
                let unit = units.entry(unit).or_insert_with(|| UnitCpus {
                    first: cpu,
                    counting: vec![0; self.columns.len()],
                    has_tasks: false,
                });
                unit.counting[event] += 1;
                unit.has_tasks |= self.columns[event].belongs_to_tasks;
            }
        }
        units
    }

    /// Sets the number of CPUs where one row holds several, and adds empty counts for units in which a
    /// cgroup has not run.
    fn complete(&mut self, cpus: &UnitCpus, is_everywhere: bool, first_cell: usize) {
        for (event, (&cpus, column)) in cpus.counting.iter().zip(&self.columns).enumerate() {
            if is_everywhere && column.belongs_to_tasks && cpus > 0 {
                self.table.counts[first_cell + column.line].get_or_insert_default();
            }
            let applies = self.table.counts[first_cell + column.line].is_some();
            if applies && self.table.events[event].supported {
                let shown = &mut self.table.cpus[first_cell + event];
                *shown = cpus.max(*shown);
            }
        }
    }

    fn add(&mut self, counts: &[Option<Count>], first_cell: usize) {
        for (event, (count, column)) in counts.iter().zip(&self.columns).enumerate() {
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

fn unit_of(topology: &mut Option<Topology>, cpu: u32) -> Option<Unit> {
    Some(topology.as_mut()?.unit_of(cpu).clone())
}
