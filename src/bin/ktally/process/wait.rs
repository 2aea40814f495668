//! Waiting for descriptors and deadlines.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::Instant;

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;

/// Returns when one of the descriptors is readable, at the deadline, or for no reason.
pub(crate) fn until<'a>(
    readable: impl IntoIterator<Item = BorrowedFd<'a>>,
    deadline: Option<Instant>,
) -> Result<()> {
    let mut fds: Vec<_> = readable
        .into_iter()
        .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN))
        .collect();
    let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
    let timeout = left.and_then(|left| Timespec::try_from(left).ok());
    match poll(&mut fds, timeout.as_ref()) {
        Ok(_) | Err(Errno::INTR) => Ok(()),
        Err(error) => Err(error).context("cannot wait"),
    }
}

/// For descriptors that others share, and that we therefore may not make non-blocking.
pub(crate) fn is_ready(fd: impl AsFd, flags: PollFlags) -> bool {
    poll(&mut [PollFd::new(&fd, flags)], Some(&Timespec::default())) == Ok(1)
}
