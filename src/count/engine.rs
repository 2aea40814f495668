//! The state that a session shares with its service thread.

use std::time::{Duration, Instant};

use super::part::Part;
use super::sheet::Sheet;
use super::stuck::Unproven;
use crate::error::{Error, Result};
use crate::snapshot::Snapshot;

pub(super) struct Engine {
    pub parts: Vec<Box<dyn Part>>,
    pub sheet: Sheet,
    pub stopwatch: Stopwatch,
    pub unproven: Unproven,
    /// A failure of the service thread, for the next snapshot to report.
    pub failure: Option<Error>,
}

impl Engine {
    /// Calls `action` on each part, stopping at the first failure.
    pub fn each(
        &mut self,
        mut action: impl FnMut(&mut dyn Part, &mut Sheet) -> Result<()>,
    ) -> Result<()> {
        let mut parts = self.parts.iter_mut();
        parts.try_for_each(|part| action(part.as_mut(), &mut self.sheet))
    }

    pub fn snapshot_into(&mut self, snapshot: &mut Snapshot) -> Result<()> {
        if let Some(failure) = self.failure.take() {
            return Err(failure);
        }
        self.sheet.elapsed = self.stopwatch.total();
        self.each(|part, sheet| part.read(sheet))?;
        self.sheet.copy_to(snapshot);
        self.sheet.losses.stuck_counters += self.unproven.count_stuck(&snapshot.rows);
        snapshot.losses = self.sheet.losses;
        Ok(())
    }
}

/// Adds up the time in which counting was enabled.
#[derive(Debug, Default)]
pub(super) struct Stopwatch {
    stopped_total: Duration,
    started: Option<Instant>,
}

impl Stopwatch {
    pub fn is_running(&self) -> bool {
        self.started.is_some()
    }

    pub fn set_running(&mut self, running: bool) {
        self.stopped_total = self.total();
        self.started = running.then(Instant::now);
    }

    pub fn total(&self) -> Duration {
        self.stopped_total + self.started.map_or(Duration::ZERO, |at| at.elapsed())
    }
}
