//! The signals that ask us to stop, and SIGCHLD, delivered through a descriptor.

use std::ffi::c_int;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result};

use crate::sys::signal::{Received, SignalFd, is_ignored, is_pending};

/// For how long a blocked output may delay the end that a signal has asked for.
pub(crate) const GRACE: Duration = Duration::from_secs(1);
const STOPS: [c_int; 4] = [libc::SIGTERM, libc::SIGINT, libc::SIGHUP, libc::SIGALRM];

static WAS_TERMINATED: AtomicBool = AtomicBool::new(false);

/// Readable when a child has ended or when we are asked to stop.
#[derive(Debug)]
pub(crate) struct Signals(SignalFd);

impl Signals {
    /// Call it before any thread is started. SIGINT is caught even if it was inherited as ignored,
    /// as it is in a script's background job; an ignored SIGHUP is `nohup`, and stays ignored.
    pub fn catch() -> Result<Self> {
        let mut signals = Vec::from(STOPS);
        signals.retain(|&signal| signal != libc::SIGHUP || !is_ignored(signal));
        signals.push(libc::SIGCHLD);
        SignalFd::new(&signals)
            .map(Self)
            .context("cannot catch signals")
    }

    /// The next pending request to stop. Discards SIGCHLD: ask the child after this returns `None`.
    pub fn take_stop(&self) -> Option<Received> {
        let stop = std::iter::from_fn(|| self.0.take()).find(|s| s.number != libc::SIGCHLD)?;
        WAS_TERMINATED.fetch_or(stop.number == libc::SIGTERM, Relaxed);
        Some(stop)
    }
}

/// A signal that tells us to stop waiting for anything: any pending request to stop, or a SIGTERM that
/// was already read. Other signals that were read do not count, since the command may handle them and
/// keep running.
pub(crate) fn urgent_stop() -> Option<c_int> {
    let pending = STOPS.into_iter().find(|&signal| is_pending(signal));
    pending.or(WAS_TERMINATED.load(Relaxed).then_some(libc::SIGTERM))
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
