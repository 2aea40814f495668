//! A group's rows as Markdown that also reads well in a terminal.

use std::collections::BTreeSet;

use super::{Column, Row};

pub fn render(rows: &[Row]) -> String {
    let columns: BTreeSet<_> = rows.iter().flat_map(|row| row.cells.keys()).collect();
    let titles = columns.iter().map(|column| column.title());
    let header = ["Row", "What"].into_iter().chain(titles);
    let header = header.chain(["Ratio", "Target"]).map(str::to_owned);

    let mut lines = vec![header.collect::<Vec<_>>()];
    for row in rows {
        let mut line = vec![row.short_name().to_owned(), row.what.clone()];
        line.extend(columns.iter().map(|&&column| figure(row, column)));
        line.extend([ratio(row).unwrap_or_default(), verdicts(row, rows)]);
        lines.push(line);
    }
    let notes = [
        list("Where ktally loses", rows.iter().flat_map(defeats)),
        list("No figure", rows.iter().flat_map(gaps)),
    ];
    grid(&lines) + &notes.concat()
}

pub fn figure(row: &Row, column: Column) -> String {
    match row.cells.get(&column) {
        Some(Ok(figure)) => row.unit.format(*figure),
        Some(Err(_)) => "failed".into(),
        None => String::new(),
    }
}

pub fn ratio(row: &Row) -> Option<String> {
    let ours = row.figure(Column::Ktally).filter(|ours| *ours > 0.0)?;
    let theirs = row.first_peer().filter(|theirs| *theirs > 0.0)?;
    Some(format!("{:.1}x", theirs / ours))
}

fn verdicts(row: &Row, group: &[Row]) -> String {
    if row.skipped.is_some() {
        return "not run".into();
    }
    let verdicts = row.targets.iter().map(|target| {
        let verdict = match target.is_met(row, group) {
            Some(true) => "met",
            Some(false) => "**missed**",
            None => "unknown",
        };
        format!("{}: {verdict}", target.describe(row.unit))
    });
    verdicts.collect::<Vec<_>>().join("; ")
}

fn defeats(row: &Row) -> Option<String> {
    let ours = row.figure(Column::Ktally)?;
    let better = row.peers().filter(|(_, theirs)| *theirs < ours);
    let (peer, theirs) = better.min_by(|a, b| a.1.total_cmp(&b.1))?;
    let (ours, theirs) = (row.unit.format(ours), row.unit.format(theirs));
    let (name, peer) = (row.short_name(), peer.title());
    Some(format!("{name}: {ours} against {theirs} for {peer}"))
}

fn gaps(row: &Row) -> Vec<String> {
    let name = row.short_name();
    let skipped = row.skipped.iter().map(|why| format!("{name}: {why}"));
    let failed = row.cells.iter().filter_map(|(column, cell)| {
        let why = cell.as_ref().err()?.replace('`', "'");
        Some(format!("{name}, {}: `{why}`", column.title()))
    });
    skipped.chain(failed).collect()
}

fn list(title: &str, items: impl Iterator<Item = String>) -> String {
    let items: String = items.map(|item| format!("- {item}\n")).collect();
    match items.is_empty() {
        true => items,
        false => format!("\n{title}:\n\n{items}"),
    }
}

/// Aligns the figures, which lie between the first two columns and the last, to the right.
fn grid(lines: &[Vec<String>]) -> String {
    let count = lines[0].len();
    let is_figure = |column: usize| (2..count - 1).contains(&column);
    let width_of = |column: usize| lines.iter().map(|line| line[column].chars().count()).max();
    let widths: Vec<_> = (0..count).filter_map(width_of).collect();
    let join = |cell: &dyn Fn(usize, usize) -> String| {
        let cells: Vec<_> = (0..count).map(|c| cell(c, widths[c])).collect();
        format!("| {} |\n", cells.join(" | "))
    };

    let rule = join(&|column, width| match is_figure(column) {
        true => format!("{:->width$}", ":"),
        false => "-".repeat(width),
    });
    let pad = |line: &Vec<String>| {
        join(&|column, width| match is_figure(column) {
            true => format!("{:>width$}", line[column]),
            false => format!("{:<width$}", line[column]),
        })
    };
    let mut text: Vec<_> = lines.iter().map(pad).collect();
    text.insert(1, rule);
    text.concat()
}
