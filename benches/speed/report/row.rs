//! A row of results, and what ktally's figure in it should stay below.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// Who or what was measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Column {
    Ktally,
    PerfBpf,
    Perf,
    Hyperfine,
    PerfEvent2,
    Runqlat,
    Atop,
    Procps,
    Empty,
    Nothing,
}

impl Column {
    /// The tools that ktally is up against. Ratios refer to the first that a row has.
    pub const PEERS: [Self; 7] = [
        Self::PerfBpf,
        Self::Perf,
        Self::Hyperfine,
        Self::PerfEvent2,
        Self::Runqlat,
        Self::Atop,
        Self::Procps,
    ];

    pub fn title(self) -> &'static str {
        match self {
            Self::Ktally => "ktally",
            Self::PerfBpf => "perf BPF",
            Self::Perf => "perf",
            Self::Hyperfine => "hyperfine",
            Self::PerfEvent2 => "perf-event2",
            Self::Runqlat => "runqlat",
            Self::Atop => "atop",
            Self::Procps => "procps",
            Self::Empty => "empty program",
            Self::Nothing => "added to",
        }
    }
}

/// A figure for each contender, or why it has none. Less is better.
pub type Cells = BTreeMap<Column, Result<f64, String>>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Unit {
    Nanoseconds,
    Instructions,
    Bytes,
    /// Counts that differ from the known ones. Any at all is a fault.
    Errors,
}

impl Unit {
    pub fn format(self, value: f64) -> String {
        let (divisor, suffix) = match (self, value.abs()) {
            (Self::Instructions | Self::Errors, _) => (1.0, ""),
            (Self::Bytes, ..1e4) => (1.0, " B"),
            (Self::Bytes, _) => (1e6, " MB"),
            (Self::Nanoseconds, ..1e5) => (1.0, " ns"),
            (Self::Nanoseconds, ..1e10) => (1e6, " ms"),
            (Self::Nanoseconds, _) => (1e9, " s"),
        };
        let value = value / divisor;
        let decimals = match value.abs() {
            _ if divisor == 1.0 => 0,
            ..10.0 => 2,
            ..100.0 => 1,
            _ => 0,
        };
        format!("{value:.decimals$}{suffix}")
    }
}

#[derive(Clone, Debug)]
pub struct Row {
    /// `group/name`
    pub name: String,
    pub what: String,
    pub unit: Unit,
    pub targets: Vec<Target>,
    pub cells: Cells,
    pub skipped: Option<String>,
}

impl Row {
    pub fn new(name: impl Into<String>, what: impl Into<String>, unit: Unit) -> Self {
        Self {
            name: name.into(),
            what: what.into(),
            unit,
            targets: Vec::new(),
            cells: Cells::new(),
            skipped: None,
        }
    }

    pub fn target(mut self, target: impl Into<Option<Target>>) -> Self {
        self.targets.extend(target.into());
        self
    }

    /// The name without its group.
    pub fn short_name(&self) -> &str {
        self.name.split_once('/').map_or(&self.name, |(_, n)| n)
    }

    pub fn figure(&self, column: Column) -> Option<f64> {
        self.cells.get(&column)?.as_ref().ok().copied()
    }

    /// `None` if that peer failed.
    pub fn first_peer(&self) -> Option<f64> {
        let mut peers = Column::PEERS.into_iter();
        self.figure(peers.find(|peer| self.cells.contains_key(peer))?)
    }

    /// The peers that have a figure.
    pub fn peers(&self) -> impl Iterator<Item = (Column, f64)> {
        let figures = Column::PEERS.map(|peer| Some((peer, self.figure(peer)?)));
        figures.into_iter().flatten()
    }

    /// True if ktally did not count, or counted wrong. Being slow is no fault.
    pub fn shows_a_fault(&self) -> bool {
        match self.cells.get(&Column::Ktally) {
            Some(Ok(figure)) => self.unit == Unit::Errors && *figure != 0.0,
            Some(Err(_)) => true,
            None => false,
        }
    }
}

#[derive(Clone, Debug)]
pub enum Target {
    /// This many times less than the row's first peer. For "no worse", the next stands in if it failed.
    TimesLess(f64),
    /// No more than this above the empty program.
    AboveEmpty(f64),
    /// No more than this many times ktally's figure in the row of that short name.
    TimesRow(f64, String),
    /// No more than this above the same.
    AboveRow(f64, String),
    AtMost(f64),
}

impl Target {
    pub const NO_WORSE: Self = Self::TimesLess(1.0);

    pub fn describe(&self, unit: Unit) -> String {
        match self {
            Self::TimesLess(1.0) => "no worse".into(),
            Self::TimesLess(times) => format!("{times}x less"),
            Self::AboveEmpty(more) => format!("≤ empty + {}", unit.format(*more)),
            Self::TimesRow(times, name) => format!("≤ {times}x {name}"),
            Self::AboveRow(more, name) => format!("≤ {name} + {}", unit.format(*more)),
            Self::AtMost(limit) => format!("≤ {}", unit.format(*limit)),
        }
    }

    /// `None` if a figure that it takes to tell is missing.
    pub fn is_met(&self, row: &Row, group: &[Row]) -> Option<bool> {
        let of_row = |name: &str| {
            let other = group.iter().find(|other| other.short_name() == name)?;
            other.figure(Column::Ktally)
        };
        let limit = match self {
            Self::TimesLess(1.0) => row.peers().next()?.1,
            Self::TimesLess(times) => row.first_peer()? / times,
            Self::AboveEmpty(more) => row.figure(Column::Empty)? + more,
            Self::TimesRow(times, name) => of_row(name)? * times,
            Self::AboveRow(more, name) => of_row(name)? + more,
            Self::AtMost(limit) => *limit,
        };
        Some(row.figure(Column::Ktally)? <= limit)
    }
}
