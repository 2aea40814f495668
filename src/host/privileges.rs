//! What this process is allowed to do, and its limits.

use std::os::fd::{AsRawFd, BorrowedFd};

use rustix::event::{EventfdFlags, eventfd};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::CapabilitySet;

/// The number of descriptors that a run needs besides those of its counters.
const SPARE_DESCRIPTORS: u64 = 64;

pub(crate) fn has(wanted: CapabilitySet) -> bool {
    rustix::thread::capabilities(None).is_ok_and(|sets| sets.effective.contains(wanted))
}

/// Whether this thread has the capabilities that counting with BPF needs.
pub fn may_load_bpf() -> bool {
    has(CapabilitySet::SYS_ADMIN) || has(CapabilitySet::BPF | CapabilitySet::PERFMON)
}

/// The value of `kernel.perf_event_paranoid`; `None` on a kernel without perf events.
pub fn paranoid_level() -> Option<i32> {
    super::read_value("/proc/sys/kernel/perf_event_paranoid")
        .ok()?
        .parse()
        .ok()
}

/// Raises a limit to `wanted` (`None` is no limit), or else as far as it may go. True if it rose.
pub fn raise_limit(resource: Resource, wanted: Option<u64>) -> bool {
    let Rlimit { current, maximum } = getrlimit(resource);
    let size = |limit: Option<u64>| limit.unwrap_or(u64::MAX);
    [wanted, maximum].into_iter().any(|limit| {
        let raised = Rlimit {
            current: limit,
            maximum: limit,
        };
        size(limit) > size(current)
            && size(limit) >= size(maximum)
            && setrlimit(resource, raised).is_ok()
    })
}

/// Raises the limit on descriptors. False if it cannot be raised any further.
pub(crate) fn raise_descriptor_limit() -> bool {
    let ceiling = super::read_value("/proc/sys/fs/nr_open").ok();
    raise_limit(Resource::Nofile, ceiling.and_then(|text| text.parse().ok()))
}

/// True if the limit leaves fewer descriptors than a run needs besides its counters.
pub(crate) fn is_short_of_descriptors() -> bool {
    let limit = getrlimit(Resource::Nofile).current;
    limit.is_some_and(|limit| limit < open_descriptors().saturating_add(SPARE_DESCRIPTORS))
}

fn open_descriptors() -> u64 {
    std::fs::read_dir("/proc/self/fd").map_or(u64::MAX, |all| all.count() as u64)
}

/// Raises the limit if a descriptor that was just opened leaves too little room for the rest of a run.
pub(crate) fn keep_spare_descriptors(newest: BorrowedFd<'_>) {
    allow_descriptors(newest.as_raw_fd() as u64 + SPARE_DESCRIPTORS);
}

/// True if a descriptor that was just opened can stay open and still leave enough for the rest of the
/// run.
pub(crate) fn can_spare(newest: BorrowedFd<'_>) -> bool {
    let wanted = newest.as_raw_fd() as u64 + 4 * SPARE_DESCRIPTORS;
    let hard_limit = getrlimit(Resource::Nofile).maximum;
    hard_limit.is_none_or(|limit| limit >= wanted)
}

fn allow_descriptors(wanted: u64) {
    let limit = getrlimit(Resource::Nofile).current;
    if limit.is_some_and(|limit| limit < wanted) {
        raise_descriptor_limit();
    }
}

/// Makes room for `count` more descriptors and the spare ones. Call it before starting threads: once
/// they share the table of descriptors, each growth of it waits tens of milliseconds for RCU.
pub(crate) fn reserve_descriptors(count: u64) {
    let wanted = open_descriptors().saturating_add(count + SPARE_DESCRIPTORS);
    allow_descriptors(wanted);
    if let (Ok(any), Ok(last)) = (eventfd(0, EventfdFlags::CLOEXEC), (wanted - 1).try_into()) {
        let _ = rustix::io::fcntl_dupfd_cloexec(any, last);
    }
}
