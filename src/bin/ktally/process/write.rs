//! Writes output so that a signal can still end the process while the reader is stalled.
//!
//! The signals that ask us to stop are blocked, so none of them ends a blocked `write`. Others share
//! the descriptor, so it cannot be made non-blocking either.

use std::ffi::c_int;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};
use std::{fmt, io};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use super::signals::{GRACE, urgent_stop};
use crate::sys::interrupt::Interrupter;
use crate::sys::signal::describe;

/// How often a blocked write looks for signals.
const PERIOD: Duration = Duration::from_millis(200);

/// Why a write was given up: this signal arrived while the reader was reading nothing.
#[derive(Debug)]
pub(crate) struct Abandoned(pub c_int);

impl fmt::Display for Abandoned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "nothing reads it ({})", describe(self.0))
    }
}

impl std::error::Error for Abandoned {}

/// Writes all of `text`, for as long as it takes unless we are asked to stop.
pub(crate) fn write_all(output: impl AsFd, text: &str) -> io::Result<()> {
    let _interrupter = Interrupter::start(PERIOD);
    let (mut rest, mut stalled_since) = (text.as_bytes(), None);
    while !rest.is_empty() {
        match rustix::io::write(&output, rest) {
            Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
            Ok(written) => (rest, stalled_since) = (&rest[written..], None),
            Err(Errno::INTR) => {}
            // Whoever shares the descriptor may have made it non-blocking.
            Err(Errno::AGAIN) => _ = poll(&mut [PollFd::new(&output, PollFlags::OUT)], None),
            Err(cause) => return Err(cause.into()),
        }
        if !rest.is_empty()
            && let Some(signal) = urgent_stop()
            && stalled_since.get_or_insert_with(Instant::now).elapsed() >= GRACE
        {
            return Err(io::Error::other(Abandoned(signal)));
        }
    }
    Ok(())
}
