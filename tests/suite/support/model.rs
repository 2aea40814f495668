//! The model PMU of `vmtest --pmu`: which processor it stands for, and what it must count.

// Not every fact about the model has a test that uses it.
#![allow(dead_code)]

use std::fmt;
use std::fs::File;

use super::machine::{self, Setting};
use super::process::eventually;

const PARAMETERS: &str = "/sys/module/model_pmu/parameters";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Profile {
    Intel,
    Zen,
    Small,
    Hybrid,
}

/// `None` on a machine without the model.
pub fn profile() -> Option<Profile> {
    Some(match std::env::var("KTALLY_TEST_PMU").ok()?.as_str() {
        "intel" => Profile::Intel,
        "zen" => Profile::Zen,
        "small" => Profile::Small,
        "hybrid" => Profile::Hybrid,
        other => panic!("the model PMU has no profile {other}"),
    })
}

/// What the PMU counts for one instruction of a loop. Under `--icount` that takes a nanosecond,
/// and the model counts by time.
pub fn counted_per_instruction() -> f64 {
    profile().map_or(1.0, |_| Pace::USUAL.per_ns("instructions"))
}

/// Waits for the counters of earlier runs, which the kernel closes a moment after their end.
pub fn wait_until_unused() {
    let is_unused = || profile().is_none() || statistic("live") == 0;
    assert!(eventually(is_unused), "an earlier test left counters open");
}

/// How fast a task works. It displays as the name that gives a task this pace: `name {pace}`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pace {
    /// From 1 to 9: the task has 3 cycles in a nanosecond, times this.
    pub rate: u8,
    /// From 1 to 9: its instructions in a cycle.
    pub ipc: u8,
}

impl Pace {
    /// The pace of a task with any other name. The idle task has a hundredth of it.
    pub const USUAL: Self = Self { rate: 1, ipc: 2 };

    /// How much a generic event grows in a nanosecond on the CPU.
    pub fn per_ns(self, event: &str) -> f64 {
        let cycles = 3.0 * f64::from(self.rate);
        let instructions = cycles * f64::from(self.ipc);
        match event {
            "cycles" => cycles,
            "slots" => cycles * 6.0,
            "instructions" => instructions,
            "branches" => instructions / 6.0,
            "branch-misses" => instructions / 120.0,
            "cache-references" => instructions / 12.0,
            "cache-misses" => instructions / 60.0,
            _ => panic!("the model's rate for {event} is not listed"),
        }
    }

    /// Starts to measure what all tasks with this pace do.
    pub fn watch(self) -> Truth {
        Truth {
            pace: self,
            ns_before: self.ns_so_far(),
        }
    }

    fn ns_so_far(self) -> u64 {
        let times = machine::read(format!("{PARAMETERS}/times"));
        machine::values(&times, &self.to_string()).sum()
    }
}

impl fmt::Display for Pace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rate-{}-ipc-{}", self.rate, self.ipc)
    }
}

/// What the tasks with one pace have done since [`Pace::watch`], by the model's own books.
#[derive(Debug)]
pub struct Truth {
    pace: Pace,
    ns_before: u64,
}

impl Truth {
    /// Their time on the CPUs.
    pub fn ns(&self) -> f64 {
        (self.pace.ns_so_far() - self.ns_before) as f64
    }

    /// Their count of a generic event, in user and kernel mode together.
    pub fn count(&self, event: &str) -> f64 {
        self.ns() * self.pace.per_ns(event)
    }
}

/// One of the core PMU's statistics: `live`, `guest_excluded`, `counting`, `adds` or `reads`.
pub fn statistic(name: &str) -> u64 {
    let text = machine::read(format!("{PARAMETERS}/{name}"));
    text.parse().unwrap()
}

/// Opens a generic hardware event for all of CPU 0, which starts at once if a counter is free.
pub fn open_on_first_cpu(event: u32) -> File {
    let kind = perf_event_open_sys::bindings::PERF_TYPE_HARDWARE;
    super::sys::open_event(kind, event.into(), None)
        .unwrap()
        .into()
}

/// Changes `read_ns`, `general`, `watchdog` or `stuck` until the result is dropped.
pub fn set(parameter: &str, value: u32) -> Setting {
    Setting::change(&format!("{PARAMETERS}/{parameter}"), value)
}
