//! Values derived from counts, by formula.
//!
//! [`Request::plan`] compiles each metric once, adds its events to the plan and binds it to their
//! indices. After that, [`Metrics`] turns any row of counts into plain values.

mod builtin;
mod compile;
mod constants;
mod definition;
mod definitions;
mod formula;
mod operator;
mod placement;
mod planner;
mod program;
mod ratios;
mod request;
#[cfg(test)]
mod tests;
mod value;

pub(crate) use constants::known_constants;
pub use definitions::{Listed, list};
pub use planner::add_default_topdown;
pub use request::Request;
pub use value::{Level, Metrics, NumberFormat, Value};

/// Checks the syntax of a formula, without looking up its names.
#[cfg(test)]
pub(crate) fn check_formula(text: &str) -> crate::Result<()> {
    formula::Formula::parse(text).map(drop)
}
