//! The flags of `ktally compare`.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

/// The fewest runs that give a standard deviation.
pub(super) const MIN_RUNS: usize = 2;
pub(super) const MAX_RUNS: usize = 1_000_000;

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Exit status: 0 if no limit is significantly exceeded, 1 if one is, \
    2 if a command or the comparison fails."
)]
pub(crate) struct Args {
    /// The commands, each in quotes; the first is the baseline
    #[arg(required = true, value_name = "COMMAND")]
    pub(super) commands: Vec<OsString>,
    /// Count these events [default: task-clock,page-faults,cycles,instructions]
    #[arg(short, long, value_name = "LIST")]
    pub(super) event: Vec<String>,
    /// Run each command N times
    #[arg(short, long, visible_alias = "repeat", value_name = "N", value_parser = runs)]
    pub(super) runs: Option<usize>,
    /// Run for this long in all, such as 30s, 500ms or 2m [default: 3s for each command, and at least 10 runs]
    #[arg(short, long, value_name = "DURATION", value_parser = duration, conflicts_with = "runs")]
    pub(super) time: Option<Duration>,
    /// Run each command N times before measuring
    #[arg(short, long, value_name = "N", default_value_t = 1)]
    pub(super) warmup: u32,
    /// Exit with 1 if NAME rose by significantly more than this: an event, wall-time, user-time, system-time or peak-memory
    #[arg(long, value_name = "NAME=PERCENT", value_parser = limit)]
    pub(super) max_regression: Vec<Limit>,
    /// Run this shell command before every run, without measuring it
    #[arg(short, long, value_name = "COMMAND")]
    pub(super) prepare: Option<OsString>,
    /// Show this name for a command; repeat it for the next
    #[arg(short = 'n', long, value_name = "NAME")]
    pub(super) command_name: Vec<OsString>,
    /// Run the commands with `SHELL -c` [default: /bin/sh if one of them needs a shell]
    #[arg(short = 'S', long, value_name = "SHELL")]
    pub(super) shell: Option<OsString>,
    /// Split the commands into words, and never use a shell
    #[arg(short = 'N', long, conflicts_with = "shell")]
    pub(super) no_shell: bool,
    /// Measure runs that fail, too
    #[arg(short, long)]
    pub(super) ignore_failure: bool,
    /// Send the commands' output to standard error instead of discarding it
    #[arg(long)]
    pub(super) show_output: bool,
    /// What to write to standard output
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub(super) format: ResultFormat,
    /// Also write the result to FILE as JSON
    #[arg(long, value_name = "FILE")]
    export_json: Option<PathBuf>,
    /// Also write the result to FILE as Markdown
    #[arg(long, value_name = "FILE")]
    export_markdown: Option<PathBuf>,
    #[command(flatten)]
    pub(super) tables: crate::args::TablesFlag,
}

impl Args {
    pub(super) fn exports(&self) -> impl Iterator<Item = (ResultFormat, &PathBuf)> {
        let json = self
            .export_json
            .iter()
            .map(|path| (ResultFormat::Json, path));
        json.chain(
            self.export_markdown
                .iter()
                .map(|path| (ResultFormat::Markdown, path)),
        )
    }
}

#[derive(Clone, Copy, Debug, Default, clap::ValueEnum)]
pub(super) enum ResultFormat {
    #[default]
    Text,
    Json,
    Markdown,
}

#[derive(Clone, Debug)]
pub(super) struct Limit {
    pub name: String,
    /// The allowed rise, as a share of the baseline.
    pub rise: f64,
}

fn runs(text: &str) -> Result<usize, String> {
    let runs = text.trim().parse().ok();
    (runs.filter(|runs| (MIN_RUNS..=MAX_RUNS).contains(runs)))
        .ok_or_else(|| format!("give a number from {MIN_RUNS} to {MAX_RUNS}"))
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    const ADVICE: &str = "give a time such as 30s, 500ms or 2m";
    let text = text.trim().to_ascii_lowercase();
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit = match &text[number.len()..] {
        "ms" => 1e-3,
        "" | "s" => 1.0,
        "m" | "min" => 60.0,
        "h" => 3600.0,
        _ => return Err(ADVICE),
    };
    let number: f64 = number.trim().parse().map_err(|_| ADVICE)?;
    Duration::try_from_secs_f64(number * unit).map_err(|_| ADVICE)
}

fn limit(text: &str) -> Result<Limit, &'static str> {
    // An event's name may itself contain '='. The '%' is required, because 0.05 could mean 5 % or 0.05
    // %.
    let limit = text.rsplit_once('=').and_then(|(name, percent)| {
        let percent: f64 = percent.trim().strip_suffix('%')?.trim().parse().ok()?;
        let name = name.trim().to_owned();
        let rise = percent / 100.0;
        (rise.is_finite() && rise >= 0.0 && !name.is_empty()).then_some(Limit { name, rise })
    });
    limit.ok_or("give a name and a percentage of 0 or more, such as task-clock=5%")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_parse_as_people_type_them() {
        for (text, millis) in [
            ("2", 2000),
            (" 1.5 S", 1500),
            ("250ms", 250),
            ("2m", 120_000),
        ] {
            assert_eq!(duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "s", "-1", "1e99", "nan", "3 days"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_limit_is_a_name_and_a_percentage() {
        let parsed = limit(" cpu/event=0xc0/ = +2.5 %").unwrap();
        assert_eq!(
            (parsed.name.as_str(), parsed.rise),
            ("cpu/event=0xc0/", 0.025)
        );
        for text in ["cs", "cs=5", "=5%", "cs=-1%", "cs=nan%", "cs=inf%"] {
            assert!(limit(text).is_err(), "{text}");
        }
    }
}
