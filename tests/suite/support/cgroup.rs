//! Cgroups that belong to one test.

use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::{fmt, fs};

use rustix::process::{Pid, Signal, kill_process};

use super::machine;
use super::process::eventually;

static V1: LazyLock<Option<PathBuf>> =
    LazyLock::new(|| machine::mounts("cgroup", Some("perf_event")).pop());
static V2: LazyLock<Option<PathBuf>> = LazyLock::new(|| machine::mounts("cgroup2", None).pop());

/// The mount point of the hierarchy that ktally counts by.
pub fn hierarchy() -> Option<&'static Path> {
    V1.as_deref().or(V2.as_deref())
}

pub fn is_v1() -> bool {
    V1.is_some()
}

/// A cgroup that may or may not exist. It displays as its directory, which is what steps take.
#[derive(Clone, Debug)]
pub struct Cgroup {
    /// The path below the mount point, which is what ktally takes and prints.
    pub name: String,
}

impl Cgroup {
    pub fn path(&self) -> PathBuf {
        hierarchy().expect("a cgroup hierarchy").join(&self.name)
    }

    /// Names a descendant without making it.
    pub fn at(&self, below: &str) -> Self {
        let name = format!("{}/{below}", self.name);
        Self { name }
    }

    /// Makes a descendant, and the cgroups that lead to it.
    pub fn child(&self, below: &str) -> Self {
        let child = self.at(below);
        fs::create_dir_all(child.path()).unwrap_or_else(|e| panic!("make {child}: {e}"));
        child
    }

    /// The CPU time in the scheduler's books, on version 2.
    pub fn cpu_ms(&self) -> f64 {
        let stat = machine::read(self.path().join("cpu.stat"));
        machine::values(&stat, "usage_usec").next().unwrap() as f64 / 1e3
    }

    /// Moves a process here.
    pub fn admit(&self, pid: u32) {
        machine::write(self.path().join("cgroup.procs"), pid);
    }
}

impl fmt::Display for Cgroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.path().display().fmt(f)
    }
}

/// A uniquely named top-level cgroup. Dropping it kills what runs inside and removes the subtree.
#[derive(Debug)]
pub struct Scratch(Cgroup);

impl Scratch {
    pub fn new() -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let (pid, serial) = (std::process::id(), NEXT.fetch_add(1, Ordering::Relaxed));
        let name = format!("ktally-test-{pid}-{serial:04}");
        let top = Cgroup { name };
        fs::create_dir(top.path()).unwrap_or_else(|e| panic!("make {top}: {e}"));
        Self(top)
    }
}

impl Deref for Scratch {
    type Target = Cgroup;

    fn deref(&self) -> &Cgroup {
        &self.0
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let removed = eventually(|| clear(&self.path()));
        assert!(removed || std::thread::panicking(), "{} stays", self.0);
    }
}

/// Gives tasks a new set of cgroups in the kernel, and leaves them in their cgroup of ktally's
/// hierarchy. For guests.
#[derive(Debug)]
pub struct Shuffler {
    /// Under version 1, cgroups of the `pids` hierarchy. Else the cgroup whose controllers change.
    directories: Vec<PathBuf>,
    turn: usize,
}

impl Shuffler {
    /// `top` must hold no task itself.
    pub fn new(top: &Cgroup) -> Self {
        assert!(machine::is_guest());
        let directories = match machine::mounts("cgroup", Some("pids")).pop() {
            Some(pids) => Vec::from_iter((0..3).map(|n| pids.join(format!("{}-{n}", top.name)))),
            None => vec![top.path()],
        };
        (directories.iter()).for_each(|dir| fs::create_dir_all(dir).unwrap());
        Self {
            directories,
            turn: 0,
        }
    }

    pub fn shuffle(&mut self, pid: u32) {
        self.turn += 1;
        let directory = &self.directories[self.turn % self.directories.len()];
        if is_v1() {
            return machine::write(directory.join("cgroup.procs"), pid);
        }
        // Where the root has enabled no controller there is none to switch, and that must stay so.
        if machine::read(directory.join("cgroup.controllers")).contains("pids") {
            let change = ["-pids", "+pids"][self.turn % 2];
            machine::write(directory.join("cgroup.subtree_control"), change);
        }
    }
}

impl Drop for Shuffler {
    fn drop(&mut self) {
        for directory in self.directories.iter().filter(|_| is_v1()) {
            eventually(|| clear(directory));
        }
    }
}

/// One attempt to remove a subtree; killed tasks need a moment to leave it.
fn clear(dir: &Path) -> bool {
    let members = fs::read_to_string(dir.join("cgroup.procs")).unwrap_or_default();
    for pid in members
        .lines()
        .filter_map(|pid| Pid::from_raw(pid.parse().ok()?))
    {
        let _ = kill_process(pid, Signal::KILL);
    }
    for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            clear(&entry.path());
        }
    }
    fs::remove_dir(dir).is_ok() || !dir.exists()
}
