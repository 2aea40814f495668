//! `ktally check`: what this machine can count, found out by trying.

mod accuracy;
mod capacity;
mod counters;
mod finding;
mod machine;
mod machine_times;
mod names;
mod report;
mod spin;

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Context;

use self::finding::{Finding, Verdict};
use crate::args::{CgroupFlags, NameFlags};
use crate::wording::Worded;
use ktally::host::Hierarchy;

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// Also write a file about this machine's counters, for ktally's developers. It names no host, user or container
    #[arg(long, value_name = "FILE", num_args = 0..=1, default_missing_value = "ktally-report.json")]
    report: Option<PathBuf>,
    #[command(flatten)]
    names: NameFlags,
    #[command(flatten)]
    cgroups: CgroupFlags,
}

pub(super) fn run(args: Args) -> anyhow::Result<u8> {
    let sources = ktally::workloads::survey(&args.names.host_root)?;
    let hierarchy = Hierarchy::open(args.cgroups.cgroup_root.as_deref());

    let mut findings = vec![
        ("kernel", machine::kernel()),
        ("privileges", machine::privileges()),
        ("BTF", machine::btf()),
    ];
    // This comes first, while none of our own counters is open.
    let capacity = capacity::check();
    findings.extend(counters::check());
    findings.extend(capacity.map(|finding| ("counters", finding)));
    findings.push(("tracepoints", machine::tracepoints()));
    match hierarchy {
        Ok(hierarchy) => {
            findings.push(("cgroups", machine::cgroups(&hierarchy)));
            findings.extend(accuracy::check(&hierarchy, &args.cgroups));
            findings.push(("name sources", names::sources(&args.names, sources)));
            findings.push(("names", names::coverage(&hierarchy, &args.names)));
        }
        Err(error) => findings.push(("cgroups", Verdict::Fails.because(error.worded()))),
    }
    if let Some(path) = &args.report {
        findings.push(("report", report::write(path, &findings)?));
    }

    let lines = (findings.iter())
        .map(|(topic, Finding { verdict, text })| format!("{verdict:4}  {topic:12}  {text}\n"));
    let written = io::stdout().write_all(lines.collect::<String>().as_bytes());
    written.context("cannot write to standard output")?;
    let fails = (findings.iter()).any(|(_, finding)| finding.verdict == Verdict::Fails);
    Ok(fails.into())
}
