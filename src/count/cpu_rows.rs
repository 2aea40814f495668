//! Which row a CPU's counts go to.

use rustc_hash::FxHashMap;

use crate::host::cpus::CpuSet;
use crate::host::sysfs;
use crate::host::topology::Topology;
use crate::model::error::Result;
use crate::model::plan::{CpuRows, Plan};

/// `None` if all CPUs share one row. Otherwise a CPU that is missing here has a row of its own.
pub(super) struct CpuToRow(Option<FxHashMap<u32, u32>>);

impl CpuToRow {
    pub fn new(plan: &Plan) -> Result<Self> {
        Ok(Self(match plan.cpu_rows {
            CpuRows::Together => None,
            CpuRows::Each => Some(FxHashMap::default()),
            CpuRows::Units(level) => {
                let wanted = |cpu: &u32| plan.target.cpus().is_none_or(|cpus| cpus.contains(*cpu));
                let online = CpuSet::online()?;
                Some(Topology::new(sysfs(), level).first_cpus(online.iter().filter(wanted)))
            }
        }))
    }

    /// The CPU that is named in the row with the counts of `cpu`.
    pub fn of(&self, cpu: u32) -> Option<u32> {
        Some(*self.0.as_ref()?.get(&cpu).unwrap_or(&cpu))
    }
}
