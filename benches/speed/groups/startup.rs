//! Whole runs from start to exit, their memory, and the cost of each `-I` tick.

use std::cell::LazyCell;
use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::time::{Duration, Instant};

use crate::bench::Bench;
use crate::report::Target::{AtMost, TimesLess};
use crate::report::{Cells, Column, Row, Target, Unit};
use crate::rig::contest::{Contender, Summary, interleave, once};
use crate::rig::counting::{Counting, LeadIn, time_stat};
use crate::rig::tree::Tree;
use crate::rig::{FOUR_EVENTS, usage};
use crate::support::machine;

pub fn run(bench: &Bench) {
    let rows = [row("true", "`stat true`, default events", TimesLess(1.8))];
    bench.measure(rows, || {
        let (tree, rounds) = (Tree::new(), bench.scaled(100));
        interleave(&bench.both("stat"), rounds, Summary::Median, |who| {
            let (time, counts) = time_stat(who, "true", &tree, LeadIn::SameCommand);
            counts.assert_counted("", "page-faults");
            vec![time]
        })
    });

    let what = "`stat true`, a vendor's event, warm cache";
    let rows = [row("vendor", what, TimesLess(1.0))];
    match &bench.options.perf {
        Some(perf) => bench.measure(rows, || vendor_event(bench, perf)),
        None => bench.skip(rows, "needs --perf"),
    }

    let rows = [row("rested", "one cgroup, after 250 ms", TimesLess(2.0))];
    bench.measure(rows, || one_cgroup(bench, LeadIn::REST));
    let rows = [row("again", "one cgroup, back to back", None)];
    bench.measure(rows, || one_cgroup(bench, LeadIn::SameCommand));

    let cgroups = bench.scaled(10_000);
    let (tree, what) = (
        LazyCell::new(|| Tree::with(cgroups)),
        format!("{cgroups} cgroups"),
    );
    bench.measure([row("many", &what, TimesLess(20.0))], || {
        whole_runs(
            &bench.modes_for(cgroups),
            bench.scaled(5),
            &tree,
            cgroups,
            "",
        )
    });
    let rows = [Row::new("startup/memory", what, Unit::Bytes).target(TimesLess(2.0))];
    bench.measure(rows, || memory(&bench.modes_for(cgroups), &tree, cgroups));
    drop(tree);

    let cgroups = bench.scaled(1000);
    let tree = LazyCell::new(|| Tree::with(cgroups));
    let what = format!("CPU time a tick, `-I 10`, {cgroups} cgroups");
    let rows = [
        row("tick-cpu", &what, TimesLess(10.0)),
        row(
            "tick-period",
            "mean time between those ticks",
            AtMost(10.1e6),
        ),
    ];
    bench.measure(rows, || {
        let (tools, rounds) = (bench.all_modes(), bench.scaled(3));
        interleave(&tools, rounds, Summary::Median, |who| {
            ticks(who, &tree, cgroups)
        })
    });
}

/// Both tools see a Sapphire Rapids, so that they find its event on any machine. ktally has the name
/// from its cache of `perf list`, which the run before the timed one fills.
fn vendor_event(bench: &Bench, perf: &str) -> Vec<Cells> {
    let root = tempfile::tempdir().unwrap();
    let cpu = root.path().join("bus/event_source/devices/cpu");
    fs::create_dir_all(cpu.join("format")).unwrap();
    let files = [
        ("type", "4"),
        ("format/event", "config:0-7"),
        ("format/umask", "config:8-15"),
    ];
    for (file, text) in files {
        fs::write(cpu.join(file), text).unwrap();
    }
    for real in ["devices", "bus/event_source/devices/software"] {
        symlink(Path::new("/sys").join(real), root.path().join(real)).unwrap();
    }
    // Root takes tables only from a `perf` that is its own.
    let script = root.path().join("perf");
    fs::write(
        &script,
        format!(
            "#!/bin/sh\nexec '{}' \"$@\"\n",
            std::path::absolute(perf).unwrap().display()
        ),
    )
    .unwrap();
    fs::set_permissions(&script, Permissions::from_mode(0o755)).unwrap();

    let variables = format!(
        "PERF_CPUID=GenuineIntel-6-8F-8 SYSFS_PATH={0} KTALLY_SYSFS={0} XDG_CACHE_HOME={0} PATH={0}:/usr/bin:/bin",
        root.path().display()
    );
    let tools = [
        (Column::Ktally, bench.options.ktally.as_str()),
        (Column::Perf, perf),
    ]
    .map(|(column, tool)| Contender::new(column, "env", &format!("{variables} '{tool}' stat")));
    let (tree, options) = (Tree::new(), "-e faults,mem_load_retired.l3_miss true");
    interleave(&tools, bench.scaled(100), Summary::Median, |who| {
        let (time, counts) = time_stat(who, options, &tree, LeadIn::SameCommand);
        counts.assert_counted("", "faults");
        vec![time]
    })
}

fn one_cgroup(bench: &Bench, lead_in: LeadIn) -> Vec<Cells> {
    let tree = Tree::new();
    let options = format!("-e {FOUR_EVENTS} -a --for-each-cgroup {} true", tree.name);
    let rounds = bench.scaled(20);
    interleave(&bench.all_modes(), rounds, Summary::Median, |who| {
        let (time, counts) = time_stat(who, &options, &tree, lead_in);
        counts.assert_counted(&tree.name, "faults");
        vec![time]
    })
}

/// The time of `stat true` over all the cgroups of a tree, after a rest.
pub fn whole_runs(
    tools: &[Contender],
    rounds: usize,
    tree: &Tree,
    cgroups: usize,
    options: &str,
) -> Vec<Cells> {
    let options = format!("-e {FOUR_EVENTS} {options} {} true", tree.watch_all());
    let home = tree.leaf(cgroups - 1);
    interleave(tools, rounds, Summary::Median, |who| {
        let (time, counts) = time_stat(who, &options, &home, LeadIn::REST);
        counts.assert_counted(&home.name, "faults");
        counts.assert_cgroups(cgroups);
        vec![time]
    })
}

/// The peak memory of a run over all the cgroups of a tree.
pub fn memory(tools: &[Contender], tree: &Tree, cgroups: usize) -> Vec<Cells> {
    let options = format!("-e {FOUR_EVENTS} {}", tree.watch_all());
    let output = tree.file("counts");
    once(tools, |who| {
        let counting = Counting::start(who, &options, &output);
        tree.visit(cgroups - 1..cgroups, "touch 10");
        let peak = usage::peak_memory(counting.process.pid(), || {
            let counts = counting.finish(|| machine::read(&output));
            counts.assert_counted(&tree.leaf(cgroups - 1).name, "faults");
            counts.assert_cgroups(cgroups);
        });
        vec![peak]
    })
}

/// The CPU time of a tick and the time between ticks, while processes run in one cgroup after
/// another.
fn ticks(who: &Contender, tree: &Tree, cgroups: usize) -> Vec<f64> {
    let options = format!("-I 10 -e {FOUR_EVENTS} {}", tree.watch_all());
    let output = tree.file("counts");
    let counting = Counting::start(who, &options, &output);
    let pid = counting.process.pid();
    let (start, cpu_before) = (Instant::now(), usage::cpu_time(pid));
    while start.elapsed() < Duration::from_secs(1) {
        tree.visit(0..cgroups, "touch 10");
    }
    let cpu_share = (usage::cpu_time(pid) - cpu_before) / start.elapsed().as_nanos() as f64;

    let mut text = String::new();
    let counts = counting.finish(|| {
        text = machine::read(&output);
        text.clone()
    });
    counts.assert_counted(&tree.leaf(0).name, "faults");
    counts.assert_cgroups(cgroups);
    let stamps = text.lines().filter_map(|line| {
        let seconds: f64 = line.split(',').next()?.trim().parse().ok()?;
        Some((seconds * 1e9) as u64)
    });
    let mut stamps: BTreeSet<_> = stamps.collect();
    // The last report is that of the end, not of a tick.
    stamps.pop_last();
    assert!(stamps.len() >= 2, "ticked less than twice");
    let span = stamps.last().unwrap() - stamps.first().unwrap();
    let period = span as f64 / (stamps.len() - 1) as f64;
    vec![cpu_share * period, period]
}

fn row(name: &str, what: &str, target: impl Into<Option<Target>>) -> Row {
    Row::new(format!("startup/{name}"), what, Unit::Nanoseconds).target(target)
}
