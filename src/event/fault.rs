//! What is wrong with an event list, and where.

use winnow::stream::Offset;

use crate::model::error::{Error, ErrorKind};
use crate::model::explanation::{Explanation, Remedy};
use crate::model::name::Name;

/// How many characters of a long list are shown on each side of a fault.
const CONTEXT: usize = 36;
/// Longer tokens are shortened in messages and get no suggestion.
const LONGEST_TOKEN: usize = 128;

pub(super) type Resolved<'a, T> = Result<T, Fault<'a>>;

#[derive(Debug)]
pub(super) enum Fault<'a> {
    /// `token` is a slice of the list.
    At {
        token: &'a str,
        explanation: Explanation,
    },
    /// The list may be right, but the machine or a table could not be read.
    Other(Error),
}

impl<'a> Fault<'a> {
    pub fn new(token: &'a str, message: impl Into<String>) -> Self {
        Self::At {
            token,
            explanation: Explanation::new(message),
        }
    }

    pub fn with_remedy(token: &'a str, message: impl Into<String>, remedy: Remedy) -> Self {
        let explanation = Explanation::new(message).remedy([remedy]);
        Self::At { token, explanation }
    }

    /// Says that `token` is an unknown `what`. Suggests the most similar of `known`, or else adds the
    /// advice of `advise`.
    pub fn unknown<S: AsRef<str>>(
        what: &str,
        token: &'a str,
        known: impl IntoIterator<Item = S>,
        advise: impl FnOnce(Explanation) -> Explanation,
    ) -> Self {
        let cause = Explanation::new(format!("unknown {what} '{}'", shorten(token)));
        let explanation = match nearest(token, known) {
            Some(name) => cause.advise(format_args!("did you mean '{}'?", name.as_ref())),
            None => advise(cause),
        };
        Self::At { token, explanation }
    }

    /// The message, then `list` with carets under the token.
    pub fn into_error(self, list: &str) -> Error {
        let (token, explanation) = match self {
            Self::At { token, explanation } => (token, explanation),
            Self::Other(error) => return error,
        };
        let start = token.offset_from(&list);
        let before = list[..start].rsplit(['\r', '\n']).next().unwrap_or("");
        let before = match before.char_indices().nth_back(CONTEXT) {
            Some((cut, _)) => format!("...{}", printable(&before[cut..])),
            None => printable(before),
        };
        let after = &list[start + token.len()..];
        let after = after.split(['\r', '\n']).next().unwrap_or("");
        let after = printable(&truncate(after, CONTEXT));
        let token = printable(&shorten(token));
        let indent = " ".repeat(before.chars().count());
        let carets = "^".repeat(token.chars().count().max(1));
        let excerpt = format!("\n  {before}{token}{after}\n  {indent}{carets}");
        Error::explained(
            ErrorKind::InvalidEvent,
            explanation.map_text(printable).with_excerpt(excerpt),
        )
    }

    pub fn into_explanation(self) -> Explanation {
        match self {
            Self::At { explanation, .. } => explanation,
            Self::Other(error) => error.explanation().clone(),
        }
    }
}

impl From<Error> for Fault<'_> {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

/// The candidate of which `typed` is most likely a misspelling.
pub(crate) fn nearest<S: AsRef<str>>(typed: &str, known: impl IntoIterator<Item = S>) -> Option<S> {
    if typed.len() > LONGEST_TOKEN {
        return None;
    }
    let typed = typed.to_ascii_lowercase();
    let allowed = (typed.len() / 3).clamp(1, 4);
    known
        .into_iter()
        .filter(|name| name.as_ref().len().abs_diff(typed.len()) <= allowed)
        .map(|name| {
            let distance = strsim::osa_distance(&typed, &name.as_ref().to_ascii_lowercase());
            (distance, name)
        })
        .filter(|(distance, _)| *distance <= allowed)
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, name)| name)
}

pub(super) fn shorten(token: &str) -> String {
    truncate(token, LONGEST_TOKEN)
}

fn truncate(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((cut, _)) => format!("{}...", &text[..cut]),
        None => text.to_owned(),
    }
}

pub(super) fn printable(text: &str) -> String {
    Name::from(text.replace('\t', " ").as_str()).to_string()
}
