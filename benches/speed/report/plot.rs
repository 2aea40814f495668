//! The time added to a context switch, as a bar chart in SVG.

use super::{Column, Row};

pub const GROUP: &str = "switch";
pub const FILE: &str = "performance.svg";

const ROWS: [(&str, &str); 5] = [
    ("across", "Across cgroups"),
    ("across-tsc", "Across, 4 more counters"),
    ("idle", "To and from idle"),
    ("unwatched", "Between unwatched"),
    ("inside", "Inside one cgroup"),
];
const SERIES: [(Column, &str, &str); 4] = [
    (Column::Ktally, "ktally", "#0072b2"),
    (Column::PerfBpf, "perf --bpf-counters", "#e69f00"),
    (Column::Perf, "perf", "#d55e00"),
    (Column::Empty, "empty BPF program", "#999999"),
];
const WIDTH: usize = 760;
const AXIS: usize = 180;
const LONGEST_BAR: f64 = 500.0;
const BAR_PITCH: usize = 16;

fn find<'a>(rows: &'a [Row], name: &str) -> Option<&'a Row> {
    rows.iter()
        .find(|row| row.name == format!("{GROUP}/{name}"))
}

/// True if every row that the chart shows was asked for.
pub fn is_complete(rows: &[Row]) -> bool {
    ROWS.iter().all(|(name, _)| find(rows, name).is_some())
}

pub fn render(rows: &[Row]) -> String {
    let shown = ROWS.map(|(name, label)| Some((label, find(rows, name)?)));
    let shown: Vec<_> = shown.into_iter().flatten().collect();
    let figures = shown.iter().flat_map(|(_, row)| bars(row));
    let largest = figures.map(|(figure, _)| figure).fold(1.0, f64::max);

    let title = "Time added to one context switch (less is better)";
    let mut shapes = vec![text(16, 26, r#"font-size="16" font-weight="bold""#, title)];
    let mut x = AXIS;
    for (_, name, colour) in SERIES {
        shapes.extend([bar(x, 42, 14.0, colour), text(x + 19, 53, "", name)]);
        x += 44 + 7 * name.len();
    }
    let mut y = 76;
    for (label, row) in shown {
        let middle = y + bars(row).count() * BAR_PITCH / 2 + 3;
        shapes.push(text(AXIS - 10, middle, r#"text-anchor="end""#, label));
        for (figure, colour) in bars(row) {
            let length = figure.max(0.0) / largest * LONGEST_BAR;
            let value = row.unit.format(figure);
            shapes.push(bar(AXIS, y, length, colour));
            shapes.push(text(AXIS + length as usize + 6, y + 11, "", &value));
            y += BAR_PITCH;
        }
        y += BAR_PITCH;
    }
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{y}" viewBox="0 0 {WIDTH} {y}" font-family="sans-serif" font-size="12">
<title>{title}</title>
<rect width="{WIDTH}" height="{y}" fill="white"/>
{}
</svg>
"#,
        shapes.join("\n")
    )
}

fn bars(row: &Row) -> impl Iterator<Item = (f64, &'static str)> {
    let bars = SERIES.map(|(column, _, colour)| Some((row.figure(column)?, colour)));
    bars.into_iter().flatten()
}

fn bar(x: usize, y: usize, length: f64, colour: &str) -> String {
    format!(r#"<rect x="{x}" y="{y}" width="{length:.1}" height="14" fill="{colour}"/>"#)
}

fn text(x: usize, y: usize, attributes: &str, words: &str) -> String {
    format!(r#"<text x="{x}" y="{y}" {attributes}>{words}</text>"#)
}
