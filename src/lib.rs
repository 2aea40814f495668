//! Counts hardware and software events per cgroup, task or CPU on Linux.

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "cli")]
mod containers;
mod count;
mod error;
mod event;
mod host;
#[cfg(feature = "cli")]
mod metric;
mod name;
mod plan;
#[cfg(feature = "cli")]
mod report;
mod snapshot;
#[allow(unsafe_code)]
mod sys;

pub use count::Session;
pub use error::{Error, ErrorKind, Result};
pub use name::Name;
pub use plan::Backend;
pub use snapshot::{Count, EventInfo, Losses, Row, RowId, Snapshot, Subject};
