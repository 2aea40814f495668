//! All `unsafe` code, behind safe and owning types.

pub(crate) mod bpf;
pub(crate) mod libpfm;
pub(crate) mod perf;
pub(crate) mod posix_regex;
pub(crate) mod thread;
