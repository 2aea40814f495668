//! The command lines that start the helper processes of `roles`.

use crate::support::process::{self, words};

pub const SUBCOMMAND: &str = "role";

pub fn command(role: &str) -> Vec<String> {
    let program = std::env::current_exe().unwrap().display().to_string();
    [vec![program, SUBCOMMAND.into()], words(role)].concat()
}

/// A command that starts once a workload has taken these steps.
pub fn after(steps: &str, command: Vec<String>) -> Vec<String> {
    [process::workload(&format!("{steps} command")), command].concat()
}
