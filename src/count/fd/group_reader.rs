//! Reads all counters of a group at one instant, in one system call.
//!
//! The reader is an extra member that counts nothing, and joins the group last. Had the leader
//! been opened for group reads instead, two things would go wrong when a task that inherited the
//! group exits:
//!
//! - The kernel takes that task's group apart, last member first, and refuses group reads meanwhile.
//!   With a separate reader, every real counter can still be read by itself.
//! - Just before the last member leaves, a group read includes its count twice. The reader's is zero.

use super::hotplug_probe::unprivileged_dummy;
use crate::count::open::Unit;
use crate::sys::perf::{Counter, Reading, Site};

pub(super) struct GroupReader {
    counter: Counter,
    members: usize,
    buffer: Vec<[u8; 8]>,
}

impl GroupReader {
    /// Only a read of the leader itself tells that a pinned group has lost its counters.
    pub fn suits(unit: &Unit) -> bool {
        unit.members.len() > 1 && !unit.perf_events().any(|perf| perf.encoding.pinned)
    }

    /// `None` if the counters must be read one by one.
    pub fn open(unit: &Unit, counters: &[Counter], site: Site<'_>) -> Option<Self> {
        if !Self::suits(unit) {
            return None;
        }
        Some(Self {
            counter: Counter::open_group_reader(&unprivileged_dummy(), site, &counters[0]).ok()?,
            members: counters.len(),
            buffer: Vec::new(),
        })
    }

    /// A reading for each counter, leader first. `None` if they must be read one by one this time.
    pub fn read(&mut self) -> Option<impl Iterator<Item = Reading>> {
        self.counter.read_group(self.members, &mut self.buffer)
    }
}
