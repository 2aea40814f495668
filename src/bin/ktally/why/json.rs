//! The findings as one JSON object a line.

use anyhow::Result;
use serde::Serialize;

use super::findings::{Findings, Row};
use crate::causes::{Kind, siblings, softirqs};

#[derive(Serialize)]
struct Line<'a> {
    name: &'a str,
    #[serde(flatten)]
    process: Option<Processes>,
    elapsed_seconds: f64,
    run_seconds: f64,
    wait_seconds: f64,
    waits: u64,
    p50_seconds: Option<f64>,
    p99_seconds: Option<f64>,
    causes: Vec<Part>,
    sampled_seconds: f64,
    caused_seconds: f64,
    cpus: Vec<u32>,
    softirqs: Vec<Part>,
    siblings: Vec<Part>,
}

#[derive(Serialize)]
struct Processes {
    container: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<String>,
    #[serde(flatten)]
    id: Option<Id>,
}

#[derive(Serialize)]
struct Id {
    pid: u32,
    container_pid: u32,
    exited: bool,
}

#[derive(Serialize)]
struct Part {
    #[serde(skip_serializing_if = "Option::is_none")]
    kind: Option<Kind>,
    name: String,
    seconds: f64,
}

pub(super) fn render(findings: &Findings, top: Option<usize>) -> Result<String> {
    let rows = findings.rows.iter().take(top.unwrap_or(usize::MAX));
    rows.map(|row| Ok(serde_json::to_string(&line(row, findings.span))? + "\n"))
        .collect()
}

fn line(row: &Row, span: u64) -> Line<'_> {
    let (waits, seconds) = (&row.waits, |ns: u64| ns as f64 / 1e9);
    let quantile = |share| Some(seconds(waits.lengths.quantile(share)? as u64));
    let part = |kind, name, ns| Part {
        kind,
        name,
        seconds: seconds(ns),
    };
    let parts =
        |list: Vec<_>| Vec::from_iter(list.into_iter().map(|(name, ns)| part(None, name, ns)));
    let causes =
        (row.causes.iter()).map(|cause| part(Some(cause.kind), cause.name.clone(), cause.ns));
    Line {
        name: &row.name,
        process: row.process.as_ref().map(|key| Processes {
            container: key.container.to_string(),
            command: key.command.as_ref().map(ToString::to_string),
            id: key.id.map(|id| Id {
                pid: id.pid,
                container_pid: id.container_pid,
                exited: id.exited,
            }),
        }),
        elapsed_seconds: seconds(span),
        run_seconds: seconds(row.ran),
        wait_seconds: seconds(waits.total()),
        waits: waits.lengths.count(),
        p50_seconds: quantile(0.5),
        p99_seconds: quantile(0.99),
        causes: causes.collect(),
        sampled_seconds: seconds(waits.sampled),
        caused_seconds: seconds(row.caused),
        cpus: waits.cpus.iter().map(|&(cpu, _)| cpu).collect(),
        softirqs: parts(softirqs(waits)),
        siblings: parts(siblings(waits)),
    }
}
