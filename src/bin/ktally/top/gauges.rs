//! A cgroup's CPU limit, throttling and pressure, from its own files.

use std::fs;
use std::path::{Path, PathBuf};

use ktally::Name;
use ktally::host::{number_after, path_of};

/// What the files said at one moment, or the difference between two moments.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Gauges {
    /// In CPUs.
    pub limit: Option<f64>,
    /// The periods of the limit in which the cgroup ran, and those in which it was stopped.
    pub periods: u64,
    pub throttled: u64,
    /// For how many microseconds some task was waiting for a CPU.
    pub waited: Option<u64>,
}

impl Gauges {
    pub fn since(self, earlier: Self) -> Self {
        let before = earlier.waited.unwrap_or(0);
        Self {
            limit: self.limit,
            periods: self.periods.saturating_sub(earlier.periods),
            throttled: self.throttled.saturating_sub(earlier.throttled),
            waited: self.waited.map(|waited| waited.saturating_sub(before)),
        }
    }

    pub fn throttled_share(self) -> Option<f64> {
        let applies = self.periods > 0 || self.limit.is_some();
        applies.then(|| self.throttled as f64 / self.periods.max(1) as f64)
    }
}

#[derive(Debug)]
pub(super) struct Files {
    unified: PathBuf,
    /// The CPU controller, where it is mounted as version 1.
    cpu_v1: Option<PathBuf>,
}

impl Files {
    /// Version 1 controllers are looked for beside `hierarchy`, where distributions mount them.
    pub fn new(hierarchy: &Path) -> Self {
        let beside = |name, file| {
            Some(hierarchy.with_file_name(name)).filter(|mount| mount.join(file).exists())
        };
        Self {
            unified: beside("unified", "cgroup.controllers").unwrap_or_else(|| hierarchy.into()),
            cpu_v1: beside("cpu", "cpu.cfs_period_us"),
        }
    }

    /// Nothing if the cgroup is gone.
    pub fn read(&self, cgroup: &Name) -> Option<Gauges> {
        let read = |mount: &Path, file| fs::read_to_string(path_of(mount, cgroup).join(file)).ok();
        let max = match &self.cpu_v1 {
            Some(cpu) => read(cpu, "cpu.cfs_quota_us").zip(read(cpu, "cpu.cfs_period_us")),
            None => read(&self.unified, "cpu.max").and_then(|max| {
                let (quota, period) = max.split_once(' ')?;
                Some((quota.into(), period.into()))
            }),
        };
        let stat = read(self.cpu_v1.as_ref().unwrap_or(&self.unified), "cpu.stat");
        let pressure = read(&self.unified, "cpu.pressure");
        let field = |key| stat.as_deref().and_then(|stat| number_after(stat, key));
        (stat.is_some() || pressure.is_some()).then(|| Gauges {
            limit: max.and_then(|(quota, period)| limit(&quota, &period)),
            periods: field("nr_periods ").unwrap_or(0),
            throttled: field("nr_throttled ").unwrap_or(0),
            // The `some` line comes first.
            waited: pressure.and_then(|pressure| number_after(&pressure, "total=")),
        })
    }
}

/// Without a limit the quota is `max` or `-1`.
fn limit(quota: &str, period: &str) -> Option<f64> {
    let number = |text: &str| text.trim().parse::<u64>().ok().filter(|&n| n > 0);
    Some(number(quota)? as f64 / number(period)? as f64)
}
