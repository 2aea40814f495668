//! ktally under the name `perf`: what it answers itself, and what it hands to a real perf.

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::{env, fmt, io};

use anyhow::Context;

use crate::exit;
use crate::process::write::write_all;
use ktally::Name;
use ktally::host::RealPerf;

/// The subcommands that stand in for perf's. perf has `top`, `record` and `check` too, but ours do
/// something else.
pub(crate) const DROP_INS: [&str; 2] = ["stat", "list"];

/// Callers read the first two numbers to choose their options and their parser.
const VERSION: &str = concat!(
    "perf version 6.12.0.ktally-",
    env!("CARGO_PKG_VERSION"),
    "\n"
);

/// A refusal of something that perf may be able to do. Raise it before anything is run or written.
#[derive(Debug)]
pub(crate) struct LeftToPerf(pub String);

impl fmt::Display for LeftToPerf {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

impl std::error::Error for LeftToPerf {}

fn is_named_perf() -> bool {
    let program = env::args_os().next();
    program.is_some_and(|program| Path::new(&program).ends_with("perf"))
}

/// The command line that ktally is to parse, or the exit status if it has been dealt with.
pub(crate) fn command_line() -> Result<Vec<OsString>, u8> {
    let mut words: Vec<_> = env::args_os().collect();
    if !is_named_perf() {
        return Ok(words);
    }
    words.drain(1..1 + count_global_options(&words[1..]));
    let subcommand = words.get(1).map(|word| word.to_string_lossy());
    match subcommand.as_deref() {
        Some(name) if DROP_INS.contains(&name) => Ok(words),
        // The search for a real perf relies on this never being handed over.
        Some("--version" | "-v" | "version") if words.len() == 2 => Err(print_version()),
        Some("--version" | "-v" | "-vv" | "version") => {
            Err(hand_over().unwrap_or_else(print_version))
        }
        None | Some("help" | "--help" | "-h") => hand_over().map_or(Ok(words), Err),
        Some(name) => Err(hand_over().unwrap_or_else(|| {
            let name = Name::from(name);
            exit::warn(format_args!(
                "this perf is ktally, which has `perf stat` and `perf list` but no `perf {name}`; put a real perf in PATH for it"
            ));
            exit::USAGE
        })),
    }
}

/// How many of the first words are perf's options for its pager, its caches and its own debugging.
/// None of them changes a count.
fn count_global_options(words: &[OsString]) -> usize {
    let mut count = 0;
    while let Some(word) = words.get(count) {
        count += match &*word.to_string_lossy() {
            "-p" | "--paginate" | "--no-pager" => 1,
            "--buildid-dir" | "--debug" | "--debug-file" | "--debugfs-dir"
                if count + 1 < words.len() =>
            {
                2
            }
            word if word.starts_with("--exec-path=") || word.starts_with("--debugfs-dir=") => 1,
            _ => break,
        };
    }
    count
}

fn print_version() -> u8 {
    let written = write_all(io::stdout(), VERSION).context("cannot write the version");
    written.map_or_else(|error| exit::report(&error), |()| 0)
}

/// Under the name `perf`, replaces this process by a real perf with the same arguments. Gives an exit
/// status if that failed, and `None` if there is no perf to try.
pub(crate) fn hand_over() -> Option<u8> {
    let perf = is_named_perf().then(RealPerf::find)??;
    let cause = perf.command().args(env::args_os().skip(1)).exec();
    exit::warn(format_args!(
        "cannot run {}: {cause}",
        perf.path().display()
    ));
    Some(exit::FATAL)
}

/// As [`hand_over`], if `error` is a [`LeftToPerf`].
pub(crate) fn hand_over_after(error: &anyhow::Error) -> Option<u8> {
    let is_left = error.chain().any(|cause| cause.is::<LeftToPerf>());
    is_left.then(hand_over)?
}
