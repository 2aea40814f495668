//! The tables and notes, aligned for a terminal or in Markdown.

use unicode_width::UnicodeWidthStr;

use super::findings;
use super::table::{self, Table};
use crate::compare::analysis::Comparison;
use crate::compare::args::ReportFlags;

pub(super) fn text(comparison: &Comparison, flags: &ReportFlags) -> String {
    let sections = table::sections(comparison, flags);
    let widths = column_widths(sections.iter().map(|section| &section.table));
    let mut text = String::new();
    for section in &sections {
        text += &format!("{}: {}\n", section.role, section.name);
        text += &aligned(&section.table, &widths);
        text.extend(section.waiting.iter().map(|line| format!("  {line}\n")));
        text += "\n";
    }
    if let Some((outcome, table)) = limits(comparison, flags) {
        let table = aligned(&table, &column_widths([&table]));
        text += &format!("Limits: {outcome}\n{table}\n");
    }
    text + &footer(comparison).join("\n") + "\n"
}

/// The limits come first, since a job's summary is read for them.
pub(super) fn markdown(comparison: &Comparison, flags: &ReportFlags) -> String {
    let mut text = String::new();
    if let Some((outcome, table)) = limits(comparison, flags) {
        text += &format!("**Limits:** {outcome}\n\n{}\n", with_bars(&table));
        text += &paragraphs(findings::all(comparison, flags.time_unit));
    }
    for section in table::sections(comparison, flags) {
        let (name, table) = (code(&section.name.text()), with_bars(&section.table));
        text += &format!("**{}:** {name}\n\n{table}\n", section.role);
        text += &paragraphs(section.waiting);
    }
    text + paragraphs(footer(comparison)).trim_end() + "\n"
}

fn limits(comparison: &Comparison, flags: &ReportFlags) -> Option<(&'static str, Table)> {
    let outcome = comparison.verdict().map(findings::outcome);
    outcome.zip(table::of_limits(comparison, flags.time_unit))
}

fn footer(comparison: &Comparison) -> Vec<String> {
    let shell = comparison.shell.as_ref();
    let shell = shell.map_or(String::new(), |shell| {
        format!(", including the start of {shell}")
    });
    let mut lines = vec![format!("{} runs each{shell}.", comparison.runs)];
    lines.extend(comparison.cpu_pressure.map(|share| {
        let percent = 100.0 * share;
        format!(
            "Meanwhile, some task on this machine waited for a CPU for {percent:.0}% of the time."
        )
    }));
    lines.extend((comparison.warnings.iter()).map(|text| format!("Note: {text}.")));
    lines
}

fn column_widths<'a>(tables: impl IntoIterator<Item = &'a Table>) -> Vec<usize> {
    let mut widths = Vec::new();
    for row in tables.into_iter().flat_map(|table| &table.rows) {
        widths.resize(widths.len().max(row.len()), 0);
        for (width, cell) in widths.iter_mut().zip(row) {
            *width = cell.width().max(*width);
        }
    }
    widths
}

fn aligned(table: &Table, widths: &[usize]) -> String {
    let line = |row: &Vec<String>| {
        let cells = row.iter().enumerate().map(|(column, cell)| {
            let padding = " ".repeat(widths[column] - cell.width());
            match table.is_left_aligned(column) {
                true => format!("  {cell}{padding}"),
                false => format!("  {padding}{cell}"),
            }
        });
        format!("{}\n", cells.collect::<String>().trim_end())
    };
    table.rows.iter().map(line).collect()
}

fn with_bars(table: &Table) -> String {
    let mut rows = table.rows.clone();
    for row in &mut rows[1..] {
        for name in &mut row[..table.name_columns] {
            *name = code(name).replace('|', "\\|");
        }
    }
    let rule = (0..rows[0].len()).map(|column| match table.is_left_aligned(column) {
        true => ":--".to_owned(),
        false => "--:".to_owned(),
    });
    rows.insert(1, rule.collect());
    (rows.iter().map(|row| format!("| {} |\n", row.join(" | ")))).collect()
}

fn paragraphs(lines: impl IntoIterator<Item = String>) -> String {
    let escape = |c: char| match c {
        '\\' | '`' | '*' | '_' | '[' | '<' | '&' | '~' | '$' => format!("\\{c}"),
        _ => c.to_string(),
    };
    let paragraph = |line: String| line.chars().map(escape).collect::<String>() + "\n\n";
    lines.into_iter().map(paragraph).collect()
}

/// A Markdown code span, whatever the text holds.
fn code(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest + 1);
    let gap = if longest > 0 { " " } else { "" };
    format!("{fence}{gap}{text}{gap}{fence}")
}
