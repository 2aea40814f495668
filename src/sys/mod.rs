//! All `unsafe` code, behind safe and owning types.

#[cfg(feature = "cli")]
pub(crate) mod child;
#[cfg(feature = "cli")]
pub(crate) mod locale;
#[cfg(feature = "cli")]
pub(crate) mod signal;
