//! Grouping on plain data.
