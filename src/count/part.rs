//! The interface that every back end implements.

use std::os::fd::OwnedFd;
use std::time::Instant;

use super::totals::Totals;
use crate::host::hotplug::CpuChange;
use crate::host::process::CpuTimes;
use crate::model::error::Result;

/// Counts some of a plan's events. A part opens disabled, and adds only differences to the totals.
pub(super) trait Part: Send {
    fn set_enabled(&mut self, enabled: bool, totals: &mut Totals) -> Result<()>;

    /// Adds what was counted since the last call.
    fn read(&mut self, totals: &mut Totals) -> Result<()>;

    /// Prepares for a command that is held before `exec`. If `enabling`, `set_enabled` follows at
    /// once, and the command counts from its `exec`.
    fn watch_command(&mut self, _pid: u32, _enabling: bool, _sheet: &mut Totals) -> Result<()> {
        Ok(())
    }

    fn command_exited(&mut self, _times: CpuTimes) {}

    /// What it needs from the service thread.
    fn needs(&self) -> Result<Needs>;

    fn cpu_changed(&mut self, _change: CpuChange, _sheet: &mut Totals) -> Result<()> {
        Ok(())
    }

    /// Does its background work, and says when to call again at the latest.
    fn service(&mut self, _sheet: &mut Totals) -> Result<Option<Instant>> {
        Ok(None)
    }
}

#[derive(Default)]
pub(super) struct Needs {
    /// It holds counters on CPUs, which die when those go offline.
    pub hotplug: bool,
    /// It needs to be called at regular times.
    pub timer: bool,
    /// It has work to do whenever this is readable.
    pub messages: Option<OwnedFd>,
}
