//! What `why` has found, as plain data. All times are in nanoseconds.

use std::cmp::Reverse;
use std::sync::Arc;

use ktally::view::ProcessKey;
use ktally::{GroupKey, Waits};

use crate::causes::Cause;

#[derive(Debug)]
pub(super) struct Findings {
    /// For how long the machine was watched.
    pub span: u64,
    /// The selected groups, in the order that the user chose.
    pub rows: Vec<Row>,
    pub has_selection: bool,
    /// The name of the host's unit or cgroup in which ktally itself ran.
    pub own: Option<String>,
}

#[derive(Debug)]
pub(super) struct Row {
    pub name: String,
    /// The parts of its name, if it stands for processes.
    pub process: Option<Arc<ProcessKey>>,
    pub ran: u64,
    /// For how long other groups waited behind it.
    pub caused: u64,
    pub waits: Waits<GroupKey>,
    /// The largest first.
    pub causes: Vec<Cause>,
}

impl Row {
    /// How far it is a victim. Busy rivals wait for each other all the time, and must not hide one.
    pub fn harm_taken(&self) -> u64 {
        one_sided(self.waits.behind_neighbours(), self.caused)
    }

    /// How far it is a culprit.
    pub fn harm_done(&self) -> u64 {
        one_sided(self.caused, self.waits.behind_neighbours())
    }
}

/// The part of `time` that is mutual counts a twentieth. A row that is clearly on the other side
/// gets nothing.
fn one_sided(time: u64, in_return: u64) -> u64 {
    match time < in_return / 2 {
        true => 0,
        false => time - time.min(in_return) / 20 * 19,
    }
}

impl Findings {
    /// The rows for which `time` is not zero, the largest first.
    pub fn ranked(&self, time: impl Fn(&Row) -> u64) -> Vec<&Row> {
        let mut rows = Vec::from_iter(self.rows.iter().filter(|row| time(row) > 0));
        rows.sort_by_key(|row| Reverse(time(row)));
        rows
    }

    /// True if `time` is at least 1 % of the span, and 5 % of the time for which the row ran.
    pub fn is_much(&self, row: &Row, time: u64) -> bool {
        time > 0 && time >= self.span / 100 && time >= row.ran / 20
    }

    /// A group's name for a reader, who may not know where ktally ran.
    pub fn label(&self, name: &str) -> String {
        match self.own.as_deref() == Some(name) {
            true => format!("{name} [includes ktally]"),
            false => name.into(),
        }
    }
}

/// A time in the unit that suits it.
pub(super) fn time(ns: u64) -> String {
    let millis = ns as f64 / 1e6;
    match millis {
        9995.0.. => format!("{:.1} s", millis / 1e3),
        99.5.. => format!("{:.2} s", millis / 1e3),
        9.95.. => format!("{millis:.0} ms"),
        0.0995.. => format!("{millis:.1} ms"),
        _ => format!("{:.0} µs", millis * 1e3),
    }
}
