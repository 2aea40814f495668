//! `ktally stat` behaves as scripts written for `perf stat` expect.

mod callers;
mod control;
mod defaults;
mod delay;
mod differential;
mod errors;
mod link;
mod output;
mod perf_7;
mod repeats;
mod signals;
mod tool_events;
mod workload;

use std::process::Command;

use crate::support::csv::fields;
use crate::support::process::{Output, ktally, workload};
use crate::support::{Process, Suite};

pub fn register(suite: &mut Suite) {
    callers::register(suite);
    control::register(suite);
    defaults::register(suite);
    delay::register(suite);
    differential::register(suite);
    errors::register(suite);
    link::register(suite);
    output::register(suite);
    perf_7::register(suite);
    repeats::register(suite);
    signals::register(suite);
    tool_events::register(suite);
    workload::register(suite);
}

/// Runs `ktally stat` with nothing added to its arguments.
fn stat(arguments: &str) -> Output {
    Process::start(&ktally(&format!("stat {arguments}"))).finish()
}

/// Starts a shell script in an empty directory. `$K` is ktally, and `$W STEPS` a workload.
fn start_script(text: &str) -> (Process, tempfile::TempDir) {
    let dir = tempfile::tempdir().unwrap();
    let program = std::path::absolute(&ktally("")[0]).unwrap();
    let mut shell = Command::new("sh");
    shell
        .args(["-c", text])
        .current_dir(&dir)
        .env("LC_ALL", "C");
    shell.env("K", program).env("W", workload("").join(" "));
    (Process::spawn(&mut shell), dir)
}

fn script(text: &str) -> Output {
    let (shell, _dir) = start_script(text);
    shell.finish()
}

/// The fields of each CSV line.
fn table(text: &str) -> Vec<Vec<String>> {
    let lines = text
        .lines()
        .filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.map(fields).collect()
}

fn column(text: &str, index: usize) -> Vec<String> {
    table(text)
        .into_iter()
        .map(|mut row| row.swap_remove(index))
        .collect()
}

/// A set of signals or capabilities in the text of `/proc/PID/status`.
fn hex_field(status: &str, key: &str) -> u64 {
    let value = status
        .lines()
        .find_map(|line| line.strip_prefix(key))
        .expect(status);
    u64::from_str_radix(value.trim(), 16).unwrap()
}
