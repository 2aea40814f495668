//! Whether commands run in a shell, and the shell syntax that would not do what it seems to.

use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result, bail, ensure};

use super::args::RunningFlags;
use ktally::Name;

pub(super) const DEFAULT: &str = "/bin/sh";

/// Either all commands use the shell or none does. Otherwise only some would pay for its start.
pub(super) fn choose<'a>(flags: &'a RunningFlags, lines: &[&OsStr]) -> Option<&'a OsStr> {
    match flags.shell.as_deref() {
        _ if flags.no_shell => None,
        Some(shell) if shell.eq_ignore_ascii_case("none") => None,
        Some(shell) if shell.eq_ignore_ascii_case("default") => Some(DEFAULT.as_ref()),
        Some(shell) => Some(shell),
        None => (lines.iter().any(|line| needs_shell(line))).then_some(DEFAULT.as_ref()),
    }
}

/// Refuses a line that would measure something else than it says. A doubtful one gets a note.
pub(super) fn check(line: &OsStr, shell: Option<&OsStr>) -> Result<Option<String>> {
    const ITERATION: &str = "HYPERFINE_ITERATION";
    let (shown, bare) = (Name::from(line.as_bytes()), without_quoted(line));
    ensure!(
        !shown.text().contains(ITERATION) || std::env::var_os(ITERATION).is_some(),
        "ktally does not set {ITERATION}; to number the runs, let --prepare count them in a file"
    );
    if let Some(shell) = shell {
        return Ok((shell == DEFAULT && bare.contains("&>")).then(|| {
            format!(
                "{DEFAULT} may take the '&>' in '{shown}' to start a background job; add -S bash"
            )
        }));
    }
    for word in bare.split_ascii_whitespace() {
        let operator = word.trim_start_matches(|c: char| c.is_ascii_digit() || c == '&');
        let remedy = match word {
            _ if operator.starts_with('<') => "use --input FILE",
            _ if operator.starts_with('>') => "use --output FILE",
            "|" | "||" | "|&" | "&" | "&&" => "allow a shell",
            // `find -exec` takes a ';' of its own.
            _ if word.ends_with(';') && !bare.contains("-exec") => "allow a shell",
            _ => continue,
        };
        bail!(
            "without a shell, the '{}' in '{shown}' is only an argument; {remedy}, or put it in quotes if that is meant",
            word.trim_matches('_')
        );
    }
    let is_expanded = |word: &str| word.contains(['$', '*', '`']) || word.starts_with('~');
    Ok(bare.split_ascii_whitespace().any(is_expanded).then(|| {
        format!("without a shell, the variables, '~' and '*' in '{shown}' were not expanded")
    }))
}

/// The line with `_` in place of all that is quoted, escaped or not ASCII.
fn without_quoted(line: &OsStr) -> String {
    let (mut quote, mut escaped) = (None, false);
    let mask = |&byte: &u8| {
        match (byte, quote) {
            _ if escaped => escaped = false,
            (b'\\', None | Some(b'"')) => escaped = true,
            (b'"' | b'\'', None) => quote = Some(byte),
            (_, None) if byte.is_ascii() => return byte.into(),
            _ if quote == Some(byte) => quote = None,
            _ => {}
        }
        '_'
    };
    line.as_bytes().iter().map(mask).collect()
}

/// The arguments that run a line.
pub(super) fn words(line: &OsStr, shell: Option<&OsStr>) -> Result<Vec<CString>> {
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

    #[test]
    fn operators_are_refused_without_a_shell_unless_quoted() {
        for line in [
            "a < f",
            "a <f",
            "a 2>f",
            "a &>f",
            "a | b",
            "a; b",
            "a 'b' && c",
        ] {
            assert!(check(line.as_ref(), None).is_err(), "{line}");
            assert!(check(line.as_ref(), Some("bash".as_ref())).is_ok());
        }
        for line in [
            r#"a '<' "\" > " \|"#,
            "a b|c d&e",
            "find -exec a {} ;",
            "a '$b'",
        ] {
            assert_eq!(check(line.as_ref(), None).unwrap(), None, "{line}");
        }
        for (line, shell) in [("a *.c", None), ("a ~/f", None), ("a &>f", Some(DEFAULT))] {
            let note = check(line.as_ref(), shell.map(OsStr::new));
            assert!(note.unwrap().is_some(), "{line}");
        }
    }
}
