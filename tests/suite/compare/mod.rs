//! `ktally compare` finds known differences, and its exit status can gate a build.

mod baseline;
mod gate;
mod habits;
mod workflow;

use std::fs;
use std::process::Command;

use rustix::process::Signal;
use serde_json::Value;
use tempfile::TempDir;

use crate::support::process::{Output, eventually, ktally, workload};
use crate::support::retry::assert_roughly;
use crate::support::terminal::Terminal;
use crate::support::{GETPPID, Need, Process, Suite, machine};

pub fn register(suite: &mut Suite) {
    suite.test(&[Need::Root], exact_counts_give_exact_changes);
    suite.test(&[Need::Root], every_run_is_counted_on_a_single_cpu);
    suite.test(&[Need::Root], only_a_significant_excess_is_a_regression);
    suite.test(
        &[Need::Root],
        what_a_run_leaves_behind_is_not_charged_to_others,
    );
    suite.test(&[], an_orphan_disappears_while_its_command_runs);
    suite.test(&[Need::Root], it_works_without_privileges);
    suite.test(
        &[Need::Pmu, Need::Alone],
        one_percent_more_instructions_is_caught,
    );
    suite.test(&[], peak_memory_is_the_commands_own);
    suite.test(&[], runs_are_prepared_warmed_up_and_interleaved);
    suite.test(&[], failures_are_not_regressions);
    suite.test(&[], an_interrupt_reports_the_complete_rounds);
    suite.test(&[], sigterm_ends_it_while_the_progress_bar_is_blocked);
    suite.test(&[], names_stay_text_in_every_format);
    suite.test(&[], a_timeout_kills_the_whole_command);
    suite.test(&[], the_wait_for_a_cpu_is_reported);
    suite.test(&[Need::Bpf], wait_time_covers_the_children);
    baseline::register(suite);
    gate::register(suite);
    habits::register(suite);
    workflow::register(suite);
}

fn command(steps: &str) -> String {
    shlex::try_join(workload(steps).iter().map(String::as_str)).unwrap()
}

fn command_line(options: &str, commands: &[&str]) -> Vec<String> {
    let commands = commands.iter().map(|&command| command.to_owned());
    [ktally(&format!("compare {options}")), commands.collect()].concat()
}

fn compare(options: &str, commands: &[&str]) -> Output {
    Process::start(&command_line(options, commands)).finish()
}

/// Runs it in a directory, for the sake of short paths.
fn compare_in(directory: &TempDir, options: &str, commands: &[&str]) -> Output {
    let line = command_line(options, commands);
    let mut command = Command::new(&line[0]);
    Process::spawn(command.args(&line[1..]).current_dir(directory)).finish()
}

#[track_caller]
fn assert_refused(output: &Output, cause: &str) {
    assert_eq!((output.status, &*output.stdout), (2, ""), "{output:?}");
    assert!(output.stderr.contains(cause), "{output:?}");
}

pub fn compare_workloads(options: &str, [old, new]: [&str; 2]) -> Output {
    compare(
        &format!("-N --format json {options}"),
        &[&command(old), &command(new)],
    )
}

fn document(output: &Output) -> Value {
    serde_json::from_str(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"))
}

pub fn measurement(output: &Output, command: usize, name: &str) -> Value {
    let document = document(output);
    let mut all = document["commands"][command]["measurements"]
        .as_array()
        .unwrap()
        .iter();
    let found = all.find(|measurement| measurement["name"] == name);
    found
        .unwrap_or_else(|| panic!("no {name} in {output:?}"))
        .clone()
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

fn exact_counts_give_exact_changes() {
    let output = compare_workloads(
        &format!("-r 4 -e {GETPPID}"),
        ["calls 1000", "fork { calls 750 } wait"],
    );
    assert_eq!(output.status, 0, "{output:?}");
    let (old, new) = (
        measurement(&output, 0, GETPPID),
        measurement(&output, 1, GETPPID),
    );
    assert_eq!(
        old["values"],
        serde_json::json!([1000.0, 1000.0, 1000.0, 1000.0])
    );
    assert_eq!([number(&new["mean"]), number(&new["stddev"])], [750.0, 0.0]);
    assert_eq!(new["change"]["percent"], -25.0);
    assert_eq!(new["change"]["verdict"], "lower");
}

/// There the kernel switches straight from a parent to its child, and may swap their counters.
fn every_run_is_counted_on_a_single_cpu() {
    let options = format!("-N -r 8 --format json -e {GETPPID}");
    let line = command_line(&options, &[&command("calls 100")]);
    let pin = workload(&format!("pin {} command", machine::cpus()[0]));
    let output = Process::start(&[pin, line].concat()).finish();
    let calls = measurement(&output, 0, GETPPID);
    assert_eq!([&calls["min"], &calls["max"]], [100.0, 100.0], "{output:?}");
}

/// The first command leaves a process that makes its calls during the second. The warm-up keeps
/// that order; after it the commands only make their own calls.
fn what_a_run_leaves_behind_is_not_charged_to_others() {
    let directory = tempfile::tempdir().unwrap();
    let at = directory.path().display();
    let stray = command(&format!("await {at}/go calls 5000 signal {at}/done"));
    let leave = format!("mkfifo {at}/go {at}/done && {{ {stray} & }}");
    let meet = command(&format!("signal {at}/go await {at}/done"));
    // The stray is released by the second run of the second command, which is measured.
    let release = format!("mkdir {at}/warm || {{ mkdir {at}/met && {meet}; }}");
    let calls = command("calls 100");
    let output = compare(
        &format!("-r 3 --format json -e {GETPPID}"),
        &[&format!("{leave}; {calls}"), &format!("{release}; {calls}")],
    );
    for command in [0, 1] {
        let calls = measurement(&output, command, GETPPID);
        // The shell makes a few calls of its own.
        let range = number(&calls["min"])..number(&calls["max"]);
        assert!(range.start >= 100.0 && range.end < 110.0, "{output:?}");
    }
    let warning = document(&output)["warnings"][0].to_string();
    assert!(warning.contains("& }; ") && warning.contains("left a process running"));
}

fn an_orphan_disappears_while_its_command_runs() {
    let script = "p=$(sleep 0.01 & echo $!); while kill -0 $p; do sleep 0.01; done";
    let output = compare("-r 2 --format json", &[script]);
    assert!(!output.stdout.contains("left a process"), "{output:?}");
    assert_eq!(output.status, 0, "{output:?}");
}

fn only_a_significant_excess_is_a_regression() {
    for (limit, status) in [("9%", 1), ("10%", 0), ("11%", 0)] {
        let options = format!("-r 5 -w 0 --max-regression {GETPPID}={limit}");
        let output = compare_workloads(&options, ["calls 1000", "calls 1100"]);
        assert_eq!(output.status, status, "{output:?}");
        assert_eq!(output.stderr.contains("regression"), status == 1);
    }
}

fn it_works_without_privileges() {
    let output = compare_as_nobody(
        "--format json --max-regression page-faults=5%",
        &["true", "sh -c 'true; ls /; ls /; ls /'"],
    );
    // Some kernels refuse every event to such a user, even in user mode.
    if output.stderr.contains("perf_event_paranoid") {
        let paranoid = machine::read("/proc/sys/kernel/perf_event_paranoid");
        assert!(
            paranoid.parse::<i32>().unwrap() > 2 && output.status == 2,
            "{output:?}"
        );
        let output = compare_as_nobody("-r 2", &["true", "true"]);
        assert!(
            output.stdout.contains("no events were counted"),
            "{output:?}"
        );
    } else {
        assert_eq!(output.status, 1, "{output:?}");
    }
}

fn one_percent_more_instructions_is_caught() {
    // Without -r, a stray count leads to more runs, and not to an undecided limit.
    let options = "-m 8 -t 5m -w 0 -e instructions:u --max-regression instructions:u=0.5%";
    let old = "instructions 200000000";
    let risen = compare_workloads(options, [old, "instructions 202000000"]);
    assert_eq!(risen.status, 1, "{risen:?}");
    let percent = number(&measurement(&risen, 1, "instructions:u")["change"]["percent"]);
    // The workload's own start is some millions of instructions too.
    assert_roughly!((0.75..1.25).contains(&percent), "{percent}");
    assert_eq!(compare_workloads(options, [old, old]).status, 0);
}

fn peak_memory_is_the_commands_own() {
    // The larger one has run before each measured run of the smaller.
    let output = compare_workloads("-r 3", ["touch 8192", "touch 2048"]);
    let [old, new] =
        [0, 1].map(|command| number(&measurement(&output, command, "peak-memory")["mean"]));
    let pages = (old - new) / rustix::param::page_size() as f64;
    assert!((pages / 6144.0 - 1.0).abs() < 0.1, "{output:?}");
}

fn runs_are_prepared_warmed_up_and_interleaved() {
    let output = compare(
        "-r 6 -w 2 --show-output -p 'printf p'",
        &["printf a", "printf b"],
    );
    assert_eq!((output.status, output.stderr.len()), (0, 32), "{output:?}");
    let rounds: Vec<_> = output.stderr.as_bytes().chunks(4).collect();
    assert!(
        rounds
            .iter()
            .all(|&round| round == b"papb" || round == b"pbpa"),
        "{output:?}"
    );
    assert_eq!(
        rounds[2..]
            .iter()
            .filter(|&&round| round == b"papb")
            .count(),
        3
    );

    let budget = compare("-t 0s --format json", &["true", "true"]);
    assert_eq!(document(&budget)["runs"], 2);
}

fn failures_are_not_regressions() {
    for (options, second, cause) in [
        ("", "false", "'false' failed with status 1"),
        ("", "kill -9 $$", "status 137"),
        ("", "no-such-program", "cannot run 'no-such-program'"),
        ("", " ", "empty"),
        ("", "echo 'a", "quote"),
        ("-p 'exit 7'", "true", "status 7"),
        ("-e cylces", "true", "cylces"),
        ("--max-regression speed=5%", "true", "speed"),
        ("--max-regression wall=5", "true", "percentage"),
        ("--max-regression 1:999=5%", "true", "cannot count"),
        ("--export-json /no/such/file", "true", "/no/such/file"),
    ] {
        let output = compare(&format!("-r 2 {options}"), &["true", second]);
        assert_refused(&output, cause);
    }
    assert_eq!(compare("-r 2 -i", &["true", "exit 3"]).status, 0);
}

fn an_interrupt_reports_the_complete_rounds() {
    let directory = tempfile::tempdir().unwrap();
    let log = directory.path().join("log");
    let append = format!("echo >>{}", log.display());
    let process = Process::start(&command_line(
        "-t 1h -w 0 --format json",
        &[&append, &append],
    ));
    let runs = || fs::read(&log).map_or(0, |log| log.len());
    assert!(eventually(|| runs() > 6));
    process.signal(Signal::TERM);
    let output = process.finish();
    assert_eq!(output.status, 143, "{output:?}");
    let rounds = number(&document(&output)["runs"]) as usize;
    assert!(rounds >= 3 && 2 * rounds <= runs(), "{output:?}");
}

fn sigterm_ends_it_while_the_progress_bar_is_blocked() {
    let terminal = Terminal::open();
    let (program, name) = (&ktally("")[0], &terminal.path);
    let script = format!("TERM=xterm exec {program} compare -t 1h -w 0 true true 2>{name}");
    let process = Process::start(&["sh".into(), "-c".into(), script]);
    // The bar begins with the word "Warming" or "Measuring".
    assert!(process.read_until(&terminal.screen, b'g').ends_with(b"in"));
    terminal.stop_output();
    let is_writing = || {
        let call = machine::read(format!("/proc/{}/syscall", process.pid()));
        call.starts_with(&format!("{} 0x2 ", libc::SYS_write))
    };
    assert!(eventually(is_writing));
    process.signal(Signal::TERM);
    assert_eq!(process.finish().status, 143);
}

fn names_stay_text_in_every_format() {
    let directory = tempfile::tempdir().unwrap();
    let (json, markdown) = (directory.path().join("j"), directory.path().join("m"));
    let options = format!(
        "-r 2 -e 1:999 -n 'a`b\x1b' --export-json {} --export-markdown {}",
        json.display(),
        markdown.display()
    );
    let text = compare(&options, &["true", "true | true"]).stdout;
    for part in [
        r"Baseline: a`b\x1b",
        "Command 2: true | true",
        "not supported",
        "start of /bin/sh",
    ] {
        assert!(text.contains(part), "{text}");
    }
    let json: Value = serde_json::from_slice(&fs::read(json).unwrap()).unwrap();
    assert_eq!(json["commands"][0]["name"], r"a`b\x1b");
    let markdown = fs::read_to_string(markdown).unwrap();
    assert!(
        markdown.starts_with(r"**Baseline:** `` a`b\x1b ``"),
        "{markdown}"
    );
    let rows = markdown.lines().filter(|line| line.starts_with('|'));
    let bars: Vec<_> = rows.map(|row| row.matches('|').count()).collect();
    assert_eq!(bars, [[6; 7], [9; 7]].concat(), "{markdown}");
}

fn a_timeout_kills_the_whole_command() {
    let directory = tempfile::tempdir().unwrap();
    // The child inherits a lock, which is free again only once every holder has ended.
    let lock = fs::File::create(directory.path().join("lock")).unwrap();
    lock.lock().unwrap();
    let line = command_line("-r 2 -i --timeout 300ms", &["sleep 1000 & sleep 1000"]);
    let redirect = ["sh", "-c", r#"exec "$@" 5<&0 </dev/null"#, "sh"];
    let mut command = Command::new(redirect[0]);
    let output = command
        .args(&redirect[1..])
        .args(line)
        .stdin(lock)
        .output()
        .unwrap();
    drop(command);
    assert_eq!(output.status.code(), Some(2), "{output:?}");
    assert!(String::from_utf8_lossy(&output.stderr).contains("longer than --timeout"));
    let lock = fs::File::open(directory.path().join("lock")).unwrap();
    assert!(eventually(|| lock.try_lock().is_ok()));
    assert_eq!(compare("-r 2 --timeout 1h", &["true"]).status, 0);
}

/// Runs it as a user without privileges.
fn compare_as_nobody(options: &str, commands: &[&str]) -> Output {
    let line = command_line(options, commands);
    Process::start(&[workload("user 65534 0 command"), line].concat()).finish()
}

/// A process that keeps one CPU busy, and the step that joins it there.
fn rival() -> (Process, String) {
    let pin = format!("pin {}", machine::cpus()[0]);
    let mut rival = Process::start(&workload(&format!(
        "{pin} say ready spin-until /no/such/file"
    )));
    rival.expect("ready");
    (rival, pin)
}

fn wait_time_covers_the_children() {
    let (_rival, pin) = rival();
    let options = format!("-N -r 2 -w 0 --format json -e wait_time,{GETPPID}");
    let steps = format!("{pin} fork {{ spin 200 calls 10 }} wait");
    let output = compare(&options, &[&command(&steps)]);
    let values = |name| measurement(&output, 0, name)["values"].clone();
    for run in [0, 1] {
        let [waited, wall] = ["wait_time", "wall-time"].map(|name| number(&values(name)[run]));
        // Parent and child can wait at once, but never while the child spins.
        assert_roughly!(waited > 0.04 && waited < 2.0 * (wall - 0.1), "{output:?}");
        assert_eq!(values(GETPPID)[run], 10.0);
    }
    let mean = measurement(&output, 0, "wait_time")["mean"].clone();
    assert_eq!(
        document(&output)["commands"][0]["cpu_wait"],
        serde_json::json!({"mean": mean, "lower_bound": false})
    );
}

/// Beside a rival on its only CPU, a command waits for about as long as it runs, or longer.
fn the_wait_for_a_cpu_is_reported() {
    let (_rival, pin) = rival();
    let [alone, parent] = ["spin 100", "fork { spin 150 } wait"].map(|s| format!("{pin} {s}"));
    let output = compare_workloads("-r 2 -w 0", [&alone, &parent]);
    let wait = |command: usize| document(&output)["commands"][command]["cpu_wait"].clone();
    let mean = |name| number(&measurement(&output, 0, name)["mean"]);
    let waited = number(&wait(0)["mean"]);
    assert_roughly!(
        waited > 0.02 && waited < mean("wall-time") - 0.05,
        "{output:?}"
    );
    assert_eq!(
        [&wait(0)["lower_bound"], &wait(1)["lower_bound"]],
        [false, true]
    );
}
