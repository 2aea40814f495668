//! Names on fixture trees.
