//! The library's error: a kind to match on, and one message with the cause and the remedy.

use std::{fmt, io};

use super::explanation::{Explanation, Remedy, Wording};

/// A result whose error is ktally's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for callers that react differently to different failures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An event list is malformed or names an unknown event.
    InvalidEvent,
    /// A setting is malformed or contradicts another.
    InvalidInput,
    /// A process, cgroup, BPF program or file does not exist.
    NotFound,
    /// The caller lacks a privilege.
    PermissionDenied,
    /// The kernel or the machine lacks a feature.
    Unsupported,
    /// A documented limit, or one of the system's, was exceeded.
    LimitExceeded,
    /// The operating system reported something else.
    Os,
}

/// A failure. Its text names the cause and, where there is one, the remedy.
///
/// If another error caused it, such as an [`io::Error`], that is its
/// [`source`](std::error::Error::source). The text includes that of the source.
#[derive(Debug)]
pub struct Error {
    kind: ErrorKind,
    explanation: Box<Explanation>,
    source: Option<Source>,
    /// The cause lies with BPF, so that perf descriptors might work.
    pub(crate) concerns_bpf: bool,
}

pub(crate) type Source = Box<dyn std::error::Error + Send + Sync>;

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self::explained(kind, Explanation::new(message))
    }

    pub(crate) fn explained(kind: ErrorKind, explanation: Explanation) -> Self {
        Self {
            kind,
            explanation: Box::new(explanation),
            source: None,
            concerns_bpf: false,
        }
    }

    /// A failure that counting without BPF would avoid.
    pub(crate) fn of_bpf(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            concerns_bpf: true,
            ..Self::new(kind, message)
        }
    }

    /// Wraps a failed system call; `action` completes "cannot ...".
    pub(crate) fn os(action: impl fmt::Display, cause: impl Into<io::Error>) -> Self {
        let cause = cause.into();
        let kind = match (cause.kind(), cause.raw_os_error()) {
            (io::ErrorKind::NotFound, _) | (_, Some(libc::ESRCH)) => ErrorKind::NotFound,
            (io::ErrorKind::PermissionDenied, _) => ErrorKind::PermissionDenied,
            (_, Some(libc::EMFILE | libc::ENFILE)) => ErrorKind::LimitExceeded,
            _ => ErrorKind::Os,
        };
        let explanation = Explanation::new(format!("cannot {action}: {cause}"));
        Self::explained(kind, explanation.remedy(Remedy::for_os_error(&cause))).caused_by(cause)
    }

    pub(crate) fn caused_by(mut self, source: impl Into<Source>) -> Self {
        self.source = Some(source.into());
        self
    }

    /// Adds advice that is the same in every program.
    pub(crate) fn advise(mut self, advice: impl fmt::Display) -> Self {
        *self.explanation = self.explanation.advise(advice);
        self
    }

    pub(crate) fn remedy(mut self, remedy: Remedy) -> Self {
        *self.explanation = self.explanation.remedy([remedy]);
        self
    }

    /// Says first where it happened.
    pub(crate) fn within(mut self, place: impl fmt::Display) -> Self {
        *self.explanation = self.explanation.map_text(|text| format!("{place}: {text}"));
        self
    }

    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The cause and the remedies.
    pub fn explanation(&self) -> &Explanation {
        &self.explanation
    }

    /// The whole message, with the remedies in the caller's words.
    pub fn describe(&self, wording: Wording) -> String {
        self.explanation.describe(wording)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.explanation.fmt(f)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.source.as_deref()?)
    }
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;

    use super::*;

    #[test]
    fn the_source_and_the_remedy_outlast_added_context() {
        let error = Error::os("open it", rustix::io::Errno::MFILE).within("here");
        let source: &io::Error = error.source().unwrap().downcast_ref().unwrap();
        assert_eq!(source.raw_os_error(), Some(libc::EMFILE));
        assert_eq!(
            error.explanation().remedies(),
            [Remedy::RaiseProcessFileLimit]
        );
        assert!(error.to_string().starts_with("here: cannot open it"));
    }
}
