//! Where the counts go, and in which style.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result, anyhow};

use super::args::OutputArgs;
use crate::exit::{self, OrExit};
use crate::export::{Style, TextStyle};
use crate::process::write::write_all;
use crate::sys::child::inherited;
use crate::sys::locale::{Numeric, local_time};
use ktally::Name;

#[derive(Debug)]
pub(super) struct Output {
    file: File,
    /// For messages.
    name: String,
    is_named_file: bool,
}

impl Output {
    /// Leaves an existing file as it is, in case the counters cannot be opened.
    pub fn open(flags: &OutputArgs) -> Result<Self> {
        let path = flags.output.as_ref().filter(|path| path.as_os_str() != "-");
        let (name, file) = match (path, flags.log_fd) {
            (Some(path), _) => {
                let name = format!("'{}'", Name::from(path.as_os_str().as_bytes()));
                (name, File::options().append(true).create(true).open(path))
            }
            (None, Some(fd @ 1..)) => (format!("descriptor {fd}"), inherited(fd).map(File::from)),
            _ => (
                "standard error".to_owned(),
                io::stderr().as_fd().try_clone_to_owned().map(File::from),
            ),
        };
        let file = file
            .with_context(|| format!("cannot write the counts to {name}"))
            .or_exit(exit::FATAL)?;
        if flags.interval_clear && !file.is_terminal() {
            return Err(anyhow!(
                "--interval-clear needs a terminal, and {name} is not one"
            ))
            .or_exit(exit::INVALID);
        }
        Ok(Self {
            file,
            name,
            is_named_file: path.is_some(),
        })
    }

    /// Empties and dates the file of `-o`.
    pub fn begin(&mut self, flags: &OutputArgs) -> Result<()> {
        if !self.is_named_file {
            return Ok(());
        }
        if !flags.append && self.file.metadata().is_ok_and(|file| file.is_file()) {
            self.file
                .set_len(0)
                .with_context(|| format!("cannot empty {}", self.name))?;
        }
        if !flags.json_output && !flags.quiet {
            self.write(&format!("# started on {}\n\n", local_time()))?;
        }
        Ok(())
    }

    pub fn write(&mut self, text: &str) -> Result<()> {
        write_all(&self.file, text)
            .with_context(|| format!("cannot write the counts to {}", self.name))
    }

    pub fn style(&self, flags: &OutputArgs, title: String) -> Style {
        if flags.json_output {
            return Style::Json;
        }
        if let Some(separator) = &flags.field_separator {
            return Style::Csv {
                separator: if separator == r"\t" {
                    "\t".into()
                } else {
                    separator.clone()
                },
                mark_summary: flags.summary && !flags.no_csv_summary,
            };
        }
        let mut numeric = Numeric::from_environment();
        if flags.no_big_num {
            numeric.grouping.clear();
        }
        let variable = |name| std::env::var_os(name).unwrap_or_default();
        let colour = self.file.is_terminal()
            && variable("NO_COLOR").is_empty()
            && variable("TERM") != "dumb";
        Style::Text(TextStyle {
            title,
            numeric,
            colour,
        })
    }
}
