//! The thread that handles the kernel's messages for a session while the caller sleeps or blocks on
//! output.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{Builder, JoinHandle};
use std::time::Instant;

use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec};

use super::state::SessionState;
use crate::host::hotplug::Announcements;
use crate::model::error::{Error, Result};
use crate::sys::thread::without_signals;

#[derive(Clone)]
pub(super) struct Shared(Arc<Mutex<SessionState>>);

impl Shared {
    pub fn new(state: SessionState) -> Self {
        Self(Arc::new(Mutex::new(state)))
    }

    /// This one lock also keeps flushes of the BPF programs from overlapping.
    pub fn lock(&self) -> MutexGuard<'_, SessionState> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Stops the thread when dropped.
pub(super) struct Service {
    stop: Arc<OwnedFd>,
    thread: Option<JoinHandle<()>>,
}

struct Worker {
    state: Shared,
    stop: Arc<OwnedFd>,
    hotplug: Option<Announcements>,
    messages: Vec<OwnedFd>,
}

impl Service {
    /// `None` if no part needs it.
    pub fn start(state: &Shared) -> Result<Option<Self>> {
        let needs: Result<Vec<_>> = state.lock().parts.iter().map(|p| p.needs()).collect();
        let needs = needs?;
        if !needs
            .iter()
            .any(|n| n.hotplug || n.timer || n.messages.is_some())
        {
            return Ok(None);
        }
        let stop = rustix::event::eventfd(0, EventfdFlags::CLOEXEC);
        let stop = Arc::new(stop.map_err(|cause| Error::os("make an eventfd", cause))?);
        // Where a sandbox forbids the socket, the parts notice dead counters when they are read.
        let hotplug = needs.iter().any(|n| n.hotplug);
        let worker = Worker {
            state: state.clone(),
            stop: Arc::clone(&stop),
            hotplug: hotplug.then(Announcements::subscribe).and_then(Result::ok),
            messages: needs.into_iter().filter_map(|n| n.messages).collect(),
        };
        let thread = Builder::new().name("ktally-service".into());
        let thread = without_signals(|| thread.spawn(move || worker.run()));
        let thread = Some(thread.map_err(|cause| Error::os("start a thread", cause))?);
        Ok(Some(Self { stop, thread }))
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        if rustix::io::write(&self.stop, &1_u64.to_ne_bytes()).is_ok()
            && let Some(thread) = self.thread.take()
        {
            // A panic there has been printed already.
            let _ = thread.join();
        }
    }
}

impl Worker {
    fn run(self) {
        let mut sources = vec![self.stop.as_fd()];
        sources.extend(self.hotplug.iter().map(AsFd::as_fd));
        sources.extend(self.messages.iter().map(AsFd::as_fd));
        let readable = |fd| PollFd::from_borrowed_fd(fd, PollFlags::IN);
        let mut sources: Vec<_> = sources.into_iter().map(readable).collect();
        while sources[0].revents().is_empty() {
            let wait = self
                .work()
                .map(|at| at.saturating_duration_since(Instant::now()));
            let wait = wait.and_then(|wait| Timespec::try_from(wait).ok());
            // If the wait is interrupted, the next round merely starts early.
            let _ = rustix::event::poll(&mut sources, wait.as_ref());
        }
    }

    /// One round; says when the next is due.
    fn work(&self) -> Option<Instant> {
        let changes: Vec<_> = self.hotplug.iter().flat_map(Announcements::take).collect();
        let mut due = None;
        let mut state = self.state.lock();
        let outcome = state.each(|part, totals| {
            for &change in &changes {
                part.cpu_changed(change, totals)?;
            }
            due = due.into_iter().chain(part.service(totals)?).min();
            Ok(())
        });
        if let Err(failure) = outcome {
            state.failure.get_or_insert(failure);
        }
        due
    }
}
