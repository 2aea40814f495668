//! ktally alone under `-I`, with workloads that make known numbers of `getppid` calls.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::time::{Duration, Instant};

use crate::bench::Bench;
use crate::report::{Row, Target, Unit};
use crate::rig::contest::{Contender, once};
use crate::rig::counting::{Counting, Counts};
use crate::rig::tree::Tree;
use crate::rig::usage;
use crate::support::{GETPPID, Process, machine};

const CALLS: usize = 7;
const INTERVAL: Duration = Duration::from_millis(500);
/// What an allocator may keep of memory that was given back to it.
const MEMORY_SLACK: f64 = 2e6;

/// The true number of calls in each row.
type Known = Vec<(String, usize)>;

pub fn run(bench: &Bench) {
    let size = bench.scaled(10_000);
    measure(bench, "live", &format!("{size} live cgroups"), |who| {
        let tree = Tree::with(size);
        observe(who, &tree, &tree.watch_all(), || {
            tree.visit(0..size, &format!("calls {CALLS}"));
            known_in(&tree, 0..size)
        })
    });

    for (name, size, stride, used) in [
        ("churn", 100_000, 100, "one in 100 used"),
        ("jobs", 20_000, 1, "all used"),
    ] {
        let size = bench.scaled(size);
        let what = format!("{size} cgroups made and removed, {used}");
        measure(bench, name, &what, |who| {
            let tree = Tree::with(1);
            observe(who, &tree, &tree.watch_all(), || {
                churn(&tree, 0..size, stride)
            })
        });
    }

    let size = bench.scaled(50_000);
    let what = format!("{size} forks, 100 at a time");
    in_both_modes(bench, "forks", &what, size * CALLS, |worker, _| {
        let wave = format!("repeat 25 {{ fork {{ calls {CALLS} }} }} wait");
        let waves = size / 100;
        worker.run(&format!(
            "repeat 4 {{ fork {{ repeat {waves} {{ {wave} }} }} }} wait"
        ));
    });

    let size = bench.scaled(10_000);
    let what = format!("{size} threads at once");
    in_both_modes(bench, "threads", &what, size * CALLS, |worker, tree| {
        let gate = tree.fifo("gate");
        // The threads wait for the pipe to have a reader.
        worker.run(&format!(
            "repeat {size} {{ thread {{ signal {gate} calls {CALLS} }} }}"
        ));
        let _open = File::open(&gate).unwrap();
        worker.run("wait");
    });

    let blockage = Duration::from_millis(bench.scaled(10_000) as u64);
    let what = format!("output blocked for {blockage:?} of churn");
    measure(bench, "blocked", &what, |who| blocked(who, blockage));
}

/// The rows of one load, from its wrong counts, its reports of losses and its growth in memory.
fn measure(bench: &Bench, name: &str, what: &str, load: impl FnMut(&Contender) -> Vec<f64>) {
    let errors = Row::new(
        format!("load/{name}"),
        format!("{what}: wrong rows"),
        Unit::Errors,
    );
    let losses = Row::new(
        format!("load/{name}-losses"),
        "losses reported",
        Unit::Errors,
    );
    let memory = Row::new(format!("load/{name}-memory"), "memory kept", Unit::Bytes);
    let rows = [
        errors.target(Target::AtMost(0.0)),
        losses.target(Target::AtMost(0.0)),
        memory.target(Target::AtMost(MEMORY_SLACK)),
    ];
    bench.measure(rows, || once(&[bench.ktally("stat --bpf-counters")], load));
}

/// Has one process make the load, watched first by its cgroup and then by `-p`.
fn in_both_modes(
    bench: &Bench,
    name: &str,
    what: &str,
    calls: usize,
    load: impl Fn(&mut Process, &Tree),
) {
    for (suffix, by_pid) in [("", false), ("-p", true)] {
        let what = format!("{what}{}", if by_pid { ", `-p`" } else { "" });
        measure(bench, &format!("{name}{suffix}"), &what, |who| {
            let tree = Tree::with(1);
            let mut worker = Process::worker(&format!("join {}", tree.leaf(0)));
            let (target, row) = match by_pid {
                true => (format!("-p {}", worker.pid()), String::new()),
                false => (tree.watch_all(), tree.leaf(0).name),
            };
            observe(who, &tree, &target, || {
                load(&mut worker, &tree);
                vec![(row, calls)]
            })
        });
    }
}

fn observe(who: &Contender, tree: &Tree, target: &str, load: impl FnOnce() -> Known) -> Vec<f64> {
    let output = tree.file("counts");
    let counting = Counting::start(who, &options(target), &output);
    let before = settled_memory(&counting);
    let known = load();
    let growth = settled_memory(&counting) - before;
    let counts = counting.finish(|| machine::read(&output));
    vec![errors(&counts, &known), losses(&counts), growth]
}

/// Nobody reads the output while cgroups come and go.
fn blocked(who: &Contender, blockage: Duration) -> Vec<f64> {
    let tree = Tree::with(1);
    let output = tree.fifo("counts");
    // Opened for writing too, or this would wait for the other end.
    let stopper = File::options()
        .read(true)
        .write(true)
        .open(&output)
        .unwrap();
    let mut pipe = File::open(&output).unwrap();
    let room = rustix::pipe::fcntl_setpipe_size(&pipe, 1).unwrap();
    let counting = Counting::start(who, &options(&tree.watch_all()), &output);
    let before = settled_memory(&counting);

    let (start, mut known) = (Instant::now(), Known::new());
    while start.elapsed() < INTERVAL + blockage {
        known.extend(churn(&tree, known.len()..known.len() + 500, 1));
    }
    let waiting = rustix::io::ioctl_fionread(&pipe).unwrap() as usize;
    assert!(
        waiting > 0 && room < 50 * known.len(),
        "the output never blocked"
    );
    drop(stopper);
    let reader = std::thread::spawn(move || {
        let mut text = String::new();
        pipe.read_to_string(&mut text).unwrap();
        text
    });
    let growth = settled_memory(&counting) - before;
    let counts = counting.finish(|| reader.join().unwrap());
    vec![errors(&counts, &known), losses(&counts), growth]
}

/// Makes and removes cgroups as fast as one process can, and runs a job in one of every `stride`.
fn churn(tree: &Tree, numbers: Range<usize>, stride: usize) -> Known {
    let mut worker = Process::worker("");
    let live_once = |number: usize| {
        let job = tree.at(&format!("g0/job{number}"));
        let is_used = number.is_multiple_of(stride);
        std::fs::create_dir(job.path()).unwrap();
        if is_used {
            worker.run(&format!("fork-into {job} {{ calls {CALLS} }} wait"));
        }
        std::fs::remove_dir(job.path()).unwrap();
        (job.name, if is_used { CALLS } else { 0 })
    };
    numbers.map(live_once).collect()
}

fn known_in(tree: &Tree, leaves: Range<usize>) -> Known {
    leaves.map(|leaf| (tree.leaf(leaf).name, CALLS)).collect()
}

fn options(target: &str) -> String {
    format!("-I {} -e {GETPPID} {target}", INTERVAL.as_millis())
}

/// The memory after a few ticks, by which removed cgroups have been reported and dropped.
fn settled_memory(counting: &Counting) -> f64 {
    std::thread::sleep(3 * INTERVAL + INTERVAL / 2);
    usage::memory(counting.process.pid())
}

/// The rows, parents included, whose count is not the known one.
fn errors(counts: &Counts, known: &Known) -> f64 {
    let mut rows = HashMap::new();
    for (name, calls) in known {
        *rows.entry(name.as_str()).or_insert(0) += calls;
        if let Some((parent, _)) = name.rsplit_once('/') {
            *rows.entry(parent).or_insert(0) += calls;
        }
    }
    let counted = rows
        .into_iter()
        .map(|(row, calls)| (row, counts.of(row, GETPPID), calls));
    let wrong: Vec<_> = counted
        .filter(|(_, counted, calls)| *counted != *calls as f64)
        .collect();
    for (row, counted, calls) in wrong.iter().take(3) {
        eprintln!("'{row}' has {counted} of {calls} calls");
    }
    wrong.len() as f64
}

/// ktally has nothing else to say in these runs.
fn losses(counts: &Counts) -> f64 {
    let remarks: Vec<_> = counts.remarks.lines().collect();
    if let Some(last) = remarks.last() {
        eprintln!("{last}");
    }
    remarks.len() as f64
}
