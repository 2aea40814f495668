//! Runs the test suite in each guest of `guests.txt`, a few at a time.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use clap::{Parser, ValueEnum};

use crate::arch::Arch;
use crate::console::Tests;
use crate::guest;
use crate::options::Guest;

const GUESTS: &str = include_str!("../guests.txt");
/// Starts a word of a line that names tests to leave out.
const SKIP: &str = "--skip=";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The suite as cargo built it for one architecture. Guests of others are not run
    #[arg(long = "suite", value_name = "ARCH=PATH", required = true, value_parser = suite)]
    suites: Vec<(Arch, PathBuf)>,
    /// Guests that run at once
    #[arg(short, long, value_name = "N", default_value_t = 2, value_parser = clap::value_parser!(u8).range(1..))]
    jobs: u8,
    /// Run only these guests
    names: Vec<String>,
}

/// One line of the table. Its command is the suite, followed by the line's filters.
#[derive(Debug, Parser)]
#[command(no_binary_name = true)]
struct Row {
    name: String,
    #[command(flatten)]
    guest: Guest,
}

/// Says whether every guest that ran passed.
pub fn run(args: &Args) -> Result<bool> {
    let mut ready = Vec::new();
    for mut row in select(parse(GUESTS)?, &args.names)? {
        let Some((_, suite)) = args.suites.iter().find(|(arch, _)| *arch == row.guest.arch) else {
            println!(
                "{:<14} NOT RUN: there is no suite for its architecture",
                row.name
            );
            continue;
        };
        carry(&mut row.guest, suite)?;
        ready.push(row);
    }
    ensure!(!ready.is_empty(), "no guest can run");

    let (queue, failed) = (Mutex::new(ready.iter()), Mutex::new(Vec::new()));
    let next = || queue.lock().unwrap().next();
    thread::scope(|scope| {
        for _ in 0..args.jobs {
            scope.spawn(|| {
                for row in std::iter::from_fn(next).filter(|row| !passes(row)) {
                    failed.lock().unwrap().push(row.name.as_str());
                }
            });
        }
    });
    let failed = failed.into_inner().unwrap();
    println!(
        "matrix: {} passed, {} failed {}",
        ready.len() - failed.len(),
        failed.len(),
        failed.join(" ")
    );
    Ok(failed.is_empty())
}

/// Runs one guest. Unless it fails, its output shows only the tests that started again.
fn passes(row: &Row) -> bool {
    let (start, mut output) = (Instant::now(), Vec::new());
    let result = guest::run(&row.guest, &mut output)
        .map_err(|error| format!("{error:#}"))
        .and_then(|verdict| verdict.map_err(|failure| failure.to_string()));
    let heading = format!("{:<14} {:>4} s ", row.name, start.elapsed().as_secs());
    let report = match &result {
        Ok(tests) => {
            let Tests {
                passed, skipped, ..
            } = tests.unwrap_or_default();
            let output = String::from_utf8_lossy(&output);
            let repeats = output
                .split_inclusive('\n')
                .filter(|line| line.contains(" starts again: "));
            let repeats = String::from_iter(repeats);
            format!("{repeats}{heading} ok: {passed} passed, {skipped} skipped\n")
        }
        Err(cause) => format!(
            "---- {}\n{}\n{heading} FAILED: {cause}\n",
            row.name,
            String::from_utf8_lossy(&output)
        ),
    };
    io::stdout().write_all(report.as_bytes()).is_ok() && result.is_ok()
}

/// Cargo leaves the suite in `deps`, and ktally beside that directory.
fn carry(guest: &mut Guest, suite: &Path) -> Result<()> {
    let suite = suite
        .canonicalize()
        .with_context(|| format!("cannot find {}", suite.display()))?;
    let ktally = suite.parent().unwrap_or(&suite).with_file_name("ktally");
    guest.env.push(format!("KTALLY={}", ktally.display()));
    guest.programs.push(ktally);
    let script = script(&guest.command[1..])?;
    guest.command = vec![
        "sh".into(),
        "-c".into(),
        script,
        suite.display().to_string(),
    ];
    guest.programs.push(suite);
    guest.tests = true;
    Ok(())
}

/// Shell code that runs the suite, `$0`, once for each filter, because it takes one at a time.
fn script(words: &[String]) -> Result<String> {
    let words = words.iter().map(String::as_str);
    let (skips, mut filters): (Vec<_>, Vec<_>) = words.partition(|word| word.starts_with(SKIP));
    if filters.is_empty() {
        filters.push("");
    }
    let (skips, filters) = (shlex::try_join(skips)?, shlex::try_join(filters)?);
    Ok(format!(
        r#"for filter in {filters}; do "$0" {skips} "$filter" || status=$?; done; exit "${{status:-0}}""#
    ))
}

fn parse(table: &str) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for line in table.replace("\\\n", " ").lines() {
        let words =
            shlex::split(line).with_context(|| format!("a quote is not closed in: {line}"))?;
        if !words.is_empty() {
            rows.push(Row::try_parse_from(words).with_context(|| format!("in the guest: {line}"))?);
        }
    }
    Ok(rows)
}

fn select(mut rows: Vec<Row>, names: &[String]) -> Result<Vec<Row>> {
    let known: Vec<&str> = rows.iter().map(|row| row.name.as_str()).collect();
    if let Some(unknown) = names.iter().find(|name| !known.contains(&name.as_str())) {
        bail!(
            "there is no guest {unknown}; the guests are {}",
            known.join(", ")
        );
    }
    rows.retain(|row| names.is_empty() || names.contains(&row.name));
    Ok(rows)
}

fn suite(text: &str) -> Result<(Arch, PathBuf), String> {
    let (arch, path) = text.split_once('=').ok_or("expected ARCH=PATH")?;
    Ok((Arch::from_str(arch, true)?, path.into()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernels::SERIES;

    #[test]
    fn every_kernel_has_a_guest() {
        let rows = parse(GUESTS).unwrap();
        for (kernel, ..) in SERIES {
            let is_on_it = |row: &Row| row.guest.kernel == kernel;
            assert!(rows.iter().any(is_on_it), "{kernel}");
        }
    }

    /// So a new test runs on both without an entry in the list.
    #[test]
    fn the_oldest_and_newest_kernels_run_all_tests_that_they_do_not_name() {
        let rows = parse(GUESTS).unwrap();
        let [oldest, .., newest] = SERIES;
        for (kernel, ..) in [oldest, newest] {
            let is_unfiltered = |Row { guest, .. }: &Row| {
                let mut words = guest.command[1..].iter();
                guest.kernel == kernel && words.all(|word| word.starts_with(SKIP))
            };
            assert!(rows.iter().any(is_unfiltered), "{kernel}");
        }
    }

    #[test]
    fn skips_apply_to_each_filter_and_any_failure_counts() {
        let run = |suite: &str, words: &[&str]| {
            let words: Vec<_> = words.iter().map(|&word| word.to_owned()).collect();
            let mut shell = std::process::Command::new("sh");
            crate::host::output(shell.args(["-c", &script(&words).unwrap(), suite]))
        };
        let runs = run("echo", &["a", "--skip=x y", "b"]).unwrap();
        assert_eq!(runs, "--skip=x y a\n--skip=x y b\n");
        assert_eq!(run("echo", &[]).unwrap(), "\n");
        assert!(run("test", &["", "true"]).is_err());
    }

    #[test]
    fn every_guest_lists_what_it_may_skip() {
        for row in parse(GUESTS).unwrap() {
            assert!(row.guest.allow_skip.is_some(), "{}", row.name);
        }
    }

    #[test]
    fn a_misspelt_guest_is_an_error() {
        let rows =
            || parse("# two guests\na 6.1 -- suite\n\nb 7 \\\n --cpus 1 -- suite x\n").unwrap();
        assert_eq!(
            select(rows(), &["b".into()]).unwrap()[0].guest.command,
            ["suite", "x"]
        );
        let error = select(rows(), &["c".into()]).unwrap_err();
        assert_eq!(
            error.to_string(),
            "there is no guest c; the guests are a, b"
        );
    }
}
