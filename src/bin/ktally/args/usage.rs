//! Parsing the command line, and refusing it as perf would.

use std::ffi::OsString;
use std::path::Path;

use clap::error::{ContextKind, ErrorKind};

use crate::exit;
use ktally::Name;

/// The subcommands that stand in for perf's.
const DROP_INS: [&str; 2] = ["stat", "list"];

/// Gives the exit status instead, once help, the version or an error has been printed.
pub(crate) fn parse<C: clap::Parser>() -> Result<C, u8> {
    let words: Vec<OsString> = std::env::args_os().collect();
    let subcommand = words
        .get(1)
        .map(|word| word.to_string_lossy())
        .unwrap_or_default();
    let is_drop_in = DROP_INS.contains(&&*subcommand);
    let poses_as_perf = words
        .first()
        .is_some_and(|program| Path::new(program).ends_with("perf"));
    let asks_for_help =
        subcommand.is_empty() || subcommand == "help" || subcommand.starts_with('-');
    // perf has subcommands called `top` and `check` too, but ours do something else.
    if poses_as_perf && !is_drop_in && !asks_for_help {
        let name = Name::from(&*subcommand);
        exit::say(format_args!(
            "ktally: this perf is ktally, which has `perf stat` and `perf list` but no `perf {name}`"
        ));
        return Err(exit::USAGE);
    }
    C::try_parse_from(&words).map_err(|error| {
        let mut command = C::command();
        command.build();
        match ambiguity(&error, command.find_subcommand(&*subcommand)) {
            Some(message) => exit::say(message),
            None => drop(error.print()),
        }
        match is_drop_in && error.use_stderr() {
            true => exit::USAGE,
            false => error.exit_code() as u8,
        }
    })
}

/// clap calls a prefix of several options unknown, and suggests an unrelated one.
fn ambiguity(error: &clap::Error, subcommand: Option<&clap::Command>) -> Option<String> {
    let typed = error
        .get(ContextKind::InvalidArg)
        .filter(|_| error.kind() == ErrorKind::UnknownArgument)?
        .to_string();
    let prefix = typed.strip_prefix("--")?;
    let longs = subcommand?.get_arguments().filter_map(clap::Arg::get_long);
    let candidates: Vec<_> = longs.filter(|long| long.starts_with(prefix)).collect();
    (candidates.len() > 1).then(|| {
        format!(
            "ktally: {typed} is ambiguous; write --{}",
            candidates.join(" or --")
        )
    })
}
