//! Runs of `stat`, and the proof that they counted.

use std::collections::HashMap;

use super::contest::Contender;
use super::role_command;
use crate::support::cgroup::Cgroup;
use crate::support::process::{self, Output};
use crate::support::{Process, csv};

/// A `stat` that counts until it is told to finish.
pub struct Counting {
    pub process: Process,
    command: Vec<String>,
}

impl Counting {
    /// Returns once the counters are running. The CSV goes to the file `output`.
    pub fn start(who: &Contender, options: &str, output: &str) -> Self {
        let command = who.command(&format!("-x, -o {output} {options} --"));
        let command = [command, process::workload("say ready hear")].concat();
        let mut process = Process::start(&command);
        if super::attempt(|| process.expect("ready")).is_err() {
            panic!("did not start: {}", process.stderr());
        }
        Self { process, command }
    }

    /// Ends the run; `output` then gives the CSV.
    pub fn finish(mut self, output: impl FnOnce() -> String) -> Counts {
        self.process.send("");
        let remarks = succeed(self.process).stderr;
        Counts {
            remarks,
            ..Counts::parse(&output(), &self.command)
        }
    }
}

/// The totals of a run, over all its intervals and CPUs.
#[derive(Default)]
pub struct Counts {
    /// By cgroup, which is empty where there is none, and by event.
    totals: HashMap<String, HashMap<String, f64>>,
    /// What the tool said on standard error.
    pub remarks: String,
}

impl Counts {
    pub fn parse(text: &str, command: &[String]) -> Self {
        let mut counts = Self::default();
        let rows = csv::rows(text, command).into_iter();
        for row in rows.filter(|row| row.value != "<not supported>") {
            let number = row.number();
            counts.add(row.cgroup, row.event, number);
        }
        counts
    }

    pub fn add(&mut self, cgroup: String, event: String, count: f64) {
        let events = self.totals.entry(cgroup).or_default();
        *events.entry(event).or_default() += count;
    }

    /// Zero if there is no such row.
    pub fn of(&self, cgroup: &str, event: &str) -> f64 {
        let events = self.totals.get(cgroup);
        *events.and_then(|events| events.get(event)).unwrap_or(&0.0)
    }

    pub fn row_with(&self, text: &str) -> &str {
        let found = self.totals.keys().find(|row| row.contains(text));
        found.unwrap_or_else(|| panic!("showed no row with {text}"))
    }

    pub fn assert_counted(&self, cgroup: &str, event: &str) {
        let count = self.of(cgroup, event);
        assert!(count > 0.0, "counted no {event} {}", self.remarks);
    }

    pub fn assert_cgroups(&self, least: usize) {
        let shown = self.totals.len();
        assert!(shown >= least, "showed {shown} of {least} cgroups");
    }
}

/// Waits for a process that must end well.
pub fn succeed(process: Process) -> Output {
    let output = process.finish_even_if_disturbed();
    let complaint = &output.stderr;
    assert!(output.status == 0, "ended with an error: {complaint}");
    output
}

/// What comes just before a timed run.
#[derive(Clone, Copy)]
pub enum LeadIn {
    Rest { milliseconds: u32 },
    SameCommand,
}

impl LeadIn {
    pub const NOTHING: Self = Self::Rest { milliseconds: 0 };
    /// Long enough for the kernel to finish what the last detach began.
    pub const REST: Self = Self::Rest { milliseconds: 250 };
}

/// The nanoseconds from a command's start to its end, and what it wrote. Running it in a watched
/// cgroup gives that cgroup something to count.
pub fn time(command: &[String], home: &Cgroup, lead_in: LeadIn) -> (f64, Output) {
    let stopwatch = role_command::command(&match lead_in {
        LeadIn::Rest { milliseconds } => format!("stopwatch {milliseconds}"),
        LeadIn::SameCommand => "stopwatch again".into(),
    });
    let stopwatch = [stopwatch, command.to_vec()].concat();
    let stopwatch = role_command::after(&format!("join {home}"), stopwatch);
    let mut output = succeed(Process::start(&stopwatch));
    let (written, nanoseconds) = output.stdout.trim_end().rsplit_once('\n').unwrap();
    let nanoseconds = nanoseconds.parse().unwrap();
    output.stdout.truncate(written.len());
    (nanoseconds, output)
}

/// Times a `stat` with these options and its command, and reads its CSV.
pub fn time_stat(who: &Contender, options: &str, home: &Cgroup, lead_in: LeadIn) -> (f64, Counts) {
    let command = who.command(&format!("-x, --log-fd 1 {options}"));
    let (nanoseconds, output) = time(&command, home, lead_in);
    (nanoseconds, Counts::parse(&output.stdout, &command))
}
