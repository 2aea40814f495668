//! From cgroup paths to the names of containers, pods, machines, jobs and units.
//!
//! `path` finds ids in a cgroup's path by the table in `layout`, `sources` looks them up in the
//! runtimes' files, and `identity` combines the two. The [`Resolver`] does
//! the look-ups while the files still exist.

mod controller;
mod identity;
mod kind;
mod layout;
pub mod path;
mod resolver;
mod root;
mod sources;

#[cfg(test)]
mod tests;

pub use identity::Identity;
pub use kind::Kind;
pub use layout::short_id;
pub use resolver::Resolver;
pub use sources::survey;
