//! Which lines a report has, and how they are written.

use crate::sys::locale::Numeric;
use ktally::host::Level;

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
    /// Leave out the lines whose count is zero, except those of tool events.
    pub hide_zeros: bool,
    /// Leave out the lines whose count is zero, except those of unsupported events.
    pub hide_zero_events: bool,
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
    /// Each cgroup has all events, and its lines are printed together.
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
