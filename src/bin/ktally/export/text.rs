//! The format for people.

use super::footer::Footer;
use super::format::{Heading, Id, Line, LineWriter, Origin, level_name};
use super::number::{self, blanks, decimal, left, noise, right, width};
use super::{Split, TextStyle};
use ktally::host::Level;
use ktally::metric::{self, Value};

const TIME_WIDTH: usize = 16;
const COMM_WIDTH: usize = 16;
const TID_WIDTH: usize = 7;
const COUNT_WIDTH: usize = 18;
const EVENT_WIDTH: usize = 32;
const METRIC_WIDTH: usize = 38;
const METRIC_COLUMN_WIDTH: usize = 20;
/// Before each further metric of an event.
const METRIC_INDENT: usize = 49;

#[derive(Debug)]
pub(super) struct Text(pub TextStyle);

impl LineWriter for Text {
    fn name(&self, out: &mut String, name: &str) {
        out.push_str(name);
    }

    fn heading(&self, out: &mut String, heading: &Heading<'_>) {
        if heading.of_intervals {
            interval_heading(out, heading);
        } else {
            out.push_str("\n Performance counter stats for ");
            out.push_str(&self.0.title);
            if heading.runs > 1 {
                out.push_str(&format!(" ({} runs)", heading.runs));
            }
            out.push_str(":\n\n");
        }
        let Some(labels) = heading.metrics else {
            return;
        };
        out.push(' ');
        if let (Split::Cpus(level), false) = (heading.split, heading.of_intervals) {
            blanks(out, id_width(level));
        }
        if heading.has_cgroups {
            blanks(out, heading.cgroup_width + 1);
        }
        for label in labels {
            right(out, METRIC_COLUMN_WIDTH, |out| out.push_str(label));
            out.push(' ');
        }
        out.push('\n');
    }

    fn line(&self, out: &mut String, origin: &Origin<'_>, line: &Line<'_>) {
        let numeric = &self.0.numeric;
        time_and_id(out, origin);
        right(out, COUNT_WIDTH, |out| {
            let start = out.len();
            line.short_value(out);
            number::localise(out, start, numeric);
            number::group(out, start, numeric);
        });
        out.push(' ');
        left(out, line.unit, line.unit_width);
        out.push(' ');
        left(out, line.event, EVENT_WIDTH);
        cgroup(out, origin);
        if line.metrics.is_empty() {
            blanks(out, METRIC_WIDTH);
        }
        for (index, metric) in line.metrics.iter().enumerate() {
            if index > 0 {
                out.push('\n');
                time_and_id(out, origin);
                blanks(
                    out,
                    METRIC_INDENT
                        + if matches!(origin.id, Id::Cpu(_)) {
                            8
                        } else {
                            0
                        },
                );
            }
            out.push_str(" # ");
            let used = " # ".len() + self.metric(out, metric, 0) + 1;
            out.push(' ');
            left(out, metric.unit, METRIC_WIDTH.saturating_sub(used));
        }
        noise(out, line.noise.unwrap_or(0.0), numeric);
        if line.count.running < line.count.enabled {
            out.push_str("  (");
            decimal(out, 100.0 * line.count.running_share(), 2, numeric);
            out.push_str("%)");
        }
        out.push('\n');
    }

    fn metric_row(&self, out: &mut String, origin: &Origin<'_>, metrics: &[(&str, Value<'_>)]) {
        time_and_id(out, origin);
        cgroup(out, origin);
        for (label, metric) in metrics {
            let columns = match width(label) {
                ..=METRIC_COLUMN_WIDTH => METRIC_COLUMN_WIDTH,
                wider => wider + 1,
            };
            self.metric(out, metric, columns);
            out.push(' ');
        }
        out.push('\n');
    }

    fn footer(&self, out: &mut String, footer: &Footer) {
        footer.write(out, &self.0.numeric);
    }
}

impl Text {
    /// Appends a metric's number, at least `columns` wide, and gives the width that it took.
    fn metric(&self, out: &mut String, metric: &Value<'_>, columns: usize) -> usize {
        let colour = match metric.level {
            _ if !self.0.colour => None,
            metric::Level::Plain => None,
            metric::Level::Red => Some("\x1b[31m"),
            metric::Level::Green => Some("\x1b[32m"),
            metric::Level::Yellow => Some("\x1b[33m"),
            metric::Level::Magenta => Some("\x1b[35m"),
        };
        out.push_str(colour.unwrap_or(""));
        let start = out.len();
        let format = &metric.format;
        right(
            out,
            columns.max(format.width + format.suffix.len()),
            |out| {
                if let Some(number) = metric.number {
                    decimal(out, number, format.decimals, &self.0.numeric);
                    out.push_str(format.suffix);
                }
            },
        );
        let taken = width(&out[start..]);
        out.push_str(colour.map_or("", |_| "\x1b[m"));
        taken
    }
}

fn interval_heading(out: &mut String, heading: &Heading<'_>) {
    out.push('#');
    right(out, TIME_WIDTH - 1, |out| out.push_str("time"));
    match heading.split {
        Split::None => {}
        Split::Threads => {
            out.push(' ');
            thread(out, "comm-pid");
        }
        Split::Cpus(level) => {
            out.push(' ');
            left(out, level_name(level), id_width(level));
            out.push_str(if level == Level::Cpu { "" } else { " cpus" });
        }
    }
    if heading.metrics.is_none() {
        right(out, COUNT_WIDTH + 1, |out| out.push_str("counts"));
        right(out, heading.unit_width + 1, |out| out.push_str("unit"));
        out.push_str(" events\n");
    }
}

fn id_width(level: Level) -> usize {
    match level {
        Level::Cpu | Level::Socket | Level::Node => 6,
        Level::Die => 12,
        Level::Core => 18,
        Level::Cluster => 20,
        Level::Cache(_) => 22,
    }
}

fn time_and_id(out: &mut String, origin: &Origin<'_>) {
    if let Some(time) = origin.time {
        right(out, TIME_WIDTH, |out| number::seconds(out, time));
        out.push(' ');
    }
    match origin.id {
        Id::None => return,
        Id::Cpu(cpu) => {
            out.push_str("CPU");
            left(out, cpu, id_width(Level::Cpu) - "CPU".len());
        }
        Id::Thread(name) => thread(out, name),
        Id::Unit { level, label, cpus } => {
            left(out, label, id_width(level));
            if let Some(cpus) = cpus {
                out.push(' ');
                right(out, 4, |out| number::integer(out, cpus));
            }
        }
    }
    out.push(' ');
}

fn thread(out: &mut String, name: &str) {
    let (comm, dash_and_tid) = name.split_at(name.rfind('-').unwrap_or(0));
    right(out, COMM_WIDTH, |out| out.push_str(comm));
    left(out, dash_and_tid, 1 + TID_WIDTH);
}

fn cgroup(out: &mut String, origin: &Origin<'_>) {
    if let Some(name) = origin.cgroup {
        out.push(' ');
        left(out, name, origin.cgroup_width);
    }
}
