//! Vendors' tables from an installed perf and from `ktally tables install`. The tables are made up,
//! and the only server is one on loopback.

mod install;
mod perf;

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use tempfile::TempDir;

use crate::support::process::{self, Output};
use crate::support::{Process, Suite};

pub fn register(suite: &mut Suite) {
    install::register(suite);
    perf::register(suite);
}

/// A made-up machine with a core PMU, and a user's directories. `PATH` is its `bin`.
struct Home {
    root: TempDir,
    cpu_id: &'static str,
}

impl Home {
    fn new(cpu_id: &'static str) -> Self {
        let root = tempfile::tempdir().unwrap();
        let home = Self { root, cpu_id };
        home.write("sys/bus/event_source/devices/cpu/type", "4");
        home.write(
            "sys/bus/event_source/devices/cpu/format/event",
            "config:0-15",
        );
        std::os::unix::fs::symlink("/sys/devices", home.path("sys/devices")).unwrap();
        fs::create_dir(home.path("bin")).unwrap();
        home
    }

    fn path(&self, below: &str) -> PathBuf {
        self.root.path().join(below)
    }

    fn write(&self, path: &str, contents: &str) {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    fn run(&self, arguments: &str) -> Output {
        self.run_as("ktally", arguments)
    }

    fn run_as(&self, name: &str, arguments: &str) -> Output {
        let words = process::ktally(arguments);
        let mut command = Command::new(fs::canonicalize(&words[0]).unwrap());
        command
            .arg0(name)
            .args(&words[1..])
            .env_clear()
            .current_dir(&self.root);
        command
            .env("HOME", self.root.path())
            .env("PATH", self.path("bin"));
        // Relative paths, which must be ignored.
        command.envs([("XDG_CACHE_HOME", "cache"), ("XDG_DATA_HOME", "data")]);
        command
            .env("KTALLY_SYSFS", self.path("sys"))
            .env("PERF_CPUID", self.cpu_id);
        Process::spawn(&mut command).finish()
    }

    /// Demands that `event` is handed to the kernel with this config.
    #[track_caller]
    fn assert_encodes(&self, event: &str, config: &str) {
        let output = self.run(&format!("stat -vv -e {event}:u /bin/sh -c :"));
        assert!(
            output.status == 0 && output.stderr.contains(config),
            "{output:?}"
        );
    }

    #[track_caller]
    fn assert_unknown(&self, event: &str) {
        let message = self.refusal(&format!("stat -e {event} /bin/sh -c :"));
        assert!(message.contains("unknown event"), "{message}");
    }

    /// The first line of the error.
    #[track_caller]
    fn refusal(&self, arguments: &str) -> String {
        let output = self.run(arguments);
        assert_ne!(output.status, 0, "{output:?}");
        output.stderr.lines().next().unwrap().to_owned()
    }
}
