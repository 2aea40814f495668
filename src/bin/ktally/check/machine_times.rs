//! How the kernel says that the CPUs' time was spent, by `/proc/stat`.

use std::fs;
use std::time::Instant;

/// The times are in milliseconds, summed over all CPUs.
pub(super) struct MachineTimes {
    read_at: Instant,
    cpus: usize,
    /// In tasks, and idle.
    ordinary: f64,
    /// In interrupts, soft interrupts and other guests.
    taken: f64,
}

impl MachineTimes {
    pub fn now() -> Self {
        let stat = fs::read_to_string("/proc/stat").unwrap_or_default();
        let unit = 1e3 / rustix::param::clock_ticks_per_second() as f64;
        Self::parse(&stat, unit, Instant::now())
    }

    fn parse(stat: &str, unit: f64, read_at: Instant) -> Self {
        let sum = |first, count| {
            let fields = stat.split_whitespace().skip(first).take(count);
            unit * fields.flat_map(str::parse::<f64>).sum::<f64>()
        };
        let lines = stat.lines().skip(1);
        Self {
            read_at,
            cpus: lines.filter(|line| line.starts_with("cpu")).count(),
            ordinary: sum(1, 5),
            taken: sum(6, 3),
        }
    }

    /// What interrupts and the hypervisor took, which a cgroup's `cpu.stat` may leave out.
    ///
    /// The root's `cpu.stat` counts timer ticks. A guest misses those while it is stalled, and its
    /// hypervisor need not say so. That time shows only as a gap in the sum of all times.
    pub fn taken_since(&self, earlier: &Self, is_for_root: bool) -> f64 {
        let taken = self.taken - earlier.taken;
        if !is_for_root {
            return taken;
        }
        let whole = (self.read_at - earlier.read_at).as_secs_f64() * 1e3 * self.cpus as f64;
        taken.max(whole - (self.ordinary - earlier.ordinary))
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn missed_ticks_count_only_for_the_root() {
        let start = Instant::now();
        let at = |ms, fields| {
            let stat = format!("cpu  {fields} 9 9\ncpu0 1\ncpu1 1\nintr 5\n");
            MachineTimes::parse(&stat, 10.0, start + Duration::from_millis(ms))
        };
        let before = at(0, "1 1 1 1 1 1 1 1");
        for (fields, expected) in [
            ("41 1 8 51 1 2 2 2", [30.0, 30.0]),
            ("33 1 8 51 1 2 2 2", [30.0, 110.0]),
        ] {
            let taken = [false, true].map(|root| at(500, fields).taken_since(&before, root));
            assert_eq!(taken, expected, "{fields}");
        }
    }
}
