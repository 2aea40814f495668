//! From cgroup paths to the names of containers, pods, machines, jobs and units.
//!
//! A [`Monitor`](crate::Monitor) names its rows by itself. Use a [`Resolver`] for other cgroups.

// `path` finds ids in a cgroup's path by the table in `layout`, `sources` looks them up in the
// runtimes' files, and `identity` combines the two. `resolver` does the look-ups while the files
// still exist.

mod controller;
mod identity;
mod layout;
mod names;
mod path;
mod resolver;
mod root;
mod sources;

#[cfg(test)]
mod tests;

pub use crate::model::identity::{Identity, Kind};
pub use layout::short_id;
pub use resolver::Resolver;
pub use sources::survey;
