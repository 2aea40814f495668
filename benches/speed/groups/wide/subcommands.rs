//! The other subcommands.

use std::time::Instant;

use super::size::Size;
use crate::bench::Bench;
use crate::options::output_of;
use crate::report::Target::AtMost;
use crate::report::{Cells, Column, Row, Target, Unit};
use crate::rig::contest::{Contender, Summary, interleave, once};
use crate::rig::counting::{LeadIn, time};
use crate::rig::serving::{self, Serving};
use crate::rig::tables::Tables;
use crate::rig::tree::Tree;
use crate::rig::usage;
use crate::support::process::workload;

const EIGHT_EVENTS: &str =
    "cpu-clock,task-clock,cs,migrations,faults,minor-faults,major-faults,alignment-faults";

pub fn run(bench: &Bench) {
    let row = Row::new("wide/list", "`list`", Unit::Nanoseconds);
    bench.measure([row.target(Target::NO_WORSE)], || {
        prints(bench, &bench.both("list"), &Tree::new(), "cpu-clock")
    });
    for size in Size::both(bench, 100) {
        let rows = size.race("compare", "`compare`, # runs of two commands");
        bench.measure(rows, || compare(bench, size.amount.max(2)));
    }
    let what = "a clear verdict on a 50 ms command";
    let row = Row::new("wide/verdict", what, Unit::Nanoseconds);
    bench.measure([row.target(Target::TimesLess(2.0))], || verdict(bench));
    for size in Size::both(bench, 500) {
        let what = "CPU time a table of `top --batch`, # cgroups";
        let rows = [size.row("top", what, Unit::Nanoseconds)];
        bench.measure(rows, || top(bench, size.amount));
    }
    for size in Size::both(bench, 500) {
        let what = "a `serve` scrape, # cgroups x 8 events";
        let limit = |most| size.is_large.then_some(AtMost(most));
        let rows = [
            size.row("serve", what, Unit::Nanoseconds)
                .target(limit(100e6)),
            size.row("serve-memory", "its memory", Unit::Bytes)
                .target(limit(60e6)),
        ];
        bench.measure(rows, || serve(bench, size.amount));
    }
}

/// The time of commands whose output must hold `proof`.
fn prints(bench: &Bench, tools: &[Contender], tree: &Tree, proof: &str) -> Vec<Cells> {
    interleave(tools, bench.scaled(10), Summary::Median, |who| {
        let (time, output) = time(&who.command(""), tree, LeadIn::NOTHING);
        assert!(output.stdout.contains(proof), "printed no {proof}");
        vec![time]
    })
}

fn compare(bench: &Bench, runs: usize) -> Vec<Cells> {
    let arguments = format!("--warmup 0 -r {runs} true 'true again'");
    let tools = with_hyperfine(bench, "", &format!("--shell none {arguments}"));
    prints(bench, &tools, &Tree::new(), "true again")
}

/// Both tools choose the number of runs. The commands spin for a fixed CPU time, and the second is
/// 10 % faster, since a timed run must end with status 0.
fn verdict(bench: &Bench) -> Vec<Cells> {
    let lines = ["spin 50", "spin 45"].map(|steps| join(&workload(steps)));
    let tools = with_hyperfine(bench, "--max-regression task-clock=5%", &join(&lines));
    prints(bench, &tools, &Tree::new(), "spin 45")
}

fn join(words: &[String]) -> String {
    shlex::try_join(words.iter().map(String::as_str)).unwrap()
}

/// `compare` with its own options, and hyperfine if it is installed.
fn with_hyperfine(bench: &Bench, own: &str, shared: &str) -> Vec<Contender> {
    let mut tools = vec![bench.ktally(&format!("compare {own} {shared}"))];
    if output_of("hyperfine", &["--version"]).is_ok() {
        tools.push(Contender::new(Column::Hyperfine, "hyperfine", shared));
    }
    tools
}

/// The cumulative view has a line for each cgroup that ever ran.
pub fn top(bench: &Bench, cgroups: usize) -> Vec<Cells> {
    let tree = Tree::with(cgroups);
    let arguments = "top --batch --cumulative --by cgroup -I 500";
    once(&[bench.ktally(arguments)], |who| {
        let top = Tables::start(who, tree.file("tables"), "# at ");
        top.after(1);
        tree.visit(0..cgroups, "touch 10");
        let (first, last) = (top.after(2), top.after(5));
        let last_visited = tree.leaf(cgroups - 1).name;
        assert!(top.text().contains(&last_visited), "left cgroups out");
        vec![(last.1 - first.1) / (last.0 - first.0)]
    })
}

fn serve(bench: &Bench, cgroups: usize) -> Vec<Cells> {
    let tree = Tree::with(cgroups);
    once(&[bench.ktally("serve")], |who| {
        let server = Serving::start(who, &format!("-e {EIGHT_EVENTS} --max-scrape 1024"));
        // Cgroups that never ran are not exported.
        tree.visit(0..cgroups, "touch 10");

        let mut time = 0.0;
        let memory = usage::peak_memory(server.process.pid(), || {
            time = Summary::Median.of((0..9).map(|_| scrape(&server, &tree, cgroups)));
            drop(server);
        });
        vec![time, memory]
    })
}

fn scrape(server: &Serving, tree: &Tree, cgroups: usize) -> f64 {
    let start = Instant::now();
    let page = server.scrape();
    let time = start.elapsed().as_nanos() as f64;
    let totals = serving::totals(&page);
    let (series, known) = (
        totals.filter(|l| l.contains(&tree.name)).count(),
        8 * cgroups,
    );
    assert!(series >= known, "exported {series} of {known} series");
    time
}
