//! All `unsafe` code of the command line, behind safe and owning types.

pub(crate) mod child;
pub(crate) mod exec;
pub(crate) mod heap;
pub(crate) mod interrupt;
pub(crate) mod known_loop;
pub(crate) mod locale;
pub(crate) mod signal;
pub(crate) mod spawner;
