//! The command line: picks the subcommand, prints its error and chooses the exit status.

mod args;
mod causes;
mod check;
mod compare;
mod exit;
mod export;
mod generate;
mod link;
mod list;
mod process;
mod record;
mod recorder;
mod replay;
mod serve;
mod stat;
#[allow(unsafe_code)]
mod sys;
mod tables;
#[cfg(test)]
mod tests;
mod top;
mod wall_clock;
mod why;
mod wording;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

/// Count hardware and software events per container, cgroup, task or CPU
#[derive(Debug, Parser)]
#[command(name = "ktally", version, infer_long_args = true, defer = true)]
enum Command {
    /// Count events while a command runs, like `perf stat`
    Stat(Box<stat::Args>),
    /// List the events and metrics of this machine
    List(list::Args),
    /// Show which containers use the CPUs, live
    Top(top::Args),
    /// Say who made a container wait for a CPU, and for how long
    Why(why::Args),
    /// Keep what containers do in a directory, for --replay
    Record(record::Args),
    /// Export counts per container to Prometheus
    Serve(serve::Args),
    /// Compare the counts of two or more commands
    Compare(Box<compare::Args>),
    /// Say what this machine can count, and why not
    Check(check::Args),
    /// Install the CPU vendor's names for events and metrics
    Tables(tables::Args),
    /// Write man pages and shell completions
    #[command(hide = true)]
    Generate(generate::Args),
    /// Load every variant of the BPF programs, to test this kernel's verifier
    #[command(hide = true)]
    VerifyBpf,
}

fn main() -> ExitCode {
    run().into()
}

/// Gives the exit status, as each subcommand does.
fn run() -> u8 {
    let command = match link::command_line().and_then(args::usage::parse) {
        Ok(command) => command,
        Err(status) => return status,
    };
    // Our errors say what libbpf's log would; `stat -v` turns it on again.
    libbpf_rs::set_print(None);
    let outcome = match command {
        Command::Stat(args) => stat::run(*args),
        Command::List(args) => list::run(args),
        Command::Top(args) => top::run(args),
        Command::Why(args) => why::run(args),
        Command::Record(args) => record::run(args),
        Command::Serve(args) => serve::run(args),
        Command::Compare(args) => compare::run(*args),
        Command::Check(args) => check::run(args),
        Command::Tables(args) => tables::run(args),
        Command::Generate(args) => generate::run(args, &Command::command()),
        Command::VerifyBpf => verify_bpf(),
    };
    outcome.unwrap_or_else(|error| {
        link::hand_over_after(&error).unwrap_or_else(|| exit::report(&error))
    })
}

fn verify_bpf() -> anyhow::Result<u8> {
    libbpf_rs::set_print(Some((libbpf_rs::PrintLevel::Warn, |_, line| {
        exit::say(line.trim_end())
    })));
    ktally::probe::verify_bpf(|combination| println!("passed: {combination}"))?;
    Ok(0)
}
