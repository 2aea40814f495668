//! `-D`, for each kind of target.

use crate::support::process::eventually;
use crate::support::{Backend, GETPPID, Need, Process, Scope, Stat, Suite, Target};

pub fn register(suite: &mut Suite) {
    suite.in_scopes(
        &Scope::ALL,
        &[],
        the_command_starts_at_once_and_counts_after_the_delay,
    );
    suite.in_scopes(
        &Scope::ALL,
        &[],
        a_command_that_ends_within_the_delay_is_not_counted,
    );
    suite.on_both(&[Need::Root], an_attached_process_counts_after_the_delay);
    suite.on_both(&[Need::Root], an_attached_process_waits_for_enable);
}

fn wait_until_enabled(ktally: &Process) {
    assert!(
        eventually(|| ktally.stderr() == "Events disabled\nEvents enabled\n"),
        "{}",
        ktally.stderr()
    );
}

fn the_command_starts_at_once_and_counts_after_the_delay(target: &Target) {
    let mut running = target.calls().with("-D 50").workload("obey").start();
    wait_until_enabled(&running.process);
    running.process.run("calls 313");
    running.leave().assert_counts(&[313]);
}

fn a_command_that_ends_within_the_delay_is_not_counted(target: &Target) {
    for delay in ["3600000", "-1"] {
        let report = target
            .calls()
            .with(&format!("-e duration_time -D {delay}"))
            .run("calls 5 say ran");
        assert_eq!(
            (&*report.stdout, &*report.stderr),
            ("ran\n", "Events disabled\n")
        );
        assert_eq!(
            super::column(&report.text, 0),
            ["<not counted>"; 2],
            "{report}"
        );
    }
}

fn attach(backend: Backend, worker: &Process, delay: i32) -> crate::support::Running {
    Stat::new(&format!(
        "{} -e {GETPPID} -p {} -D {delay}",
        backend.flag(),
        worker.pid()
    ))
    .start()
}

fn an_attached_process_counts_after_the_delay(backend: Backend) {
    let mut worker = Process::worker("calls 1000");
    let running = attach(backend, &worker, 50);
    wait_until_enabled(&running.process);
    worker.run("calls 313");
    running.stop().assert_counts(&[313]);
}

fn an_attached_process_waits_for_enable(backend: Backend) {
    for delay in [-1, 3_600_000] {
        let mut worker = Process::worker("");
        let mut running = attach(backend, &worker, delay);
        worker.run("calls 1000");
        running.control("enable");
        worker.run("calls 313");
        running.stop().assert_counts(&[313]);
    }
}
