//! Values derived from counts, by formula.
//!
//! [`Args::plan`] compiles each metric once, adds its events to the plan and binds it to their
//! indices. After that, [`Metrics`] turns any row of counts into plain values.

mod args;
mod builtin;
mod compile;
mod constants;
mod definitions;
mod formula;
mod operator;
mod placement;
mod planner;
mod program;
mod ratios;
#[cfg(test)]
mod tests;
mod value;

pub(crate) use args::Args;
pub(crate) use definitions::{Listed, list};
pub(crate) use planner::add_default_topdown;
pub(crate) use value::{Level, Metrics, Value};

/// Checks the syntax of a formula, without looking up its names.
#[cfg(test)]
pub(crate) fn check_formula(text: &str) -> crate::Result<()> {
    formula::Formula::parse(text).map(drop)
}
