//! The view's groups as flat records for scripts. Each has the same fields, in base units.

use anyhow::Result;
use ktally::view::{Blame, Group, History, Record, View, caused_by};
use ktally::{Count, EventInfo, GroupKey, Header, Identity, Name, WaitDetail};
use serde::Serializer;
use serde_json::Value;

use crate::causes::{causes, culprit_key};
use crate::export::push_as_text;
use crate::wall_clock;

/// A field that does not apply, or was not counted, is null.
#[derive(Debug, Default)]
pub(super) struct Fields(Vec<(String, Value)>);

type NameOf = fn(&Identity) -> &Name;

const NAMES: [(&str, NameOf); 6] = [
    ("namespace", |identity| &identity.namespace),
    ("pod", |identity| &identity.pod),
    ("container", |identity| &identity.container),
    ("workload", |identity| &identity.workload),
    ("unit", |identity| &identity.unit),
    ("image", |identity| &identity.image),
];

/// The key of a built-in column, the name of its field, and how many of the column's unit make one.
const COLUMNS: [(&str, &str, f64); 6] = [
    ("limit", "limit_cpus", 100.0),
    ("throttled", "throttled_periods_ratio", 100.0),
    ("p99", "wait_p99_seconds", 1000.0),
    ("ipc", "ipc", 1.0),
    ("cmpki", "cache_misses_per_instruction", 1000.0),
    ("bmpki", "branch_misses_per_instruction", 1000.0),
];

/// `available` are the positions of the view's columns that can be filled.
pub(super) fn of(
    history: &History,
    header: &Header,
    view: &View,
    available: &[usize],
) -> Vec<Fields> {
    let time = wall_clock::utc_rfc_3339(history.time());
    let length = history.length(view.period);
    let blame = Blame::new(history, view.period, |record| {
        culprit_key(view.query.by, record)
    });
    let losses = (history.losses().iter()).fold(0, |sum, loss| loss.count.saturating_add(sum));
    let record = |group: Group<&Record>| {
        let mut fields = Fields::default();
        fields.add("time", time.as_str());
        fields.add("elapsed_seconds", length.as_secs_f64());
        fields.add_names(&group);
        if view.query.by.needs_processes() {
            fields.add_process(&group.key);
        }
        fields.add("cpu_seconds", group.usage.cpu_time.as_secs_f64());
        fields.add_waits(&group, &blame, view, header.waits);
        let cells = view.cells(history, &group);
        for (key, name, per_unit) in COLUMNS {
            let at = view
                .columns
                .list
                .iter()
                .position(|column| column.key == key);
            let number = at
                .filter(|at| available.contains(at))
                .and_then(|at| cells[at].number);
            fields.add(name, number.map(|number| number / per_unit));
        }
        let counts = (0..header.events.len()).map(|at| group.usage.count(at));
        let shares = counts.clone().flatten().map(|count| count.running_share());
        fields.add("counted_ratio", shares.fold(1.0, f64::min));
        fields.add("losses", losses);
        for (event, count) in header.events.iter().zip(counts) {
            let has_run = !group.usage.cpu_time.is_zero();
            let count = match has_run {
                true => count.filter(Count::was_counted),
                false => event.supported.then(|| count.unwrap_or_default()),
            };
            fields.add_count(event, count);
        }
        for metric in view.columns.metrics().named(&group.usage.counts, length) {
            fields.add(metric.name, metric.number);
        }
        fields
    };
    view.groups(history).into_iter().map(record).collect()
}

impl Fields {
    /// Names hold only what `jq` and SQL take without quotes, and each comes once.
    fn add(&mut self, name: &str, value: impl Into<Value>) {
        let plain = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let plain = plain.trim_matches('_').to_ascii_lowercase();
        let (mut name, mut number) = (plain.clone(), 1);
        while self.0.iter().any(|(taken, _)| *taken == name) {
            number += 1;
            name = format!("{plain}_{number}");
        }
        self.0.push((name, value.into()));
    }

    /// A name is given if all cgroups of the group have it in common.
    fn add_names(&mut self, group: &Group<&Record>) {
        self.add("name", group.key.to_string());
        let is_named = matches!(group.key, GroupKey::Named(_) | GroupKey::Process(_));
        for (field, name_of) in NAMES {
            let mut names = group.members.iter().map(|record| name_of(&record.identity));
            let first = names
                .next()
                .filter(|name| is_named && !name.as_bytes().is_empty());
            let common = first.filter(|&first| names.all(|name| name == first));
            self.add(field, common.map(Name::to_string));
        }
        self.add(
            "finished",
            is_named && group.members.iter().all(|record| record.ended),
        );
    }

    fn add_process(&mut self, key: &GroupKey) {
        let (command, id) = match key {
            GroupKey::Process(key) => (key.command.as_ref(), key.id),
            _ => (None, None),
        };
        self.add("command", command.map(Name::to_string));
        self.add("pid", id.map(|id| id.pid));
        self.add("container_pid", id.map(|id| id.container_pid));
        self.add("exited", id.map(|id| id.exited));
    }

    fn add_waits(
        &mut self,
        group: &Group<&Record>,
        blame: &Blame,
        view: &View,
        detail: WaitDetail,
    ) {
        let waits = blame.waits(&group.key, &group.members);
        let seconds = |ns: u64| (detail > WaitDetail::Off).then(|| ns as f64 / 1e9);
        self.add("wait_seconds", seconds(waits.total()));
        self.add("throttled_seconds", seconds(waits.throttled));
        self.add("neighbour_seconds", seconds(waits.behind_neighbours()));
        self.add(
            "caused_seconds",
            seconds(caused_by(&group.members, view.period)),
        );
        let causes = causes(&group.key, &waits, &group.members, view.period);
        self.add("cause", causes.first().map(|cause| cause.label()));
        self.add(
            "cause_seconds",
            causes.first().and_then(|cause| seconds(cause.ns)),
        );
        self.add("sampled_seconds", seconds(waits.sampled));
        let softirqs = seconds(waits.softirq_time());
        self.add(
            "softirq_seconds",
            softirqs.filter(|_| detail >= WaitDetail::Interference),
        );
    }

    fn add_count(&mut self, event: &EventInfo, count: Option<Count>) {
        let value = count.map(|count| count.value);
        match event.unit.as_str() {
            // Each of these is counted in nanoseconds.
            "msec" | "ns" => {
                let seconds = value.map(|ns| ns as f64 / 1e9);
                self.add(&format!("{}_seconds", event.name), seconds);
            }
            _ if event.scale == 1.0 => self.add(&event.name, value),
            _ => self.add(&event.name, value.map(|n| n as f64 * event.scale)),
        }
    }
}

pub(super) fn json(records: &[Fields]) -> Result<String> {
    let mut output = Vec::new();
    for Fields(fields) in records {
        let fields = fields.iter().map(|(name, value)| (name, value));
        serde_json::Serializer::new(&mut output).collect_map(fields)?;
        output.push(b'\n');
    }
    Ok(String::from_utf8(output)?)
}

pub(super) fn csv(records: &[Fields], with_names: bool) -> Result<String> {
    let mut output = csv::Writer::from_writer(Vec::new());
    if let Some(Fields(fields)) = records.first().filter(|_| with_names) {
        output.write_record(fields.iter().map(|(name, _)| name))?;
    }
    for Fields(fields) in records {
        output.write_record(fields.iter().map(|(_, value)| match value {
            Value::Null => String::new(),
            Value::String(text) => {
                let mut field = String::new();
                push_as_text(&mut field, text);
                field
            }
            other => other.to_string(),
        }))?;
    }
    Ok(String::from_utf8(output.into_inner()?)?)
}
