//! Where rows lie in the kernel's array.
//!
//! First come the local rows, with a copy for every CPU. Then come the others, in shards: one for
//! each CPU while that fits the budget, else one for each few neighbours, who add atomically. CPUs
//! whose counts are wanted apart never share a shard.

use std::collections::{BTreeMap, BTreeSet};

use crate::host::cpus::CpuSet;
use crate::sys::bpf::types::local_row;

pub(super) const LOCAL_ROWS: u32 = local_row::LOCAL_ROWS.0;
const BUDGET_BYTES: usize = 32 << 20;

/// How many rows a run needs besides the local ones.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Demand {
    pub wanted: u32,
    /// What must fit even where a shard for every CPU breaks the budget.
    pub least: u32,
}

#[derive(Clone, Debug)]
pub(super) struct RowTable {
    /// The CPUs that may ever count, ascending, each with its shard.
    cpus: Vec<(u32, u32)>,
    pub groups: Vec<CpuGroup>,
    shards: u32,
    /// Rows in a shard.
    pub capacity: u32,
}

/// CPUs whose counts are read as one sum.
#[derive(Clone, Debug)]
pub(super) struct CpuGroup {
    /// The CPU that the totals' rows name; `None` if the group is all of them.
    pub label: Option<u32>,
    pub cpus: Vec<u32>,
    /// What to add to a local row's number, and to any other's, to get each of its slots.
    bases: [Vec<u32>; 2],
}

impl CpuGroup {
    /// The slots with a row's counts.
    pub fn slots_of(&self, row: u32) -> impl Iterator<Item = usize> {
        let bases = &self.bases[usize::from(row >= LOCAL_ROWS)];
        bases.iter().map(move |base| (base + row) as usize)
    }
}

impl RowTable {
    /// CPUs for which `label` gives the same answer form a group.
    pub fn new(
        cpus: &CpuSet,
        online: &CpuSet,
        demand: Demand,
        row_words: usize,
        label: impl Fn(u32) -> Option<u32>,
    ) -> Self {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for cpu in cpus.iter() {
            groups.entry(label(cpu)).or_default().push(cpu);
        }
        let rows_in_budget = BUDGET_BYTES / (row_words * 8);
        let affordable = rows_in_budget / (demand.wanted as usize * groups.len()).max(1);
        let mut table = Self {
            cpus: Vec::new(),
            groups: Vec::new(),
            shards: 0,
            capacity: demand.wanted,
        };
        for members in groups.values() {
            let (online, offline): (Vec<_>, Vec<_>) =
                members.iter().partition(|&&cpu| online.contains(cpu));
            let shards = match demand.wanted {
                0 => members.len(),
                _ => affordable.min(online.len()).max(1),
            };
            let neighbours = shards.min(online.len());
            let of_online = (0..online.len()).map(|rank| rank * neighbours / online.len());
            let of_offline = (online.len()..members.len()).map(|rank| rank % shards);
            let numbers = (of_online.chain(of_offline)).map(|shard| table.shards + shard as u32);
            (table.cpus).extend(online.iter().chain(&offline).copied().zip(numbers));
            table.shards += shards as u32;
        }
        table.cpus.sort_unstable();
        if groups.len() > 1 {
            let affordable = (rows_in_budget / table.shards as usize) as u32;
            table.capacity = demand.wanted.min(affordable.max(demand.least));
        }
        table.groups = (groups.into_iter())
            .map(|(label, cpus)| table.group(label, cpus))
            .collect();
        table
    }

    fn group(&self, label: Option<u32>, cpus: Vec<u32>) -> CpuGroup {
        let bases = [0, 1].map(|kind| {
            let bases = cpus.iter().filter_map(|&cpu| Some(self.bases(cpu)?[kind]));
            Vec::from_iter(BTreeSet::from_iter(bases))
        });
        CpuGroup { label, cpus, bases }
    }

    pub fn group_of(&self, cpu: u32) -> Option<&CpuGroup> {
        self.groups.iter().find(|group| group.cpus.contains(&cpu))
    }

    pub fn is_shared(&self) -> bool {
        (self.shards as usize) < self.cpus.len()
    }

    pub fn slots(&self) -> u32 {
        (self.first_shard() + self.shards.saturating_mul(self.capacity)).max(1)
    }

    /// What a CPU adds to a local row's number, and to any other's, to get its slot. `None` if the
    /// CPU is not counted.
    pub fn bases(&self, cpu: u32) -> Option<[u32; 2]> {
        let position = self.cpus.binary_search_by_key(&cpu, |&(cpu, _)| cpu).ok()?;
        Some([
            position as u32 * LOCAL_ROWS,
            self.shard_base(self.cpus[position].1),
        ])
    }

    /// The row that a CPU writes at `slot`.
    pub fn row_in(&self, slot: u32, cpu: u32) -> u32 {
        let base = self.bases(cpu).unwrap_or_default()[usize::from(slot >= self.first_shard())];
        slot.wrapping_sub(base)
    }

    fn first_shard(&self) -> u32 {
        self.cpus.len().max(1) as u32 * LOCAL_ROWS
    }

    fn shard_base(&self, shard: u32) -> u32 {
        self.first_shard() - LOCAL_ROWS + shard * self.capacity
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    /// Groups have `unit` CPUs each; without it, all CPUs are one group.
    fn table(possible: u32, online: u32, wanted: u32, unit: Option<u32>) -> RowTable {
        RowTable::new(
            &(0..possible).collect(),
            &(0..online).collect(),
            Demand { wanted, least: 10 },
            4,
            |cpu| unit.map(|unit| cpu - cpu % unit),
        )
    }

    #[test]
    fn each_cpu_writes_where_its_row_is_read_and_rows_never_overlap() {
        for table in [
            table(3, 3, 5, None),
            table(8, 2, 5, None),
            table(8, 2, 0, None),
            table(8, 2, 5, Some(1)),
            table(16, 12, 150_000, Some(8)),
        ] {
            let mut used = HashSet::new();
            for row in (0..LOCAL_ROWS + table.capacity).filter(|row| row % 50_000 < 10) {
                for group in &table.groups {
                    let slots: Vec<_> = group.slots_of(row).collect();
                    for &slot in &slots {
                        assert!(slot < table.slots() as usize && used.insert(slot));
                    }
                    for &cpu in &group.cpus {
                        let base = table.bases(cpu).unwrap()[usize::from(row >= LOCAL_ROWS)];
                        assert_eq!(table.row_in(base + row, cpu), row);
                        assert!(slots.contains(&((base + row) as usize)));
                    }
                }
            }
        }
    }

    #[test]
    fn many_cpus_stay_within_the_budget() {
        for unit in [None, Some(1), Some(128)] {
            let table = table(256, 256, 32_768, unit);
            assert!((table.slots() - 256 * LOCAL_ROWS) as usize * 32 <= BUDGET_BYTES);
            assert_eq!(table.is_shared(), unit != Some(1));
            assert_eq!(table.capacity == 32_768, unit != Some(1));
        }
        assert!(!table(256, 256, 1_000, None).is_shared());
        assert!(!table(8, 2, 0, None).is_shared());
    }
}
