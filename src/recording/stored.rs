//! What is on disk in version 1. Postcard knows a field only by its position, so the types that it
//! encodes must never change. Those in JSON can gain fields, and a batch can gain columns.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

pub(super) const MAX_EVENTS: usize = 1024;
/// The most frames in one batch, and in one file.
pub(super) const MAX_FRAMES: usize = 8192;
/// The most numbers in a batch. A line counts as one for each column that it could have.
pub(super) const MAX_CELLS: usize = 32 << 20;

/// The first block of each file, in JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Start {
    /// The same in all files of one run of a writer. A row's id holds within a run.
    pub run: u64,
    pub events: Vec<Event>,
    /// The name of the event that was counted for each that a metric knows by another name.
    pub aliases: BTreeMap<String, String>,
    /// 0 without waits, 1 with their causes, and 2 with softirqs and siblings too.
    pub waits: u8,
    pub constants: BTreeMap<String, f64>,
    pub cpu_id: String,
    pub warnings: Vec<String>,
    /// Only in a file of totals.
    pub summary: Option<Summary>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Event {
    pub name: String,
    pub unit: String,
    pub scale: f64,
    pub supported: bool,
    /// `perf`, `absent`, `user_time` or `system_time`.
    pub source: String,
    pub pmu: String,
    #[serde(rename = "type")]
    pub type_: u32,
    pub config: [u64; 4],
    pub filter: Option<String>,
    /// The letters of the modifiers for the states in which it does not count.
    pub exclude: String,
    /// The same in events that were counted at the same moments. They follow each other.
    pub group: Option<usize>,
}

/// What a file of totals says of its file of frames.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Summary {
    pub start: u64,
    pub end: u64,
    pub bytes: u64,
}

/// One for each frame of a file.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Moment {
    pub time: u64,
    pub length: u64,
    /// The nanoseconds that all rows together waited.
    pub waited: u64,
}

/// Some frames. Each row of each frame is a line, and a column has one number of every line.
/// The magnitudes of all columns follow it, and then their lower bits.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Batch<'a> {
    #[serde(borrow)]
    pub frames: Vec<Frame<'a>>,
    /// The ids of the rows in ascending order, each as its distance from the one before.
    pub rows: Vec<u64>,
    /// The names of the rows that are new to the file or have changed, by position in `rows`.
    #[serde(borrow)]
    pub names: Vec<(u32, Names<'a>)>,
    pub columns: Vec<Column>,
}

/// The fields of a row's identity that are not empty.
pub(super) type Names<'a> = Vec<(&'a str, &'a [u8])>;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Frame<'a> {
    pub time: u64,
    pub length: u64,
    #[serde(borrow)]
    pub losses: Vec<(&'a str, u64)>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Column {
    /// One of [`field`], and the event, bucket or list that it is about.
    pub key: (u32, u32),
    pub length: u32,
    /// What each number is added to: 0 for nothing, 1 for the number before it, 2 + 2N for the
    /// same line of the earlier column N, and 3 + 2N for that in the proportion of the line before.
    pub base: u32,
    /// How many differences it has after the batch. Those that are missing at the end are zero.
    pub differences: u32,
}

/// What a column holds. A column that is absent is all zeros, and an unknown one is ignored.
pub(super) mod field {
    pub const ROW: u32 = 0;
    pub const FRAME: u32 = 1;
    pub const FLAGS: u32 = 2;
    pub const CPU_TIME: u32 = 3;
    // For each event.
    pub const NO_COUNT: u32 = 4;
    pub const ENABLED: u32 = 5;
    pub const RUNNING: u32 = 6;
    pub const RAW: u32 = 7;
    pub const VALUE: u32 = 8;
    // The waits, in nanoseconds.
    pub const WAITED: u32 = 9;
    pub const THROTTLED: u32 = 10;
    pub const SOFTIRQ: u32 = 11;
    // Weights, which divide the time that was waited and not throttled.
    pub const OWN: u32 = 12;
    pub const WAKEUP: u32 = 13;
    pub const UNKNOWN: u32 = 14;
    pub const SAMPLED: u32 = 15;
    pub const LENGTHS: u32 = 16;
    // For each of the lists: how many entries a line has, and the sum of those that it leaves out.
    pub const ENTRIES: u32 = 17;
    pub const REST: u32 = 18;
    // These have a number for each entry, not for each line. A key is stored as its distance from
    // the one before it in its line.
    pub const ENTRY_KEY: u32 = 19;
    pub const ENTRY_AMOUNT: u32 = 20;
    // The same, for limits alone.
    pub const PERIODS: u32 = 21;
    pub const THROTTLED_PERIODS: u32 = 22;
}

pub(super) mod list {
    pub const NEIGHBOURS: u32 = 0;
    pub const CPUS: u32 = 1;
    pub const SIBLINGS: u32 = 2;
    /// A key is how many bytes the row's path has after that of the cgroup which holds the limit.
    pub const LIMITS: u32 = 3;
    /// The neighbours that were drawn to stand for the rest of [`NEIGHBOURS`].
    pub const SAMPLES: u32 = 4;
    pub const OF_WAITS: [u32; 4] = [NEIGHBOURS, CPUS, SIBLINGS, SAMPLES];
}

pub(super) mod flag {
    pub const ENDED: u64 = 1;
    pub const GAUGES: u64 = 2;
    pub const WAITS: u64 = 4;
}

/// A limit is stored in millionths of a CPU.
pub(super) const PER_CPU: f64 = 1e6;

/// True if a batch of this size is within [`MAX_CELLS`].
pub(super) fn fits(lines: usize, events: usize) -> bool {
    lines.saturating_mul(5 * events + 64) <= MAX_CELLS
}

pub(super) fn nanos(length: Duration) -> u64 {
    length.as_nanos().try_into().unwrap_or(u64::MAX)
}

/// Times are stored as nanoseconds since 1970.
pub(super) fn stamp(time: SystemTime) -> u64 {
    nanos((time.duration_since(SystemTime::UNIX_EPOCH)).unwrap_or_default())
}

pub(super) fn time(stamp: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_nanos(stamp)
}
