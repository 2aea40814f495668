//! Rewrites the figures in the docs.
//!
//! The pages decide what they show. A table line that holds a row's name in backticks gets that
//! row's figures, in the columns whose headings name a contender.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{fs, io};

use crate::options::{Options, output_of};
use crate::report::{Column, Row, plot, table};
use crate::rig::has_pmu;
use crate::support::machine;

const PAGES: [&str; 2] = ["docs/performance.md", "README.md"];
/// Starts the line that names the programs and the machine.
const ORIGIN: &str = "Measured with ktally ";

pub fn shows(row: &str) -> bool {
    static TEXT: LazyLock<String> =
        LazyLock::new(|| PAGES.map(|page| machine::read(path(page))).concat());
    TEXT.lines().any(|line| is_line_of(line, row))
}

/// A row in which ktally has no figure keeps its old line.
pub fn write(options: &Options, rows: &[Row]) -> io::Result<()> {
    let has_figure = |row: &&Row| row.figure(Column::Ktally).is_some();
    let (measured, missing): (Vec<_>, Vec<_>) = rows.iter().partition(has_figure);
    for row in missing {
        eprintln!("the docs keep their old figures for {}", row.name);
    }
    let origin = origin(options);
    for page in PAGES.map(path) {
        fs::write(
            &page,
            rewrite(&fs::read_to_string(&page)?, &measured, &origin),
        )?;
    }
    if plot::is_complete(rows) {
        fs::write(path("docs").join(plot::FILE), plot::render(rows))?;
    }
    Ok(())
}

fn path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

fn is_line_of(line: &str, row: &str) -> bool {
    line.starts_with('|') && line.contains(&format!("`{row}`"))
}

fn rewrite(page: &str, rows: &[&Row], origin: &str) -> String {
    let mut headings = None;
    let rewrite_line = |line| {
        headings = str::starts_with(line, '|').then(|| headings.unwrap_or(line));
        match (
            headings,
            rows.iter().find(|row| is_line_of(line, &row.name)),
        ) {
            (Some(headings), Some(row)) => fill(line, headings, row) + "\n",
            _ if line.starts_with(ORIGIN) => format!("{origin}\n"),
            _ => format!("{line}\n"),
        }
    };
    page.lines().map(rewrite_line).collect()
}

fn fill(line: &str, headings: &str, row: &Row) -> String {
    let cells = line.split('|').zip(headings.split('|'));
    let cells = cells.map(|(old, heading)| match cell(heading.trim(), row) {
        Some(new) if new.is_empty() => " ".into(),
        Some(new) => format!(" {new} "),
        None => old.into(),
    });
    cells.collect::<Vec<String>>().join("|")
}

/// `None` if the column under this heading holds no figures.
fn cell(heading: &str, row: &Row) -> Option<String> {
    let columns = [Column::Ktally, Column::PerfBpf, Column::Perf, Column::Empty];
    let titled = |column: &Column| column.title().eq_ignore_ascii_case(heading);
    match heading {
        "Ratio" => Some(table::ratio(row).unwrap_or_default()),
        "Other" => {
            let others = row
                .cells
                .keys()
                .filter(|c| Column::PEERS.contains(c) && !columns.contains(c));
            let named = others.map(|&c| format!("{} ({})", table::figure(row, c), c.title()));
            Some(named.collect::<Vec<_>>().join(", "))
        }
        _ => Some(table::figure(row, columns.into_iter().find(titled)?)),
    }
}

/// The programs and the machine.
fn origin(options: &Options) -> String {
    let version = |program: &str| {
        let text = output_of(program, &["--version"]).unwrap_or_default();
        text.split(' ').next_back().unwrap_or_default().to_owned()
    };
    let ktally = version(&options.ktally);
    let perf = version(options.perf.as_deref().unwrap_or("perf"));
    let caveat = match (options.quick, cfg!(debug_assertions)) {
        (true, _) => " This was a `--quick` run.",
        (false, true) => " This was a debug build.",
        (false, false) => "",
    };

    let cpuinfo = machine::read("/proc/cpuinfo");
    let model = cpuinfo.lines().find_map(|l| l.strip_prefix("model name"));
    let model = model.map_or(std::env::consts::ARCH, |m| m.trim_matches([' ', '\t', ':']));
    let kind = match cpuinfo.contains(" hypervisor") {
        true => "virtual CPUs",
        false => "CPUs",
    };
    let pmu = if has_pmu() { "with" } else { "without" };
    let release = machine::read("/proc/sys/kernel/osrelease");
    format!(
        "{ORIGIN}{ktally} and perf {perf}, on {} {kind} ({model}) {pmu} hardware counters, under Linux {}.{caveat}",
        machine::cpus().len(),
        release.split('-').next().unwrap_or_default(),
    )
}
