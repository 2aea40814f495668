//! Parsing the command line, and the flags that several subcommands share.

pub(crate) mod default_events;
mod metrics;
pub(crate) mod usage;

pub(crate) use metrics::MetricFlags;
