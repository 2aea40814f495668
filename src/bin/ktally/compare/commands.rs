//! From the commands as typed to workloads.

use std::ffi::{CString, OsStr, OsString};
use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result, ensure};

use super::args::Args;
use ktally::Name;

const MAX_COMMANDS: usize = 1000;

pub(super) struct Command {
    /// What the user calls it.
    pub name: Name,
    pub line: Name,
    /// Not empty.
    pub argv: Vec<CString>,
}

pub(super) struct Commands {
    pub measured: Vec<Command>,
    pub prepare: Option<Command>,
    /// The shell whose start is part of every measured run.
    pub shell: Option<Name>,
    pub stdio: [OwnedFd; 3],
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
        // Either all commands use the shell or none does. Otherwise only some would pay for its start.
        let any_needs_shell = !args.no_shell && lines.iter().any(|line| needs_shell(line));
        let shell = (args.shell.as_deref()).or(any_needs_shell.then_some("/bin/sh".as_ref()));
        let command = |line: &OsString, name: Option<&OsString>, shell| {
            let shown = Name::from(line.as_bytes());
            anyhow::Ok(Command {
                name: name.map_or(shown.clone(), |name| name.as_bytes().into()),
                line: shown,
                argv: words(line, shell)?,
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
            stdio: stdio(args.show_output)?,
        })
    }
}

fn words(line: &OsStr, shell: Option<&OsStr>) -> Result<Vec<CString>> {
    let split = |text: &OsStr| {
        let shown = Name::from(text.as_bytes());
        let words = shlex::bytes::split(text.as_bytes().trim_ascii());
        let words = words.with_context(|| format!("a quote is not closed in: {shown}"))?;
        ensure!(!words.is_empty(), "a command is empty");
        Ok(words)
    };
    let words = match shell {
        Some(shell) if !line.as_bytes().trim_ascii().is_empty() => {
            [split(shell)?, vec!["-c".into(), line.as_bytes().into()]].concat()
        }
        _ => split(line)?,
    };
    Ok(words
        .into_iter()
        .map(CString::new)
        .collect::<Result<_, _>>()?)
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
fn stdio(show_output: bool) -> Result<[OwnedFd; 3]> {
    let null = File::options().read(true).write(true).open("/dev/null");
    let null = OwnedFd::from(null.context("cannot open /dev/null")?);
    let output = match show_output {
        true => std::io::stderr().as_fd().try_clone_to_owned()?,
        false => null.try_clone()?,
    };
    Ok([null, output.try_clone()?, output])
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
