//! The result as CSV: a line for each command, which begins with the columns that hyperfine writes.

use anyhow::Result;
use statrs::statistics::{Data, Median};

use super::findings::outcome;
use crate::compare::analysis::{CommandResult, Comparison, Summary};
use crate::compare::quantity::{PEAK_MEMORY, SYSTEM_TIME, USER_TIME, WALL_TIME};

pub(super) fn render(comparison: &Comparison) -> Result<String> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    let mut parameters = comparison
        .commands
        .iter()
        .flat_map(|c| &c.setting.0)
        .map(|p| &p.0)
        .collect::<Vec<_>>();
    parameters.sort();
    parameters.dedup();
    for (index, command) in comparison.commands.iter().enumerate() {
        let (titles, cells): (Vec<_>, Vec<_>) = columns(command, &parameters).into_iter().unzip();
        if index == 0 {
            writer.write_record(titles)?;
        }
        writer.write_record(cells)?;
    }
    Ok(String::from_utf8(writer.into_inner()?)?)
}

/// The title and the cell of each column.
fn columns(command: &CommandResult, parameters: &[&String]) -> Vec<(String, String)> {
    let text = |number: Option<f64>| number.map(|n| n.to_string()).unwrap_or_default();
    // An upper bound has nowhere to say that it is one.
    let figure = |row: usize, of: fn(&Summary) -> f64| {
        let summary = command.rows[row].summary.as_ref().ok();
        text(summary.filter(|summary| !summary.is_upper_bound).map(of))
    };
    let usual = [
        ("command", command.name.to_string()),
        ("mean", figure(WALL_TIME, |s| s.mean)),
        ("stddev", figure(WALL_TIME, |s| s.deviation)),
        (
            "median",
            figure(WALL_TIME, |s| Data::new(s.values.clone()).median()),
        ),
        ("user", figure(USER_TIME, |s| s.mean)),
        ("system", figure(SYSTEM_TIME, |s| s.mean)),
        ("min", figure(WALL_TIME, |s| s.min)),
        ("max", figure(WALL_TIME, |s| s.max)),
    ];
    let mut columns = Vec::from(usual.map(|(title, cell)| (title.to_owned(), cell)));
    for &name in parameters {
        let found = command.setting.0.iter().find(|(other, _)| other == name);
        let value = found.map(|(_, value)| value.clone()).unwrap_or_default();
        columns.push((format!("parameter_{name}"), value));
    }
    for (index, row) in command.rows.iter().enumerate() {
        let name = &row.quantity.name;
        if index >= PEAK_MEMORY {
            columns.push((name.clone(), figure(index, |s| s.mean)));
            columns.push((format!("{name}_stddev"), figure(index, |s| s.deviation)));
        }
        let change = row.change.as_ref().and_then(|change| change.estimate);
        columns.push((
            format!("{name}_change"),
            text(change.map(|share| 100.0 * share)),
        ));
    }
    columns.push((
        "limits".into(),
        command.verdict().map_or("", outcome).into(),
    ));
    columns
}
