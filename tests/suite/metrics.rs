//! `-M`, `--metric` and `--topdown` give the values that known work must give.

use std::fs;
use std::process::Command;

use crate::support::process::{Output, ktally, workload};
use crate::support::retry::assert_roughly;
use crate::support::{
    Backend, GETPPID, Need, Process, Report, Scratch, Stat, Suite, csv, machine, model,
};

pub fn register(suite: &mut Suite) {
    suite.test(&[Need::Root], a_formula_prints_in_every_format);
    suite.test(&[Need::Root], each_interval_has_its_own_value);
    suite.on_both(&[Need::Cgroups], each_cgroup_has_its_own_value);
    suite.on_both(&[Need::Cgroups, Need::TwoCpus], each_cpu_has_its_own_value);
    suite.on_both(
        &[Need::Cgroups, Need::Pmu, Need::Guest, Need::Alone],
        ipc_per_cgroup_matches_known_loops,
    );
    suite.test(&[], tool_events_are_in_seconds);
    suite.test(&[], generic_metrics_need_no_tables_and_no_pmu);
    suite.test(&[], topdown_needs_only_sysfs);
    suite.test(&[], a_default_topdown_group_that_fails_is_hidden);
}

/// A quarter of the workload's `calls`.
fn quarter() -> String {
    format!("--metric quarter={GETPPID}/4")
}

/// The CSV lines that end with this unit: their fields, and the metric's value.
fn lines(report: &Report, unit: &str) -> Vec<(Vec<String>, Option<f64>)> {
    let lines = report.text.lines().map(csv::fields);
    let lines = lines.filter(|fields| fields.last().is_some_and(|last| last == unit));
    let with_value = |fields: Vec<String>| {
        let value = &fields[fields.len() - 2];
        let value = (!value.is_empty()).then(|| value.parse().unwrap());
        (fields, value)
    };
    lines.map(with_value).collect()
}

pub fn values(report: &Report, unit: &str) -> Vec<Option<f64>> {
    lines(report, unit).into_iter().map(|line| line.1).collect()
}

fn a_formula_prints_in_every_format() {
    let options = format!("{} --metric blank=1/({GETPPID}-1001)", quarter());
    let report = Stat::new(&options).run("calls 1001");
    assert_eq!(values(&report, "quarter"), [Some(250.25)], "{report}");
    assert_eq!(values(&report, "blank"), [None], "{report}");
    report.assert_counts(&[1001]);

    let report = Stat::new(&options).with("-j").run("calls 1001");
    let objects = report.text.lines().filter(|line| !line.is_empty());
    let metrics = objects.map(|line| {
        let object: serde_json::Value = serde_json::from_str(line).unwrap();
        format!("{} {}", object["metric-unit"], object["metric-value"])
    });
    let expected = [r#""quarter" "250.250000""#, r#""blank" "none""#];
    assert_eq!(metrics.collect::<Vec<_>>(), expected, "{report}");

    let line = [
        ktally(&format!("stat {options} --")),
        workload("calls 1001"),
    ]
    .concat();
    let text = Process::start(&line).finish().stderr;
    assert!(text.contains("#   250.25 quarter"), "{text}");
    assert!(
        text.contains(" blank") && !text.to_lowercase().contains("nan"),
        "{text}"
    );
}

fn each_interval_has_its_own_value() {
    let options = format!("-I 20 {} --metric length=duration_time*1e3", quarter());
    let report = Stat::new(&options).run("repeat 4 { calls 1001 sleep 30 }");
    let quarters = lines(&report, "quarter");
    assert!(quarters.len() > 1, "{report}");
    for (fields, value) in &quarters {
        let count = fields[1].parse::<f64>().ok();
        assert_eq!(*value, count.map(|count| count / 4.0), "{report}");
    }
    assert_eq!(
        quarters.iter().filter_map(|line| line.1).sum::<f64>(),
        1001.0
    );

    for (fields, length) in lines(&report, "length") {
        let milliseconds = fields[1].parse::<f64>().unwrap() / 1e6;
        assert!((length.unwrap() - milliseconds).abs() < 0.01, "{report}");
    }
}

fn each_cgroup_has_its_own_value(backend: Backend) {
    let top = Scratch::new();
    let (a, b, idle) = (top.child("a"), top.child("b"), top.child("idle"));
    let stat = Stat::new(backend.flag()).with(&quarter());
    let report = (stat.cgroups(&[&a, &b, &idle, &top]))
        .run(&format!("join {a} calls 1001 join {b} calls 3002"));
    let expected = [Some(250.25), Some(750.5), None, Some(1000.75)];
    assert_eq!(values(&report, "quarter"), expected, "{report}");
}

fn each_cpu_has_its_own_value(backend: Backend) {
    let (top, cpus) = (Scratch::new(), machine::cpus());
    let (first, second) = (cpus[0], cpus[1]);
    let stat = Stat::new(&format!("{} -A -C {first},{second}", backend.flag()));
    let report = (stat.with(&quarter()).cgroups(&[&top])).run(&format!(
        "pin {first} join {} calls 1001 pin {second} calls 3002",
        *top
    ));
    assert_eq!(
        values(&report, "quarter"),
        [Some(250.25), Some(750.5)],
        "{report}"
    );
}

/// An emulator that counts instructions takes the same number of cycles for each. So a loop's IPC
/// is that of a single task, and a cgroup that does the loop in user mode shows its length.
fn ipc_per_cgroup_matches_known_loops(backend: Backend) {
    let top = Scratch::new();
    let (short, long) = (top.child("short"), top.child("long"));
    let metrics = "--metric ipc=instructions/cycles --metric millions=instructions:u/1e6";
    let alone = Stat::new(metrics).run("instructions 200000000");
    let ipc = values(&alone, "ipc")[0].unwrap();
    let report = (Stat::new(backend.flag()).with(metrics))
        .cgroups(&[&short, &long])
        .run(&format!(
            "join {short} instructions 100000000 join {long} instructions 300000000"
        ));
    let is_near = |unit, expected: [f64; 2]| {
        let values = values(&report, unit).into_iter().flatten();
        let near = values
            .zip(expected)
            .filter(|(value, expected)| (value / expected - 1.0).abs() < 0.02);
        near.count() == 2
    };
    let millions = [100.0, 300.0].map(|length| length * model::counted_per_instruction());
    assert_roughly!(is_near("millions", millions), "{report}");
    assert_roughly!(is_near("ipc", [ipc, ipc]), "{ipc} alone\n{report}");
}

fn tool_events_are_in_seconds() {
    let options = "-e user_time,system_time,duration_time --metric 'busy=1000*(user_time+system_time)/duration_time'";
    let report = Stat::new(options).run("spin 20 sleep 20");
    let [user, system, wall] = [0, 1, 2].map(|row| report.rows[row].number());
    let busy = values(&report, "busy")[0].unwrap();
    assert!(
        (busy - 1000.0 * (user + system) / wall).abs() < 0.01,
        "{report}"
    );

    let report = Stat::new("--metric ms=1000*(user_time+system_time)").run("spin 20");
    let milliseconds = (report.rows[0].number() + report.rows[1].number()) / 1e6;
    assert!(
        (values(&report, "ms")[0].unwrap() - milliseconds).abs() < 0.01,
        "{report}"
    );
}

fn generic_metrics_need_no_tables_and_no_pmu() {
    let options = "--events-dir /dev/null -M page_faults_per_second,insn_per_cycle";
    let report = Stat::new(options).run("touch 1000 spin 20");
    let count = |name| {
        report
            .rows
            .iter()
            .find(|row| row.event.starts_with(name))
            .unwrap()
    };
    let expected = count("page-faults").number() / (count("task-clock").number() / 1e3);
    let rate = values(&report, "faults/sec  page_faults_per_second")[0].unwrap();
    assert!((rate / expected - 1.0).abs() < 0.001, "{report}");
    let ipc = values(&report, "instructions  insn_per_cycle");
    assert_eq!(ipc[0].is_some(), Need::Pmu.probe().1, "{report}");
}

/// Runs `stat` on a machine whose `cpu` PMU has this type and these events.
fn on_fixture(pmu_type: u32, events: &[(&str, u32)], options: &str) -> Output {
    let sysfs = tempfile::tempdir().unwrap();
    let pmu = sysfs.path().join("bus/event_source/devices/cpu");
    fs::create_dir_all(pmu.join("events")).unwrap();
    machine::write(pmu.join("type"), pmu_type);
    for (name, config) in events {
        machine::write(pmu.join("events").join(name), format!("config={config}"));
    }
    let line = [
        ktally(&format!("stat -x, {options} --")),
        workload("touch 1000"),
    ]
    .concat();
    let mut command = Command::new(&line[0]);
    Process::spawn(command.args(&line[1..]).env("KTALLY_SYSFS", sysfs.path())).finish()
}

fn topdown_needs_only_sysfs() {
    // Software events stand in: all faults and minor faults are half each, and two never happen.
    let events = [
        ("topdown-retiring", 2),
        ("topdown-bad-spec", 7),
        ("topdown-fe-bound", 8),
        ("topdown-be-bound", 5),
    ];
    let output = on_fixture(1, &events, "--topdown");
    let lines: Vec<_> = output.stderr.lines().map(csv::fields).collect();
    let names = [
        "retiring",
        "bad_speculation",
        "frontend_bound",
        "backend_bound",
    ];
    for (name, expected) in names.into_iter().zip([50.0, 0.0, 0.0, 50.0]) {
        let column = lines[0]
            .iter()
            .position(|unit| *unit == format!("%  tma_{name}"));
        let value: f64 = lines[1][column.expect(name)].parse().unwrap();
        assert!((value - expected).abs() < 2.0, "{output:?}");
    }
    let default = on_fixture(1, &events, "").stderr;
    assert_eq!(default.matches("%  tma_").count(), 4, "{default}");

    for options in ["--topdown --td-level 2", "-T"] {
        assert_eq!(on_fixture(1, &events, options).status, 234, "{options}");
    }
}

fn a_default_topdown_group_that_fails_is_hidden() {
    let events = [
        ("topdown-retiring", 2),
        ("topdown-bad-spec", 7),
        ("topdown-fe-bound", 999),
        ("topdown-be-bound", 5),
    ];
    let output = on_fixture(1, &events, "");
    assert_eq!(output.status, 0, "{output:?}");
    assert!(output.stderr.contains("page-faults"), "{output:?}");
    assert!(
        !output.stderr.contains("topdown") && !output.stderr.contains("tma_"),
        "{output:?}"
    );
}
