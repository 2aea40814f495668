//! The descriptor back end: the kernel's own counter for each event and task, CPU or cgroup.

mod births;
mod changes;
mod counter_set;
mod cpus;
mod estimates;
mod hotplug_probe;
mod tasks;

use super::open::Unit;
use super::part::Part;
use super::totals::Totals;
use crate::model::error::Result;
use crate::model::plan::Target;

pub(super) fn open(
    target: &Target,
    units: Vec<Unit>,
    totals: &mut Totals,
) -> Result<Box<dyn Part>> {
    let counters = counter_set::CounterSet::new(units);
    Ok(match target {
        Target::Tasks(tasks) => Box::new(tasks::TaskCounters::open(tasks, counters, totals)?),
        _ => Box::new(cpus::CpuCounters::open(target, counters, totals)?),
    })
}
