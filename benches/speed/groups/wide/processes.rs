//! `top --by process` beside the `top` of procps.

use std::time::Duration;

use crate::bench::Bench;
use crate::options::output_of;
use crate::report::{Cells, Column, Row, Target, Unit};
use crate::rig::contest::Contender;
use crate::rig::tables::Tables;
use crate::rig::tree::Tree;
use crate::support::Process;

pub fn run(bench: &Bench) {
    let processes = bench.scaled(10_000);
    let what = format!("CPU time a table of `top --by process`, {processes} processes");
    let row = Row::new("wide/top-processes", what, Unit::Nanoseconds);
    bench.measure([row.target(Target::TimesLess(2.0))], || {
        vec![race(bench, processes)]
    });
}

/// Every process wakes once in each interval, so that ktally cannot pass any over, and both tools
/// print all of them.
fn race(bench: &Bench, processes: usize) -> Cells {
    let mut tools = vec![bench.ktally("top --batch --by process -I 1000")];
    if output_of("top", &["-V"]).is_ok_and(|version| version.contains("procps")) {
        tools.push(Contender::new(Column::Procps, "top", "-b -d 1"));
    }
    let tree = Tree::with(1);
    let sleeper = "fork { repeat 1000 { sleep 1000 } }";
    let steps = format!("join {} name sleeper", tree.leaf(0));
    let mut parent = Process::worker(&steps);
    for _ in 0..processes.div_ceil(100) {
        parent.run(&format!("repeat 100 {{ {sleeper} }}"));
    }
    std::thread::sleep(Duration::from_secs(1));

    let start = |who: &Contender| {
        let heading = if who.column == Column::Ktally {
            "# at "
        } else {
            "top - "
        };
        Tables::start(who, tree.file(who.column.title()), heading)
    };
    let running = Vec::from_iter(tools.iter().map(start));
    let first = Vec::from_iter(running.iter().map(|tables| tables.after(2)));
    let cell = |((who, tables), first): ((&Contender, &Tables), (f64, f64))| {
        let last = tables.after(4);
        let lines = tables.text().matches("sleeper").count();
        assert!(lines >= 4 * processes, "left processes out");
        (who.column, Ok((last.1 - first.1) / (last.0 - first.0)))
    };
    tools.iter().zip(&running).zip(first).map(cell).collect()
}
