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
mod names;
mod pmu;
pub mod privileges;
mod programs;
mod random;
mod refusals;
mod running;
mod sharing;
mod tasks;
mod tree;

use crate::support::{Report, Suite};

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
    names::register(suite);
    pmu::register(suite);
    privileges::register(suite);
    programs::register(suite);
    random::register(suite);
    refusals::register(suite);
    running::register(suite);
    sharing::register(suite);
    tasks::register(suite);
    tree::register(suite);
}

/// Demands that a value is off the truth by at most this share of it.
#[track_caller]
pub fn assert_near(value: f64, truth: f64, share: f64, report: &Report) {
    let is_near = (value - truth).abs() <= truth * share;
    assert!(
        is_near,
        "{value} is not within {share} of {truth}: {report}"
    );
}
