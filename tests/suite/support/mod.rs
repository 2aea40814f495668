//! What the tests share: registration, needs, scratch cgroups, and running ktally and workloads.

pub mod cgroup;
pub mod csv;
pub mod machine;
mod need;
pub mod process;
pub mod stat;
mod suite;
#[allow(unsafe_code)]
mod sys;

pub use cgroup::Scratch;
pub use need::Need;
pub use process::Process;
pub use stat::{GETPPID, Stat};
pub use suite::{Backend, Suite};
