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
    /// The ticks of short rows, by their parent. They stand in for those of a row that has none,
    /// or many short processes would add up to user time alone.
    of_short_rows: FxHashMap<Option<u32>, [u64; 2]>,
}

#[derive(Default)]
struct Split {
    /// The row of a process's cgroup.
    parent: Option<u32>,
    /// User and system, like the next.
    ticks: [u64; 2],
    given: [u64; 2],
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
        let total = split.given[0] + split.given[1] + runtime;
        add(&mut split.ticks, ticks);
        if total < SHORT_NS {
            add(peers, ticks);
        }
        let [user, system] = match split.ticks {
            [0, 0] => *peers,
            own => own,
        };
        let due = u128::from(total) * u128::from(system) / u128::from(user + system).max(1);
        let system = (due as u64).saturating_sub(split.given[1]).min(runtime);
        add(&mut split.given, [runtime - system, system]);
        [runtime - system, system]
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
    fn processes_that_are_shorter_than_a_tick_add_up_to_their_true_split() {
        let (mut modes, mut random) = (ModeSplitter::default(), fastrand::Rng::with_seed(1));
        let mut system = [0; 2];
        for process in 0..20_000 {
            let (cgroup, mut ticks) = (process % 2, [0; 2]);
            if random.u8(..4) == 0 {
                ticks[usize::from(random.u8(..10) < [1, 8][cgroup])] = 4 * MS;
            }
            modes.set_parent(9, cgroup as u32);
            system[cgroup] += modes.split(9, MS, ticks)[1] / 1000;
            modes.forget(9);
        }
        assert!(system[0].abs_diff(1_000_000) < 300_000, "{system:?}");
        assert!(system[1].abs_diff(8_000_000) < 300_000, "{system:?}");
    }
}
