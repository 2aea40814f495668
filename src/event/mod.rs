//! The events of this machine: listing them, and turning their names into [`Event`]s.
//!
//! [`Catalog`] is the way in. It is needed only to list events or to fill in a
//! [`Plan`](crate::plan::Plan); a [`Builder`](crate::Builder) takes the names themselves.

// `syntax` reads a list into `spec`s, `resolve` looks each up on this machine, and `arrange`
// applies modifiers and forms groups.

mod arrange;
mod breakpoint;
mod builtin;
mod catalog;
mod defaults;
mod fault;
#[cfg(test)]
pub(crate) mod fixture;
mod format;
mod group;
mod kinds;
mod layers;
mod lazy;
mod listing;
mod lookup;
mod modifiers;
mod pfm;
mod pfm_list;
mod pmu;
mod recorded;
mod resolve;
mod spec;
mod syntax;
mod terms;
#[cfg(test)]
mod tests;
mod tracepoint;
mod vendor;

pub(crate) use self::recorded::Recorded;
pub use crate::model::event::{
    Encoding, Event, Exclude, Group, Kind, PerfEvent, Scope, Source, Sum, Tool,
};
pub(crate) use builtin::{THROTTLED_TIME, WAIT_TIME};
pub use catalog::{Catalog, Guests, Options};
pub(crate) use fault::nearest;
pub(crate) use group::{counters_of, slots_beside};
pub use kinds::{parts_of_sums, sum_kinds_of_core};
pub(crate) use layers::Layer;
pub use listing::{Category, Listed};
pub use spec::{glob_matches, is_glob};
pub use vendor::{Audience, Download, Installed, Repository};
