//! Many events, groups, filters and modifiers.

use crate::support::{Backend, GETPPID, Need, Scope, Scratch, Stat, Suite, Target};

const WRITE: &str = "syscalls:sys_enter_write";

pub fn register(suite: &mut Suite) {
    let followed = &[Scope::Command, Scope::Cgroup];
    suite.in_scopes(
        followed,
        &[],
        seventy_filters_on_one_tracepoint_each_count_their_own,
    );
    suite.in_scopes(followed, &[], a_group_counts_beside_a_filtered_event);
    suite.in_scopes(
        &[Scope::Command],
        &[],
        seventeen_distinct_events_count_and_so_does_the_next_run,
    );
    suite.in_scopes(
        &[Scope::Command],
        &[],
        all_user_leaves_the_kernels_events_out,
    );
    suite.in_scopes(
        &[Scope::Cgroup],
        &[],
        missing_and_tool_events_stop_no_others,
    );
    suite.on_both(&[Need::Cgroups], one_event_twice_counts_in_two_cgroups);
}

fn seventy_filters_on_one_tracepoint_each_count_their_own(target: &Target) {
    let (mut stat, mut steps) = (target.stat(""), String::new());
    let counts: Vec<u64> = (0..70).map(|n| 1 + n % 7 + n / 7).collect();
    for (index, count) in counts.iter().enumerate() {
        let size = 1000 + index;
        stat = stat.with(&format!("-e {WRITE} --filter count=={size}"));
        steps += &format!("repeat {count} {{ write {size} }} ");
    }
    stat.run(&steps).assert_counts(&counts);
}

fn a_group_counts_beside_a_filtered_event(target: &Target) {
    let stat = target.stat(&format!(
        "-e {WRITE} --filter count==2 -e {{{GETPPID},cs,faults}}"
    ));
    let report = stat.run("repeat 3 { write 2 sleep 1 } write 3 touch 500 calls 10000");
    assert!(
        matches!(report.counts()[..], [3, 10_000, 1..1000, 500..2000]),
        "{report}"
    );
}

fn seventeen_distinct_events_count_and_so_does_the_next_run(target: &Target) {
    let unused = [
        "acct",
        "chroot",
        "pivot_root",
        "reboot",
        "swapon",
        "swapoff",
        "sync",
        "syslog",
    ];
    let events = unused.map(|call| format!("syscalls:sys_enter_{call},syscalls:sys_exit_{call}"));
    let stat = target.stat(&format!("-e {},{GETPPID}", events.join(",")));
    let expected = [[0; 16].as_slice(), &[10_000]].concat();
    stat.run("calls 10000").assert_counts(&expected);
    target.calls().run("calls 10000").assert_counts(&[10_000]);
}

fn all_user_leaves_the_kernels_events_out(target: &Target) {
    let report = target
        .stat("--all-user -e cs,faults")
        .run("repeat 5 { sleep 1 touch 100 }");
    assert_eq!(report.rows[0].value, "0", "{report}");
    assert!(report.rows[1].number() >= 500.0, "{report}");
}

fn missing_and_tool_events_stop_no_others(target: &Target) {
    let stat = target.stat(&format!(
        "-e software/config=9999/,{GETPPID},user_time,system_time"
    ));
    let report = stat.run("calls 10000 spin 50");
    assert_eq!(report.rows[0].value, "<not supported>", "{report}");
    assert_eq!(report.rows[1].value, "10000", "{report}");
    assert!(
        report.rows[2].number() + report.rows[3].number() >= 49e6,
        "{report}"
    );
}

fn one_event_twice_counts_in_two_cgroups(backend: Backend) {
    let top = Scratch::new();
    let (a, b) = (top.child("a"), top.child("b"));
    let stat = Stat::calls(backend).with(&format!("-a -e {GETPPID} -G {},{}", a.name, b.name));
    let report = stat.run(&format!("join {a} calls 10000 join {b} calls 3000"));
    report.assert_counts(&[10_000, 3000]);
}
