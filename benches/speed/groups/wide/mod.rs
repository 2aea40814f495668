//! Every other feature, at a usual size and at ten times that.

mod library;
mod stat;
mod subcommands;

use super::startup::memory;
use crate::bench::Bench;
use crate::report::{Row, Target, Unit};
use crate::rig::guest::{self, Programs};
use crate::rig::tree::Tree;
use crate::support::machine;

pub fn run(bench: &Bench) {
    if !bench.options.in_guest {
        stat::run(bench);
        subcommands::run(bench);
        library::run(bench);
    }
    many_cpus(bench);
}

/// A size, and the means to name the rows that are measured at it.
#[derive(Clone, Copy)]
struct Size {
    amount: usize,
    is_large: bool,
}

impl Size {
    fn both(bench: &Bench, usual: usize) -> [Self; 2] {
        [(1, false), (10, true)].map(|(times, is_large)| Self {
            amount: bench.scaled(usual) * times,
            is_large,
        })
    }

    /// In `what`, `#` stands for the size. Ten times the work may take ten times as much.
    fn row(self, name: &str, what: &str, unit: Unit) -> Row {
        let suffix = if self.is_large { "-x10" } else { "" };
        let what = what.replace('#', &self.amount.to_string());
        let linear = Target::TimesRow(10.0, name.into());
        Row::new(format!("wide/{name}{suffix}"), what, unit).target(self.is_large.then_some(linear))
    }

    /// A time that a peer has too.
    fn race(self, name: &str, what: &str) -> [Row; 1] {
        let row = self.row(name, what, Unit::Nanoseconds);
        [row.target(Target::NO_WORSE)]
    }
}

/// Later kernels cannot be given more possible CPUs than the firmware lists. This one leaves the
/// copies of per-CPU maps out of their size, which would flatter perf, so ktally runs alone.
fn many_cpus(bench: &Bench) {
    let sizes = Size::both(bench, 1000);
    let rows = sizes.map(|size| size.row("cpus", "256 possible CPUs, # cgroups", Unit::Bytes));
    if !bench.options.in_guest {
        // The kernel itself keeps data for each cgroup and possible CPU.
        let machine = "6.1 --memory 6144 --append possible_cpus=256";
        let mut programs = Programs::native(bench);
        programs.perf = None;
        return bench.measure(rows.clone(), || {
            guest::measure(bench, &rows, machine, &programs)
        });
    }
    for (size, row) in sizes.into_iter().zip(rows) {
        bench.measure([row], || {
            let possible = machine::read("/sys/devices/system/cpu/possible");
            assert!(possible == "0-255", "the possible CPUs are {possible}");
            memory(&bench.bpf_modes(), &Tree::with(size.amount), size.amount)
        });
    }
}
