//! A real terminal with a shell in it.

use std::process::Command;

use tempfile::TempDir;

use crate::support::Process;
use crate::support::process::{eventually, words};

/// A tmux server of our own, with one window. Dropping it ends both.
pub struct Tmux {
    _server: Process,
    dir: TempDir,
}

impl Tmux {
    pub fn start() -> Self {
        let dir = tempfile::tempdir().unwrap();
        let server = format!("tmux -u -f /dev/null -S {}/socket -D", dir.path().display());
        let tmux = Self {
            _server: Process::start(&words(&server)),
            dir,
        };
        assert!(eventually(|| tmux.try_run(&["list-buffers"]).is_some()));
        tmux.run(&[
            "new-session",
            "-d",
            "-x",
            "80",
            "-y",
            "24",
            "env PS1='ready> ' ENV= sh -i",
        ]);
        tmux.wait_for("ready>");
        tmux
    }

    fn try_run(&self, arguments: &[&str]) -> Option<String> {
        let mut command = Command::new("tmux");
        command
            .args(["-u", "-N", "-S"])
            .arg(self.dir.path().join("socket"));
        let output = command.args(arguments).output().unwrap();
        (output.status.success()).then(|| String::from_utf8(output.stdout).unwrap())
    }

    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> String {
        (self.try_run(arguments)).unwrap_or_else(|| panic!("tmux {arguments:?} failed"))
    }

    /// Presses keys, by tmux's names for them.
    pub fn press(&self, keys: &[&str]) {
        self.run(&[&["send-keys"], keys].concat());
    }

    pub fn screen(&self) -> String {
        self.run(&["capture-pane", "-p"])
    }

    /// The value of a tmux variable.
    pub fn ask(&self, variable: &str) -> String {
        let answer = self.run(&["display-message", "-p", &format!("#{{{variable}}}")]);
        answer.trim().into()
    }

    #[track_caller]
    pub fn wait_until(&self, reached: impl Fn(&str) -> bool) {
        assert!(eventually(|| reached(&self.screen())), "{}", self.screen());
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        self.wait_until(|screen| screen.contains(text));
    }
}
