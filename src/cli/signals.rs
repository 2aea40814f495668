//! The signals that ask us to stop, and SIGCHLD, delivered through a descriptor.

use std::os::fd::{AsFd, BorrowedFd};

use anyhow::{Context, Result};

pub(super) use crate::sys::signal::Received;
use crate::sys::signal::{SignalFd, is_ignored};

/// Readable when a child has ended or when we are asked to stop.
#[derive(Debug)]
pub(super) struct Signals(SignalFd);

impl Signals {
    /// Call it before any thread is started. SIGINT is caught even if it was inherited as ignored,
    /// as it is in a script's background job; an ignored SIGHUP is `nohup`, and stays ignored.
    pub fn catch() -> Result<Self> {
        let mut signals = vec![libc::SIGCHLD, libc::SIGINT, libc::SIGTERM, libc::SIGALRM];
        if !is_ignored(libc::SIGHUP) {
            signals.push(libc::SIGHUP);
        }
        SignalFd::new(&signals)
            .map(Self)
            .context("cannot catch signals")
    }

    /// The next pending request to stop. Discards SIGCHLD: ask the child after this returns `None`.
    pub fn take_stop(&self) -> Option<Received> {
        std::iter::from_fn(|| self.0.take()).find(|signal| signal.number != libc::SIGCHLD)
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
