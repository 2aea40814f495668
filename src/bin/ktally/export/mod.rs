//! Snapshots as text, CSV and JSON, in the layouts of `perf stat`.
//!
//! An [`Arranger`] sums a snapshot into a table, [`Repeats`] averages tables, and a [`Printer`]
//! walks a table and hands each line to one of the formats.

mod arrange;
mod columns;
mod csv;
mod footer;
mod format;
mod json;
mod number;
mod printer;
mod repeats;
mod table;
#[cfg(test)]
mod tests;
mod text;

pub(crate) use arrange::Arranger;
pub(crate) use footer::Footer;
pub(crate) use printer::Printer;
pub(crate) use repeats::Repeats;

use crate::sys::locale::Numeric;
use ktally::host::topology::Level;

/// Which lines a report has.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Layout {
    pub split: Split,
    pub cgroups: CgroupColumn,
    /// Widen perf's cgroup column to the longest name.
    pub align_cgroups: bool,
    /// Show what was counted, without extrapolating.
    pub unscaled: bool,
    /// Repeat the sum of a `percore` event on each CPU of the core.
    pub core_sum_on_each_cpu: bool,
    /// Leave out the lines whose count is zero.
    pub hide_zeros: bool,
    /// One line of metrics in place of a line for each event.
    pub metric_only: bool,
    /// Lines have a field for the noise between runs.
    pub repeated: bool,
}

/// What gets lines of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Split {
    #[default]
    None,
    Threads,
    Cpus(Level),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum CgroupColumn {
    #[default]
    None,
    /// Each event has its own cgroup, and lines keep the order of the events.
    PerEvent,
    /// Each cgroup has all events, and its lines stand together.
    Outermost,
}

/// How the lines are written.
#[derive(Clone, Debug)]
pub(crate) enum Style {
    Text(TextStyle),
    Csv {
        separator: String,
        /// Totals begin with the field `summary`.
        mark_summary: bool,
    },
    Json,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct TextStyle {
    /// What was counted, such as `'system wide'`.
    pub title: String,
    pub numeric: Numeric,
    pub colour: bool,
}
