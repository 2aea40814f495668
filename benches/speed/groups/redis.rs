//! CPU time added to each request of a real server.

use std::os::unix::net::UnixStream;

use crate::bench::Bench;
use crate::options::output_of;
use crate::report::{Cells, Row, Target, Unit};
use crate::rig::counting::{Counts, succeed};
use crate::rig::switches::{Baseline, Options, added_by, pin};
use crate::rig::tree::Tree;
use crate::rig::{FOUR_EVENTS, usage};
use crate::support::cgroup::Cgroup;
use crate::support::{Process, machine, process};

const REQUESTS: usize = 5000;
const RUNS: usize = 4;

pub fn run(bench: &Bench) {
    let row = Row::new("switch/redis", "a request to redis", Unit::Nanoseconds);
    let rows = [row.target(Target::TimesLess(2.0))];
    let is_installed = |program| output_of(program, &["--version"]).is_ok();
    match is_installed("redis-server") && is_installed("redis-benchmark") {
        true => bench.measure(rows, || measure(bench)),
        false => bench.skip(rows, "redis-server or redis-benchmark is not installed"),
    }
}

/// One client on the server's CPU, so that each request is two switches across cgroups.
fn measure(bench: &Bench) -> Vec<Cells> {
    let tree = Tree::new();
    let (server, client) = (tree.child("redis/server"), tree.child("redis/client"));
    let (socket, directory) = (tree.file("redis"), tree.file(""));
    let start = |home: &Cgroup, command: &str| {
        let steps = format!("{} join {home} command {command}", pin());
        Process::start(&process::workload(&steps))
    };
    let settings = format!("--port 0 --unixsocket {socket} --dir {directory} --save ''");
    let _server = start(&server, &format!("redis-server {settings}"));
    let listens = process::eventually(|| UnixStream::connect(&socket).is_ok());
    assert!(listens, "redis-server did not start");

    let cpu_time = || {
        let stat = machine::read(tree.at("redis").path().join("cpu.stat"));
        usage::number_after(&stat, "usage_usec").unwrap() * 1e3
    };
    let requests = format!("redis-benchmark -s {socket} -c 1 -n {REQUESTS} -t get -q");
    let run = |_| {
        let before = cpu_time();
        succeed(start(&client, &requests));
        (cpu_time() - before) / REQUESTS as f64
    };
    let work = || vec![(0..RUNS).map(run).fold(f64::INFINITY, f64::min)];
    let check = |counts: &Counts| {
        for cgroup in [&server, &client] {
            let (switches, known) = (counts.of(&cgroup.name, "cs"), (RUNS * REQUESTS) as f64);
            assert!(
                switches > 0.9 * known,
                "counted {switches} of {known} switches"
            );
        }
    };
    let options = Options {
        events: FOUR_EVENTS.into(),
        target: tree.watch_all(),
    };
    let (tools, rounds) = (bench.all_modes(), bench.scaled(10));
    added_by(&tools, rounds, Baseline::Best, &tree, &options, work, check)
}
