//! The harness's unsafe operations.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use perf_event_open_sys::bindings as perf;
use rustix::process::{Signal, set_parent_process_death_signal};

/// Opens an event on CPU 0, for a cgroup or for every task.
pub fn open_event(kind: u32, config: u64, cgroup: Option<&File>) -> io::Result<OwnedFd> {
    let mut attr = perf::perf_event_attr::default();
    (attr.type_, attr.config) = (kind, config);
    attr.size = perf::PERF_ATTR_SIZE_VER0;
    let (target, scope) =
        cgroup.map_or((-1, 0), |dir| (dir.as_raw_fd(), perf::PERF_FLAG_PID_CGROUP));
    let flags = (scope | perf::PERF_FLAG_FD_CLOEXEC).into();
    // SAFETY: the attributes are initialised and at least as large as they claim.
    let fd = unsafe { perf_event_open_sys::perf_event_open(&mut attr, target, 0, -1, flags) };
    if fd < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new and has no other owner.
    Ok(unsafe { OwnedFd::from_raw_fd(fd) })
}

/// Keeps the command from outliving an interrupted suite.
pub fn die_with_parent(command: &mut Command) {
    // SAFETY: the closure makes one system call and does not allocate.
    unsafe { command.pre_exec(|| Ok(set_parent_process_death_signal(Some(Signal::KILL))?)) };
}
