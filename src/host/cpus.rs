//! Which CPUs the machine has.

use super::{read_value, sysfs};
pub(crate) use crate::model::cpus::{CpuSet, MAX_CPUS};
use crate::model::error::Result;

impl CpuSet {
    /// The CPUs that are online now.
    pub fn online() -> Result<Self> {
        read_value("/sys/devices/system/cpu/online")?.parse()
    }

    /// The CPUs that can ever be online.
    pub(crate) fn possible() -> Result<Self> {
        read_value("/sys/devices/system/cpu/possible")?.parse()
    }
}

/// The other hyperthread of a CPU's core, if it has exactly two.
pub(crate) fn sibling_of(cpu: u32) -> Option<u32> {
    let path = format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list");
    let threads: CpuSet = super::read_value(path).ok()?.parse().ok()?;
    (threads.iter()).find(|&other| other != cpu && threads.iter().len() == 2)
}

/// The socket and die of a CPU, as far as sysfs gives them.
pub(crate) fn package_of(cpu: u32) -> [Option<String>; 2] {
    let topology = sysfs().join(format!("devices/system/cpu/cpu{cpu}/topology"));
    ["physical_package_id", "die_id"].map(|file| read_value(topology.join(file)).ok())
}
