//! The state that a session shares with its service thread.

use std::time::{Duration, Instant};

use super::part::Part;
use super::stuck::Unproven;
use super::totals::Totals;
use crate::model::error::{Error, Result};
use crate::model::snapshot::Snapshot;

pub(super) struct SessionState {
    pub parts: Vec<Box<dyn Part>>,
    pub totals: Totals,
    pub stopwatch: Stopwatch,
    pub unproven: Unproven,
    /// A failure of the service thread, for the next snapshot to report.
    pub failure: Option<Error>,
}

impl SessionState {
    /// Calls `action` on each part, stopping at the first failure.
    pub fn each(
        &mut self,
        mut action: impl FnMut(&mut dyn Part, &mut Totals) -> Result<()>,
    ) -> Result<()> {
        let mut parts = self.parts.iter_mut();
        parts.try_for_each(|part| action(part.as_mut(), &mut self.totals))
    }

    pub fn snapshot_into(&mut self, snapshot: &mut Snapshot) -> Result<()> {
        if let Some(failure) = self.failure.take() {
            return Err(failure);
        }
        self.totals.elapsed = self.stopwatch.total();
        self.each(|part, totals| part.read(totals))?;
        self.totals.copy_to(snapshot);
        self.totals.losses.stuck_counters += self.unproven.count_stuck(&snapshot.rows);
        snapshot.losses = self.totals.losses;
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
