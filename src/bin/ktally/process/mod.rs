//! Children, signals, and waiting and writing that a signal can end.

pub(crate) mod cgroup;
pub(crate) mod signals;
pub(crate) mod wait;
pub(crate) mod workload;
pub(crate) mod write;
