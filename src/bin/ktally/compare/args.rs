//! The flags of `ktally compare`. Those that hyperfine has too keep its names.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::limit::{Kind, Typed};
use super::units::duration;
use crate::args::{MetricFlags, TablesFlag};
use ktally::metric::Request;

/// The fewest runs that give a standard deviation.
pub(super) const MIN_RUNS: usize = 2;
pub(super) const MAX_RUNS: usize = 1_000_000;

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Exit status: 0 if every limit is met, 1 if one is broken, 3 if one is undecided, \
    2 if a command or the comparison fails."
)]
pub(crate) struct Args {
    /// The commands, each in quotes; the first is the baseline
    #[arg(required = true, value_name = "COMMAND")]
    pub(super) commands: Vec<OsString>,
    /// Count these events [default: task-clock,page-faults,cycles,instructions]
    #[arg(short, long, value_name = "LIST")]
    pub(super) event: Vec<String>,
    #[command(flatten)]
    pub(super) tables: TablesFlag,
    #[command(flatten)]
    pub(super) length: LengthFlags,
    #[command(flatten)]
    pub(super) gate: GateFlags,
    #[command(flatten)]
    pub(super) running: RunningFlags,
    #[command(flatten)]
    pub(super) parameters: ParameterFlags,
    #[command(flatten)]
    pub(super) report: ReportFlags,
    #[command(flatten)]
    metrics: MetricFlags,
}

impl Args {
    /// The metrics of `-M`, less the number that hyperfine's `-M` takes.
    pub(super) fn metrics(&self) -> Request {
        let mut request = self.metrics.request();
        request
            .names
            .retain(|name| name.trim().parse::<usize>().is_err());
        request
    }

    pub(super) fn max_runs(&self) -> Option<usize> {
        let names = self.metrics.request().names;
        (self.length.max_runs).or_else(|| names.iter().find_map(|name| name.trim().parse().ok()))
    }
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "How long to run")]
pub(super) struct LengthFlags {
    /// Run each command exactly N times
    #[arg(short, long, visible_alias = "repeat", value_name = "N", value_parser = runs)]
    #[arg(conflicts_with_all = ["time", "min_runs", "max_runs"])]
    pub runs: Option<usize>,
    /// Run for this long in all, such as 30s, 500ms or 2m, or until every limit is decided
    /// [default: 3s for each command, or 30s with limits, and at least 10 runs]
    #[arg(short, long, value_name = "DURATION", value_parser = duration)]
    pub time: Option<Duration>,
    /// Run each command at least N times
    #[arg(short, long, value_name = "N", value_parser = least_runs)]
    pub min_runs: Option<usize>,
    /// Run each command at most N times
    #[arg(long, value_name = "N", value_parser = runs)]
    max_runs: Option<usize>,
    /// Run each command N times before measuring
    #[arg(short, long, value_name = "N", default_value_t = 1)]
    pub warmup: u32,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Limits")]
pub(super) struct GateFlags {
    /// Fail if NAME rose by more than this: an event, a metric, wall-time, user-time, system-time or peak-memory
    #[arg(long, value_name = "NAME=PERCENT")]
    max_regression: Vec<Typed>,
    /// Fail if NAME fell by more than this
    #[arg(long, value_name = "NAME=PERCENT")]
    max_drop: Vec<Typed>,
    /// Fail if the mean of NAME is above this, such as wall-time=200ms or peak-memory=64MiB
    #[arg(long, value_name = "NAME=AMOUNT")]
    max_value: Vec<Typed>,
    /// Fail if the mean of NAME is below this
    #[arg(long, value_name = "NAME=AMOUNT")]
    min_value: Vec<Typed>,
    /// Exit with 0 instead of 3 if a limit is undecided
    #[arg(long)]
    pub allow_undecided: bool,
    /// Compare with the results in FILE, from an earlier --export-json
    #[arg(long, value_name = "FILE", conflicts_with = "reference")]
    pub baseline: Option<PathBuf>,
    /// Vouch that the baseline was measured on this machine, so that times can be compared
    #[arg(long, requires = "baseline")]
    pub same_machine: bool,
}

impl GateFlags {
    pub fn limits(&self) -> impl Iterator<Item = (Kind, &Typed)> {
        let kinds = [
            (Kind::MaxRegression, &self.max_regression),
            (Kind::MaxDrop, &self.max_drop),
            (Kind::MaxValue, &self.max_value),
            (Kind::MinValue, &self.min_value),
        ];
        (kinds.into_iter()).flat_map(|(kind, all)| all.iter().map(move |typed| (kind, typed)))
    }
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Running the commands")]
pub(super) struct RunningFlags {
    /// Run this shell command before the first run. Give it once, or once for each command
    #[arg(short, long, value_name = "COMMAND")]
    pub setup: Vec<OsString>,
    /// Run this shell command before every run. Give it once, or once for each command
    #[arg(short, long, value_name = "COMMAND")]
    pub prepare: Vec<OsString>,
    /// Run this shell command after every run. Give it once, or once for each command
    #[arg(short = 'C', long, value_name = "COMMAND")]
    pub conclude: Vec<OsString>,
    /// Run this shell command after the last run. Give it once, or once for each command
    #[arg(short, long, value_name = "COMMAND")]
    pub cleanup: Vec<OsString>,
    /// Show this name for a command; repeat it for the next
    #[arg(short = 'n', long, value_name = "NAME")]
    pub command_name: Vec<OsString>,
    /// Add this command as the baseline of all others
    #[arg(long, value_name = "COMMAND")]
    pub reference: Option<OsString>,
    /// Show this name for the reference
    #[arg(long, value_name = "NAME", requires = "reference")]
    pub reference_name: Option<OsString>,
    /// Run the commands with `SHELL -c`; `none` is -N [default: /bin/sh if one of them needs a shell]
    #[arg(short = 'S', long, value_name = "SHELL", overrides_with = "shell")]
    pub shell: Option<OsString>,
    /// Split the commands into words, and never use a shell
    #[arg(short = 'N', long, conflicts_with = "shell")]
    pub no_shell: bool,
    /// Measure runs that fail, too, or only those with these exit statuses
    #[arg(short, long, value_name = "LIST", value_parser = statuses)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = ANY_STATUS)]
    pub ignore_failure: Option<Statuses>,
    /// Kill a run that takes longer than this, and fail
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    pub timeout: Option<Duration>,
    /// Give every run this file as its standard input [default: null]
    #[arg(long, value_name = "FILE")]
    pub input: Vec<OsString>,
    /// Where the commands' standard output goes: null, pipe, inherit or a file [default: null]
    #[arg(long, value_name = "WHERE", conflicts_with = "show_output")]
    pub output: Vec<OsString>,
    /// Send the commands' output to standard error instead of discarding it
    #[arg(long)]
    show_output: bool,
}

impl RunningFlags {
    pub fn shows_output(&self) -> bool {
        self.show_output || self.output.iter().any(|place| place == "inherit")
    }
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Parameters")]
pub(super) struct ParameterFlags {
    /// Replace {NAME} by each of these values, which are separated by commas
    #[arg(short = 'L', long, value_names = ["NAME", "VALUES"], allow_hyphen_values = true)]
    pub parameter_list: Vec<String>,
    /// Replace {NAME} by each number from MIN to MAX
    #[arg(short = 'P', long, value_names = ["NAME", "MIN", "MAX"], allow_hyphen_values = true)]
    pub parameter_scan: Vec<String>,
    /// The step of --parameter-scan [default: 1]
    #[arg(short = 'D', long, value_name = "STEP", requires = "parameter_scan")]
    pub parameter_step_size: Option<String>,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "The result")]
pub(super) struct ReportFlags {
    /// What to write to standard output
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
    /// Also write the result to FILE as JSON, which --baseline reads
    #[arg(long, value_name = "FILE")]
    export_json: Option<PathBuf>,
    /// Also write the result to FILE as Markdown
    #[arg(long, value_name = "FILE")]
    export_markdown: Option<PathBuf>,
    /// Also write the result to FILE as CSV
    #[arg(long, value_name = "FILE")]
    export_csv: Option<PathBuf>,
    /// Also write the result to FILE for github-action-benchmark's customSmallerIsBetter
    #[arg(long, value_name = "FILE")]
    export_github_benchmark: Option<PathBuf>,
    /// Also write the result to FILE in version 1 of the Bencher Metric Format
    #[arg(long, value_name = "FILE")]
    export_bencher: Option<PathBuf>,
    /// The same in version 0, for Bencher projects that still use it
    #[arg(long, value_name = "FILE")]
    export_bencher_v0: Option<PathBuf>,
    /// The unit of times in tables [default: one that fits]
    #[arg(short = 'u', long, value_name = "UNIT", ignore_case = true)]
    pub time_unit: Option<TimeUnit>,
    /// The order of the commands in tables
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub sort: Sort,
    /// `basic` and `color` hide the progress bar, and `none` hides the tables too
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    style: Style,
}

impl ReportFlags {
    fn exports(&self) -> impl Iterator<Item = (Format, &Path)> {
        let all = [
            (Format::Json, &self.export_json),
            (Format::Markdown, &self.export_markdown),
            (Format::Csv, &self.export_csv),
            (Format::GithubBenchmark, &self.export_github_benchmark),
            (Format::Bencher, &self.export_bencher),
            (Format::BencherV0, &self.export_bencher_v0),
        ];
        (all.into_iter()).filter_map(|(format, path)| Some((format, path.as_deref()?)))
    }

    pub fn files(&self) -> impl Iterator<Item = (Format, &Path)> {
        self.exports().filter(|(_, path)| *path != Path::new("-"))
    }

    /// What goes to standard output. An export to `-` takes the place of `--format`.
    pub fn printed(&self) -> Vec<Format> {
        let dashes = self.exports().filter(|(_, path)| *path == Path::new("-"));
        let mut formats: Vec<_> = dashes.map(|(format, _)| format).collect();
        if formats.is_empty() && (self.style, self.format) != (Style::None, Format::Text) {
            formats.push(self.format);
        }
        formats
    }

    pub fn shows_progress(&self) -> bool {
        matches!(self.style, Style::Auto | Style::Full | Style::Nocolor)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub(super) enum Format {
    #[default]
    Text,
    Json,
    Markdown,
    Csv,
    GithubBenchmark,
    Bencher,
    BencherV0,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub(super) enum TimeUnit {
    #[value(alias = "us")]
    Microsecond,
    #[value(alias = "ms")]
    Millisecond,
    #[value(alias = "s")]
    Second,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub(super) enum Sort {
    #[default]
    #[value(alias = "auto")]
    Command,
    MeanTime,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
enum Style {
    #[default]
    Auto,
    Basic,
    Full,
    Nocolor,
    Color,
    None,
}

/// Exit statuses, as a shell gives them.
#[derive(Clone, Debug)]
pub(super) struct Statuses(pub Vec<u8>);

const ANY_STATUS: &str = "all-non-zero";

fn statuses(text: &str) -> Result<Statuses, &'static str> {
    let listed = match text.trim() {
        ANY_STATUS => Ok((1..=u8::MAX).collect()),
        list => list.split(',').map(|item| item.trim().parse()).collect(),
    };
    listed.map(Statuses).or(Err("give statuses such as 1,2"))
}

/// Scripts for hyperfine ask for at least one run, and two are that too.
fn least_runs(text: &str) -> Result<usize, String> {
    match text.trim() {
        "1" => Ok(MIN_RUNS),
        other => runs(other),
    }
}

fn runs(text: &str) -> Result<usize, String> {
    let runs = text.trim().parse().ok();
    (runs.filter(|runs| (MIN_RUNS..=MAX_RUNS).contains(runs)))
        .ok_or_else(|| format!("give a number from {MIN_RUNS} to {MAX_RUNS}"))
}
