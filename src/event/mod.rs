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
mod format;
mod group;
mod lazy;
mod lookup;
mod model;
mod modifiers;
mod pfm;
mod pmu;
mod resolve;
mod spec;
mod syntax;
mod terms;
mod tracepoint;
mod vendor;

pub(crate) use catalog::{Catalog, Options};
pub(crate) use group::{counters_of, slots_beside};
pub(crate) use model::*;
