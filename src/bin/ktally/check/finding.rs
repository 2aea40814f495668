//! One line of the result.

use std::fmt::{self, Display};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Works,
    /// A feature is unavailable, but what is counted is right.
    Missing,
    /// Containers cannot be counted, or counts would be wrong.
    Fails,
}

#[derive(Debug)]
pub(super) struct Finding {
    pub verdict: Verdict,
    pub text: String,
}

impl Verdict {
    pub fn because(self, text: impl Display) -> Finding {
        Finding {
            verdict: self,
            text: text.to_string(),
        }
    }
}

impl Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Works => "ok",
            Self::Missing => "no",
            Self::Fails => "FAIL",
        })
    }
}
