//! Parsing the command line, and refusing it as perf would.

use std::ffi::OsString;

use clap::error::{ContextKind, ErrorKind};

use crate::exit;
use crate::link::{self, DROP_INS};

/// Gives the exit status instead, once help, the version or an error has been printed.
pub(crate) fn parse<C: clap::Parser>(words: Vec<OsString>) -> Result<C, u8> {
    let subcommand = words
        .get(1)
        .map(|word| word.to_string_lossy())
        .unwrap_or_default();
    let is_drop_in = DROP_INS.contains(&&*subcommand);
    C::try_parse_from(&words).map_err(|error| {
        // It may be an option of a later perf.
        if is_drop_in
            && error.kind() == ErrorKind::UnknownArgument
            && let Some(status) = link::hand_over()
        {
            return status;
        }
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
