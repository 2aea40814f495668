//! Splits each row's run time into user and system time.
//!
//! The kernel knows the run time exactly, and the mode only at each tick. As in `cpu.stat`, the
//! time since the start is split like the ticks since the start, and neither part ever shrinks.

use rustc_hash::FxHashMap;

/// A row that has run for less may well have had no tick.
const SHORT_NS: u64 = 50_000_000;

#[derive(Default)]
pub(super) struct ModeSplitter {
    rows: FxHashMap<u32, Split>,
    /// The sums of short rows, by their parent. Their ticks stand in for those of a row that has
    /// none, or many short processes would add up to user time alone.
    of_short_rows: FxHashMap<Option<u32>, Split>,
}

#[derive(Default)]
struct Split {
    /// The row of a process's cgroup.
    parent: Option<u32>,
    /// User and system, like the next.
    ticks: [u64; 2],
    given: [u64; 2],
}

impl Split {
    /// The system time that is owed after a further `runtime`. It is negative if too much was given.
    fn system_owed(&self, runtime: u64) -> i128 {
        let [user, system] = self.ticks.map(i128::from);
        let total = i128::from(self.given[0] + self.given[1] + runtime);
        total * system / (user + system).max(1) - i128::from(self.given[1])
    }
}

impl ModeSplitter {
    pub fn set_parent(&mut self, row: u32, parent: u32) {
        self.rows.entry(row).or_default().parent = Some(parent);
    }

    pub fn forget(&mut self, row: u32) {
        self.rows.remove(&row);
        self.of_short_rows.remove(&Some(row));
    }

    /// How much of a row's further `runtime` was user time, and how much system time.
    pub fn split(&mut self, row: u32, runtime: u64, ticks: [u64; 2]) -> [u64; 2] {
        let add = |sums: &mut [u64; 2], more: [u64; 2]| *sums = [0, 1].map(|i| sums[i] + more[i]);
        let split = self.rows.entry(row).or_default();
        let peers = self.of_short_rows.entry(split.parent).or_default();
        let is_short = split.given[0] + split.given[1] + runtime < SHORT_NS;
        add(&mut split.ticks, ticks);
        if is_short {
            add(&mut peers.ticks, ticks);
        }
        let owed = if split.ticks == [0, 0] {
            // Earlier rows were split by fewer ticks. Each row makes up for a part of their error.
            let error = peers.system_owed(0);
            let part = error * i128::from(runtime.min(SHORT_NS)) / i128::from(SHORT_NS);
            peers.system_owed(runtime) - error + part
        } else {
            split.system_owed(runtime)
        };
        let system = owed.clamp(0, runtime.into()) as u64;
        let parts = [runtime - system, system];
        add(&mut split.given, parts);
        if is_short {
            add(&mut peers.given, parts);
        }
        parts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MS: u64 = 1_000_000;

    #[test]
    fn the_parts_add_up_and_never_shrink() {
        let mut modes = ModeSplitter::default();
        assert_eq!(modes.split(5, 100 * MS, [0, 80 * MS]), [0, 100 * MS]);
        assert_eq!(modes.split(5, 10 * MS, [20 * MS, 0]), [10 * MS, 0]);
        assert_eq!(modes.split(5, 90 * MS, [0, 0]), [30 * MS, 60 * MS]);
    }

    #[test]
    fn processes_that_are_shorter_than_a_tick_add_up_to_the_split_of_their_ticks() {
        for seed in 0..20 {
            let (mut modes, mut random) = (ModeSplitter::default(), fastrand::Rng::with_seed(seed));
            let (mut system, mut all_ticks) = ([0; 2], [[0.0; 2]; 2]);
            for process in 0..2000 {
                let (cgroup, mut ticks) = (process % 2, [0; 2]);
                if random.u8(..4) == 0 {
                    let mode = usize::from(random.u8(..10) < [1, 8][cgroup]);
                    ticks[mode] = 4 * MS;
                    all_ticks[cgroup][mode] += 1.0;
                }
                modes.set_parent(9, cgroup as u32);
                system[cgroup] += modes.split(9, MS, ticks)[1];
                modes.forget(9);
            }
            for (given, [user, system]) in system.into_iter().zip(all_ticks) {
                let error = given as f64 / 1e9 - system / (user + system);
                assert!(error.abs() < 0.03, "{error} with seed {seed}");
            }
        }
    }
}
