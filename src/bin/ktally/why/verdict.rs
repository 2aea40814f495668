//! The closing sentences. They say only what the figures show.

use super::findings::{Findings, Row, time};
use crate::causes::{Cause, Kind, percent, softirqs};

/// One sentence about the worst wait, and one each if throttling or softirqs matter besides.
pub(super) fn sentences(findings: &Findings) -> Vec<String> {
    let worst = |time: &dyn Fn(&Row) -> u64| {
        let mut rows = findings.ranked(time).into_iter();
        rows.find(|row| findings.is_much(row, time(row)))
    };
    // Threads that queue behind each other or a limit can wait far longer than any victim does.
    let first = findings.ranked(Row::harm_taken).into_iter().find(
        |row| matches!(main_cause(row), Some((Kind::Neighbour, ns)) if findings.is_much(row, ns)),
    );
    let first = first.or_else(|| worst(&|row| row.waits.total()));
    let mut sentences = vec![match first {
        Some(row) => explain(findings, row),
        None => calm(findings),
    }];

    if let Some(row) = first
        && let Some((Kind::Neighbour, ns)) = main_cause(row)
        && row.caused > ns / 4 * 3
    {
        sentences.push(format!("It made others wait {} in turn.", time(row.caused)));
    }

    let is_told = |row: &&Row| {
        first.is_some_and(|first| first.name == row.name)
            && matches!(main_cause(row), Some((Kind::Throttled, _)))
    };
    if let Some(row) = worst(&|row| row.waits.throttled).filter(|row| !is_told(row))
        && let Some(Cause { name, ns, .. }) = largest(row, Kind::Throttled)
    {
        sentences.push(format!(
            "{} was throttled for {} by {name}.",
            row.name,
            time(*ns)
        ));
    }
    let taken = |row: &Row| row.waits.softirq_time();
    if let Some(row) = worst(&taken)
        && let Some((kind, _)) = softirqs(&row.waits).first()
    {
        let (share, name) = (percent(taken(row), row.ran), &row.name);
        sentences.push(format!(
            "Softirqs, above all {kind}, took {share} of the time for which {name} ran."
        ));
    }
    sentences
}

fn largest(row: &Row, kind: Kind) -> Option<&Cause> {
    row.causes.iter().find(|cause| cause.kind == kind)
}

/// All neighbours count together.
fn main_cause(row: &Row) -> Option<(Kind, u64)> {
    let each = row.causes.iter().map(|cause| (cause.kind, cause.ns));
    let neighbours = (Kind::Neighbour, row.waits.behind_neighbours());
    each.chain([neighbours]).max_by_key(|&(_, ns)| ns)
}

fn explain(findings: &Findings, row: &Row) -> String {
    let total = row.waits.total();
    let start = format!("{} waited {}", row.name, time(total));
    let main = main_cause(row).and_then(|(kind, ns)| Some((largest(row, kind)?, ns)));
    let Some((cause, ns)) = main else {
        return start + ".";
    };
    let (name, share) = (findings.label(&cause.name), percent(cause.ns, total));
    match cause.kind {
        Kind::Neighbour if cause.ns > total / 2 => {
            format!("{start}, mostly behind {name} ({share}).")
        }
        Kind::Neighbour if cause.ns == ns => format!("{start}, {share} of it behind {name}."),
        Kind::Neighbour => format!(
            "{start}, {} of it behind {} neighbours, of which {name} is the largest ({share}).",
            percent(ns, total),
            row.waits.neighbours.len()
        ),
        Kind::Own => format!("{start}, {share} of it behind its own tasks."),
        Kind::Throttled => format!("{start}, {share} of it throttled by {name}."),
        Kind::Wakeup => format!("{start}, {share} of it for an idle CPU to wake up."),
        Kind::Unknown => format!("{start}, and the cause of {share} of it is not known."),
    }
}

fn calm(findings: &Findings) -> String {
    let span = time(findings.span);
    match findings.ranked(|row| row.waits.total()).first() {
        None => format!("Nothing waited for a CPU in {span}."),
        Some(row) => format!(
            "Nothing waited much in {span}. {} waited longest, for {}, and ran {}.",
            row.name,
            time(row.waits.total()),
            time(row.ran)
        ),
    }
}
