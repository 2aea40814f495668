//! What tells one process's group from another's.

use crate::model::name::Name;
use crate::model::process::Process;

/// A process in a container. It may have run in several of that container's cgroups.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct ProcessKey {
    /// The label of its container, or `(host)`.
    pub container: Name,
    /// See [`Process::command`].
    pub command: Name,
    /// See [`Process::pid`].
    pub pid: u32,
    /// See [`Process::container_pid`].
    pub container_pid: u32,
    /// See [`Process::start_time`].
    pub start_time: u64,
    /// See [`Process::exited`].
    pub exited: bool,
}

impl ProcessKey {
    pub(super) fn new(container: Name, process: &Process) -> Self {
        Self {
            container,
            command: process.command.clone(),
            pid: process.pid,
            container_pid: process.container_pid,
            start_time: process.start_time,
            exited: process.exited,
        }
    }

    /// Such as `nginx[4711/7]`, with its pids on the host and in the container, or `ls[815] (exited)`.
    pub fn short_label(&self) -> Name {
        let (pid, inner) = (self.pid, self.container_pid);
        let inner = (inner != pid).then(|| format!("/{inner}"));
        let mark = if self.exited { " (exited)" } else { "" };
        let suffix = format!("[{pid}{}]{mark}", inner.unwrap_or_default());
        [self.command.as_bytes(), suffix.as_bytes()].concat()[..].into()
    }
}
