//! Counting that is delayed, paused or repeated.

use std::time::Instant;

use crate::support::process::eventually;
use crate::support::{GETPPID, Process, Report, Scope, Suite, Target};

pub fn register(suite: &mut Suite) {
    let followed = &[Scope::Command, Scope::Cgroup];
    suite.in_scopes(followed, &[], calls_before_the_delay_ends_are_left_out);
    suite.in_scopes(
        &[Scope::Command],
        &[],
        a_child_forked_during_the_delay_is_counted,
    );
    suite.in_scopes(
        &Scope::ALL,
        &[],
        a_run_that_starts_disabled_counts_once_enabled,
    );
    suite.in_scopes(&[Scope::Cgroup], &[], intervals_add_up_to_what_was_enabled);
    suite.in_scopes(followed, &[], a_pause_leaves_out_just_its_own_calls);
    suite.in_scopes(&[Scope::Cpus], &[], a_pause_does_not_touch_another_run);
    suite.in_scopes(&Scope::ALL, &[], each_repeat_counts_from_zero);
}

/// Takes the `early` steps during a delay and the `late` ones after it.
fn across_a_delay(target: &Target, early: &str, late: &str) -> Report {
    // On a slow machine the delay may end too soon; that is noticed, and a longer one is tried.
    for delay_ms in [300, 1500, 7500, 30_000] {
        let start = Instant::now();
        let options = format!("-e duration_time -D {delay_ms}");
        let mut stat = target.calls().with(&options).workload("obey").start();
        stat.process.run(early);
        stat.control("ping");
        if stat.process.stderr().contains("Events enabled") {
            continue;
        }
        assert!(eventually(|| stat
            .process
            .stderr()
            .contains("Events enabled")));
        stat.process.run(late);
        let mut report = stat.leave();
        assert_eq!(report.stderr, "Events disabled\nEvents enabled\n");
        let elapsed_ms = report.rows.pop().unwrap().number() / 1e6;
        let at_most = start.elapsed().as_secs_f64() * 1e3 - f64::from(delay_ms);
        assert!(elapsed_ms > 0.0 && elapsed_ms <= at_most, "{report}");
        return report;
    }
    panic!("no delay was long enough for the early steps");
}

fn calls_before_the_delay_ends_are_left_out(target: &Target) {
    across_a_delay(target, "calls 1000", "calls 10000").assert_counts(&[10_000]);
}

fn a_child_forked_during_the_delay_is_counted(target: &Target) {
    let dir = tempfile::tempdir().unwrap();
    let go = dir.path().join("go").display().to_string();
    Process::worker(&format!("mkfifo {go}"));
    let early = format!("calls 1000 fork {{ await {go} calls 10000 }}");
    across_a_delay(target, &early, &format!("signal {go} wait")).assert_counts(&[10_000]);
}

fn enable_for_a_while(target: &Target, options: &str) -> Report {
    let mut stat = target
        .calls()
        .with("-D -1")
        .with(options)
        .workload("obey")
        .start();
    stat.process.run("calls 1000");
    stat.control("enable");
    stat.process.run("repeat 10 { calls 1000 sleep 5 }");
    stat.control("disable");
    stat.process.run("calls 500");
    stat.leave()
}

fn a_run_that_starts_disabled_counts_once_enabled(target: &Target) {
    enable_for_a_while(target, "").assert_counts(&[10_000]);
}

fn intervals_add_up_to_what_was_enabled(target: &Target) {
    let report = enable_for_a_while(target, "-I 20");
    assert!(report.rows.len() > 1, "{report}");
    assert_eq!(
        report.sum(GETPPID, &report.rows[0].cgroup),
        10_000.0,
        "{report}"
    );
}

fn a_pause_leaves_out_just_its_own_calls(target: &Target) {
    let mut stat = target.calls().workload("obey").start();
    stat.process.run("calls 1000");
    stat.control("disable");
    stat.process.run("calls 10000");
    stat.control("enable");
    stat.process.run("calls 500");
    stat.leave().assert_counts(&[1500]);
}

fn a_pause_does_not_touch_another_run(target: &Target) {
    let (mut paused, other) = (target.calls().start(), target.calls().start());
    let mut worker = Process::worker(&format!("{} calls 1000", target.entry));
    paused.control("disable");
    worker.run("calls 8000");
    paused.stop().assert_counts(&[1000]);
    worker.run("calls 1000");
    other.stop().assert_counts(&[10_000]);
}

fn each_repeat_counts_from_zero(target: &Target) {
    let report = target.calls().with("-r 3").run("calls 10000");
    report.assert_counts(&[10_000]);
    assert!(report.text.contains(",0.00%,"), "the runs differ: {report}");
}
