//! Users other than root.

use crate::support::machine::Setting;
use crate::support::{Need, Process, Report, Scratch, Stat, Suite};

pub fn register(suite: &mut Suite) {
    let needs = &[Need::Cgroups, Need::Bpf, Need::Guest, Need::Alone];
    suite.test(needs, any_user_counts_a_command_in_user_mode);
    suite.test(needs, any_user_is_told_what_more_needs);
    suite.test(needs, paranoid_three_counts_or_names_the_setting);
    suite.test(needs, two_capabilities_are_enough_for_cgroups);
    suite.test(needs, two_capabilities_are_enough_for_a_command);
    suite.test(needs, a_cgroup_that_may_not_be_listed_stops_nothing);
}

pub const NOBODY: &str = "user 65534 0";
/// A user with `CAP_PERFMON` (bit 38) and `CAP_BPF` (bit 39).
pub const CAPABLE: &str = "unlimit-memlock user 65534 c000000000";

pub fn paranoid(level: u8) -> Setting {
    Setting::change("/proc/sys/kernel/perf_event_paranoid", level)
}

const TOUCH: &str = "touch 3000 fork { touch 2000 } wait";

/// Tracepoints are closed to users, so these tests count faults; starting causes some more.
#[track_caller]
fn assert_touches(report: &Report, event: &str) {
    assert!(
        (5000.0..5600.0).contains(&report.sum(event, "")),
        "{report}"
    );
    report.assert_quiet();
}

fn any_user_counts_a_command_in_user_mode() {
    let _level = paranoid(2);
    assert_touches(&Stat::new("-e faults").after(NOBODY).run(TOUCH), "faults:u");
}

fn any_user_is_told_what_more_needs() {
    let (_level, top) = (paranoid(2), Scratch::new());
    let attempt = |options: &str| Stat::new(options).after(NOBODY).workload("").outcome();
    attempt("-e faults -a").assert_refused(&["CAP_PERFMON"]);
    attempt("-e faults:k").assert_refused(&["perf_event_paranoid"]);
    attempt("-e faults --bpf-counters").assert_refused(&["CAP_BPF"]);
    attempt(&format!("-e faults --for-each-cgroup {}", top.name)).assert_refused(&["CAP_PERFMON"]);
}

/// Debian's kernels refuse everything at level 3, even with `CAP_PERFMON`; others take it for 2.
fn paranoid_three_counts_or_names_the_setting() {
    let _level = paranoid(3);
    for (user, backend) in [(NOBODY, ""), (CAPABLE, "--bpf-counters")] {
        let report = Stat::new("-e faults:u")
            .with(backend)
            .after(user)
            .workload(TOUCH)
            .outcome();
        match report.status {
            0 => assert_touches(&report, "faults:u"),
            _ => report.assert_refused(&["perf_event_paranoid"]),
        }
    }
}

fn two_capabilities_are_enough_for_cgroups() {
    let (_level, top) = (paranoid(2), Scratch::new());
    let mut worker = Process::worker(&format!("join {}", *top));
    worker.wait_until_asleep();
    let before = worker.minor_faults();
    let stat = Stat::new("--bpf-counters -e minor-faults").cgroups(&[&top]);
    let stat = stat.after(CAPABLE).start();
    worker.run("touch 5000");
    worker.wait_until_asleep();
    stat.stop().assert_counts(&[worker.minor_faults() - before]);
}

fn two_capabilities_are_enough_for_a_command() {
    let _level = paranoid(2);
    assert_touches(
        &Stat::new("--bpf-counters -e faults")
            .after(CAPABLE)
            .run(TOUCH),
        "faults",
    );
}

fn a_cgroup_that_may_not_be_listed_stops_nothing() {
    use std::os::unix::fs::PermissionsExt;
    let (_level, top) = (paranoid(2), Scratch::new());
    let (locked, inner) = (top.child("locked"), top.child("locked/inner"));
    std::fs::set_permissions(locked.path(), PermissionsExt::from_mode(0o700)).unwrap();
    let mut worker = Process::worker(&format!("join {inner}"));
    worker.wait_until_asleep();
    let before = worker.minor_faults();
    let options = format!(
        "--bpf-counters -e minor-faults --for-each-cgroup ^{}/",
        top.name
    );
    let stat = Stat::new(&options).after(CAPABLE).start();
    worker.run("touch 5000");
    worker.wait_until_asleep();
    let report = stat.stop();
    assert_eq!(
        report.counts(),
        [worker.minor_faults() - before],
        "{report}"
    );
    report.assert_says(&["1 cgroups cannot be listed"]);
}
