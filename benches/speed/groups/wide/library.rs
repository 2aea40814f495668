//! The library that the benchmark was built with, whatever `--ktally` names.

use std::time::Instant;

use ktally::{Backend, Session, Snapshot};
use perf_event::events::Software;

use super::size::Size;
use crate::bench::Bench;
use crate::report::{Cells, Column, Row, Target, Unit};
use crate::rig::FOUR_EVENTS;
use crate::rig::contest::{self, Contender, Summary};
use crate::rig::tree::Tree;

pub fn run(bench: &Bench) {
    for size in Size::both(bench, 1000) {
        let rows = [
            ("snapshot", "`Session::snapshot`, # cgroups"),
            ("snapshot-into", "`Session::snapshot_into`, # cgroups"),
        ];
        let rows = rows.map(|(name, what)| size.row(name, what, Unit::Nanoseconds));
        bench.measure(rows, || snapshots(size.amount).into());
    }
    let what = "the library reads a group of four software events";
    let row = Row::new("wide/read-group", what, Unit::Nanoseconds).target(Target::NO_WORSE);
    bench.measure([row], || group_reads(bench));
}

/// Each library counts the calling thread, and has only its own counters enabled while it is timed.
fn group_reads(bench: &Bench) -> Vec<Cells> {
    const READS: u32 = 2000;
    let time = |read: &mut dyn FnMut()| {
        let start = Instant::now();
        (0..READS).for_each(|_| read());
        vec![start.elapsed().as_nanos() as f64 / f64::from(READS)]
    };
    let ours = || {
        let builder = Session::builder().events(format!("{{{FOUR_EVENTS}}}"));
        let mut session = builder.this_thread().open().unwrap();
        let mut snapshot = Snapshot::default();
        session.enable().unwrap();
        time(&mut || session.snapshot_into(&mut snapshot).unwrap())
    };
    let theirs = || {
        let mut group = perf_event::Group::new().unwrap();
        let events = [
            Software::CPU_CLOCK,
            Software::CONTEXT_SWITCHES,
            Software::CPU_MIGRATIONS,
            Software::PAGE_FAULTS,
        ];
        let _members = events.map(|event| {
            let mut builder = perf_event::Builder::new(event);
            group.add(builder.exclude_kernel(false)).unwrap()
        });
        group.enable().unwrap();
        time(&mut || _ = std::hint::black_box(group.read().unwrap()))
    };
    let contenders = [Column::Ktally, Column::PerfEvent2].map(Contender::control);
    let sample = |who: &Contender| match who.column {
        Column::Ktally => ours(),
        _ => theirs(),
    };
    contest::interleave(&contenders, bench.scaled(200), Summary::Best, sample)
}

pub fn snapshots(cgroups: usize) -> [Cells; 2] {
    let tree = Tree::with(cgroups);
    let builder = Session::builder().events(FOUR_EVENTS).backend(Backend::Bpf);
    let session = builder
        .cgroups_matching([format!("{}/.*", tree.name)])
        .open();
    let mut session = session.unwrap_or_else(|error| panic!("{error}"));
    session.enable().unwrap();
    tree.visit(0..cgroups, "touch 10");
    // As many rows are kept at either size, so that most snapshots take new memory at both.
    let mut kept = vec![Snapshot::default(); 200_000 / cgroups];
    let mut time = |snapshot: &mut Snapshot| {
        let start = Instant::now();
        session.snapshot_into(snapshot).unwrap();
        let time = start.elapsed().as_nanos() as f64;
        let clocks = snapshot.rows.iter().filter_map(|row| row.counts[0]);
        let counted = clocks.filter(|clock| clock.value > 0).count();
        assert!(counted >= cgroups, "counted {counted} of {cgroups} cgroups");
        time
    };
    // Filling an empty one is what `snapshot` does.
    let fresh = Summary::Median.of(kept.iter_mut().map(&mut time));
    let reused = Summary::Median.of((0..21).map(|_| time(&mut kept[0])));
    [fresh, reused].map(|time| Cells::from([(Column::Ktally, Ok(time))]))
}
