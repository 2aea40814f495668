//! Many cgroups and threads, and what happens when there is no more room.

use std::time::Duration;

use rustix::fs::{AtFlags, Mode, mkdirat, unlinkat};
use rustix::process::Signal;

use crate::support::cgroup::Cgroup;
use crate::support::machine;
use crate::support::process::{eventually, workload};
use crate::support::{Backend, GETPPID, Need, Process, Report, Scratch, Stat, Suite};

pub fn register(suite: &mut Suite) {
    let shared = &[Need::Cgroups, Need::Bpf];
    // A new cgroup borrows a row until it is known to be unwatched, even another test's.
    let alone = &[Need::Cgroups, Need::Bpf, Need::Alone];
    suite.test(shared, open_files_do_not_grow_with_cgroups);
    suite.test(&[Need::Bpf], open_files_do_not_grow_with_threads);
    suite.test(alone, parents_stay_exact_when_rows_run_out);
    suite.test(alone, rows_of_removed_cgroups_are_used_again);
    suite.test(alone, a_cgroup_born_without_a_spare_row_gets_one_later);
    suite.test(alone, a_cgroup_past_the_limit_gets_the_next_free_row);
    suite.test(alone, a_path_that_is_too_long_is_reported);
    suite.test(alone, a_full_ring_is_reported_and_loses_no_counts);
}

/// A limit that leaves one descriptor for each CPU, and ktally a few of its own.
fn few_descriptors() -> String {
    format!("open-files {}", machine::cpus().len() + 64)
}

fn watch_subtree(top: &Cgroup) -> Stat {
    Stat::calls(Backend::Bpf).with(&format!("-a --for-each-cgroup ^{}", top.name))
}

/// Makes a child for each number, with that many calls in it, and gives the sum of the calls.
fn visit(worker: &mut Process, top: &Cgroup, numbers: impl Iterator<Item = u64>) -> u64 {
    let visits = numbers.inspect(|n| {
        let child = top.child(&n.to_string());
        worker.run(&format!("join {child} calls {n}"));
    });
    let calls = visits.sum();
    worker.run(&format!("join {top}"));
    calls
}

/// Checks the parent's row, and gives how many of the visited children have their right count.
#[track_caller]
fn exact_children(report: &Report, top: &Cgroup, calls: u64) -> u64 {
    assert_eq!(report.sum(GETPPID, &top.name), calls as f64, "{report}");
    let rows = report.rows.iter();
    rows.filter(|row| row.cgroup == top.at(&row.value).name)
        .count() as u64
}

fn open_files_do_not_grow_with_cgroups() {
    let top = Scratch::new();
    let children = machine::cpus().len() as u64 + 150;
    for n in 1..=children {
        top.child(&n.to_string());
    }
    let stat = watch_subtree(&top).after(&few_descriptors()).start();
    let calls = visit(&mut Process::worker(""), &top, 1..=children);
    let report = stat.stop();
    assert_eq!(exact_children(&report, &top, calls), children, "{report}");
}

fn open_files_do_not_grow_with_threads() {
    let threads = machine::cpus().len() as u64 + 100;
    // Each thread takes one byte of standard input: an empty line.
    let mut worker = Process::start(&workload(&format!(
        "repeat {threads} {{ thread {{ hear calls 10 }} }} say ready wait say done hear"
    )));
    worker.expect("ready");
    let stat = Stat::calls(Backend::Bpf).with(&format!("-p {}", worker.pid()));
    let stat = stat.after(&few_descriptors()).start();
    (0..threads).for_each(|_| worker.send(""));
    worker.expect("done");
    stat.stop().assert_counts(&[threads * 10]);
}

fn parents_stay_exact_when_rows_run_out() {
    let top = Scratch::new();
    let stat = watch_subtree(&top).with("--max-cgroups 8").start();
    let calls = visit(&mut Process::worker(""), &top, 1..=30);
    let report = stat.stop();
    let exact = exact_children(&report, &top, calls);
    assert!(exact <= 8, "{report}");
    report.assert_says(&["--max-cgroups"]);
    let first_number = |line: &str| line.split(' ').find_map(|word| word.parse::<u64>().ok());
    let lost: u64 = report.stderr.lines().filter_map(first_number).sum();
    assert!(lost >= 30 - exact, "the loss is understated: {report}");
}

fn rows_of_removed_cgroups_are_used_again() {
    let top = Scratch::new();
    let stat = watch_subtree(&top).with("--max-cgroups 100").start();
    let mut worker = Process::worker("");
    let mut calls = 0;
    for round in 0..4 {
        let numbers = round * 30 + 1..=round * 30 + 30;
        calls += visit(&mut worker, &top, numbers.clone());
        for n in numbers {
            std::fs::remove_dir(top.at(&n.to_string()).path()).unwrap();
        }
        // Nothing announces that a row is free, some 50 ms after the removal. The last round needs
        // only those of the first, which by then have had twenty times as long.
        std::thread::sleep(Duration::from_millis(if round < 3 { 350 } else { 0 }));
    }
    let report = stat.stop();
    assert_eq!(exact_children(&report, &top, calls), 120, "{report}");
    report.assert_quiet();
}

fn a_full_ring_is_reported_and_loses_no_counts() {
    let top = Scratch::new();
    // Names get a smaller ring than patterns do.
    let children: Vec<_> = (1..=20).map(|n| top.at(&n.to_string())).collect();
    let watched: Vec<_> = children.iter().chain([&*top]).collect();
    let stat = Stat::calls(Backend::Bpf).cgroups(&watched).start();
    let mut worker = Process::worker(&format!("join {}", *top));
    stat.process.signal(Signal::STOP);
    let mut calls = visit(&mut worker, &top, 1..=10);
    // These messages take well over the ring's half megabyte.
    let filler = top.at(&"x".repeat(255));
    worker.run(&format!("repeat 1900 {{ mkdir {filler} rmdir {filler} }}"));
    calls += visit(&mut worker, &top, 11..=20);
    stat.process.signal(Signal::CONT);
    let report = stat.stop();
    assert!(exact_children(&report, &top, calls) >= 10, "{report}");
    report.assert_says(&["dropped"]);
}

fn a_cgroup_born_without_a_spare_row_gets_one_later() {
    let top = Scratch::new();
    let (web, other) = (top.at("web"), top.at("x"));
    let mut stat = Stat::calls(Backend::Bpf).cgroups(&[&web]).start();
    stat.process.signal(Signal::STOP);
    let mut worker = Process::worker(&format!(
        "repeat 2100 {{ mkdir {other} rmdir {other} }} mkdir {web} join {web}"
    ));
    stat.process.signal(Signal::CONT);
    stat.control("disable");
    stat.control("enable");
    worker.run("calls 7001");
    let report = stat.stop();
    assert_eq!(report.counts(), [7001], "{report}");
    report.assert_says(&["1 cgroups got their rows late"]);
    assert!(!report.stderr.contains("--max-cgroups"), "{report}");
}

fn a_cgroup_past_the_limit_gets_the_next_free_row() {
    let top = Scratch::new();
    let (first, second) = (top.child("first"), top.child("second"));
    let stat = Stat::calls(Backend::Bpf).cgroups(&[&first, &second]);
    let stat = stat.with("--max-cgroups 1 -I 20").start();
    let mut worker = Process::worker(&format!("join {second} rmdir {first}"));
    assert!(eventually(|| stat.written().contains(&second.name)));
    worker.run("calls 7001");
    let report = stat.stop();
    assert_eq!(report.sum(GETPPID, &second.name), 7001.0, "{report}");
    report.assert_says(&["--max-cgroups"]);
}

fn a_path_that_is_too_long_is_reported() {
    let top = Scratch::new();
    let name = "n".repeat(250);
    let deepest = top.child(&[&*name; 15].join("/"));
    let (parent, below) = (
        std::fs::File::open(deepest.path()).unwrap(),
        [name.clone(), format!("{name}/{name}")],
    );
    let make = || (below.iter()).for_each(|path| mkdirat(&parent, path, Mode::RWXU).unwrap());
    let running = watch_subtree(&top).start();
    make();
    let made_meanwhile = running.stop();
    let made_before = watch_subtree(&top).workload("").outcome();
    for path in below.iter().rev() {
        unlinkat(&parent, path, AtFlags::REMOVEDIR).unwrap();
    }
    made_meanwhile.assert_says(&["more than 4,095 bytes"]);
    made_before.assert_says(&["more than 4,095 bytes"]);
}
