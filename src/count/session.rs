//! The handle that owns a set of counters.

use std::fmt;

use super::route;
use super::service::{Service, Shared};
use super::state::{SessionState, Stopwatch};
use super::stuck::Unproven;
use super::totals::Totals;
use crate::model::error::Result;
use crate::model::name::Name;
use crate::model::plan::Plan;
use crate::model::snapshot::Snapshot;
use crate::model::warning::Warning;

/// An open set of counters. Dropping it leaves nothing behind in the kernel.
///
/// Totals only grow: the counts of a period are [`Snapshot::since`] an earlier snapshot. A session
/// that counts CPUs or cgroups, or uses BPF, owns one thread, which has all signals blocked.
pub struct Session {
    // Declared first, so that the thread stops before the counters close.
    _service: Option<Service>,
    state: Shared,
    warnings: Vec<Warning>,
    /// The text of each warning.
    notices: Vec<String>,
}

impl Session {
    /// Opens the counters of a plan, disabled. Unlike [`Builder::open`](crate::Builder::open), it
    /// leaves libbpf's log as it is.
    pub fn open(plan: Plan) -> Result<Self> {
        let mut totals = Totals::new(&plan)?;
        let parts = route::open_parts(&plan, &mut totals)?;
        let warnings = totals.warnings()?.to_vec();
        let state = Shared::new(SessionState {
            parts,
            totals,
            stopwatch: Stopwatch::default(),
            unproven: Unproven::new(&plan),
            failure: None,
        });
        Ok(Self {
            _service: Service::start(&state)?,
            state,
            notices: warnings.iter().map(Warning::to_string).collect(),
            warnings,
        })
    }

    /// Starts or resumes counting. Does nothing if it is enabled.
    pub fn enable(&mut self) -> Result<()> {
        let mut state = self.state.lock();
        if !state.stopwatch.is_running() {
            state.stopwatch.set_running(true);
            state.each(|part, totals| part.set_enabled(true, totals))?;
        }
        Ok(())
    }

    /// Pauses counting. Does nothing if it is disabled.
    pub fn disable(&mut self) -> Result<()> {
        let mut state = self.state.lock();
        if state.stopwatch.is_running() {
            state.each(|part, totals| part.set_enabled(false, totals))?;
            state.stopwatch.set_running(false);
        }
        Ok(())
    }

    pub(super) fn is_enabled(&self) -> bool {
        self.state.lock().stopwatch.is_running()
    }

    /// The totals so far.
    pub fn snapshot(&mut self) -> Result<Snapshot> {
        let mut snapshot = Snapshot::default();
        self.snapshot_into(&mut snapshot)?;
        Ok(snapshot)
    }

    /// The same, in the memory of any earlier snapshot, which is much cheaper for thousands of
    /// rows. After an error, `snapshot` is unchanged.
    pub fn snapshot_into(&mut self, snapshot: &mut Snapshot) -> Result<()> {
        self.state.lock().snapshot_into(snapshot)
    }

    /// What the user should be told about how the counters were opened.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// The [`warnings`](Self::warnings) as text, a line each.
    pub fn notices(&self) -> &[String] {
        &self.notices
    }

    /// The positions of the events that a warning says were left out for want of a privilege.
    pub fn denied_events(&self) -> Vec<usize> {
        Vec::from_iter(self.state.lock().totals.denials.events.iter().copied())
    }

    /// The cgroup names and patterns that have matched nothing so far.
    pub fn unmatched(&self) -> Vec<Name> {
        self.state.lock().totals.selector.unmatched()
    }

    /// How many removed cgroups still have rows.
    pub fn ended_cgroups(&self) -> usize {
        self.state.lock().totals.ended_cgroups()
    }

    /// Tells the session the pid of the next run's command, which has been started and is held before
    /// `exec`. Call it while disabled, whatever the target. If `enable` is true, counting starts at the
    /// `exec` if the command is the target, and at once otherwise. If it is false, call `enable` only
    /// after the `exec`.
    pub fn watch_command(&mut self, pid: u32, enable: bool) -> Result<()> {
        (self.state.lock()).each(|part, totals| part.watch_command(pid, enable, totals))?;
        self.warnings = self.state.lock().totals.warnings()?.to_vec();
        self.notices = self.warnings.iter().map(Warning::to_string).collect();
        if enable { self.enable() } else { Ok(()) }
    }

    /// Gives the command's times from `wait4`; call it before `disable`.
    pub fn command_exited(&mut self, user: std::time::Duration, system: std::time::Duration) {
        for part in &mut self.state.lock().parts {
            part.command_exited([user, system]);
        }
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").finish_non_exhaustive()
    }
}
