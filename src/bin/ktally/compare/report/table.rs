//! The result as tables of cells: one for each command, and one of the limits.

use super::number::{self, Scale, percent, range};
use crate::compare::analysis::{CommandResult, Comparison, QuantityResult};
use crate::compare::args::{ReportFlags, Sort, TimeUnit};
use crate::compare::quantity::WALL_TIME;
use crate::compare::units::Unit;
use crate::compare::verdict::Verdict;
use crate::compare::waiting::Waiting;
use ktally::Name;

const INTERVAL: &str = "95% interval";
const HEADER: [&str; 8] = ["", "mean", "± σ", "min", "max", "change", INTERVAL, ""];
/// A baseline has no change.
const BASELINE_COLUMNS: usize = 5;
const LIMITS_HEADER: [&str; 6] = ["", "", "measured", INTERVAL, "limit", ""];

pub(super) struct Table {
    /// The header comes first. All are equally long.
    pub rows: Vec<Vec<String>>,
    /// So many columns at the start hold names.
    pub name_columns: usize,
    pub ends_with_verdict: bool,
}

impl Table {
    pub fn is_left_aligned(&self, column: usize) -> bool {
        column < self.name_columns || (self.ends_with_verdict && column == self.rows[0].len() - 1)
    }
}

pub(super) struct Section<'a> {
    pub role: String,
    pub name: &'a Name,
    pub table: Table,
    /// A sentence below the table.
    pub waiting: Option<String>,
}

pub(super) fn sections<'a>(comparison: &'a Comparison, flags: &ReportFlags) -> Vec<Section<'a>> {
    let all = &comparison.commands;
    let mut numbered: Vec<_> = (1..).zip(all).collect();
    if flags.sort == Sort::MeanTime {
        let time = |command: &CommandResult| mean(&command.rows[WALL_TIME]);
        numbered.sort_by(|(_, a), (_, b)| time(a).total_cmp(&time(b)));
    }
    let has_one_baseline = all.iter().filter(|c| c.baseline.is_none()).count() == 1;
    let mut sections = Vec::new();
    for (number, command) in numbered {
        let (role, baseline) = match (&command.stored, command.baseline) {
            (Some((name, rows)), _) => {
                sections.push(Section {
                    role: "Stored baseline".into(),
                    name,
                    table: of_rows(rows, None, flags.time_unit),
                    waiting: None,
                });
                (format!("Command {number}"), Some(rows))
            }
            (None, None) if has_one_baseline => ("Baseline".into(), None),
            (None, None) => (format!("Baseline {number}"), None),
            (None, Some(old)) if has_one_baseline => {
                (format!("Command {number}"), Some(&all[old].rows))
            }
            (None, Some(old)) => (
                format!("Command {number}, against {}", old + 1),
                Some(&all[old].rows),
            ),
        };
        sections.push(Section {
            role,
            name: &command.name,
            table: of_rows(&command.rows, baseline.map(Vec::as_slice), flags.time_unit),
            waiting: command.waiting.map(|w| waiting(w, flags.time_unit)),
        });
    }
    sections
}

/// `None` if there are no limits.
pub(super) fn of_limits(comparison: &Comparison, time_unit: Option<TimeUnit>) -> Option<Table> {
    let mut rows = vec![LIMITS_HEADER.map(str::to_owned).to_vec()];
    for command in &comparison.commands {
        for (row, check) in command.checks() {
            let mut cells = vec![command.name.to_string(), row.quantity.name.clone()];
            cells.extend(number::of_check(row, check, time_unit));
            cells.push(match check.verdict {
                Verdict::Met => check.side().to_owned(),
                _ => check.side().to_uppercase(),
            });
            rows.push(cells);
        }
    }
    (rows.len() > 1).then_some(Table {
        rows,
        name_columns: 2,
        ends_with_verdict: true,
    })
}

fn mean(row: &QuantityResult) -> f64 {
    row.summary.as_ref().map_or(0.0, |summary| summary.mean)
}

fn of_rows(
    results: &[QuantityResult],
    baseline: Option<&[QuantityResult]>,
    time_unit: Option<TimeUnit>,
) -> Table {
    let mut rows = vec![HEADER.map(str::to_owned).to_vec()];
    for (row, old) in results.iter().zip(baseline.unwrap_or(results)) {
        // Uses the baseline's unit prefix, so that the numbers are easy to compare.
        let typical = if mean(old) != 0.0 {
            mean(old)
        } else {
            mean(row)
        };
        let mut cells = vec![row.quantity.name.clone()];
        cells.extend(summary_cells(
            row,
            &Scale::new(&row.quantity.unit, typical, time_unit),
        ));
        cells.resize(BASELINE_COLUMNS, String::new());
        cells.extend(change_cells(row).into_iter().flatten());
        rows.push(cells);
    }
    let columns = baseline.map_or(BASELINE_COLUMNS, |_| HEADER.len());
    (rows.iter_mut()).for_each(|cells| cells.resize(columns, String::new()));
    Table {
        rows,
        name_columns: 1,
        ends_with_verdict: baseline.is_some(),
    }
}

fn summary_cells(row: &QuantityResult, scale: &Scale) -> Vec<String> {
    match &row.summary {
        Err(reason) => vec![(*reason).to_owned()],
        Ok(summary) if summary.is_upper_bound => {
            vec![format!("≤ {}", scale.with_unit(summary.mean))]
        }
        Ok(summary) => {
            let rest = [summary.deviation, summary.min, summary.max].map(|v| scale.number(v));
            [&[scale.with_unit(summary.mean)], &rest[..]].concat()
        }
    }
}

fn change_cells(row: &QuantityResult) -> Option<[String; 3]> {
    let change = row.change.as_ref()?;
    let verdict = match row.is_regression() {
        true => "REGRESSION",
        false => change.verdict(),
    };
    Some([
        change.estimate.map(percent).unwrap_or_default(),
        range(change.interval, percent),
        verdict.to_owned(),
    ])
}

fn waiting(waiting: Waiting, time_unit: Option<TimeUnit>) -> String {
    let time = Scale::new(&Unit::Seconds, waiting.seconds, time_unit).with_unit(waiting.seconds);
    let share = 100.0 * waiting.share_of_wall_time;
    let figures = format!("waited for a CPU for {time} in each run, {share:.0}% of the wall time");
    match waiting.is_lower_bound {
        true => format!("Its first thread {figures}; as root, -e wait_time adds the others."),
        false => format!("It {figures}."),
    }
}
