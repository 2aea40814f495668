//! Writes the result: to standard output, to files, and what went wrong to standard error.

mod csv;
mod findings;
mod json;
mod number;
mod page;
mod table;
mod trackers;

use std::fs::{File, Metadata};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result};

use super::analysis::Comparison;
use super::args::{Format, ReportFlags};
use crate::exit::warn;
use crate::process::write::write_all;

pub(super) struct Report<'a> {
    flags: &'a ReportFlags,
    files: Vec<(Format, &'a Path, File)>,
}

impl<'a> Report<'a> {
    /// Fails before the runs, and keeps an older result until there is a new one.
    pub fn open(flags: &'a ReportFlags) -> Result<Self> {
        let files = flags.files().map(|(format, path)| {
            let opened = File::options().append(true).create(true).open(path);
            let file = opened.with_context(|| format!("cannot write {}", path.display()))?;
            Ok((format, path, file))
        });
        let files = files.collect::<Result<_>>()?;
        Ok(Self { flags, files })
    }

    /// Leaves out an export that would replace this file.
    pub fn spare_baseline(&mut self, baseline: &Path) {
        let identity = |file: Metadata| (file.dev(), file.ino());
        let spared = baseline.metadata().ok().map(identity);
        self.files.retain(|(_, path, file)| {
            let is_other = file.metadata().ok().map(identity) != spared;
            if !is_other {
                let path = path.display();
                warn(format_args!(
                    "{path} is left as it was, since only a comparison that passes replaces its baseline"
                ));
            }
            is_other
        });
    }

    pub fn write(&self, comparison: &Comparison) -> Result<()> {
        let texts =
            (self.flags.printed().into_iter()).map(|format| self.render(comparison, format));
        let printed = write_all(std::io::stdout(), &texts.collect::<Result<String>>()?);
        for (format, path, file) in &self.files {
            replace(file, &self.render(comparison, *format)?)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        // A reader that has gone must not turn a regression into a success.
        if !printed
            .as_ref()
            .is_err_and(|e| e.kind() == ErrorKind::BrokenPipe)
        {
            printed.context("cannot write the result")?;
        }
        findings::all(comparison, self.flags.time_unit)
            .iter()
            .for_each(warn);
        Ok(())
    }

    fn render(&self, comparison: &Comparison, format: Format) -> Result<String> {
        Ok(match format {
            Format::Text => page::text(comparison, self.flags),
            Format::Markdown => page::markdown(comparison, self.flags),
            Format::Csv => csv::render(comparison)?,
            Format::Json => pretty(json::document(comparison))?,
            Format::GithubBenchmark => pretty(trackers::github_benchmark(comparison))?,
            Format::Bencher => pretty(trackers::bencher(comparison))?,
            Format::BencherV0 => pretty(trackers::bencher_v0(comparison))?,
        })
    }
}

fn pretty(document: impl serde::Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(&document)? + "\n")
}

fn replace(file: &File, text: &str) -> std::io::Result<()> {
    if file.metadata()?.is_file() {
        file.set_len(0)?;
    }
    write_all(file, text)
}
