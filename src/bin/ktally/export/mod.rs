//! Snapshots as text, CSV and JSON, in the layouts of `perf stat`.
//!
//! An [`Arranger`] sums a snapshot into a table, [`Repeats`] averages tables, and a [`Printer`]
//! walks a table and hands each line to one of the formats.

mod arrange;
mod columns;
mod csv;
mod footer;
mod format;
mod json;
mod layout;
pub(crate) mod number;
mod printer;
mod repeats;
mod table;
#[cfg(test)]
mod tests;
mod text;

pub(crate) use arrange::{Arranger, GroupCounts};
pub(crate) use csv::push_as_text;
pub(crate) use footer::Footer;
pub(crate) use layout::{CgroupColumn, Layout, Split, Style, TextStyle};
pub(crate) use printer::Printer;
pub(crate) use repeats::Repeats;
