//! Numbers, names and graphs as text of a given width. Pure.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::table::{Row, Table};
use crate::causes::{percent, siblings};
use crate::wording::Worded;
use ktally::WaitDetail;
use ktally::view::{Period, View};
use ktally::workloads::short_id;

pub(super) const BLANK: &str = "-";
pub(super) const ESTIMATE: char = '~';
pub(super) const FINISHED: &str = " (done)";
/// No cell of [`compact`] is wider, below 10^18.
pub(super) const NUMBER_WIDTH: usize = 5;

/// Gives up decimals, then digits, to fit [`NUMBER_WIDTH`].
pub(super) fn compact(number: f64, decimals: usize) -> String {
    let plain = (0..=decimals).rev().map(|n| format!("{number:.n$}"));
    let scaled = (1..).zip("kMGTP".chars()).flat_map(|(power, prefix)| {
        let number = number / 1000_f64.powi(power);
        let fits = move |_: &usize| number.abs() < 999.5;
        [1, 0]
            .into_iter()
            .filter(fits)
            .map(move |n| format!("{number:.n$}{prefix}"))
    });
    let mut spellings = plain.chain(scaled);
    (spellings.find(|text| text.len() <= NUMBER_WIDTH)).unwrap_or_else(|| format!("{number:.0e}"))
}

/// Cuts the ids in the names of cgroups and units to the digits that `docker ps` shows.
pub(super) fn shorten_ids(name: &str) -> String {
    let words = name.split_inclusive(['-', '.', ':', '/']).flat_map(|word| {
        let id = word.trim_end_matches(['-', '.', ':', '/']);
        [short_id(id), &word[id.len()..]]
    });
    words.collect()
}

/// Leaves out the middle: pods differ at their start, and their containers at the end.
pub(super) fn elide(text: &str, width: usize) -> String {
    fn take(chars: impl Iterator<Item = char>, mut room: usize) -> impl Iterator<Item = char> {
        chars.take_while(move |c| {
            let left = room.checked_sub(c.width().unwrap_or(0));
            left.inspect(|&left| room = left).is_some()
        })
    }
    if text.width() <= width {
        return text.to_owned();
    }
    let room = width.saturating_sub(1);
    let tail: Vec<_> = take(text.chars().rev(), room / 2).collect();
    let head = take(text.chars(), room - room / 2);
    head.chain(['…']).chain(tail.into_iter().rev()).collect()
}

/// The last `width` values as bars. A full bar is one CPU, or the highest value if that is more.
pub(super) fn graph(history: &[f32], width: usize) -> String {
    // A whole block would merge with the row above.
    const BARS: [char; 7] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇'];
    let shown = &history[history.len().saturating_sub(width)..];
    let full = shown.iter().copied().fold(1.0, f32::max);
    let bar = |&cpus: &f32| match cpus / full {
        ..0.005 => ' ',
        share => BARS[((share * 7.0) as usize).min(6)],
    };
    format!("{:>width$}", shown.iter().map(bar).collect::<String>())
}

/// How the machine's CPU time divides, and over which time.
pub(super) fn summary(table: &Table, view: &View) -> String {
    let total = table.split.iter().sum::<f64>().max(1e-9);
    let [containers, host, idle] = table.split.map(|time| 100.0 * time / total);
    let seconds = table.span.as_secs_f64();
    let cpus = (total / seconds.max(1e-9)).round();
    let plural = if cpus == 1.0 { "" } else { "s" };
    let which = match view.period {
        Period::Interval => "last",
        Period::Total => "all",
    };
    format!(
        "{cpus} CPU{plural}, {which} {seconds:.1} s: {containers:.0}% containers, {host:.0}% host, {idle:.0}% idle"
    )
}

/// Names the columns that hold an estimate, if any does.
pub(super) fn estimates(table: &Table, view: &View) -> Option<String> {
    let is_estimated = |&&at: &&usize| table.rows.iter().any(|row| row.cells[at].is_estimate());
    let estimated: Vec<_> = table.shown.iter().filter(is_estimated).copied().collect();
    let shares = estimated.iter().map(|&at| table.whole[at].counted_share);
    // Rounded down, so that an estimate never reads 100%.
    let percent = (100.0 * shares.reduce(f64::min)?).min(99.0).floor();
    let titles = estimated
        .iter()
        .map(|&at| view.columns.list[at].title(view.period));
    let titles = Vec::from_iter(titles).join(", ");
    Some(format!("{titles} estimated from {percent}% of the time"))
}

/// What to say about the columns that are not shown.
pub(super) fn absent_columns(table: &Table, view: &View) -> Option<String> {
    let columns = view.columns.list.iter().enumerate();
    let absent = columns.filter(|(at, _)| !table.shown.contains(at));
    // Waits are off by choice, or with a warning of their own.
    let absent = absent.filter(|(_, column)| column.needs_waits() == WaitDetail::Off);
    let names = Vec::from_iter(absent.map(|(_, column)| column.name())).join(", ");
    (!names.is_empty())
        .then(|| format!("no hardware counters for {names}; `ktally check` says why"))
}

/// The largest causes of a row's waits, and who ran on the sibling hyperthread.
pub(super) fn waits(row: &Row) -> Vec<String> {
    const SHOWN: usize = 3;
    let Some((waits, causes)) = row.waits.as_deref() else {
        return Vec::new();
    };
    let mark = if waits.sampled > 0 { "~" } else { "" };
    let causes = causes.iter().take(SHOWN).map(|cause| {
        let share = format!("{mark}{}", percent(cause.ns, waits.total()));
        format!("{share:>5} of its wait: {}", cause.label())
    });
    let siblings = siblings(waits).into_iter().take(SHOWN);
    let siblings = siblings.map(|(name, ns)| format!("{name} {:.2} s", ns as f64 / 1e9));
    let siblings = Some(Vec::from_iter(siblings).join(", ")).filter(|list| !list.is_empty());
    let siblings = siblings.map(|list| format!("on the sibling hyperthread: {list}"));
    causes.chain(siblings).collect()
}

/// One line for each way in which counts were lost.
pub(super) fn losses(table: &Table) -> impl Iterator<Item = String> {
    table.losses.iter().map(|loss| loss.worded())
}

/// The title of the column of names.
pub(super) fn name_title(view: &View) -> String {
    view.query.by.name().to_uppercase()
}
