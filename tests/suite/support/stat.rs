//! Runs `ktally stat` and reads its counts.

use std::fmt;
use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::fs::{CWD, Mode, mkfifoat};
use rustix::process::Signal;
use tempfile::TempDir;

use super::Backend;
use super::cgroup::Cgroup;
use super::csv::{self, Row};
use super::process::{Process, ktally, words, workload};

/// The event that counts a workload's `calls`.
pub const GETPPID: &str = "syscalls:sys_enter_getppid";

/// A run that has yet to start. It writes CSV, unless its options hold `-j`.
#[derive(Debug, Default)]
pub struct Stat {
    options: Vec<String>,
    launcher: Vec<String>,
    entry: String,
    command: Vec<String>,
}

impl Stat {
    /// Takes options as a shell would split them; each flag is a word of its own.
    pub fn new(options: &str) -> Self {
        Self::default().with(options)
    }

    /// Counts `calls` on one back end.
    pub fn calls(backend: Backend) -> Self {
        Self::new(&format!("{} -e {GETPPID}", backend.flag()))
    }

    pub fn with(mut self, options: &str) -> Self {
        self.options.extend(words(options));
        self
    }

    pub fn cgroups(self, cgroups: &[&Cgroup]) -> Self {
        let names: Vec<_> = cgroups.iter().map(|c| c.name.as_str()).collect();
        self.with(&format!("-a --for-each-cgroup '{}'", names.join(",")))
    }

    /// Gives ktally a workload to run.
    pub fn workload(mut self, steps: &str) -> Self {
        let steps = format!("{} {steps}", self.entry);
        self.command = [vec!["--".into()], workload(&steps)].concat();
        self
    }

    /// Puts these steps before those of the workload.
    pub(super) fn entering(mut self, steps: &str) -> Self {
        self.entry = steps.into();
        self
    }

    /// Takes these steps in ktally's own process before it becomes ktally.
    pub fn after(mut self, steps: &str) -> Self {
        self.launcher = workload(&format!("{steps} command"));
        self
    }

    /// Sets variables, given as `NAME=VALUE` words, in ktally's environment.
    pub fn with_variables(mut self, variables: &str) -> Self {
        self.launcher = words(&format!("env {variables}"));
        self
    }

    /// Runs a workload, and demands success.
    #[track_caller]
    pub fn run(self, steps: &str) -> Report {
        self.workload(steps).outcome().succeeded()
    }

    /// Runs to the end, whatever the exit status.
    #[track_caller]
    pub fn outcome(self) -> Report {
        self.spawn(shared_dir(), None).finish()
    }

    /// Starts in the background, and returns once the counters are open.
    #[track_caller]
    pub fn start(self) -> Running {
        let dir = shared_dir();
        let control = (fifo(&dir.path().join("ctl")), fifo(&dir.path().join("ack")));
        let option = format!("--control fifo:{0}/ctl,{0}/ack", dir.path().display());
        let mut running = self.with(&option).spawn(dir, Some(control));
        running.control("ping");
        running
    }

    fn spawn(self, dir: TempDir, control: Option<(File, File)>) -> Running {
        let is_json = self.options.iter().any(|word| word == "-j");
        let format = if is_json { "" } else { "-x," };
        let stat = ktally(&format!("stat {format} -o {}/counts", dir.path().display()));
        let line = [self.launcher, stat, self.options.clone(), self.command].concat();
        Running {
            process: Process::start(&line),
            options: self.options,
            is_json,
            dir,
            control,
        }
    }
}

/// A temporary directory that ktally can use as any user.
fn shared_dir() -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    fs::set_permissions(&dir, Permissions::from_mode(0o733)).unwrap();
    dir
}

fn fifo(path: &Path) -> File {
    mkfifoat(CWD, path, Mode::empty()).unwrap();
    fs::set_permissions(path, Permissions::from_mode(0o666)).unwrap();
    File::options().read(true).write(true).open(path).unwrap()
}

/// A run in the background. Its workload shares the process's standard input and output.
#[derive(Debug)]
pub struct Running {
    pub process: Process,
    options: Vec<String>,
    is_json: bool,
    dir: TempDir,
    control: Option<(File, File)>,
}

impl Running {
    /// Sends a control command and waits until it has taken effect.
    #[track_caller]
    pub fn control(&mut self, command: &str) {
        let (commands, acks) = self.control.as_mut().unwrap();
        commands
            .write_all(format!("{command}\n").as_bytes())
            .unwrap();
        assert_eq!(self.process.read_until(acks, 0), b"ack\n");
    }

    /// The counts that have been written so far.
    pub fn written(&self) -> String {
        fs::read_to_string(self.dir.path().join("counts")).unwrap_or_default()
    }

    /// Ends a run that has no workload, as Ctrl-C would.
    #[track_caller]
    pub fn stop(self) -> Report {
        self.process.signal(Signal::INT);
        let report = self.finish();
        assert!(matches!(report.status, 0 | 130), "{report}");
        report
    }

    /// Ends a run whose workload obeys, and demands success.
    #[track_caller]
    pub fn leave(mut self) -> Report {
        self.process.send("leave");
        self.finish().succeeded()
    }

    /// Waits for the run to end by itself.
    #[track_caller]
    pub fn finish(self) -> Report {
        let output = self.process.finish();
        let bytes = fs::read(self.dir.path().join("counts")).unwrap_or_default();
        let text = String::from_utf8(bytes).unwrap_or_else(|e| panic!("the counts: {e}"));
        Report {
            status: output.status,
            rows: csv::rows(if self.is_json { "" } else { &text }, &self.options),
            text,
            stdout: output.stdout,
            stderr: output.stderr,
            options: self.options,
        }
    }
}

/// A finished run. It displays as all that is needed to understand a failure.
#[derive(Debug)]
pub struct Report {
    pub status: i32,
    pub rows: Vec<Row>,
    /// The counts as they were written.
    pub text: String,
    pub stdout: String,
    /// The messages, without the counts.
    pub stderr: String,
    options: Vec<String>,
}

impl Report {
    #[track_caller]
    pub fn succeeded(self) -> Self {
        assert_eq!(self.status, 0, "{self}");
        self
    }

    /// The sum of an event's rows for a cgroup name, which is empty where there are no cgroups.
    #[track_caller]
    pub fn sum(&self, event: &str, cgroup: &str) -> f64 {
        let wanted = |row: &&Row| row.event == event && row.cgroup == cgroup;
        let values = self.rows.iter().filter(wanted).map(Row::number);
        let sum = values.reduce(|a, b| a + b);
        sum.unwrap_or_else(|| panic!("no row for {event} in '{cgroup}'\n{self}"))
    }

    #[track_caller]
    pub fn counts(&self) -> Vec<u64> {
        self.rows.iter().map(|row| row.number() as u64).collect()
    }

    /// Demands exactly these counts, row by row, and no complaint.
    #[track_caller]
    pub fn assert_counts(&self, expected: &[u64]) {
        assert_eq!(self.counts(), expected, "{self}");
        self.assert_quiet();
    }

    /// Demands a failure with one message that holds each of these phrases, and no counts.
    #[track_caller]
    pub fn assert_refused(&self, phrases: &[&str]) {
        assert!(self.status != 0 && self.rows.is_empty(), "{self}");
        let messages = self.stderr.lines().filter(|line| !line.starts_with(' '));
        assert_eq!(messages.count(), 1, "{self}");
        self.assert_says(phrases);
    }

    #[track_caller]
    pub fn assert_says(&self, phrases: &[&str]) {
        for phrase in phrases {
            assert!(self.stderr.contains(phrase), "no word of {phrase}: {self}");
        }
    }

    /// Demands that nothing but the turning on and off of events was mentioned.
    #[track_caller]
    pub fn assert_quiet(&self) {
        let is_routine = |line| matches!(line, "Events enabled" | "Events disabled");
        assert!(self.stderr.lines().all(is_routine), "{self}");
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let options = self.options.join(" ");
        writeln!(f, "ktally stat {options} ended with {}", self.status)?;
        for text in [&self.stdout, &self.stderr, &self.text] {
            let lines = text.lines().filter(|line| !line.is_empty());
            lines
                .take(60)
                .try_for_each(|line| writeln!(f, "  {line}"))?;
        }
        Ok(())
    }
}
