//! What a format is given, and what it must write.

use std::time::Duration;

use super::footer::Footer;
use super::{Split, number};
use ktally::Count;
use ktally::host::Level;
use ktally::metric::Value;
use ktally::view::ProcessKey;

/// Each method appends to `out`. Names reach the other methods already passed through `name`.
pub(super) trait LineWriter: std::fmt::Debug {
    /// Makes a field of a name that has no control characters.
    fn name(&self, out: &mut String, name: &str);

    /// Appends the heading.
    fn heading(&self, _out: &mut String, _heading: &Heading<'_>) {}

    /// One event, with its metrics.
    fn line(&self, out: &mut String, origin: &Origin<'_>, line: &Line<'_>);

    /// All metrics of one place, each with its label.
    fn metric_row(&self, out: &mut String, origin: &Origin<'_>, metrics: &[(&str, Value<'_>)]);

    fn footer(&self, _out: &mut String, _footer: &Footer) {}
}

#[derive(Debug)]
pub(super) struct Heading<'a> {
    pub of_intervals: bool,
    pub runs: usize,
    pub split: Split,
    pub has_cgroups: bool,
    pub cgroup_width: usize,
    pub unit_width: usize,
    /// The labels of the metrics, if the report has nothing else.
    pub metrics: Option<&'a [String]>,
}

/// When and where something was counted.
#[derive(Debug)]
pub(super) struct Origin<'a> {
    /// The end of the interval; `None` for totals.
    pub time: Option<Duration>,
    pub id: Id<'a>,
    pub cgroup: Option<&'a str>,
    /// The parts of `cgroup`, if that names processes.
    pub process: Option<&'a ProcessKey>,
    pub cgroup_width: usize,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Id<'a> {
    None,
    Cpu(&'a str),
    /// `comm-tid`.
    Thread(&'a str),
    Unit {
        level: Level,
        label: &'a str,
        /// `None` for a core's sum among lines for single CPUs.
        cpus: Option<u32>,
    },
}

#[derive(Debug)]
pub(super) struct Line<'a> {
    pub event: &'a str,
    pub unit: &'a str,
    pub unit_width: usize,
    pub scale: f64,
    pub count: Count,
    /// The text that is printed in place of a missing value.
    pub missing: Option<&'static str>,
    /// In percent; `None` unless runs are repeated.
    pub noise: Option<f64>,
    pub metrics: &'a [Value<'a>],
}

impl Line<'_> {
    /// The value as text and CSV have it: with decimals only if the scale makes them.
    pub fn short_value(&self, out: &mut String) {
        let decimals = if self.scale.fract() == 0.0 { 0 } else { 2 };
        self.value(out, decimals);
    }

    pub fn value(&self, out: &mut String, decimals: usize) {
        match self.missing {
            Some(reason) => out.push_str(reason),
            None => number::count(out, self.count.value, self.scale, decimals),
        }
    }

    pub fn running_percent(&self, out: &mut String) {
        number::fixed(out, 100.0 * self.count.running_share(), 2);
    }
}

/// A level's name in headings and as a JSON key.
pub(super) fn level_name(level: Level) -> &'static str {
    match level {
        Level::Cpu => "cpu",
        Level::Core => "core",
        Level::Cache(_) => "cache",
        Level::Cluster => "cluster",
        Level::Die => "die",
        Level::Socket => "socket",
        Level::Node => "node",
    }
}
