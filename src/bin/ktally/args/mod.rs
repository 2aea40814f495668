//! Parsing the command line, and the flags that several subcommands share. Each is declared once.

mod containers;
mod counting;
pub(crate) mod default_events;
mod events;
mod metrics;
mod monitor;
mod recording;
pub(crate) mod usage;

pub(crate) use containers::{NameFlags, TopFlag, ViewFlags, ensure_matched, unmatched_notices};
pub(crate) use counting::{CgroupFlags, CpuFlag, OverheadFlag};
pub(crate) use events::{EventList, TablesFlag};
pub(crate) use metrics::MetricFlags;
pub(crate) use monitor::{MonitorFlags, OwnEvents, Prepared, WaitsFlag};
pub(crate) use recording::{ReplayFlags, RetentionFlags};
