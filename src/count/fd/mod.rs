//! The descriptor back end: the kernel's own counter for each event and task, CPU or cgroup.

mod bank;
mod births;
mod canary;
mod changes;
mod cpus;
mod estimates;
mod tasks;

use super::open::Unit;
use super::part::Part;
use super::sheet::Sheet;
use crate::error::Result;
use crate::plan::Target;

pub(super) fn open(target: &Target, units: Vec<Unit>, sheet: &mut Sheet) -> Result<Box<dyn Part>> {
    let bank = bank::Bank::new(units);
    Ok(match target {
        Target::Tasks(tasks) => Box::new(tasks::TaskCounters::open(tasks, bank, sheet)?),
        _ => Box::new(cpus::CpuCounters::open(target, bank, sheet)?),
    })
}
