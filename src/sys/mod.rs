//! All `unsafe` code, behind safe and owning types.
