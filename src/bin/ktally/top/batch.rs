//! `--batch`: a plain table, or records for scripts, after each interval.

use std::io;
use std::os::fd::AsFd;
use std::time::Instant;

use anyhow::{Context, Result};
use ktally::view::View;

use super::intervals::{Intervals, Source};
use super::outline::Outline;
use super::records;
use super::table::{Row, Table};
use super::text;
use crate::args::{ensure_matched, unmatched_notices};
use crate::exit::warn;
use crate::export::number;
use crate::process::signals::Signals;
use crate::process::wait;
use crate::process::write::write_all;
use crate::sys::signal::die_by;
use crate::wall_clock;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Format {
    /// A table to read
    #[default]
    Text,
    /// One object on each line
    Json,
    /// Values between commas, below one line of names
    Csv,
}

pub(super) fn run(
    mut intervals: Intervals,
    mut view: View,
    outline: &Outline,
    format: Format,
    signals: &Signals,
) -> Result<()> {
    let mut warnings = Vec::new();
    let mut losses = Default::default();
    while !intervals.are_over() {
        if let Source::Recorded(_) = intervals.source {
            intervals.due = Instant::now();
        }
        wait::until([signals.as_fd()], Some(intervals.due))?;
        if let Some(signal) = signals.take_stop() {
            // This gives the hardware counters back sooner than our death would.
            drop(intervals);
            die_by(signal.number);
            return Ok(());
        } else if Instant::now() < intervals.due {
            continue;
        }
        let has_frame = intervals.advance()?;
        intervals.take_replay_notices().into_iter().for_each(warn);
        if !has_frame {
            break;
        }
        view.suit_host(&intervals.history);
        let table = intervals.table(&intervals.history, &view, outline);
        if intervals.history.frames() == 1 {
            warnings.extend(intervals.notices(&table, &view));
            warnings.extend(unmatched_notices(&view.query));
        }
        if std::mem::replace(&mut losses, table.losses) != table.losses {
            warnings.extend(text::losses(&table));
        }
        warnings.drain(..).for_each(warn);
        let records = || records::of(&intervals.history, intervals.header(), &view, &table.shown);
        let output = match format {
            Format::Text => render(&table, &view),
            Format::Json => records::json(&records())?,
            Format::Csv => records::csv(&records(), intervals.history.frames() == 1)?,
        };
        let written = write_all(io::stdout(), &output);
        written.context("cannot write to standard output")?;
    }
    ensure_matched(&view.query)
}

/// Numbers are written in full, and the name comes last, so that scripts can split a line.
pub(super) fn render(table: &Table, view: &View) -> String {
    // All cells in one string, because there can be a hundred thousand.
    let (mut cells, mut ends) = (String::new(), Vec::new());
    let mut widths = vec![6; table.shown.len()];
    for row in [None].into_iter().chain(table.rows.iter().map(Some)) {
        for (&at, width) in table.shown.iter().zip(&mut widths) {
            let (column, start) = (&view.columns.list[at], cells.len());
            match row.map(|row| row.cells[at].number) {
                None => cells.push_str(&column.title(view.period)),
                Some(None) => cells.push_str(text::BLANK),
                Some(Some(value)) => number::fixed(&mut cells, value, column.decimals),
            }
            *width = (cells.len() - start).max(*width);
            ends.push(cells.len());
        }
    }

    let (elapsed, summary) = (table.elapsed.as_secs_f64(), text::summary(table, view));
    // A mark on each number would keep scripts from reading it.
    let estimates = text::estimates(table, view).map(|note| format!("; {note}"));
    let estimates = estimates.unwrap_or_default();
    let time = wall_clock::local_rfc_3339(table.time);
    let mut output = format!("# at {elapsed:.1} s, {summary}{estimates}; {time}\n");
    let (mut start, mut ends) = (0, ends.into_iter());
    for name in [text::name_title(view)]
        .into_iter()
        .chain(table.rows.iter().map(name))
    {
        for (width, end) in widths.iter().zip(&mut ends) {
            let cell = &cells[std::mem::replace(&mut start, end)..end];
            output.extend(std::iter::repeat_n(' ', width - cell.chars().count()));
            output.extend([cell, " "]);
        }
        output.extend([" ", &name, "\n"]);
    }
    output + "\n"
}

fn name(row: &Row) -> String {
    let mark = if row.finished { text::FINISHED } else { "" };
    "  ".repeat(row.depth()) + &row.label() + mark
}
