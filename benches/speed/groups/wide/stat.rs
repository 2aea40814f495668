//! The options of `stat`, as whole runs.

use std::cell::LazyCell;

use super::size::Size;
use crate::bench::Bench;
use crate::groups::startup::whole_runs;
use crate::report::Cells;
use crate::rig::FOUR_EVENTS;
use crate::rig::contest::{Contender, Summary, interleave};
use crate::rig::counting::{LeadIn, time, time_stat};
use crate::rig::tree::Tree;
use crate::support::{GETPPID, Process, process};

const FORMATS: [(&str, &str); 3] = [("text", ""), ("csv", "-x,"), ("json", "-j")];
/// About 5 and 50 tracepoints, `getppid` among them.
const GLOBS: [&str; 2] = [
    "syscalls:sys_enter_getp*",
    "syscalls:sys_enter_get*,syscalls:sys_exit_get*",
];

pub fn run(bench: &Bench) {
    let rounds = bench.scaled(15);
    // A second after the machine's last task counter closes, the next one to open waits for RCU.
    // In a steady rotation that would fall on the same tool every time.
    let _task_counter = Process::start(&bench.ktally("stat").command("-e faults -- cat"));
    for size in Size::both(bench, 1000) {
        let rows = size.race("threads", "`-p`, # threads");
        bench.measure(rows, || threads(&bench.both("stat"), rounds, size.amount));
        let rows = size.race("threads-bpf", "`-p --bpf-counters`, # threads");
        bench.measure(rows, || threads(&bench.all_modes(), rounds, size.amount));
    }
    for size in Size::both(bench, 100) {
        bench.measure(size.race("per-cpu", "`-A`, # cgroups"), || {
            let tree = Tree::with(size.amount);
            whole_runs(&bench.all_modes(), rounds, &tree, size.amount, "-A")
        });
    }
    for (size, glob) in Size::both(bench, 1).into_iter().zip(GLOBS) {
        let rows = size.race("glob", &format!("`-e {glob}`"));
        bench.measure(rows, || tracepoints(&bench.both("stat"), rounds, glob));
    }
    for size in Size::both(bench, 500) {
        let tree = LazyCell::new(|| Tree::with(size.amount));
        for (name, flag) in FORMATS {
            let rows = size.race(name, &format!("{name} output, # cgroups"));
            bench.measure(rows, || format(bench, &tree, size.amount, flag));
        }
    }
    for size in Size::both(bench, 100) {
        bench.measure(size.race("repeat", "`-r # true`"), || {
            let options = format!("-e {FOUR_EVENTS} -r {} true", size.amount);
            let tree = Tree::new();
            interleave(&bench.both("stat"), rounds, Summary::Median, |who| {
                let (time, counts) = time_stat(who, &options, &tree, LeadIn::NOTHING);
                counts.assert_counted("", "faults");
                vec![time]
            })
        });
    }
}

/// All the threads sleep but one, which the command wakes. One event, so that perf's descriptors fit.
fn threads(tools: &[Contender], rounds: usize, threads: usize) -> Vec<Cells> {
    let tree = Tree::new();
    let (call, answer) = (tree.fifo("call"), tree.fifo("answer"));
    let target = Process::worker(&format!(
        "repeat {threads} {{ thread {{ sleep 3600000 }} }} \
         thread {{ repeat 1000 {{ await {call} touch 10 signal {answer} }} }}"
    ));
    let command = process::workload(&format!("signal {call} await {answer}"));
    let command = shlex::try_join(command.iter().map(String::as_str)).unwrap();
    let options = format!("-e faults -p {} -- {command}", target.pid());
    interleave(tools, rounds, Summary::Median, |who| {
        let (time, counts) = time_stat(who, &options, &tree, LeadIn::REST);
        counts.assert_counted("", "faults");
        vec![time]
    })
}

fn tracepoints(tools: &[Contender], rounds: usize, glob: &str) -> Vec<Cells> {
    let tree = Tree::new();
    let command = process::workload("calls 313");
    let command = shlex::try_join(command.iter().map(String::as_str)).unwrap();
    let options = format!("-e {glob} -- {command}");
    interleave(tools, rounds, Summary::Median, |who| {
        let (time, counts) = time_stat(who, &options, &tree, LeadIn::REST);
        let calls = counts.of("", GETPPID);
        assert!(calls == 313.0, "counted {calls} of 313 calls");
        vec![time]
    })
}

fn format(bench: &Bench, tree: &Tree, cgroups: usize, flag: &str) -> Vec<Cells> {
    let options = format!(
        "{flag} --log-fd 1 -e {FOUR_EVENTS} {} true",
        tree.watch_all()
    );
    let home = tree.leaf(cgroups - 1);
    interleave(
        &bench.bpf_modes(),
        bench.scaled(3),
        Summary::Median,
        |who| {
            let (time, output) = time(&who.command(&options), &home, LeadIn::REST);
            let lines = output.stdout.lines();
            assert!(lines.clone().count() >= 4 * cgroups, "left rows out");
            let counted = lines.filter(|l| l.contains(&home.name) && !l.contains("<not"));
            assert!(counted.count() >= 4, "counted nothing");
            vec![time]
        },
    )
}
