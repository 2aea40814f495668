//! One JSON object on each line, with perf's keys and spacing.

use super::format::{Id, Line, LineWriter, Origin, level_name};
use super::number;
use ktally::metric::Value;

#[derive(Debug)]
pub(super) struct Json;

impl LineWriter for Json {
    fn name(&self, out: &mut String, name: &str) {
        string(out, name);
    }

    fn line(&self, out: &mut String, origin: &Origin<'_>, line: &Line<'_>) {
        open(out, origin);
        quoted(key(out, "counter-value"), |out| line.value(out, 6));
        string(key(out, "unit"), line.unit);
        key(out, "event").push_str(line.event);
        cgroup(out, origin);
        if let Some(noise) = line.noise {
            number::fixed(key(out, "variance"), noise, 2);
        }
        number::integer(key(out, "event-runtime"), line.count.running);
        line.running_percent(key(out, "pcnt-running"));
        if line.metrics.is_empty() {
            close_with_metric(out, Some(0.0), "");
        }
        for (index, metric) in line.metrics.iter().enumerate() {
            if index > 0 {
                open(out, origin);
                cgroup(out, origin);
            }
            close_with_metric(out, metric.number, metric.unit);
        }
    }

    fn metric_row(&self, out: &mut String, origin: &Origin<'_>, metrics: &[(&str, Value<'_>)]) {
        open(out, origin);
        cgroup(out, origin);
        let mut any = false;
        for (label, metric) in metrics {
            let Some(value) = metric.number else { continue };
            any = true;
            separate(out);
            out.push_str(label);
            out.push_str(" : ");
            quoted(out, |out| number::fixed(out, value, metric.format.decimals));
        }
        if !any {
            string(key(out, "metric-value"), "none");
        }
        out.push_str("}\n");
    }
}

fn open(out: &mut String, origin: &Origin<'_>) {
    out.push('{');
    if let Some(time) = origin.time {
        number::seconds(key(out, "interval"), time);
    }
    match origin.id {
        Id::None => {}
        Id::Cpu(cpu) => string(key(out, "cpu"), cpu),
        Id::Thread(name) => key(out, "thread").push_str(name),
        Id::Unit { level, label, cpus } => {
            string(key(out, level_name(level)), label);
            if let Some(cpus) = cpus {
                number::integer(key(out, "aggregate-number"), cpus);
            }
        }
    }
}

fn cgroup(out: &mut String, origin: &Origin<'_>) {
    if let Some(name) = origin.cgroup {
        key(out, "cgroup").push_str(name);
    }
    let Some(process) = origin.process else {
        return;
    };
    string(key(out, "container"), &process.container.text());
    if let Some(command) = &process.command {
        string(key(out, "command"), &command.text());
    }
    if let Some(id) = process.id {
        number::integer(key(out, "pid"), id.pid);
        number::integer(key(out, "container-pid"), id.container_pid);
        key(out, "exited").push_str(if id.exited { "true" } else { "false" });
    }
}

/// A metric that cannot be computed is `none`, which perf's own check of this format accepts.
fn close_with_metric(out: &mut String, value: Option<f64>, unit: &str) {
    quoted(key(out, "metric-value"), |out| match value {
        Some(value) => number::fixed(out, value, 6),
        None => out.push_str("none"),
    });
    string(key(out, "metric-unit"), unit);
    out.push_str("}\n");
}

fn separate(out: &mut String) {
    if !out.ends_with('{') {
        out.push_str(", ");
    }
}

/// Begins a member; its value is to be appended to the result.
#[inline]
fn key<'a>(out: &'a mut String, name: &str) -> &'a mut String {
    separate(out);
    quoted(out, |out| out.push_str(name));
    out.push_str(" : ");
    out
}

fn quoted(out: &mut String, write: impl FnOnce(&mut String)) {
    out.push('"');
    write(out);
    out.push('"');
}

fn string(out: &mut String, text: &str) {
    if text
        .bytes()
        .any(|byte| matches!(byte, ..b' ' | b'"' | b'\\'))
    {
        out.push_str(&serde_json::Value::from(text).to_string());
    } else {
        quoted(out, |out| out.push_str(text));
    }
}
