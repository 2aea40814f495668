//! From what the user typed to events that can be opened.

mod model;

pub(crate) use model::*;
