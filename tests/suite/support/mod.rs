//! What the tests share: registration, needs, scratch cgroups, and running ktally and workloads.

pub mod cgroup;
pub mod csv;
#[allow(unsafe_code)]
mod filter;
pub mod machine;
pub mod model;
mod need;
pub mod process;
pub mod reachable;
pub mod retry;
pub mod stat;
mod suite;
#[allow(unsafe_code)]
mod sys;
mod target;
pub mod terminal;

pub use cgroup::Scratch;
pub use filter::TracingFilter;
pub use need::Need;
pub use process::Process;
pub use retry::undisturbed;
pub use stat::{GETPPID, Report, Running, Stat};
pub use suite::{Backend, Suite};
pub use target::{Scope, Target};
