//! Exit statuses, and the messages that go with them.

use std::fmt;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use crate::process::write::{Abandoned, write_all};
use crate::sys::signal::die_by;
use crate::wording::Worded;

/// perf's status for an unknown option, event or cgroup.
pub(super) const USAGE: u8 = 129;
/// perf's status for options that conflict or name nothing.
pub(super) const INVALID: u8 = 234;
/// perf's status for a failure to count, to run the command or to write.
pub(super) const FATAL: u8 = 255;
/// Rust's status after a panic.
pub(super) const PANICKED: u8 = 101;

/// An error that has chosen its exit status.
#[derive(Debug)]
struct Failure {
    status: u8,
    error: anyhow::Error,
}

impl fmt::Display for Failure {
    /// All of the message comes from the source.
    fn fmt(&self, _: &mut fmt::Formatter<'_>) -> fmt::Result {
        Ok(())
    }
}

impl std::error::Error for Failure {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(self.error.as_ref())
    }
}

pub(super) trait OrExit<T> {
    /// Makes an error end the process with `status`, unless it has chosen one already.
    fn or_exit(self, status: u8) -> anyhow::Result<T>;
}

impl<T, E: Into<anyhow::Error>> OrExit<T> for Result<T, E> {
    fn or_exit(self, status: u8) -> anyhow::Result<T> {
        self.map_err(|error| match error.into() {
            error if error.is::<Failure>() || is_closed_pipe(&error) => error,
            error => Failure { status, error }.into(),
        })
    }
}

/// True if the reader of our output has gone, as `head` does.
pub(super) fn is_closed_pipe(error: &anyhow::Error) -> bool {
    io_causes(error).any(|cause| cause.kind() == io::ErrorKind::BrokenPipe)
}

fn io_causes(error: &anyhow::Error) -> impl Iterator<Item = &io::Error> {
    // An I/O error inside the library is never about our output.
    let ours = error
        .chain()
        .take_while(|cause| !cause.is::<ktally::Error>());
    ours.filter_map(|cause| cause.downcast_ref())
}

/// Prints the error and gives its status, by default 1. A closed pipe is a quiet success, and the
/// signal that made us give up a write ends the process.
pub(super) fn report(error: &anyhow::Error) -> u8 {
    if is_closed_pipe(error) {
        return 0;
    }
    warn(error.worded());
    let abandoned = io_causes(error).find_map(|cause| cause.get_ref()?.downcast_ref());
    if let Some(&Abandoned(signal)) = abandoned {
        die_by(signal);
    }
    error
        .downcast_ref::<Failure>()
        .map_or(1, |failure| failure.status)
}

/// Writes a line to standard error in one piece. Unlike `eprintln!`, it cannot panic.
pub(super) fn say(line: impl fmt::Display) {
    let _ = write_all(io::stderr(), &format!("{line}\n"));
}

/// Writes a message to standard error, with the program's name in front.
pub(super) fn warn(message: impl fmt::Display) {
    say(format_args!("ktally: {message}"));
}

/// A child's status as a shell gives it: 128 + n after signal n.
pub(super) fn status_of(child: ExitStatus) -> u8 {
    let by_signal = child.signal().map(|number| 128 + number);
    child
        .code()
        .or(by_signal)
        .map_or(FATAL, |status| status as u8)
}
