//! The instruments: scratch cgroups, running tools, and clocks and gauges for them.

pub mod contest;
pub mod counting;
pub mod empty;
mod role_command;
pub mod roles;
pub mod serving;
pub mod switches;
pub mod tables;
pub mod tree;
pub mod usage;

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};

use crate::support::Need;

/// Four software events, which every machine can count.
pub const FOUR_EVENTS: &str = "cpu-clock,cs,migrations,faults";
/// How much of a failure's message a table has room for.
const REASON_LENGTH: usize = 200;

thread_local! {
    static ATTEMPTING: Cell<bool> = const { Cell::new(false) };
}

/// Runs a measurement and gives its panic's message, on one line, if it fails.
pub fn attempt<T>(measurement: impl FnOnce() -> T) -> Result<T, String> {
    let outer = ATTEMPTING.replace(true);
    let outcome = panic::catch_unwind(AssertUnwindSafe(measurement));
    ATTEMPTING.set(outer);
    outcome.map_err(|payload| {
        let literal = payload.downcast_ref::<&str>().copied();
        let message = literal.or(payload.downcast_ref::<String>().map(String::as_str));
        let words: Vec<_> = message.unwrap_or("failed").split_whitespace().collect();
        words.join(" ").chars().take(REASON_LENGTH).collect()
    })
}

/// A failed attempt is reported in its table.
pub fn silence_failed_attempts() {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        if !ATTEMPTING.get() {
            report(info);
        }
    }));
}

pub fn has_pmu() -> bool {
    Need::Pmu.probe().1
}
