//! The counts are right: ktally as a black box, against known work and the kernel's own books.

mod advice;
mod books;
mod capacity;
mod churn;
mod containers;
mod control;
mod endings;
mod events;
mod hotplug;
mod isolation;
mod latecomers;
mod memory;
mod modes;
mod names;
mod pmu;
pub mod privileges;
mod processes;
mod programs;
mod random;
mod refusals;
mod renames;
pub mod running;
mod shards;
mod sharing;
mod tasks;
mod tree;

use crate::support::retry::assert_roughly;
use crate::support::{Report, Suite, model};

pub fn register(suite: &mut Suite) {
    advice::register(suite);
    books::register(suite);
    capacity::register(suite);
    churn::register(suite);
    containers::register(suite);
    control::register(suite);
    endings::register(suite);
    events::register(suite);
    hotplug::register(suite);
    isolation::register(suite);
    latecomers::register(suite);
    memory::register(suite);
    modes::register(suite);
    names::register(suite);
    pmu::register(suite);
    privileges::register(suite);
    processes::register(suite);
    programs::register(suite);
    random::register(suite);
    refusals::register(suite);
    renames::register(suite);
    running::register(suite);
    shards::register(suite);
    sharing::register(suite);
    tasks::register(suite);
    tree::register(suite);
}

/// Demands that a value is off the truth by at most this share of it.
#[track_caller]
pub fn assert_near(value: f64, truth: f64, share: f64, report: &dyn std::fmt::Display) {
    let is_near = (value - truth).abs() <= truth * share;
    assert_roughly!(
        is_near,
        "{value} is not within {share} of {truth}: {report}"
    );
}

/// Demands that a count of instructions is that of loops of this length, give or take this share.
#[track_caller]
fn assert_counted_loops(count: f64, length: f64, share: f64, report: &Report) {
    // The model counts by time, which also passes during interrupts and while other CPUs work.
    let other_work = model::profile().map_or(0.0, |_| 0.02);
    let truth = length * model::counted_per_instruction();
    assert_near(count, truth, share + other_work, report);
}
