//! A cgroup's CPU limit, throttling and pressure, from its own files.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::host::cgroup_files::{number_after, path_of};
use crate::model::frame::Gauges;
use crate::model::name::Name;

/// Reads the files of the cgroups that are new, ran or waited, so that idle ones cost nothing.
#[derive(Debug)]
pub(super) struct GaugeReader {
    files: Files,
    last: FxHashMap<Name, Reading>,
    /// The containers in which an inner cgroup ran in this frame.
    busy: FxHashSet<Name>,
    is_first_frame: bool,
}

#[derive(Clone, Copy, Debug, Default)]
struct Reading {
    totals: Gauges,
    /// The worst victim is one that gets no CPU for a whole interval, so it is read again.
    was_waiting: bool,
}

impl GaugeReader {
    pub fn new(hierarchy: &Path) -> Self {
        Self {
            files: Files::new(hierarchy),
            last: FxHashMap::default(),
            busy: FxHashSet::default(),
            is_first_frame: true,
        }
    }

    /// What changed since the last reading. `container` is the cgroup that holds the limit; call
    /// this for it after the cgroups inside it.
    pub fn read_if_due(
        &mut self,
        cgroup: &Name,
        container: &Name,
        ran: bool,
        ended: bool,
    ) -> Option<Gauges> {
        if ran && container != cgroup {
            self.busy.insert(container.clone());
        }
        // After its end the path may be that of a new cgroup, and the root's pressure is the machine's.
        if ended || cgroup.as_bytes() == b"/" {
            self.last.remove(cgroup);
            return None;
        }
        let last = self.last.get(cgroup).copied();
        let is_busy = !self.busy.is_empty() && self.busy.contains(cgroup);
        if !(ran || is_busy || last.is_none_or(|last| last.was_waiting)) {
            return None;
        }
        let reading = self.last.entry(cgroup.clone()).or_default();
        let totals = self.files.read(cgroup)?;
        // A cgroup that was there at the start has a past; a later one starts from zero.
        let change = totals.since(match self.is_first_frame {
            true => totals,
            false => reading.totals,
        });
        let was_waiting = change.pressure > Some(Duration::ZERO);
        *reading = Reading {
            totals,
            was_waiting,
        };
        Some(change)
    }

    /// The limit of a cgroup that was not due, as it was last read.
    pub fn unchanged(&self, cgroup: &Name) -> Option<Gauges> {
        let totals = self.last.get(cgroup)?.totals;
        Some(totals.since(totals))
    }

    pub fn end_frame(&mut self) {
        self.busy.clear();
        self.is_first_frame = false;
    }
}

#[derive(Debug)]
struct Files {
    unified: PathBuf,
    /// The CPU controller, where it is mounted as version 1.
    cpu_v1: Option<PathBuf>,
}

impl Files {
    /// Version 1 controllers are looked for beside `hierarchy`, where distributions mount them.
    fn new(hierarchy: &Path) -> Self {
        let beside = |name, file| {
            Some(hierarchy.with_file_name(name)).filter(|mount| mount.join(file).exists())
        };
        Self {
            unified: beside("unified", "cgroup.controllers").unwrap_or_else(|| hierarchy.into()),
            cpu_v1: beside("cpu", "cpu.cfs_period_us"),
        }
    }

    /// Nothing if the cgroup is gone.
    fn read(&self, cgroup: &Name) -> Option<Gauges> {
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
            pressure: pressure
                .and_then(|pressure| number_after(&pressure, "total="))
                .map(Duration::from_micros),
        })
    }
}

/// Without a limit the quota is `max` or `-1`.
fn limit(quota: &str, period: &str) -> Option<f64> {
    let number = |text: &str| text.trim().parse::<u64>().ok().filter(|&n| n > 0);
    Some(number(quota)? as f64 / number(period)? as f64)
}
