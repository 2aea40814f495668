//! The findings as a report to read.

use std::cmp::Reverse;

use super::findings::{Findings, Row, time};
use super::verdict;
use crate::causes::{Cause, Kind, percent, siblings, softirqs};

/// The length of each list, unless the user has chosen one.
const LISTED: usize = 3;
/// The same for selected rows, of which there can be thousands with `--by process`.
const SELECTED: usize = 20;
/// How many neighbours a row lists. The others share a line.
const NEIGHBOURS: usize = 5;
/// How many CPUs, kinds of softirq or siblings a line names.
const NAMED: usize = 3;

pub(super) fn render(findings: &Findings, top: Option<usize>) -> String {
    let mut paragraphs = Vec::new();
    if findings.has_selection {
        let shown = top.unwrap_or(SELECTED).min(findings.rows.len());
        let (rows, rest) = findings.rows.split_at(shown);
        paragraphs.extend(rows.iter().map(|row| details(findings, row)));
        if !rest.is_empty() {
            let waited = rest
                .iter()
                .map(|row| row.waits.total())
                .fold(0, u64::saturating_add);
            let (count, waited) = (rest.len(), time(waited));
            paragraphs.push(vec![format!(
                "{count} more waited {waited} in all; --top shows more of them."
            )]);
        }
    } else {
        let worst = |rank: fn(&Row) -> u64, time: fn(&Row) -> u64| {
            let rows = findings.ranked(rank).into_iter();
            // A length that the user has chosen shows small figures too.
            let rows = rows.filter(|row| top.is_some() || time(row) >= findings.span / 1000);
            Vec::from_iter(rows.take(top.unwrap_or(LISTED)))
        };
        let victims = worst(Row::harm_taken, |row| row.waits.behind_neighbours());
        if !victims.is_empty() {
            let span = time(findings.span);
            paragraphs.push(vec![format!("The worst victims in {span}:")]);
        }
        paragraphs.extend(victims.iter().map(|row| details(findings, row)));
        let throttled = |row: &Row| row.waits.throttled;
        let throttled = worst(throttled, throttled).into_iter();
        paragraphs.push(list("Throttled longest:", throttled.filter_map(throttling)));
        let culprits = worst(Row::harm_done, |row| row.caused).into_iter();
        let culprits = culprits.map(|row| culprit(findings, row));
        let title = "The worst culprits, and the wait that each caused:";
        paragraphs.push(list(title, culprits));
    }
    paragraphs.push(verdict::sentences(findings));
    let paragraphs = paragraphs.iter().filter(|lines| !lines.is_empty());
    Vec::from_iter(paragraphs.map(|lines| lines.join("\n") + "\n")).join("\n")
}

/// Empty if there is no entry.
fn list(title: &str, entries: impl Iterator<Item = (u64, String)>) -> Vec<String> {
    let mut lines = Vec::from_iter(entries.map(|(ns, text)| format!("{:>9}  {text}", time(ns))));
    if !lines.is_empty() {
        lines.insert(0, title.into());
    }
    lines
}

fn throttling(row: &Row) -> Option<(u64, String)> {
    let cause = row.causes.iter().find(|c| c.kind == Kind::Throttled)?;
    Some((cause.ns, format!("{}, by {}", row.name, cause.name)))
}

fn culprit(findings: &Findings, row: &Row) -> (u64, String) {
    let is_its_fault = |cause: &&Cause| cause.kind == Kind::Neighbour && cause.name == row.name;
    let victims = (findings.rows.iter())
        .filter_map(|victim| Some((victim.causes.iter().find(is_its_fault)?.ns, &victim.name)));
    let worst = victims
        .max()
        .map(|(ns, victim)| format!(", {} of it for {victim}", percent(ns, row.caused)));
    let text = findings.label(&row.name) + &worst.unwrap_or_default();
    match row.waits.behind_neighbours() {
        own if own <= row.caused / 10 => (row.caused, text),
        own => (
            row.caused,
            format!("{text}; it waited {} in turn", time(own)),
        ),
    }
}

/// A line about the row, one for each cause, and notes.
fn details(findings: &Findings, row: &Row) -> Vec<String> {
    let total = row.waits.total();
    let mut lines = vec![headline(findings, row)];
    let line = |ns, label| format!("{:>5}  {:>7}  {label}", percent(ns, total), time(ns));
    let neighbours = Vec::from_iter(row.causes.iter().filter(|c| c.kind == Kind::Neighbour));
    let large = neighbours.partition_point(|cause| cause.ns >= total / 200);
    let listed = match large.clamp(1, NEIGHBOURS) {
        listed if listed + 1 < neighbours.len() => listed,
        _ => neighbours.len(),
    };
    let (listed, rest) = neighbours.split_at(listed);
    let others = row.causes.iter().filter(|c| c.kind != Kind::Neighbour);
    let mut shown = Vec::from_iter(listed.iter().copied().chain(others));
    shown.sort_by_key(|cause| Reverse(cause.ns));
    lines.extend((shown.iter()).map(|cause| line(cause.ns, findings.label(&cause.label()))));
    if !rest.is_empty() {
        let ns = (rest.iter()).fold(0_u64, |sum, cause| sum.saturating_add(cause.ns));
        lines.push(line(ns, format!("{} more neighbours", rest.len())));
    }
    if row.waits.sampled > 0 {
        let sampled = time(row.waits.sampled);
        lines.push(format!(
            "  The total is exact; {sampled} of it was split by sampling."
        ));
    }
    lines.extend(interference(row));
    lines
}

fn headline(findings: &Findings, row: &Row) -> String {
    let (name, waits) = (findings.label(&row.name), &row.waits);
    let mut line = match row.ran {
        0 => format!("{name} did not run and"),
        ran => format!("{name} ran {} and", time(ran)),
    };
    if waits.total() == 0 {
        return line + " did not wait for a CPU";
    }
    line += &format!(" waited {} for a CPU", time(waits.total()));
    let quantile = |share| Some(time(waits.lengths.quantile(share)? as u64));
    if let (Some(p50), Some(p99)) = (quantile(0.5), quantile(0.99)) {
        let count = waits.lengths.count();
        let (count, plural) = (grouped(count), if count == 1 { "" } else { "s" });
        line += &format!(", in {count} wait{plural} (p50 {p50}, p99 {p99})");
    }
    let cpus = Vec::from_iter(waits.cpus.iter().map(|(cpu, _)| cpu.to_string()));
    match cpus.len() {
        0 => line,
        1 => format!("{line}, on CPU {}", cpus[0]),
        2..=NAMED => format!("{line}, on CPUs {}", cpus.join(", ")),
        count => format!("{line}, on {count} CPUs"),
    }
}

/// What slowed the row while it ran, if that was at least 1 % of the time.
fn interference(row: &Row) -> impl Iterator<Item = String> {
    let lists = [
        ("softirqs took", softirqs(&row.waits)),
        ("the sibling hyperthread was busy for", siblings(&row.waits)),
    ];
    lists.into_iter().filter_map(|(what, parts)| {
        let sum = (parts.iter()).fold(0_u64, |sum, (_, ns)| sum.saturating_add(*ns));
        let parts = parts.iter().take(NAMED).map(|(name, ns)| {
            let name = if *name == row.name { "itself" } else { name };
            format!("{name} {}", time(*ns))
        });
        let (parts, share) = (Vec::from_iter(parts).join(", "), percent(sum, row.ran));
        (sum > row.ran / 100)
            .then(|| format!("  While it ran, {what} {} ({share}): {parts}", time(sum)))
    })
}

/// With a comma between thousands.
fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}
