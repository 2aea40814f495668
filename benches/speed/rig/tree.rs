//! Scratch cgroups and files that go away however the benchmark ends.

use std::io;
use std::ops::{Deref, Range};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use rustix::fs::{CWD, Mode, mkfifoat};

use super::{counting, role_command};
use crate::support::cgroup::Cgroup;
use crate::support::{Process, Scratch, process};

/// How many cgroups one workload visits; its command line must hold their names.
const VISITS_PER_PROCESS: usize = 2000;

/// A top-level cgroup and a temporary directory. They belong to a keeper process, out of reach of
/// the terminal's signals, which removes them when the pipe from the benchmark closes.
pub struct Tree {
    top: Cgroup,
    directory: PathBuf,
    keeper: Child,
}

impl Tree {
    pub fn new() -> Self {
        let command = role_command::command("keeper");
        let mut keeper = Command::new(&command[0]);
        keeper.args(&command[1..]).process_group(0);
        keeper.stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut keeper = keeper.spawn().expect("a keeper");
        let mut lines = io::BufRead::lines(io::BufReader::new(keeper.stdout.take().unwrap()));
        let mut line = || lines.next().expect("a scratch cgroup").unwrap();
        Self {
            top: Cgroup { name: line() },
            directory: line().into(),
            keeper,
        }
    }

    /// A tree with this many cgroups, in groups of a hundred as pods and slices would be.
    pub fn with(cgroups: usize) -> Self {
        let tree = Self::new();
        for number in 0..cgroups {
            std::fs::create_dir_all(tree.leaf(number).path()).expect("room for a cgroup");
        }
        tree
    }

    pub fn leaf(&self, number: usize) -> Cgroup {
        self.at(&format!("g{}/c{number}", number / 100))
    }

    /// The options of `stat` that watch every cgroup below the top.
    pub fn watch_all(&self) -> String {
        format!("-a --for-each-cgroup {}/.*", self.name)
    }

    /// Starts a process in each of these leaves, one after the other, that takes these steps.
    pub fn visit(&self, leaves: Range<usize>, steps: &str) {
        let visit = |number| format!("fork-into {} {{ {steps} }} wait", self.leaf(number));
        let visits: Vec<_> = leaves.map(visit).collect();
        for batch in visits.chunks(VISITS_PER_PROCESS) {
            counting::succeed(Process::start(&process::workload(&batch.join(" "))));
        }
    }

    pub fn file(&self, name: &str) -> String {
        self.directory.join(name).display().to_string()
    }

    pub fn fifo(&self, name: &str) -> String {
        let path = self.file(name);
        mkfifoat(CWD, &path, Mode::RUSR | Mode::WUSR).expect("a named pipe");
        path
    }
}

impl Deref for Tree {
    type Target = Cgroup;

    fn deref(&self) -> &Cgroup {
        &self.top
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        let _ = self.keeper.wait();
    }
}

/// The keeper's side.
pub fn keep() {
    let (top, directory) = (Scratch::new(), tempfile::tempdir().unwrap());
    println!("{}\n{}", top.name, directory.path().display());
    let _ = io::copy(&mut io::stdin(), &mut io::sink());
}
