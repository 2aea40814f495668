//! From cgroup paths to the names of containers, pods and units.
//!
//! `path` finds ids in a cgroup's path, `sources` looks them up in the runtimes' files, and
//! `identity` combines the two. The [`Resolver`] does the look-ups while the files still exist.

mod identity;
pub mod path;
mod resolver;
mod root;
mod sources;

#[cfg(test)]
mod tests;

pub use identity::Identity;
pub use path::short_id;
pub use resolver::Resolver;
pub use sources::survey;
