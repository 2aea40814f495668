//! From the commands as typed to workloads.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use anyhow::{Context, Result, ensure};

use super::args::Args;
use crate::cli::workload::Workload;
use crate::name::Name;

/// Each keeps three descriptors open.
const MAX_COMMANDS: usize = 256;

pub(super) struct Command {
    /// What the user calls it.
    pub name: Name,
    pub line: Name,
    pub workload: Workload,
}

pub(super) struct Commands {
    pub measured: Vec<Command>,
    pub prepare: Option<Command>,
    /// The shell whose start is part of every measured run.
    pub shell: Option<Name>,
}

impl Commands {
    pub fn new(args: &Args) -> Result<Self> {
        let lines = &args.commands;
        ensure!(
            lines.len() <= MAX_COMMANDS,
            "at most {MAX_COMMANDS} commands can be compared"
        );
        ensure!(
            args.command_name.len() <= lines.len(),
            "there are more names (-n) than commands"
        );
        // All or none, or one command alone would be charged for the shell.
        let any_needs_shell = !args.no_shell && lines.iter().any(|line| needs_shell(line));
        let shell = (args.shell.as_deref()).or(any_needs_shell.then_some("/bin/sh".as_ref()));
        let command = |line: &OsString, name: Option<&OsString>, shell| {
            let shown = Name::from(line.as_bytes());
            let workload = Workload::new(&words(line, shell)?)?;
            anyhow::Ok(Command {
                name: name.map_or(shown.clone(), |name| name.as_bytes().into()),
                line: shown,
                workload: workload.with_stdio(stdio(args.show_output)?),
            })
        };
        let measured = (lines.iter().enumerate())
            .map(|(index, line)| command(line, args.command_name.get(index), shell));
        let prepare_shell = shell.unwrap_or("/bin/sh".as_ref());
        let prepare = args.prepare.as_ref();
        Ok(Self {
            measured: measured.collect::<Result<_>>()?,
            prepare: (prepare.map(|line| command(line, None, Some(prepare_shell)))).transpose()?,
            shell: shell.map(|shell| shell.as_bytes().into()),
        })
    }
}

fn words(line: &OsStr, shell: Option<&OsStr>) -> Result<Vec<OsString>> {
    let split = |text: &OsStr| {
        let words = shlex::bytes::split(text.as_bytes().trim_ascii());
        let words = words.with_context(|| {
            format!("a quote is not closed in: {}", Name::from(text.as_bytes()))
        })?;
        anyhow::Ok(
            words
                .into_iter()
                .map(OsString::from_vec)
                .collect::<Vec<_>>(),
        )
    };
    ensure!(
        !line.as_bytes().trim_ascii().is_empty(),
        "a command is empty"
    );
    match shell {
        Some(shell) => Ok([split(shell)?, vec!["-c".into(), line.into()]].concat()),
        None => split(line),
    }
}

/// True if the line is more than a program and its quoted arguments.
fn needs_shell(line: &OsStr) -> bool {
    const ONLY_IN_SHELLS: [&str; 10] = [
        ".", ":", "cd", "command", "eval", "exec", "exit", "export", "ulimit", "umask",
    ];
    let line = line.as_bytes().trim_ascii();
    let first = line.split(u8::is_ascii_whitespace).next().unwrap_or(line);
    line.iter().any(|byte| b"|&;<>()$`*?[{~!\n".contains(byte))
        || first.contains(&b'=')
        || ONLY_IN_SHELLS.iter().any(|word| word.as_bytes() == first)
}

/// Standard output stays free for the result.
fn stdio(show_output: bool) -> Result<[Option<OwnedFd>; 3]> {
    let null = File::options().read(true).write(true).open("/dev/null");
    let null = OwnedFd::from(null.context("cannot open /dev/null")?);
    let output = match show_output {
        true => std::io::stderr().as_fd().try_clone_to_owned()?,
        false => null.try_clone()?,
    };
    Ok([Some(null), Some(output.try_clone()?), Some(output)])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_shell_syntax_needs_a_shell() {
        for line in [
            "a | b", "a > f", "X=1 a", "a *.c", "a $HOME", " exit 3", "a ~/f",
        ] {
            assert!(needs_shell(line.as_ref()), "{line}");
        }
        for line in ["a", "a 'b c' \"d\"", "dd if=f count=1", "./a --b=c\r\n"] {
            assert!(!needs_shell(line.as_ref()), "{line}");
        }
    }
}
