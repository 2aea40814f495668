//! Counting: from a plan to snapshots.
//!
//! `route` deals a plan's events out to parts: `bpf`, `fd` and `tool`. Each part adds what it has
//! counted to the session's `totals`, of which a snapshot is a copy.

mod access;
mod bpf;
mod capacity;
mod cpu_rows;
mod descendants;
mod estimate;
mod fd;
mod open;
mod parallel;
mod part;
mod refusal;
mod region;
mod route;
mod selector;
mod service;
mod session;
mod state;
mod stuck;
mod tool;
mod totals;
mod uncore;

pub use access::Access;
pub(crate) use bpf::log::Silence;
pub use bpf::verify::verify_all as verify_bpf;
pub use capacity::{Capacity, fit_together};
pub use session::Session;
