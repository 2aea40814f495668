//! Every other feature, at a usual size and at ten times that.

mod library;
mod processes;
mod recording;
mod size;
mod stat;
mod subcommands;

use self::size::Size;
use super::startup::memory;
use crate::bench::Bench;
use crate::guest::{self, COUNTING_MACHINE, Programs};
use crate::report::{Cells, Row, Unit};
use crate::rig::tree::Tree;
use crate::support::machine;

pub fn run(bench: &Bench) {
    if !bench.options.in_guest {
        stat::run(bench);
        subcommands::run(bench);
        recording::run(bench);
        processes::run(bench);
        library::run(bench);
    }
    growth_in_instructions(bench);
    many_cpus(bench);
}

/// On the clock, the growth of these two is also that of cache misses and of a VM's page faults.
fn growth_in_instructions(bench: &Bench) {
    let machine = format!("{} {COUNTING_MACHINE}", bench.options.kernel);
    let measure = |name, what, usual, run: &dyn Fn(usize) -> Vec<Cells>| {
        let sizes = Size::both(bench, usual);
        let what = format!("instructions for {what}, # cgroups");
        let rows = sizes.map(|size| size.row(name, &what, Unit::Instructions));
        in_guest(bench, &machine, rows, |row| run(sizes[row].amount));
    };
    measure("top-work", "a table of `top`", 500, &|cgroups| {
        subcommands::top(bench, cgroups)
    });
    measure("snapshot-work", "`snapshot`", 1000, &|cgroups| {
        library::snapshots(cgroups)[..1].into()
    });
}

/// Later kernels cannot be given more possible CPUs than the firmware lists. This one leaves the
/// copies of per-CPU maps out of their size, which would flatter perf, so ktally runs alone.
fn many_cpus(bench: &Bench) {
    let sizes = Size::both(bench, 1000);
    let rows = sizes.map(|size| size.row("cpus", "256 possible CPUs, # cgroups", Unit::Bytes));
    // The kernel itself keeps data for each cgroup and possible CPU.
    let machine = "6.1 --memory 6144 --append possible_cpus=256";
    in_guest(bench, machine, rows, |row| {
        let possible = machine::read("/sys/devices/system/cpu/possible");
        assert!(possible == "0-255", "the possible CPUs are {possible}");
        let cgroups = sizes[row].amount;
        memory(&bench.bpf_modes(), &Tree::with(cgroups), cgroups)
    });
}

/// Has ktally alone measured in `machine`. There, `measure` is given the position of each row.
fn in_guest(bench: &Bench, machine: &str, rows: [Row; 2], measure: impl Fn(usize) -> Vec<Cells>) {
    if bench.options.in_guest {
        for (position, row) in rows.into_iter().enumerate() {
            bench.measure([row], || measure(position));
        }
        return;
    }
    let programs = Programs {
        perf: None,
        ..Programs::native(bench)
    };
    bench.measure(rows.clone(), || {
        guest::measure(bench, &rows, machine, &programs)
    });
}
