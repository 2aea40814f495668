//! Every other feature, at a usual size and at ten times that.

mod library;
mod stat;
mod subcommands;

use super::startup::memory;
use crate::bench::Bench;
use crate::report::{Row, Target, Unit};
use crate::rig::guest::{self, Programs};
use crate::rig::tree::Tree;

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

/// Per-CPU maps have room for every possible CPU, whether it is there or not. QEMU emulates
/// at most 255.
fn many_cpus(bench: &Bench) {
    let sizes = Size::both(bench, 1000);
    let rows = sizes.map(|size| {
        let row = size.row("cpus", "255 possible CPUs, # cgroups", Unit::Bytes);
        row.target((!size.is_large).then_some(Target::NO_WORSE))
    });
    if !bench.options.in_guest {
        let kernel = &bench.options.kernel;
        let machine = format!("{kernel} --memory 4096 --possible-cpus 255");
        let measure = || guest::measure(bench, &rows, &machine, &Programs::native(bench));
        return bench.measure(rows.clone(), measure);
    }
    for (size, row) in sizes.into_iter().zip(rows) {
        let mut tools = bench.bpf_modes();
        // At the large size perf needs minutes under emulation.
        tools.truncate(if size.is_large { 1 } else { 2 });
        bench.measure([row], || {
            let possible = crate::support::machine::read("/sys/devices/system/cpu/possible");
            assert!(possible == "0-254", "the possible CPUs are {possible}");
            memory(&tools, &Tree::with(size.amount), size.amount)
        });
    }
}
