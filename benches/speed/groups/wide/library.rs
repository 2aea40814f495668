//! The library that the benchmark was built with, whatever `--ktally` names.

use std::time::Instant;

use ktally::{Backend, Session};

use super::Size;
use crate::bench::Bench;
use crate::report::{Cells, Column, Unit};
use crate::rig::FOUR_EVENTS;
use crate::rig::contest::Summary;
use crate::rig::tree::Tree;

pub fn run(bench: &Bench) {
    for size in Size::both(bench, 1000) {
        let what = "`Session::snapshot`, # cgroups";
        bench.measure([size.row("snapshot", what, Unit::Nanoseconds)], || {
            vec![Cells::from([(Column::Ktally, Ok(snapshot(size.amount)))])]
        });
    }
}

fn snapshot(cgroups: usize) -> f64 {
    let tree = Tree::with(cgroups);
    let builder = Session::builder().events(FOUR_EVENTS).backend(Backend::Bpf);
    let session = builder
        .cgroups_matching([format!("{}/.*", tree.name)])
        .open();
    let mut session = session.unwrap_or_else(|error| panic!("{error}"));
    session.enable().unwrap();
    tree.visit(0..cgroups, "touch 10");
    Summary::Median.of((0..21).map(|_| {
        let start = Instant::now();
        let snapshot = session.snapshot().unwrap();
        let time = start.elapsed().as_nanos() as f64;
        let clocks = snapshot.rows.iter().filter_map(|row| row.counts[0]);
        let counted = clocks.filter(|clock| clock.value > 0).count();
        assert!(counted >= cgroups, "counted {counted} of {cgroups} cgroups");
        time
    }))
}
