//! Giving hardware counters back at once when a run ends.
//!
//! The kernel closes a counter in a BPF array only after several RCU grace periods, and until then
//! the next tool finds it taken. Disabling it is immediate, but takes its descriptor.

use std::os::fd::AsFd;

use crate::host::privileges;
use crate::sys::perf::Counter;

/// Counters that are disabled when this is dropped.
#[derive(Default)]
pub(super) struct Held(Vec<Counter>);

impl Held {
    /// Takes a counter that an array keeps open. False if its descriptor cannot be spared.
    pub fn hold(&mut self, counter: Counter) -> bool {
        let has_room = privileges::can_spare(counter.as_fd());
        self.0.extend(has_room.then_some(counter));
        has_room
    }

    /// Closes the descriptors, and lets the counters run on for others.
    pub fn leave_running(&mut self) {
        self.0.clear();
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        for counter in &self.0 {
            // The kernel still closes it, only later.
            let _ = counter.set_enabled(false);
        }
    }
}
