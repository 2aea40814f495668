//! Fields between separators, never localised.

use std::fmt::Write;

use super::format::{Heading, Id, Line, LineWriter, Origin, level_name};
use super::{Split, number};
use ktally::host::Level;
use ktally::metric::Value;

#[derive(Debug)]
pub(super) struct Csv {
    pub separator: String,
    pub mark_summary: bool,
}

/// Adds a name in such a way that no spreadsheet runs it as a formula.
pub(crate) fn push_as_text(out: &mut String, name: &str) {
    match name.as_bytes().first() {
        Some(first @ (b'=' | b'+' | b'-' | b'@')) => {
            let _ = write!(out, "\\x{first:02x}{}", &name[1..]);
        }
        _ => out.push_str(name),
    }
}

impl LineWriter for Csv {
    fn name(&self, out: &mut String, name: &str) {
        let start = out.len();
        push_as_text(out, name);
        if self.needs_quotes(&out[start..]) {
            let field = out.split_off(start);
            let _ = write!(out, "\"{}\"", field.replace('"', "\"\""));
        }
    }

    fn heading(&self, out: &mut String, heading: &Heading<'_>) {
        let Some(labels) = heading.metrics else {
            return;
        };
        let id = match heading.split {
            Split::None => [None, None],
            Split::Threads => [Some("comm-pid"), None],
            Split::Cpus(level) => [
                Some(level_name(level)),
                (level != Level::Cpu).then_some("cpus"),
            ],
        };
        let time = (heading.of_intervals || self.mark_summary).then_some("time");
        let origin = [time, id[0], id[1], heading.has_cgroups.then_some("cgroup")];
        for label in origin
            .into_iter()
            .flatten()
            .chain(labels.iter().map(String::as_str))
        {
            self.text(out, label);
        }
        out.push('\n');
    }

    fn line(&self, out: &mut String, origin: &Origin<'_>, line: &Line<'_>) {
        self.time_and_id(out, origin);
        self.field(out, |out| line.short_value(out));
        self.text(out, line.unit);
        self.text(out, line.event);
        if let Some(cgroup) = origin.cgroup {
            self.text(out, cgroup);
        }
        if let Some(noise) = line.noise {
            number::fixed(out, noise, 2);
            self.text(out, "%");
        }
        self.field(out, |out| number::integer(out, line.count.running));
        self.field(out, |out| line.running_percent(out));
        if line.metrics.is_empty() {
            self.text(out, "");
            out.push('\n');
        }
        for (index, metric) in line.metrics.iter().enumerate() {
            if index > 0 {
                self.time_and_id(out, origin);
                let empty =
                    5 + usize::from(origin.cgroup.is_some()) + usize::from(line.noise.is_some());
                (0..empty).for_each(|_| self.text(out, ""));
            }
            self.metric(out, metric);
            if metric.name.is_empty() {
                out.push_str(metric.unit);
            } else {
                self.name(out, metric.unit.trim_start());
            }
            out.push('\n');
        }
    }

    fn metric_row(&self, out: &mut String, origin: &Origin<'_>, metrics: &[(&str, Value<'_>)]) {
        self.time_and_id(out, origin);
        if let Some(cgroup) = origin.cgroup {
            self.text(out, cgroup);
        }
        for (_, metric) in metrics {
            self.metric(out, metric);
        }
        out.push('\n');
    }
}

impl Csv {
    fn needs_quotes(&self, field: &str) -> bool {
        let separator = self.separator.as_str();
        // If a field begins or ends with part of a separator of several characters, a reader could
        // split it in the wrong place.
        let in_separator = |c: char| separator.contains(c);
        field.contains('"')
            || (!separator.is_empty() && field.contains(separator))
            || field.starts_with(in_separator)
            || field.ends_with(in_separator)
    }

    /// Appends a field and the separator after it.
    fn field(&self, out: &mut String, write: impl FnOnce(&mut String)) {
        write(out);
        out.push_str(&self.separator);
    }

    fn text(&self, out: &mut String, text: &str) {
        self.field(out, |out| out.push_str(text));
    }

    fn metric(&self, out: &mut String, metric: &Value<'_>) {
        if let Some(value) = metric.number {
            number::fixed(out, value, metric.format.decimals);
        }
        self.text(out, "");
    }

    fn time_and_id(&self, out: &mut String, origin: &Origin<'_>) {
        match origin.time {
            Some(time) => self.field(out, |out| number::seconds(out, time)),
            None if self.mark_summary => self.text(out, "summary"),
            None => {}
        }
        match origin.id {
            Id::None => {}
            Id::Cpu(cpu) => {
                out.push_str("CPU");
                self.text(out, cpu);
            }
            Id::Thread(name) => self.text(out, name),
            Id::Unit { label, cpus, .. } => {
                self.text(out, label);
                if let Some(cpus) = cpus {
                    self.field(out, |out| number::integer(out, cpus));
                }
            }
        }
    }
}
