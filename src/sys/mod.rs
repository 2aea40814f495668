//! All `unsafe` code, behind safe and owning types.

pub(crate) mod bpf;
#[cfg(feature = "cli")]
pub(crate) mod child;
#[cfg(feature = "cli")]
pub(crate) mod entry;
#[cfg(feature = "cli")]
pub(crate) mod exec;
#[cfg(feature = "cli")]
pub(crate) mod heap;
#[cfg(feature = "cli")]
pub(crate) mod interrupt;
#[cfg(feature = "cli")]
pub(crate) mod known_loop;
pub(crate) mod libpfm;
#[cfg(feature = "cli")]
pub(crate) mod locale;
pub(crate) mod perf;
pub(crate) mod posix_regex;
#[cfg(feature = "cli")]
pub(crate) mod signal;
#[cfg(feature = "cli")]
pub(crate) mod spawner;
pub(crate) mod thread;
