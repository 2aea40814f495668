//! The descriptor back end: the kernel's own counter for each event and task, CPU or cgroup.

mod births;
mod changes;
mod counter_set;
mod cpus;
mod estimates;
mod group_reader;
mod hotplug_probe;
mod tasks;
mod time_on_cpu;

use super::open::Unit;
use super::part::Part;
use super::totals::Totals;
use crate::model::error::Result;
use crate::model::plan::{Target, TaskSet};

pub(super) fn open(
    target: &Target,
    mut units: Vec<Unit>,
    totals: &mut Totals,
) -> Result<Box<dyn Part>> {
    if is_calling_thread(target) {
        units = Unit::join_software_events(units);
    }
    if matches!(target, Target::Tasks(_)) {
        units = Vec::from_iter(units.into_iter().flat_map(Unit::on_each_chosen_cpu));
    }
    let counters = counter_set::CounterSet::new(units);
    Ok(match target {
        Target::Tasks(tasks) => Box::new(tasks::TaskCounters::open(tasks, counters, totals)?),
        _ => Box::new(cpus::CpuCounters::open(target, counters, totals)?),
    })
}

/// Any other task could fork while a group is being opened on it, and the kernel may then refuse
/// the group's remaining members.
fn is_calling_thread(target: &Target) -> bool {
    let caller = rustix::thread::gettid().as_raw_pid().cast_unsigned();
    matches!(target, Target::Tasks(tasks) if matches!(&tasks.which, TaskSet::Threads(tids) if *tids == [caller]))
}
