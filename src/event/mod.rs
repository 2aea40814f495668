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
#[cfg(all(test, feature = "cli"))]
pub(crate) mod fixture;
mod format;
mod group;
mod kinds;
mod lazy;
#[cfg(feature = "cli")]
mod listing;
mod lookup;
mod model;
mod modifiers;
mod pfm;
#[cfg(feature = "cli")]
mod pfm_list;
mod pmu;
mod resolve;
mod spec;
mod syntax;
mod terms;
#[cfg(all(test, feature = "cli"))]
mod tests;
mod tracepoint;
mod vendor;

#[cfg(feature = "cli")]
pub(crate) use catalog::Guests;
pub(crate) use catalog::{Catalog, Options};
#[cfg(feature = "cli")]
pub(crate) use group::{counters_of, slots_beside};
#[cfg(feature = "cli")]
pub(crate) use kinds::{parts_of_sums, sum_kinds_of_core};
pub(crate) use model::*;
#[cfg(feature = "cli")]
pub(crate) use {
    listing::{Category, Listed},
    spec::{glob_matches, is_glob},
};
