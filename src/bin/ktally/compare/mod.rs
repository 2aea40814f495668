//! `ktally compare`: runs commands in turns and says which of their counts differ.

mod analysis;
mod args;
mod commands;
mod json;
mod progress;
mod quantity;
mod rounds;
mod runner;
mod statistics;
mod table;

use std::fs::File;
use std::io::ErrorKind;

use anyhow::{Context, Result, ensure};

use self::analysis::Comparison;
pub(super) use self::args::Args;
use self::args::ResultFormat;
use self::commands::Commands;
use self::quantity::Selection;
use self::runner::Runner;
use super::exit::{OrExit, say};
use crate::process::write::write_all;

const REGRESSED: u8 = 1;
/// Every error has this status, so that a broken job never looks like a regression.
const FAILED: u8 = 2;

pub(super) fn run(args: Args) -> Result<u8> {
    compare(&args).or_exit(FAILED)
}

fn compare(args: &Args) -> Result<u8> {
    ensure!(
        args.max_regression.is_empty() || args.commands.len() > 1,
        "--max-regression needs a second command; the first is the baseline"
    );
    let commands = Commands::new(args)?;
    let selection = Selection::new(args)?;
    let mut exports = Vec::new();
    for (format, path) in args.exports() {
        // Fail before the runs, and keep an older result until there is a new one.
        let opened = File::options().append(true).create(true).open(path);
        let file = opened.with_context(|| format!("cannot write {}", path.display()))?;
        exports.push((format, path, file));
    }

    let mut runner = Runner::new(&commands, selection, args.ignore_failure)?;
    let samples = rounds::measure(&mut runner, args)?;
    let stopped_by = runner.stopped_by();
    if samples.rounds() < args::MIN_RUNS {
        say("ktally: stopped before there was anything to compare");
        return Ok(stopped_by.unwrap_or(FAILED));
    }
    let comparison = Comparison::new(&commands, runner.conditions()?, &samples);

    let printed = write_all(std::io::stdout(), &render(&comparison, args.format)?);
    for (format, path, file) in exports {
        replace(&file, &render(&comparison, format)?)
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    // A reader that has gone must not turn a regression into a success.
    if !printed
        .as_ref()
        .is_err_and(|e| e.kind() == ErrorKind::BrokenPipe)
    {
        printed.context("cannot write the result")?;
    }
    let regressions = table::regressions(&comparison);
    regressions
        .iter()
        .for_each(|line| say(format_args!("ktally: {line}")));
    let verdict = if regressions.is_empty() { 0 } else { REGRESSED };
    Ok(stopped_by.unwrap_or(verdict))
}

fn replace(file: &File, text: &str) -> std::io::Result<()> {
    if file.metadata()?.is_file() {
        file.set_len(0)?;
    }
    write_all(file, text)
}

fn render(comparison: &Comparison, format: ResultFormat) -> Result<String> {
    Ok(match format {
        ResultFormat::Text => table::text(comparison),
        ResultFormat::Markdown => table::markdown(comparison),
        ResultFormat::Json => json::render(comparison)?,
    })
}
