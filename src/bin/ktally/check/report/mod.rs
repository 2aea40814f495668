//! `check --report`: one file that describes a machine's counters to ktally's developers.
//!
//! The file is meant to be shared, so it is made only of numbers, ktally's own words, and the
//! files that `sysfs` lists. Messages stay out, because they can name cgroups and paths.

mod self_test;

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Context;
use serde::Serialize;

use super::finding::{Finding, Verdict};
use ktally::event::{Catalog, Options};
use ktally::host;

/// Rises when a field is removed or changes its meaning.
const FORMAT: u32 = 1;

#[derive(Debug, Serialize)]
struct Report {
    format: u32,
    ktally: &'static str,
    /// Not the whole release, which can name who built it.
    kernel: Option<[u32; 2]>,
    architecture: &'static str,
    cpu_id: Option<String>,
    perf_event_paranoid: Option<i32>,
    nmi_watchdog: bool,
    verdicts: BTreeMap<&'static str, String>,
    self_test: Vec<self_test::Trial>,
    sysfs: BTreeMap<String, String>,
}

/// Writes the report, and says what it holds.
pub(super) fn write(path: &Path, findings: &[(&'static str, Finding)]) -> anyhow::Result<Finding> {
    let catalog = Catalog::new(Options::default());
    let verdicts = (findings.iter()).map(|(topic, finding)| (*topic, finding.verdict.to_string()));
    let report = Report {
        format: FORMAT,
        ktally: env!("CARGO_PKG_VERSION"),
        kernel: host::kernel_version(),
        architecture: std::env::consts::ARCH,
        cpu_id: catalog.cpu_id(),
        perf_event_paranoid: host::paranoid_level(),
        nmi_watchdog: host::nmi_watchdog_is_on(),
        verdicts: verdicts.collect(),
        self_test: self_test::run(&catalog)?,
        sysfs: host::copy_sysfs(catalog.sysfs()),
    };
    let text = serde_json::to_string_pretty(&report)? + "\n";
    let name = path.display();
    std::fs::write(path, text)
        .with_context(|| format!("cannot write {name}; name another file after --report"))?;
    Ok(match report.self_test.iter().any(self_test::Trial::has_counted) {
        true => Verdict::Works.because(format_args!("wrote {name}")),
        false => Verdict::Missing.because(format_args!(
            "wrote {name}, but no hardware event counted in its self-test; the lines above say why"
        )),
    })
}
