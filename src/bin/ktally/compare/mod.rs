//! `ktally compare`: runs commands in turns, says which of their counts differ, and judges limits.

mod analysis;
mod args;
mod baseline;
mod commands;
mod confidence;
mod goal;
mod hooks;
mod limit;
mod machine;
mod parameters;
mod pressure;
mod progress;
mod quantity;
mod report;
mod rounds;
mod runner;
mod samples;
mod shell;
#[cfg(test)]
mod simulations;
mod statistics;
mod streams;
mod units;
mod verdict;
mod waiting;

use anyhow::{Result, anyhow, bail};

use self::analysis::{Analyst, Comparison};
pub(super) use self::args::Args;
use self::baseline::Baseline;
use self::commands::Commands;
use self::goal::Goal;
use self::machine::Machine;
use self::quantity::Selection;
use self::report::Report;
use self::runner::Runner;
use self::verdict::Verdict;
use super::exit::{OrExit, is_closed_pipe, warn};
use crate::wording::Worded;
use ktally::event::Catalog;

const REGRESSED: u8 = 1;
/// Every error has this status, so that a broken job never looks like a regression.
const FAILED: u8 = 2;
const UNDECIDED: u8 = 3;

pub(super) fn run(args: Args) -> Result<u8> {
    // Elsewhere a closed pipe is a quiet success, which here would pass the gate.
    let loud = |error: anyhow::Error| match is_closed_pipe(&error) {
        true => anyhow!("{}", error.worded()),
        false => error,
    };
    compare(&args).map_err(loud).or_exit(FAILED)
}

fn compare(args: &Args) -> Result<u8> {
    let commands = Commands::new(args)?;
    if let Some((kind, _)) = args.gate.limits().find(|(kind, _)| kind.is_relative())
        && commands.measured.len() == 1
        && args.gate.baseline.is_none()
    {
        let flag = kind.name();
        bail!(
            "--{flag} needs a second command, since the first is the baseline, or --baseline FILE"
        );
    }
    let goal = Goal::new(args, commands.measured.len())?;
    let catalog = Catalog::new(args.tables.options());
    let selection = Selection::new(args, &catalog)?;
    let machine = Machine::this(&catalog);
    // Before the baseline is read, which would add to the helper's size and so hide small peaks.
    let mut runner = Runner::new(args, &commands, selection)?;
    let read = |path| Baseline::read(path, &commands, &machine, args.gate.same_machine);
    let baseline = args.gate.baseline.as_deref().map(read).transpose()?;
    if let Some(baseline) = &baseline {
        baseline.check(runner.quantities())?;
    }
    let mut report = Report::open(&args.report)?;

    let analyst = Analyst {
        commands: &commands,
        baseline: baseline.as_ref(),
        machine: &machine,
    };
    let measured = rounds::measure(&mut runner, &analyst, &goal, args);
    let stopped_by = runner.stopped_by();
    let cleaned = runner.clean_up();
    let status = measured.and_then(|comparison| match comparison {
        Some(comparison) => {
            let status = status(&comparison, args);
            // Otherwise the job would pass when it is merely run again.
            if let Some(path) = &args.gate.baseline
                && (status != 0 || stopped_by.is_some())
            {
                report.spare_baseline(path);
            }
            report.write(&comparison).map(|()| status)
        }
        None => {
            warn("stopped before there was anything to compare");
            Ok(FAILED)
        }
    });
    if let Err(error) = cleaned {
        warn(error.worded());
        return status.and(Ok(stopped_by.unwrap_or(FAILED)));
    }
    Ok(stopped_by.unwrap_or(status?))
}

fn status(comparison: &Comparison, args: &Args) -> u8 {
    match comparison.verdict() {
        Some(Verdict::Broken) => REGRESSED,
        Some(Verdict::Undecided(_)) if !args.gate.allow_undecided => UNDECIDED,
        _ => 0,
    }
}
