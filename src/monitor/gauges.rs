//! The CPU limits that hold for a cgroup, from its own files and those of its ancestors.

use std::fs;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use crate::host::cgroup_files::{number_after, path_of};
use crate::model::frame::{Gauges, Limit};
use crate::model::name::Name;

/// Reads each cgroup's files at most once a frame, and only when asked, so that idle ones cost nothing.
#[derive(Debug)]
pub(super) struct GaugeReader {
    files: Files,
    last: FxHashMap<Name, Reading>,
    /// The number of the current frame, from 1.
    frame: u64,
}

#[derive(Debug, Default)]
struct Reading {
    frame: u64,
    was_asked: bool,
    /// The limit, with its periods since the reading before.
    limit: Option<Limit>,
    /// All its periods, and the throttled ones.
    totals: [u64; 2],
}

impl GaugeReader {
    pub fn new(hierarchy: &Path) -> Self {
        Self {
            files: Files::new(hierarchy),
            last: FxHashMap::default(),
            frame: 1,
        }
    }

    /// The limits of a cgroup that is new, or was `busy` running or waiting.
    pub fn read_if_due(&mut self, cgroup: &Name, busy: bool, ended: bool) -> Option<Gauges> {
        // After its end the path may be that of a new cgroup.
        if ended {
            self.last.remove(cgroup);
            return None;
        }
        // It may have been read before, as the ancestor of another.
        let was_asked = &mut self.last.entry(cgroup.clone()).or_default().was_asked;
        if std::mem::replace(was_asked, true) && !busy {
            return None;
        }
        let limits = lineage(cgroup).filter_map(|holder| self.read(holder));
        Some(Gauges::new(limits.collect()))
    }

    /// The limits of a cgroup that was not due, as they were last read.
    pub fn unchanged(&self, cgroup: &Name) -> Option<Gauges> {
        self.last.get(cgroup)?;
        let limits = lineage(cgroup).filter_map(|holder| self.last.get(&holder)?.limit.clone());
        let mut gauges = Gauges::new(limits.collect());
        gauges.reset();
        Some(gauges)
    }

    pub fn end_frame(&mut self) {
        self.frame += 1;
    }

    fn read(&mut self, cgroup: Name) -> Option<Limit> {
        let reading = self.last.entry(cgroup.clone()).or_default();
        if reading.frame < self.frame {
            reading.frame = self.frame;
            reading.limit = self.files.read(&cgroup).map(|(cpus, totals)| {
                // A cgroup that was there at the start has a past; a later one starts from zero.
                let before = std::mem::replace(&mut reading.totals, totals);
                let before = if self.frame == 1 { totals } else { before };
                let [periods, throttled] = [0, 1].map(|at| totals[at].saturating_sub(before[at]));
                Limit::new(cgroup, cpus, periods, throttled)
            });
        }
        reading.limit.clone()
    }
}

/// Its ancestors below the root, outermost first, and then itself.
fn lineage(cgroup: &Name) -> impl Iterator<Item = Name> {
    let path = cgroup.as_bytes();
    let ends = (1..path.len()).filter(|&at| path[at] == b'/');
    ends.map(|end| path[..end].into()).chain([cgroup.clone()])
}

#[derive(Debug)]
struct Files {
    /// Where the CPU controller is mounted.
    mount: PathBuf,
    is_v1: bool,
}

impl Files {
    /// A version 1 controller is looked for beside `hierarchy`, where distributions mount it.
    fn new(hierarchy: &Path) -> Self {
        let beside = |name, file| {
            Some(hierarchy.with_file_name(name)).filter(|mount| mount.join(file).exists())
        };
        let mut names = ["cpu", "cpu,cpuacct", "cpuacct,cpu"].into_iter();
        let v1 = names.find_map(|name| beside(name, "cpu.cfs_period_us"));
        Self {
            is_v1: v1.is_some(),
            mount: (v1.or_else(|| beside("unified", "cgroup.controllers")))
                .unwrap_or_else(|| hierarchy.into()),
        }
    }

    /// The limit in CPUs, its periods and the throttled ones. Nothing if there is no limit.
    fn read(&self, cgroup: &Name) -> Option<(f64, [u64; 2])> {
        let directory = path_of(&self.mount, cgroup);
        let read = |file| fs::read_to_string(directory.join(file)).ok();
        // Without a limit the quota is `max` or `-1`.
        let number = |text: &str| text.trim().parse::<u64>().ok().filter(|&n| n > 0);
        let (quota, period) = if self.is_v1 {
            let quota = number(&read("cpu.cfs_quota_us")?)?;
            (quota, number(&read("cpu.cfs_period_us")?)?)
        } else {
            let max = read("cpu.max")?;
            let (quota, period) = max.split_once(' ')?;
            (number(quota)?, number(period)?)
        };
        let stat = read("cpu.stat")?;
        let field = |key| number_after(&stat, key).unwrap_or(0);
        let totals = ["nr_periods ", "nr_throttled "].map(field);
        Some((quota as f64 / period as f64, totals))
    }
}
