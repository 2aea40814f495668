//! Signals, time limits and the exit status.

use std::fs::File;
use std::io::{Read, Write};
use std::time::Duration;

use rustix::fs::{CWD, Mode, OFlags};
use rustix::process::Signal;

use super::{column, hex_field, script, start_script, stat};
use crate::support::process::eventually;
use crate::support::{Backend, GETPPID, Need, Process, Stat, Suite};

pub fn register(suite: &mut Suite) {
    suite.on_both(
        &[Need::Root],
        a_signal_reaches_the_command_and_the_totals_are_printed,
    );
    suite.on_both(
        &[Need::Root],
        a_signal_ends_an_attached_run_but_not_the_process,
    );
    suite.on_both(&[Need::Root], an_attached_run_ends_with_its_tasks);
    suite.test(&[], sigint_works_though_inherited_as_ignored);
    suite.test(&[], sigterm_ends_a_run_whose_output_is_blocked);
    suite.test(&[], a_slow_reader_loses_nothing);
    suite.test(&[], nohup_is_respected);
    suite.test(&[], a_command_that_handles_the_signal_decides_the_status);
    suite.test(&[], the_status_is_the_commands_in_every_mode);
    suite.test(&[], a_command_killed_by_a_signal_is_named);
    suite.test(&[], a_timeout_terminates_the_command);
    suite.test(&[], the_command_outlives_the_last_interval);
}

const STOPS: [Signal; 3] = [Signal::INT, Signal::TERM, Signal::HUP];

fn a_signal_reaches_the_command_and_the_totals_are_printed(backend: Backend) {
    for signal in stops() {
        let mut running = Stat::calls(backend).workload("obey").start();
        running.process.run("calls 313");
        running.process.signal(signal);
        let report = running.finish();
        assert_eq!(
            (report.status, report.sum(GETPPID, "")),
            (128 + signal.as_raw(), 313.0),
            "{report}"
        );
    }
}

/// Without SIGHUP if the suite itself runs under `nohup`.
fn stops() -> impl Iterator<Item = Signal> {
    let status = crate::support::machine::read("/proc/self/status");
    let ignored = hex_field(&status, "SigIgn:");
    STOPS
        .into_iter()
        .filter(move |&signal| signal != Signal::HUP || ignored & 1 == 0)
}

fn a_signal_ends_an_attached_run_but_not_the_process(backend: Backend) {
    let mut worker = Process::worker("");
    for signal in stops() {
        let running = Stat::calls(backend)
            .with(&format!("-p {}", worker.pid()))
            .start();
        worker.run("calls 313");
        running.process.signal(signal);
        let report = running.finish();
        assert_eq!(report.status, 128 + signal.as_raw(), "{report}");
        report.assert_counts(&[313]);
    }
}

fn an_attached_run_ends_with_its_tasks(backend: Backend) {
    for option in ["-p", "-t"] {
        let mut workers = [Process::worker(""), Process::worker("")];
        let ids = format!("{option} {},{}", workers[0].pid(), workers[1].pid());
        let mut running = Stat::calls(backend).with(&ids).start();
        workers[1].send("calls 300 exit 0");
        running.control("ping");
        workers[0].send("calls 13 exit 0");
        running.finish().succeeded().assert_counts(&[313]);
    }
}

/// Starts ktally with these signals ignored, on a shell that says "ready" and then reads a line.
fn ignoring(signals: &str, shell_prelude: &str) -> (Process, tempfile::TempDir) {
    let command = format!("sh -c '{shell_prelude} echo ready; read line'");
    let mut started = start_script(&format!(
        "trap '' {signals}; exec $K stat -x, -e cs:u {command}"
    ));
    started.0.expect("ready");
    started
}

fn sigint_works_though_inherited_as_ignored() {
    let (ktally, _dir) = ignoring("INT", "");
    ktally.signal(Signal::INT);
    let output = ktally.finish();
    assert!(
        output.status == 130 && output.stderr.contains("0,,cs:u,"),
        "{output:?}"
    );
}

/// Starts ktally with its counts and messages going to a full FIFO, and gives the reading end.
fn with_full_output(arguments: &str) -> (Process, File, tempfile::TempDir) {
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("fifo");
    rustix::fs::mkfifoat(CWD, &path, Mode::RWXU).unwrap();
    let fifo = rustix::fs::open(
        &path,
        OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC,
        Mode::empty(),
    );
    let mut fifo = File::from(fifo.unwrap());
    while fifo.write(&[b'\n'; 4096]).is_ok() {}
    let script = format!("exec $K stat -x, -e cs:u {arguments} 2>{}", path.display());
    (start_script(&script).0, fifo, dir)
}

fn sigterm_ends_a_run_whose_output_is_blocked() {
    // It blocks before the signal comes, or only on the totals that the signal brings about.
    let runs = ["-I 1", ""]
        .map(|options| with_full_output(&format!("{options} $W sleep 20 say ready hear")));
    let runs = runs.map(|(mut ktally, fifo, dir)| {
        ktally.expect("ready");
        ktally.signal(Signal::TERM);
        (ktally, fifo, dir)
    });
    for (ktally, _fifo, _dir) in runs {
        assert_eq!(ktally.finish().status, 143);
    }
}

fn a_slow_reader_loses_nothing() {
    let (mut ktally, mut fifo, _dir) = with_full_output("$W say ready");
    ktally.expect("ready");
    std::thread::sleep(Duration::from_millis(1500));
    let mut text = Vec::new();
    assert!(eventually(|| {
        let _ = fifo.read_to_end(&mut text);
        String::from_utf8_lossy(&text).contains(",cs:u,")
    }));
    assert_eq!(ktally.finish().status, 0);
}

fn nohup_is_respected() {
    let (mut ktally, _dir) = ignoring("HUP", "kill -HUP $$;");
    ktally.signal(Signal::HUP);
    ktally.send("go on");
    assert_eq!(ktally.finish().status, 0);
}

fn a_command_that_handles_the_signal_decides_the_status() {
    // Not `read`: a shell that gets the signal just before that system call sleeps on.
    let command = r#"sh -c 'trap "exit 9" TERM; echo ready; while :; do sleep 0.01; done'"#;
    let (mut ktally, _dir) = start_script(&format!("exec $K stat -x, -e cs:u {command}"));
    ktally.expect("ready");
    ktally.signal(Signal::TERM);
    let output = ktally.finish();
    assert!(
        output.status == 9 && output.stderr.starts_with("0,,cs:u,"),
        "{output:?}"
    );
}

fn the_status_is_the_commands_in_every_mode() {
    for options in [
        "",
        "-I 1000",
        "--timeout 3600000",
        "-r 2",
        "-D 1",
        "-n",
        "--quiet",
        "-j",
        "-I 1 --interval-count 1",
    ] {
        assert_eq!(
            stat(&format!("{options} sh -c 'exit 42'")).status,
            42,
            "{options}"
        );
    }
    assert_eq!(script("trap '' CHLD; exec $K stat $W exit 42").status, 42);
}

fn a_command_killed_by_a_signal_is_named() {
    let output = stat("-x, -e cs:u sh -c 'kill -KILL $$'");
    assert!(
        output.status == 137 && output.stderr.starts_with("sh: Killed\n0,,cs:u,"),
        "{output:?}"
    );
}

fn a_timeout_terminates_the_command() {
    let output = stat("-x, -e duration_time,cs:u --timeout 100 --log-fd 1 sleep 3600");
    assert_eq!(
        (output.status, &*output.stderr),
        (143, "sleep: Terminated\n")
    );
    assert!(
        column(&output.stdout, 0)[0].parse::<f64>().unwrap() >= 100e6,
        "{output:?}"
    );
}

fn the_command_outlives_the_last_interval() {
    let (mut ktally, _dir) =
        start_script("exec $K stat -x, -e cs -I 1 --interval-count 3 --log-fd 1 $W hear say done");
    for _ in 0..3 {
        assert!(ktally.line().contains(",cs"));
    }
    ktally.send("");
    let output = ktally.finish();
    assert_eq!((output.status, &*output.stdout), (0, "done\n"));
}
