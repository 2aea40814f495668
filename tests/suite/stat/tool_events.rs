//! `duration_time`, `user_time` and `system_time`, and their aliases.

use super::{column, stat, table};
use crate::support::process::ktally;
use crate::support::retry::assert_roughly;
use crate::support::{Backend, Need, Process, Report, Scope, Stat, Suite, Target};

pub fn register(suite: &mut Suite) {
    suite.in_scopes(&Scope::ALL, &[], each_always_has_a_number);
    suite.on_both(&[], an_attached_process_has_its_times);
    suite.test(&[], an_attached_process_has_the_times_of_its_new_children);
    suite.on_both(&[], the_rows_agree_with_the_footer);
    suite.on_both(&[], modifiers_change_neither_them_nor_the_task_clock);
    suite.test(&[Need::Root], any_user_gets_the_same_values);
    suite.on_both(&[], the_aliases_count_the_same_under_their_own_names);
    suite.test(&[], all_are_listed);
}

const TOOLS: [&str; 3] = ["duration_time", "user_time", "system_time"];

fn each_always_has_a_number(target: &Target) {
    let run = |options| {
        target
            .stat(&format!("-e cs,{} {options}", TOOLS.join(",")))
            .run("")
    };
    // With BPF, a cgroup has user and system time beside the command's.
    let has_cgroup = run("").rows.iter().any(|row| !row.cgroup.is_empty());
    let lines = 1 + usize::from(has_cgroup && !target.options.contains("--no-bpf"));
    for options in ["", "-r 2", "-I 600000"] {
        let report = run(options);
        for tool in TOOLS {
            let rows = report.rows.iter().filter(|row| row.event == tool);
            let numbers = rows.map(|row| row.value.parse::<u64>().expect("a number"));
            let expected = if tool == TOOLS[0] { 1 } else { lines };
            assert_eq!(numbers.count(), expected, "{report}");
        }
    }
    let report = run("-j");
    let objects = report
        .text
        .lines()
        .map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let times = objects.filter(|object| object["unit"] == "ns");
    let values = times.map(|object| object["counter-value"].as_str().unwrap().parse::<f64>());
    assert_eq!(values.flatten().count(), 1 + 2 * lines, "{report}");
}

/// The workload spun for 200 ms; `/proc` rounds each time down to 10 ms.
fn assert_saw_spin(report: &Report, suffix: &str) {
    let [duration, user, system] =
        TOOLS.map(|tool| report.sum(&format!("{tool}{suffix}"), "") / 1e6);
    assert!(
        user + system >= 180.0 && user + system <= duration + 40.0,
        "{report}"
    );
}

fn an_attached_process_has_the_times_of_its_new_children() {
    let dir = tempfile::tempdir().unwrap();
    let [old, new] = ["old", "new"].map(|name| dir.path().join(name).display().to_string());
    let mut worker = Process::worker(&format!(
        "mkfifo {old} mkfifo {new} fork {{ spin 300 signal {new} await {old} }} await {new}"
    ));
    let stat = Stat::new(&format!("-e user_time,system_time -p {}", worker.pid())).start();
    // The old child is reaped, then two generations of new ones, and the last child lives on.
    worker.run(&format!(
        "signal {old} fork {{ fork {{ spin 200 }} spin 100 wait }} wait \
         fork {{ spin 200 signal {new} await {old} }} await {new}"
    ));
    let report = stat.stop();
    worker.run(&format!("signal {old} wait"));
    let total = report.counts().iter().sum::<u64>() / 1_000_000;
    assert_roughly!((440..=690).contains(&total), "{report}");
}

fn an_attached_process_has_its_times(backend: Backend) {
    let mut worker = Process::worker("spin 300");
    let options = format!(
        "{} -e cs,{} -p {}",
        backend.flag(),
        TOOLS.join(","),
        worker.pid()
    );
    let running = Stat::new(&options).start();
    worker.run("spin 200");
    assert_saw_spin(&running.stop(), "");
}

fn the_rows_agree_with_the_footer(backend: Backend) {
    let flag = backend.flag();
    let text = stat(&format!(
        "{flag} --no-big-num -e cs,{} true",
        TOOLS.join(",")
    ))
    .stderr;
    let number = |label: &str| {
        let line = text.lines().find(|line| line.contains(label)).expect(&text);
        line.split_whitespace()
            .next()
            .unwrap()
            .replace(['.', ','], "")
            .parse::<u64>()
            .unwrap()
    };
    assert_eq!(
        TOOLS.map(number),
        ["seconds time elapsed", "seconds user", "seconds sys"].map(number),
        "{text}"
    );
}

fn modifiers_change_neither_them_nor_the_task_clock(backend: Backend) {
    // Only root may count kernel mode.
    for modifier in [":u"]
        .into_iter()
        .chain(Need::Root.probe().1.then_some(":k"))
    {
        let events =
            ["task-clock", TOOLS[0], TOOLS[1], TOOLS[2]].map(|name| format!("{name}{modifier}"));
        let options = format!(
            "{} -e {} -e {}",
            backend.flag(),
            events.join(","),
            TOOLS.join(",")
        );
        let report = Stat::new(&options).run("spin 200");
        assert_saw_spin(&report, modifier);
        let values = column(&report.text, 0);
        assert_eq!(values[1..4], values[4..], "{report}");
        assert!(report.rows[0].number() >= 180.0, "{report}");
    }
}

fn any_user_gets_the_same_values() {
    let options = format!("-e {}", TOOLS.join(","));
    assert_saw_spin(
        &Stat::new(&options).after("user 65534 0").run("spin 200"),
        "",
    );
}

fn the_aliases_count_the_same_under_their_own_names(backend: Backend) {
    let names = [
        "user_time",
        "rusage_user_time",
        "ru_utime",
        "system_time",
        "rusage_system_time",
        "ru_stime",
    ];
    let report = Stat::new(&format!("{} -e {},cs", backend.flag(), names.join(","))).run("spin 50");
    let rows = table(&report.text);
    for (index, name) in names.iter().enumerate() {
        assert_eq!(
            rows[index][..3],
            [&rows[index / 3 * 3][0], "ns", name],
            "{report}"
        );
    }
    assert!(
        report.rows[0].number() + report.rows[3].number() >= 49e6,
        "{report}"
    );
}

fn all_are_listed() {
    let listed = Process::start(&ktally("list tool")).finish().stdout;
    assert!(TOOLS.iter().all(|tool| listed.contains(tool)), "{listed}");
}
