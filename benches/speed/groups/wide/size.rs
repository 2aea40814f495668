//! The two sizes at which each feature is measured.

use crate::bench::Bench;
use crate::report::{Row, Target, Unit};

/// A size, and the means to name the rows that are measured at it.
#[derive(Clone, Copy)]
pub struct Size {
    pub amount: usize,
    pub is_large: bool,
}

impl Size {
    pub fn both(bench: &Bench, usual: usize) -> [Self; 2] {
        [(1, false), (10, true)].map(|(times, is_large)| Self {
            amount: bench.scaled(usual) * times,
            is_large,
        })
    }

    /// In `what`, `#` stands for the size. Ten times the work may take ten times as much.
    pub fn row(self, name: &str, what: &str, unit: Unit) -> Row {
        let suffix = if self.is_large { "-x10" } else { "" };
        let what = what.replace('#', &self.amount.to_string());
        let linear = Target::TimesRow(10.0, name.into());
        Row::new(format!("wide/{name}{suffix}"), what, unit).target(self.is_large.then_some(linear))
    }

    /// A time that a peer has too.
    pub fn race(self, name: &str, what: &str) -> [Row; 1] {
        let row = self.row(name, what, Unit::Nanoseconds);
        [row.target(Target::NO_WORSE)]
    }
}
