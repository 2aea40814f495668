//! From cgroup paths to the names of containers, pods and units.
//!
//! `path` finds ids in a cgroup's path, `sources` looks them up in the runtimes' files, and
//! `identity` combines the two. The [`Resolver`] does the look-ups while the files still exist.

mod identity;
pub(crate) mod path;
mod resolver;
mod root;
mod sources;

#[cfg(test)]
mod tests;

pub(crate) use identity::Identity;
pub(crate) use path::short_id;
pub(crate) use resolver::Resolver;
pub(crate) use sources::survey;
