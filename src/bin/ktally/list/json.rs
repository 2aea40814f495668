//! The list as a JSON array with perf's keys.

use std::io::{self, Write};

use serde::{Serialize, Serializer};

use super::selection::Selection;

/// Keys and values in order. Empty values are left out.
struct Object<'a>(Vec<(&'static str, &'a str)>);

impl Serialize for Object<'_> {
    fn serialize<S: Serializer>(&self, json: S) -> Result<S::Ok, S::Error> {
        json.collect_map(self.0.iter().copied().filter(|field| !field.1.is_empty()))
    }
}

pub(super) fn write(out: &mut impl Write, selection: &Selection) -> io::Result<()> {
    let aliases: Vec<_> = selection
        .events
        .iter()
        .map(|e| e.aliases.join(" "))
        .collect();
    let events = selection
        .events
        .iter()
        .zip(&aliases)
        .map(|(event, aliases)| {
            Object(vec![
                ("Unit", &event.pmu),
                ("Topic", &event.topic),
                ("EventName", &event.name),
                ("EventAlias", aliases),
                ("ScaleUnit", &event.scale_unit),
                ("EventType", event.kind),
                ("Deprecated", if event.deprecated { "1" } else { "" }),
                ("BriefDescription", &event.brief),
                ("PublicDescription", &event.long),
                ("Encoding", &event.encoding),
            ])
        });
    let groups = selection.metrics_by_group().into_iter();
    let metrics = groups
        .flat_map(|(group, metrics)| metrics.into_iter().map(move |metric| (group, metric)))
        .map(|(group, metric)| {
            // perf makes a group of a metric that has none.
            let group = if metric.groups.is_empty() {
                &metric.name
            } else {
                group
            };
            Object(vec![
                ("MetricGroup", group),
                ("MetricName", &metric.name),
                ("MetricExpr", &metric.formula),
                ("MetricThreshold", &metric.threshold),
                ("ScaleUnit", &metric.scale_unit),
                ("BriefDescription", &metric.description),
            ])
        });
    let bare_groups = selection.groups.iter();
    let bare_groups = bare_groups.map(|group| Object(vec![("MetricGroup", group)]));
    // Callers read this by line, and expect each object's braces in the first column.
    writeln!(out, "[")?;
    for (index, object) in events.chain(metrics).chain(bare_groups).enumerate() {
        if index > 0 {
            writeln!(out, ",")?;
        }
        let format = serde_json::ser::PrettyFormatter::with_indent(b"\t");
        object.serialize(&mut serde_json::Serializer::with_formatter(
            &mut *out, format,
        ))?;
    }
    writeln!(out, "\n]")
}
