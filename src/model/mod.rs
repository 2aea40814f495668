//! Plain data that the rest of the library passes around.

pub(crate) mod cpus;
pub(crate) mod error;
pub(crate) mod event;
pub(crate) mod explanation;
pub(crate) mod frame;
pub(crate) mod identity;
pub(crate) mod loss;
pub(crate) mod name;
pub mod plan;
pub(crate) mod process;
pub(crate) mod snapshot;
pub(crate) mod waits;
pub(crate) mod warning;
