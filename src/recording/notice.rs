//! What the reader of a recording should be told.

use std::time::SystemTime;

use crate::model::name::Name;

/// Something that a replay lacks. The replay goes on.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Notice {
    /// Nothing was recorded between two frames, or the clock was set in between.
    Gap {
        /// When the frame before it ended.
        from: SystemTime,
        /// When the frame after it began. That is before `from` if the clock was set back.
        to: SystemTime,
    },
    /// Part of this file was skipped, because it is damaged or cut short.
    Damaged(Name),
    /// This file was skipped, for this reason.
    Unreadable(Name, String),
    /// This event, or the waits, were recorded for only part of the time.
    Partial(String),
    /// A kind of loss that only a later release knows.
    UnknownLoss(Name),
    /// Frames were too crowded to keep more than a sample of each row's smaller neighbours.
    NeighboursSampled,
    /// What the recorder warned of.
    Warning(String),
}

impl Notice {
    /// One line, with any time as `show` writes it.
    pub fn describe(&self, show: impl Fn(SystemTime) -> String) -> String {
        match self {
            Self::Gap { from, to } if to < from => {
                format!("the clock went back from {} to {}", show(*from), show(*to))
            }
            Self::Gap { from, to } => {
                format!("nothing was recorded from {} to {}", show(*from), show(*to))
            }
            Self::Damaged(file) => format!("skipped a part of '{file}' that is damaged or cut short"),
            Self::Unreadable(file, cause) => format!("skipped '{file}': {cause}"),
            Self::Partial(what) => {
                format!("only part of this time has {what}, and the totals lack the rest")
            }
            Self::UnknownLoss(name) => {
                format!("counts were lost in a way that only a later ktally knows: {name:.80}")
            }
            Self::NeighboursSampled => {
                "crowded frames keep a sample of each row's smaller neighbours, so the waits that rows caused are estimates".into()
            }
            Self::Warning(text) => format!("while recording: {text}"),
        }
    }
}
