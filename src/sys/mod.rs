//! All `unsafe` code, behind safe and owning types.

#[cfg(feature = "cli")]
pub(crate) mod child;
#[cfg(feature = "cli")]
pub(crate) mod locale;
pub(crate) mod perf;
pub(crate) mod posix_regex;
#[cfg(feature = "cli")]
pub(crate) mod signal;
pub(crate) mod thread;
pub(crate) mod libpfm;
