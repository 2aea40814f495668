//! What this machine and this process can count, found out by trying.

use std::io;

pub use crate::count::{Access, Capacity, fit_together, verify_bpf};
use crate::host::tracefs::Tracefs;
use crate::model::error::Result;
use crate::model::event::Encoding;
use crate::model::snapshot::Count;
use crate::sys::perf::{Counter, Site, Start};

/// Succeeds if the names of tracepoints can be looked up. The error says why not.
pub fn tracepoints() -> Result<()> {
    Tracefs::open().map(drop)
}

/// One counter of the calling thread, opened exactly as given. A [`Session`](crate::Session) works
/// around what the kernel refuses; this shows the kernel's own answer.
pub struct RawCounter(Counter);

impl RawCounter {
    /// Opens and enables it.
    pub fn start(encoding: &Encoding) -> io::Result<Self> {
        let counter = Counter::open(encoding, Site::THIS_THREAD, Start::WhenEnabled, None)?;
        counter.set_enabled(true)?;
        Ok(Self(counter))
    }

    /// The count so far, or `None` if the kernel gives none.
    pub fn read(&self) -> Option<Count> {
        let [raw, enabled, running] = self.0.read()?;
        Some(Count::scaled(raw, enabled, running))
    }
}

impl std::fmt::Debug for RawCounter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("RawCounter").finish_non_exhaustive()
    }
}
