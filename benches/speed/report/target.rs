//! What ktally's figure in a row should stay below.

use super::{Column, Row, Unit};

#[derive(Clone, Debug)]
pub enum Target {
    /// This many times less than the row's first peer. For "no worse", the next stands in if it failed.
    TimesLess(f64),
    /// No more than this above the empty program.
    AboveEmpty(f64),
    /// No more than this many times ktally's figure in the row of that short name.
    TimesRow(f64, String),
    AtMost(f64),
}

impl Target {
    pub const NO_WORSE: Self = Self::TimesLess(1.0);

    pub fn describe(&self, unit: Unit) -> String {
        match self {
            Self::TimesLess(1.0) => "no worse".into(),
            Self::TimesLess(times) => format!("{times}x less"),
            Self::AboveEmpty(more) => format!("≤ empty + {}", unit.format(*more)),
            Self::TimesRow(times, name) => format!("≤ {times}x {name}"),
            Self::AtMost(limit) => format!("≤ {}", unit.format(*limit)),
        }
    }

    /// `None` if a figure that it takes to tell is missing.
    pub fn is_met(&self, row: &Row, group: &[Row]) -> Option<bool> {
        let limit = match self {
            Self::TimesLess(1.0) => row.peers().next()?.1,
            Self::TimesLess(times) => row.first_peer()? / times,
            Self::AboveEmpty(more) => row.figure(Column::Empty)? + more,
            Self::TimesRow(times, name) => {
                let other = group.iter().find(|other| other.short_name() == name)?;
                other.figure(Column::Ktally)? * times
            }
            Self::AtMost(limit) => *limit,
        };
        Some(row.figure(Column::Ktally)? <= limit)
    }
}
