//! Which core, cache, cluster, die, socket and node a CPU belongs to.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::cpus::CpuSet;
use super::read_value;
use crate::model::cpus::Level;

/// One group of CPUs. Units of one level sort in the order in which they are printed.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Unit {
    position: [i64; 3],
    /// Such as `S0-D0-C1`; for a CPU, its number.
    pub label: Arc<str>,
}

/// The units of one level. Each CPU is looked up once, so it keeps its unit when it goes offline.
#[derive(Debug)]
pub struct Topology {
    sysfs: PathBuf,
    level: Level,
    units: FxHashMap<u32, Unit>,
}

/// The id of whatever sysfs does not describe.
const UNKNOWN: i64 = -1;

impl Topology {
    /// Reads the units of the online CPUs from `sysfs`, which is usually [`sysfs()`](super::sysfs).
    pub fn new(sysfs: PathBuf, level: Level) -> Self {
        let online = read_value(sysfs.join("devices/system/cpu/online"));
        let online: CpuSet = online.and_then(|list| list.parse()).unwrap_or_default();
        let units = online
            .iter()
            .map(|cpu| (cpu, read_unit(&sysfs, level, cpu)));
        Self {
            units: units.collect(),
            sysfs,
            level,
        }
    }

    /// Maps each of `cpus` to the first of them that is in the same unit.
    pub(crate) fn first_cpus(&mut self, cpus: impl Iterator<Item = u32>) -> FxHashMap<u32, u32> {
        let mut firsts = FxHashMap::default();
        cpus.map(|cpu| (cpu, *firsts.entry(self.unit_of(cpu).clone()).or_insert(cpu)))
            .collect()
    }

    /// The unit that this CPU belongs to.
    pub fn unit_of(&mut self, cpu: u32) -> &Unit {
        self.units
            .entry(cpu)
            .or_insert_with(|| read_unit(&self.sysfs, self.level, cpu))
    }
}

fn read_unit(sysfs: &Path, level: Level, cpu: u32) -> Unit {
    let directory = sysfs.join(format!("devices/system/cpu/cpu{cpu}"));
    let id = |file| number(directory.join("topology").join(file));
    let socket = || id("physical_package_id").unwrap_or(UNKNOWN);
    // Most machines have one die in each socket, and some of them report its id as -1.
    let die = || id("die_id").unwrap_or(0).max(0);
    let within_die = |part: &str, id: Option<i64>| {
        let (socket, die, id) = (socket(), die(), id.unwrap_or(UNKNOWN));
        ([socket, die, id], format!("S{socket}-D{die}-{part}{id}"))
    };
    let alone = |prefix: &str, id: i64| ([id, 0, 0], format!("{prefix}{id}"));
    let (position, label) = match level {
        Level::Cpu => alone("", cpu.into()),
        Level::Node => alone("N", node(&directory).unwrap_or(0)),
        Level::Socket => alone("S", socket()),
        Level::Die => {
            let (socket, die) = (socket(), die());
            ([socket, die, 0], format!("S{socket}-D{die}"))
        }
        Level::Core => within_die("C", id("core_id")),
        Level::Cluster => within_die("CLS", id("cluster_id")),
        Level::Cache(wanted) => {
            let found = cache(&directory, wanted);
            let level = found.map(|(level, _)| level).or(wanted.map(i64::from));
            let part = format!("L{}-ID", level.unwrap_or(0));
            within_die(&part, found.map(|(_, first_cpu)| first_cpu))
        }
    };
    Unit {
        position,
        label: label.into(),
    }
}

fn number(path: PathBuf) -> Option<i64> {
    read_value(path).ok()?.parse().ok()
}

fn node(cpu: &Path) -> Option<i64> {
    let mut entries = std::fs::read_dir(cpu).ok()?.flatten();
    entries.find_map(|entry| {
        entry
            .file_name()
            .to_str()?
            .strip_prefix("node")?
            .parse()
            .ok()
    })
}

/// The level of the wanted cache, and the lowest CPU that shares it.
fn cache(cpu: &Path, wanted: Option<u32>) -> Option<(i64, i64)> {
    let (level, directory) = (0..)
        .map(|index| cpu.join(format!("cache/index{index}")))
        .map_while(|directory| Some((number(directory.join("level"))?, directory)))
        .filter(|(level, _)| wanted.is_none_or(|wanted| *level == i64::from(wanted)))
        .max()?;
    let sharers: CpuSet = read_value(directory.join("shared_cpu_list"))
        .ok()?
        .parse()
        .ok()?;
    let first = sharers.iter().next()?;
    Some((level, first.into()))
}
