//! Counting: from a plan to snapshots.

use std::time::Duration;

use crate::error::{Error, ErrorKind, Result};
use crate::name::Name;
use crate::plan::Plan;
use crate::snapshot::Snapshot;

/// Something that the user should know about a session, though it works. Implements `Display`.
pub type Notice = String;

/// An open set of counters. It is `Send`. Totals only grow.
#[derive(Debug)]
pub struct Session {}

impl Session {
    /// Opens the counters, disabled.
    pub(crate) fn open(_plan: Plan) -> Result<Self> {
        Err(Error::new(ErrorKind::Unsupported, "no back end"))
    }

    /// Starts or resumes counting. Does nothing if it is enabled.
    pub fn enable(&mut self) -> Result<()> {
        Ok(())
    }

    /// Pauses counting. Does nothing if it is disabled.
    pub fn disable(&mut self) -> Result<()> {
        Ok(())
    }

    /// The totals so far.
    pub fn snapshot(&mut self) -> Result<Snapshot> {
        Ok(Snapshot::default())
    }

    /// What the user should be told about how the counters were opened.
    pub fn notices(&self) -> &[Notice] {
        &[]
    }

    /// The cgroup names and patterns that have matched nothing so far.
    pub fn unmatched(&self) -> Vec<Name> {
        Vec::new()
    }

    /// Names the command of the next run, forked but held before `exec`; call it while disabled,
    /// whatever the target. With `enable` it also enables: a command target from the `exec`, any
    /// other at once. Without, call `enable` only after the `exec`.
    pub(crate) fn watch_command(&mut self, _pid: u32, _enable: bool) -> Result<()> {
        Ok(())
    }

    /// Gives the command's times from `wait4`; call it before `disable`.
    pub(crate) fn command_exited(&mut self, _user: Duration, _system: Duration) {}
}
