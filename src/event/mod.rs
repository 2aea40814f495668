//! From what the user typed to events that can be opened.
//!
//! `syntax` reads a list into `spec`s, `resolve` looks each up on this machine, and `arrange`
//! applies modifiers and forms groups. [`Catalog`] is the way in.

mod arrange;
mod breakpoint;
mod builtin;
mod catalog;
mod defaults;
mod fault;
#[cfg(test)]
pub mod fixture;
mod format;
mod group;
mod kinds;
mod lazy;
mod listing;
mod lookup;
mod modifiers;
mod pfm;
mod pfm_list;
mod pmu;
mod resolve;
mod spec;
mod syntax;
mod terms;
#[cfg(test)]
mod tests;
mod tracepoint;
mod vendor;

pub use crate::model::event::{
    Encoding, Event, Exclude, Group, Kind, PerfEvent, Scope, Source, Sum, Tool, VendorMetric,
};
pub use catalog::Guests;
pub use catalog::{Catalog, Options};
pub use group::{counters_of, slots_beside};
pub use kinds::{parts_of_sums, sum_kinds_of_core};
pub use {
    listing::{Category, Listed},
    spec::{glob_matches, is_glob},
};
