//! The events that are counted when none are named.

use std::fs;
use std::path::{Path, PathBuf};

use super::{column, script};
use crate::support::{Backend, Need, Scope, Suite, Target};

pub fn register(suite: &mut Suite) {
    suite.in_scopes(&Scope::ALL, &[], the_default_set_is_perfs_and_never_fatal);
    suite.on_both(&[], a_default_group_that_does_not_open_is_left_out_whole);
    suite.on_both(&[], an_event_that_sysfs_does_not_list_is_not_supported);
    suite.test(&[], topdown_is_never_computed_from_merged_kinds_of_core);
    suite.on_both(
        &[Need::Root],
        a_task_that_never_ran_is_not_the_watchdogs_fault,
    );
    suite.on_both(
        &[Need::Root, Need::Pmu, Need::Alone],
        a_starved_event_gets_the_watchdog_hint,
    );
}

fn the_default_set_is_perfs_and_never_fatal(target: &Target) {
    let report = target.stat("-ddd").run("touch 10");
    let names: Vec<_> = report.rows.iter().map(|row| row.event.as_str()).collect();
    assert!(matches!(names[0], "task-clock" | "cpu-clock"), "{report}");
    assert_eq!(
        names[1..4],
        ["context-switches", "cpu-migrations", "page-faults"],
        "{report}"
    );
    assert!(report.rows[3].number() >= 10.0, "{report}");
    for name in [
        "cycles",
        "instructions",
        "branch-misses",
        "LLC-loads",
        "dTLB-loads",
        "L1-dcache-prefetches",
    ] {
        assert!(
            names.iter().any(|printed| printed.contains(name)),
            "{report}"
        );
    }
}

/// Counts the default events of a machine whose core PMU lists these events and opens none.
fn with_core_pmu(backend: Backend, events: &[&str]) -> String {
    let sysfs = tempfile::tempdir().unwrap();
    add_pmu(sysfs.path(), "cpu", 60000, events);
    let output = script(&format!(
        "KTALLY_SYSFS={} $K stat {} -x, true",
        sysfs.path().display(),
        backend.flag()
    ));
    assert_eq!(output.status, 0, "{output:?}");
    output.stderr
}

fn add_pmu(sysfs: &Path, name: &str, number: u32, events: &[&str]) -> PathBuf {
    let pmu = sysfs.join("bus/event_source/devices").join(name);
    for directory in ["events", "format"] {
        fs::create_dir_all(pmu.join(directory)).unwrap();
    }
    fs::write(pmu.join("type"), format!("{number}\n")).unwrap();
    fs::write(pmu.join("format/event"), "config:0-15\n").unwrap();
    for (number, event) in events.iter().enumerate() {
        fs::write(pmu.join("events").join(event), format!("event={number}\n")).unwrap();
    }
    pmu
}

const TOPDOWN: [&str; 5] = [
    "slots",
    "topdown-retiring",
    "topdown-bad-spec",
    "topdown-fe-bound",
    "topdown-be-bound",
];

fn topdown_is_never_computed_from_merged_kinds_of_core() {
    let sysfs = tempfile::tempdir().unwrap();
    for (cpu, name) in [(0, "cpu_core"), (1, "cpu_atom")] {
        let pmu = add_pmu(sysfs.path(), name, 60000 + cpu, &TOPDOWN);
        fs::write(pmu.join("cpus"), format!("{cpu}\n")).unwrap();
    }
    let sysfs = sysfs.path().display();
    for (options, status, has_topdown) in [
        ("", 0, true),
        ("--hybrid-merge", 0, false),
        ("--topdown", 0, true),
        ("--topdown --hybrid-merge", 234, false),
    ] {
        let output = script(&format!("KTALLY_SYSFS={sysfs} $K stat -vv {options} true"));
        assert_eq!(
            (output.status, output.stderr.contains("topdown-retiring")),
            (status, has_topdown),
            "{output:?}"
        );
    }
}

fn a_default_group_that_does_not_open_is_left_out_whole(backend: Backend) {
    let events = |listed| column(&with_core_pmu(backend, listed), 2);
    assert_eq!(events(&TOPDOWN), events(&[]));
}

fn an_event_that_sysfs_does_not_list_is_not_supported(backend: Backend) {
    let counts = with_core_pmu(backend, &["cpu-cycles", "instructions"]);
    assert!(
        counts.contains("<not supported>,,branch-misses"),
        "{counts}"
    );
}

/// Runs a script on what looks like a machine whose NMI watchdog is on.
fn with_watchdog(text: &str) -> String {
    let fake = "unshare mount mount tmpfs /proc/sys/kernel";
    script(&format!(
        "$W {fake} command sh -c 'echo 1 >/proc/sys/kernel/nmi_watchdog; {text}'"
    ))
    .stderr
}

fn a_task_that_never_ran_is_not_the_watchdogs_fault(backend: Backend) {
    let text = with_watchdog(&format!("$K stat {} -D -1 true", backend.flag()));
    assert!(
        text.contains("<not counted>") && !text.contains("watchdog"),
        "{text}"
    );
}

fn a_starved_event_gets_the_watchdog_hint(backend: Backend) {
    let pinned = ["instructions:D"; 32].join(",");
    let text = with_watchdog(&format!(
        "$K stat -a --no-bpf-counters -e {pinned} -o /dev/null $K stat {} -e instructions true",
        backend.flag()
    ));
    assert!(text.contains("Try disabling the NMI watchdog"), "{text}");
}
