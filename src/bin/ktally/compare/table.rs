//! The result as a table for each command: aligned for a terminal, or in Markdown.

use unicode_width::UnicodeWidthStr;

use super::analysis::{Change, Comparison, QuantityResult};
use super::quantity::Unit;

const HEADER: [&str; 8] = [
    "",
    "mean",
    "± σ",
    "min",
    "max",
    "change",
    "95% interval",
    "",
];
/// The baseline has no change.
const BASELINE_COLUMNS: usize = 5;
const VERDICT: usize = HEADER.len() - 1;

type Cells = Vec<String>;

pub(super) fn text(comparison: &Comparison) -> String {
    let tables = tables(comparison, str::to_owned);
    let mut widths = [0; HEADER.len()];
    for (column, cell) in tables
        .iter()
        .flatten()
        .flat_map(|row| row.iter().enumerate())
    {
        widths[column] = widths[column].max(cell.width());
    }
    let mut text = String::new();
    for (index, (command, table)) in comparison.commands.iter().zip(tables).enumerate() {
        text += &format!("{}: {}\n", role(index), command.name);
        for row in table {
            let cells = row.iter().enumerate().map(|(column, cell)| {
                let padding = " ".repeat(widths[column] - cell.width());
                match column {
                    0 | VERDICT => format!("  {cell}{padding}"),
                    _ => format!("  {padding}{cell}"),
                }
            });
            text += cells.collect::<String>().trim_end();
            text += "\n";
        }
        text += "\n";
    }
    text + &footer(comparison).join("\n") + "\n"
}

pub(super) fn markdown(comparison: &Comparison) -> String {
    let tables = tables(comparison, |name| code(name).replace('|', "\\|"));
    let mut text = String::new();
    for (index, (command, mut table)) in comparison.commands.iter().zip(tables).enumerate() {
        text += &format!("**{}:** {}\n\n", role(index), code(&command.name.text()));
        let rule = (0..table[0].len()).map(|column| match column {
            0 | VERDICT => ":--".to_owned(),
            _ => "--:".to_owned(),
        });
        table.insert(1, rule.collect());
        for row in table {
            text += &format!("| {} |\n", row.join(" | "));
        }
        text += "\n";
    }
    let escape = |c: char| match c {
        '\\' | '`' | '*' | '_' | '[' | '<' | '&' | '~' | '$' => format!("\\{c}"),
        _ => c.to_string(),
    };
    let footer = footer(comparison).join("\n\n");
    text + &footer.chars().map(escape).collect::<String>() + "\n"
}

/// A line for each limit that was exceeded.
pub(super) fn regressions(comparison: &Comparison) -> Vec<String> {
    let mut lines = Vec::new();
    for command in &comparison.commands {
        for QuantityResult {
            quantity, change, ..
        } in &command.rows
        {
            if let (Some(change), Some(limit)) = (change, quantity.limit)
                && change.exceeds_limit
            {
                let rise = change.estimate.map_or("up from zero".into(), percent);
                lines.push(format!(
                    "regression: {} of '{}' is {rise}, significantly above the limit of {}",
                    quantity.name,
                    command.name,
                    percent(limit)
                ));
            }
        }
    }
    lines
}

fn role(index: usize) -> String {
    match index {
        0 => "Baseline".to_owned(),
        _ => format!("Command {}", index + 1),
    }
}

fn footer(comparison: &Comparison) -> Vec<String> {
    let shell = comparison.shell.as_ref();
    let shell = shell.map_or(String::new(), |shell| {
        format!(", including the start of {shell}")
    });
    let mut lines = vec![format!("{} runs each{shell}.", comparison.runs)];
    lines.extend(
        comparison
            .warnings
            .iter()
            .map(|text| format!("Note: {text}.")),
    );
    lines
}

/// For each command, the header and then the rows.
fn tables(comparison: &Comparison, quote: impl Fn(&str) -> String) -> Vec<Vec<Cells>> {
    let baseline = &comparison.commands[0].rows;
    let tables = comparison
        .commands
        .iter()
        .enumerate()
        .map(|(index, command)| {
            let columns = if index == 0 {
                BASELINE_COLUMNS
            } else {
                HEADER.len()
            };
            let mut table = vec![HEADER.map(str::to_owned).to_vec()];
            for (row, baseline) in command.rows.iter().zip(baseline) {
                let mut cells = vec![quote(&row.quantity.name)];
                cells.extend(summary_cells(row, baseline));
                cells.extend(row.change.iter().flat_map(change_cells));
                table.push(cells);
            }
            table
                .iter_mut()
                .for_each(|cells| cells.resize(columns, String::new()));
            table
        });
    tables.collect()
}

fn summary_cells(row: &QuantityResult, baseline: &QuantityResult) -> Cells {
    let summary = match &row.summary {
        Ok(summary) => summary,
        Err(reason) => return vec![(*reason).to_owned()],
    };
    // Uses the baseline's unit prefix for all commands, so that their numbers are easy to compare.
    let typical = baseline.summary.as_ref().map_or(0.0, |old| old.mean);
    let typical = if typical > 0.0 { typical } else { summary.mean };
    let (divisor, unit) = match &row.quantity.unit {
        Unit::Seconds if typical >= 1.0 => (1.0, "s"),
        Unit::Seconds => (1e-3, "ms"),
        Unit::Bytes => (1024.0 * 1024.0, "MiB"),
        Unit::Other(unit) => (1.0, unit.as_str()),
    };
    let decimals = match (typical / divisor, unit) {
        (1000.0.., _) => 0,
        (100.0.., _) | (_, "") => 1,
        (10.0.., _) | (_, "MiB") => 2,
        _ => 3,
    };
    let number = |value: f64| format!("{:.decimals$}", value / divisor);
    let mean = format!("{} {unit}", number(summary.mean));
    if summary.is_upper_bound {
        return vec![format!("≤ {mean}")];
    }
    let rest = [summary.deviation, summary.min, summary.max].map(number);
    [&[mean.trim_end().to_owned()], &rest[..]].concat()
}

fn change_cells(change: &Change) -> [String; 3] {
    let interval = |[low, high]: [f64; 2]| format!("{} … {}", percent(low), percent(high));
    let verdict = match change.exceeds_limit {
        true => "REGRESSION",
        false => change.verdict(),
    };
    [
        change.estimate.map(percent).unwrap_or_default(),
        change.interval.map(interval).unwrap_or_default(),
        verdict.to_owned(),
    ]
}

fn percent(share: f64) -> String {
    let percent = 100.0 * share;
    let decimals = match percent.abs() {
        0.0 | 10.0.. => 1,
        0.1.. => 2,
        _ => 3,
    };
    format!("{percent:+.decimals$}%")
}

/// A Markdown code span, whatever the text holds.
fn code(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest + 1);
    let gap = if longest > 0 { " " } else { "" };
    format!("{fence}{gap}{text}{gap}{fence}")
}
