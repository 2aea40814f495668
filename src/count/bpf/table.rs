//! Where rows lie in the kernel's array.
//!
//! First come the local rows, with a copy for every CPU. Then come the others, in shards: one for
//! each CPU while that fits the budget, else one for each few neighbours, who add atomically.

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
pub(super) struct Table {
    /// The CPUs that may ever count, ascending, each with its shard.
    cpus: Vec<(u32, u32)>,
    shards: u32,
    /// Rows in a shard.
    pub capacity: u32,
}

impl Table {
    pub fn new(
        cpus: &CpuSet,
        online: &CpuSet,
        demand: Demand,
        row_words: usize,
        per_cpu: bool,
    ) -> Self {
        let rows_in_budget = BUDGET_BYTES / (row_words * 8);
        let possible = cpus.iter().len().max(1);
        let online: Vec<u32> = cpus.iter().filter(|&cpu| online.contains(cpu)).collect();
        let (shards, capacity) = if per_cpu || demand.wanted == 0 {
            let affordable = u32::try_from(rows_in_budget / possible).unwrap_or(u32::MAX);
            (possible, demand.wanted.min(affordable.max(demand.least)))
        } else {
            let affordable = rows_in_budget / demand.wanted as usize;
            (affordable.min(online.len()).max(1), demand.wanted)
        };
        let shard_of = |(position, cpu): (usize, u32)| match online.binary_search(&cpu) {
            Ok(rank) if shards < possible => (cpu, (rank * shards / online.len()) as u32),
            _ => (cpu, (position % shards) as u32),
        };
        Self {
            cpus: cpus.iter().enumerate().map(shard_of).collect(),
            shards: shards as u32,
            capacity,
        }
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

    /// The slots with a row's counts: those of one CPU, or all.
    pub fn slots_of(&self, row: u32, cpu: Option<u32>) -> impl Iterator<Item = usize> {
        let local = row < LOCAL_ROWS;
        let (base, step, copies) = match (cpu.and_then(|cpu| self.bases(cpu)), local) {
            (Some([base, _]), true) | (Some([_, base]), false) => (base, 0, 1),
            (None, true) => (0, LOCAL_ROWS, self.cpus.len() as u32),
            (None, false) => (self.shard_base(0), self.capacity, self.shards),
        };
        (0..copies).map(move |copy| (base + row + copy * step) as usize)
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

    fn table(possible: u32, online: u32, wanted: u32, per_cpu: bool) -> Table {
        let demand = Demand { wanted, least: 10 };
        Table::new(
            &(0..possible).collect(),
            &(0..online).collect(),
            demand,
            4,
            per_cpu,
        )
    }

    #[test]
    fn each_cpu_writes_where_its_row_is_read_and_rows_never_overlap() {
        for table in [
            table(3, 3, 5, false),
            table(8, 2, 5, false),
            table(8, 2, 5, true),
        ] {
            let mut used = HashSet::new();
            for row in 0..LOCAL_ROWS + table.capacity {
                let slots: Vec<_> = table.slots_of(row, None).collect();
                assert!(
                    slots
                        .iter()
                        .all(|&slot| slot < table.slots() as usize && used.insert(slot))
                );
                for &(cpu, _) in &table.cpus {
                    let base = table.bases(cpu).unwrap()[usize::from(row >= LOCAL_ROWS)];
                    assert!(slots.contains(&((base + row) as usize)));
                    assert!(table.slots_of(row, Some(cpu)).eq([(base + row) as usize]));
                }
            }
        }
    }

    #[test]
    fn many_cpus_stay_within_the_budget() {
        for per_cpu in [false, true] {
            let table = table(256, 256, 32_768, per_cpu);
            assert!((table.slots() - 256 * LOCAL_ROWS) as usize * 32 <= BUDGET_BYTES);
            assert_eq!(table.is_shared(), !per_cpu);
        }
        assert!(!table(256, 256, 1_000, false).is_shared());
    }
}
