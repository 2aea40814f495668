//! Measures ktally beside perf, through their command lines. `docs/performance.md` is the manual.
//!
//! As in the test suite, a measurement fails by panicking; the message takes the figure's place.

mod bench;
mod docs;
mod groups;
mod guest;
mod options;
mod report;
mod rig;

// Public, because the benchmark uses only a part of what the tests do.
#[doc(hidden)]
#[allow(missing_debug_implementations, clippy::new_without_default)]
#[allow(unused_macros, unused_imports)]
#[path = "../../tests/suite/support/mod.rs"]
pub mod support;
#[path = "../../tests/suite/workload/mod.rs"]
mod workload;

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use clap::Parser;
use rustix::process::{Resource, geteuid, getrlimit, setrlimit};

use bench::Bench;
use groups::{GROUPS, Group};
use options::Options;
use report::{Row, plot, table};
use support::{cgroup, machine, process};

fn main() -> ExitCode {
    if let Some(status) = workload::run_if_asked().or_else(rig::roles::play_if_asked) {
        return status;
    }
    let options = Options::parse();
    // `cargo test --all-targets` starts benchmarks too, without this flag.
    if !options.bench && std::env::args().len() == 1 {
        return ExitCode::SUCCESS;
    }
    match run(options) {
        Ok(()) => ExitCode::SUCCESS,
        Err(reason) => {
            eprintln!("speed: {reason}");
            ExitCode::FAILURE
        }
    }
}

fn run(options: Options) -> Result<(), String> {
    if !options.confined {
        options.check(&Vec::from_iter(GROUPS.iter().map(|group| group.name)))?;
        return restart_confined();
    }
    if !options.verbose {
        rig::silence_failed_attempts();
    }
    let bench = Bench::new(options);
    let mut failed = Vec::new();
    for group in GROUPS.iter().filter(|g| bench.options.may_select(g.name)) {
        (group.run)(&bench);
        let rows = bench.take_rows();
        if rows.is_empty() && bench.options.write_docs {
            continue;
        }
        let faulty = rows.iter().filter(|row| row.shows_a_fault());
        failed.extend(faulty.map(|row| row.name.clone()));
        publish(&bench.options, group, &rows).map_err(|error| error.to_string())?;
    }
    if let Some(filter) = bench.unused_filter() {
        return Err(format!(
            "no row's name starts with '{filter}'; run its group with --quick to see the names"
        ));
    }
    if failed.is_empty() || bench.options.in_guest {
        return Ok(());
    }
    Err(format!("ktally failed in {}", failed.join(", ")))
}

fn publish(options: &Options, group: &Group, rows: &[Row]) -> std::io::Result<()> {
    if options.in_guest {
        guest::answer(rows);
        return Ok(());
    }
    println!("\n{}\n\n{}", group.name, table::render(rows));
    if options.write_docs {
        return docs::write(options, rows);
    }
    if group.name == plot::GROUP {
        let path = format!("{}/{}", env!("CARGO_TARGET_TMPDIR"), plot::FILE);
        std::fs::create_dir_all(env!("CARGO_TARGET_TMPDIR"))?;
        std::fs::write(&path, plot::render(rows))?;
        println!("Plot: {path}");
    }
    Ok(())
}

/// Starts afresh in a private mount namespace. perf needs tracefs, and leaves a map in bpffs.
fn restart_confined() -> Result<(), String> {
    if !geteuid().is_root() {
        return Err("the benchmark makes cgroups and loads BPF programs; run it as root".into());
    }
    if cgroup::hierarchy().is_none() || cgroup::is_v1() {
        return Err("the benchmark needs cgroup2, with perf_event on no v1 hierarchy".into());
    }
    // Each of 10,000 threads waits in `open`.
    let mut descriptors = getrlimit(Resource::Nofile);
    descriptors.current = descriptors.maximum;
    setrlimit(Resource::Nofile, descriptors).map_err(|error| error.to_string())?;
    let tracefs = match machine::mounts("tracefs", None).is_empty() {
        true => "mount tracefs /sys/kernel/tracing",
        false => "",
    };
    let steps = format!("unshare mount mount bpf /sys/fs/bpf {tracefs} command");
    let again = process::workload(&steps);
    let error = Command::new(&again[0])
        .args(&again[1..])
        .args([&again[0], "--confined"])
        .args(std::env::args_os().skip(1))
        .exec();
    Err(format!("cannot restart in a mount namespace: {error}"))
}
