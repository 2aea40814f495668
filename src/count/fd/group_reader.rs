//! Reads all counters of a group at one instant, in one system call.
//!
//! The reader is an extra member that counts nothing, and joins the group last. Had the leader
//! been opened for group reads instead, two things would go wrong when a task that inherited the
//! group exits:
//!
//! - The kernel takes that task's group apart, last member first, and refuses group reads meanwhile.
//!   With a separate reader, every real counter can still be read by itself.
//! - Just before the last member leaves, a group read includes its count twice. The reader's is zero.
//!
//! Before Linux 5.13, a counter that is read by itself can include the exiting task's count twice too.
//! There the reader first waits for the exit to finish.

use std::sync::LazyLock;
use std::time::Duration;

use super::hotplug_probe::unprivileged_dummy;
use crate::count::open::Unit;
use crate::host::kernel_version;
use crate::sys::perf::{Counter, Reading, Site};

static EXITS_COUNT_TWICE: LazyLock<bool> =
    LazyLock::new(|| kernel_version().is_some_and(|version| version < [5, 13]));
/// Each pause is twice the last, which makes 51 ms in all.
const FIRST_PAUSE: Duration = Duration::from_micros(50);
const PAUSES: u32 = 10;

pub(super) struct GroupReader {
    counter: Counter,
    members: usize,
    buffer: Vec<[u8; 8]>,
    /// A task that inherited only a part of the group has reads refused for as long as it lives, so
    /// waiting is tried only if the last read worked.
    last_read_worked: bool,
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
            last_read_worked: true,
        })
    }

    /// A reading for each counter, leader first. `None` if they must be read one by one this time.
    pub fn read(&mut self) -> Option<impl Iterator<Item = Reading>> {
        let should_wait = self.last_read_worked && *EXITS_COUNT_TWICE;
        let mut pauses = (0..PAUSES).map(|doublings| FIRST_PAUSE * (1 << doublings));
        let mut wait = || should_wait && pauses.next().map(std::thread::sleep).is_some();
        let readings = (self.counter).read_group(self.members, &mut self.buffer, &mut wait);
        self.last_read_worked = readings.is_some();
        readings
    }
}
