//! Finding a real perf in `PATH`, where `perf` can also be ktally: a link, a copy, or a script that
//! runs one.

use std::env;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// Counts how often a ktally has run a perf on the way to this process. A script can answer
/// `--version` with the real perf and give other commands back to ktally, and this ends that circle.
const DEPTH_VARIABLE: &str = "KTALLY_PERF_DEPTH";
/// Above 1, because a command that perf measures may itself call perf.
const MAX_DEPTH: u32 = 4;
const MAX_VERSION_BYTES: u64 = 256;

/// A program that says it is perf, and not ktally.
#[derive(Debug)]
pub struct RealPerf {
    path: PathBuf,
    is_guarded: bool,
}

impl RealPerf {
    /// The first one in `PATH`.
    pub fn find() -> Option<Self> {
        Self::candidates().into_iter().find_map(Self::at)
    }

    /// The programs in `PATH` that may be one. Nothing is run.
    pub fn candidates() -> Vec<PathBuf> {
        match depth() {
            ..MAX_DEPTH => super::programs_in_path("perf"),
            _ => Vec::new(),
        }
    }

    /// Runs `path --version`, which ktally always answers by itself. This also rules out Debian's
    /// and Ubuntu's scripts where they have no perf for the running kernel.
    pub fn at(path: PathBuf) -> Option<Self> {
        Self {
            path,
            is_guarded: false,
        }
        .if_real()
    }

    /// The same for a perf that the user has not asked to run. The caller has checked that it is
    /// trusted, and it is kept from the programs in `PATH` that are not.
    pub(crate) fn guarded_at(path: PathBuf) -> Option<Self> {
        Self {
            path,
            is_guarded: true,
        }
        .if_real()
    }

    fn if_real(self) -> Option<Self> {
        let mut command = self.command();
        command
            .arg("--version")
            .stdin(Stdio::null())
            .stderr(Stdio::null());
        let mut child = command.stdout(Stdio::piped()).spawn().ok()?;
        let output = BufReader::new(child.stdout.take()?.take(MAX_VERSION_BYTES));
        let mut lines = output.lines().map_while(Result::ok);
        let version = lines.find(|line| line.starts_with("perf version"));
        drop(lines);
        // The status is not needed, and there is none if our caller left SIGCHLD ignored.
        let _ = child.wait();
        (!version?.contains("ktally")).then_some(self)
    }

    /// Where it was found. Symbolic links are not resolved.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The command that runs it, without arguments.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.path);
        command.env(DEPTH_VARIABLE, depth().saturating_add(1).to_string());
        if self.is_guarded {
            super::trust::distrust_others(&mut command);
        }
        command
    }
}

fn depth() -> u32 {
    let text = env::var(DEPTH_VARIABLE).unwrap_or_default();
    text.parse().unwrap_or(0)
}
