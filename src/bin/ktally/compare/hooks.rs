//! Runs the commands that are not measured, and knows whose setup is in force.

use anyhow::{Result, ensure};

use super::commands::{Command, Commands, Hook};
use crate::exit::status_of;
use crate::process::signals::Signals;

pub(super) struct Hooks<'a> {
    commands: &'a Commands,
    pub signals: Signals,
    /// The first signal that asked us to stop.
    pub stop_signal: Option<i32>,
    /// A command whose setup has run and has not been cleaned up.
    set_up: Option<&'a Command>,
}

impl<'a> Hooks<'a> {
    pub fn new(commands: &'a Commands) -> Result<Self> {
        Ok(Self {
            commands,
            signals: Signals::catch()?,
            stop_signal: None,
            set_up: None,
        })
    }

    /// Puts the command's setup in force, and tells whether another one was. Setups that differ may
    /// undo each other, as two builds of one file do, so each is run anew when its turn comes.
    pub fn set_up(&mut self, command: &'a Command) -> Result<bool> {
        if (self.set_up).is_some_and(|current| current.shares_setup_with(command)) {
            return Ok(false);
        }
        self.clean_up()?;
        if self.stop_signal.is_none() {
            self.run(command.setup.as_ref())?;
            self.set_up = Some(command);
        }
        Ok(true)
    }

    /// Runs each cleanup that belongs to the setup in force, once.
    pub fn clean_up(&mut self) -> Result<()> {
        let Some(current) = self.set_up.take() else {
            return Ok(());
        };
        let sharing = (self.commands.measured.iter()).filter(|c| c.shares_setup_with(current));
        let mut done = Vec::new();
        for hook in sharing.filter_map(|command| command.cleanup.as_ref()) {
            if !done.contains(&&hook.line) {
                done.push(&hook.line);
                self.run(Some(hook))?;
            }
        }
        Ok(())
    }

    pub fn run(&mut self, hook: Option<&Hook>) -> Result<()> {
        let Some(hook) = hook else {
            return Ok(());
        };
        let exit = hook.workload.run(&self.signals, &mut self.stop_signal)?;
        ensure!(
            exit.status.success() || self.stop_signal.is_some(),
            "'{}' failed with status {}; --show-output shows why",
            hook.line,
            status_of(exit.status)
        );
        Ok(())
    }
}
