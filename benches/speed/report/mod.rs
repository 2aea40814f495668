//! Results as plain data, and their renderings.

pub mod plot;
mod row;
pub mod table;

pub use row::{Cells, Column, Row, Target, Unit};
