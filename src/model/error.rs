//! The library's error: a kind to match on, and one message with the cause and the remedy.

use std::{fmt, io};

/// How much of each end of a long message is kept.
const KEPT_BYTES: usize = 800;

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
#[derive(Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
    /// The cause lies with BPF, so that perf descriptors might work.
    pub concerns_bpf: bool,
}

impl Error {
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        // A message may quote input of any length. The cause is at its start, the remedy at its end.
        let mut message = message.into();
        if message.len() > 2 * KEPT_BYTES {
            let start = message.floor_char_boundary(KEPT_BYTES);
            let end = message.ceil_char_boundary(message.len() - KEPT_BYTES);
            message.replace_range(start..end, "...");
        }
        Self {
            kind,
            message,
            concerns_bpf: false,
        }
    }

    /// A failure that counting without BPF would avoid.
    pub fn of_bpf(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            concerns_bpf: true,
            ..Self::new(kind, message)
        }
    }

    /// Wraps a failed system call; `action` completes "cannot ...".
    pub fn os(action: impl fmt::Display, cause: impl Into<io::Error>) -> Self {
        let cause = cause.into();
        let kind = match (cause.kind(), cause.raw_os_error()) {
            (io::ErrorKind::NotFound, _) | (_, Some(libc::ESRCH)) => ErrorKind::NotFound,
            (io::ErrorKind::PermissionDenied, _) => ErrorKind::PermissionDenied,
            (_, Some(libc::EMFILE | libc::ENFILE)) => ErrorKind::LimitExceeded,
            _ => ErrorKind::Os,
        };
        let remedy = general_remedy(&cause).unwrap_or_default();
        Self::new(kind, format!("cannot {action}: {cause}{remedy}"))
    }

    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

/// The end of a message, for a failure whose remedy is the same whatever was tried.
pub fn general_remedy(cause: &io::Error) -> Option<&'static str> {
    match cause.raw_os_error()? {
        libc::EMFILE => Some("; raise `ulimit -n`"),
        libc::ENFILE => Some("; raise the sysctl fs.file-max"),
        _ => None,
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_message_keeps_its_cause_and_remedy() {
        let text = format!("cause '{}'; remedy", "é".repeat(5000));
        let shown = Error::new(ErrorKind::InvalidInput, text).to_string();
        assert!(shown.starts_with("cause 'é") && shown.ends_with("é'; remedy"));
        assert!(shown.len() <= 2 * KEPT_BYTES + 3);
    }
}
