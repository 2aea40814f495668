//! A process, as the subject of a row.

use serde::{Deserialize, Serialize};

use super::name::Name;

/// All threads of a process, for the time that they spend in one cgroup.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Process {
    /// The path of the cgroup, as in [`Subject::Cgroup`](crate::Subject::Cgroup).
    pub cgroup: Name,
    /// Its id on the host.
    pub pid: u32,
    /// Its id in its own pid namespace. That is `pid` unless it is in a container.
    pub container_pid: u32,
    /// When it was started, in nanoseconds since the boot. This tells apart processes with one pid.
    pub start_time: u64,
    /// Its latest name, of at most 15 bytes.
    pub command: Name,
    /// True once its last thread has ended.
    pub exited: bool,
}
