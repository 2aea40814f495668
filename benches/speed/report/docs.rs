//! Puts a group's results between its two marks in `docs/performance.md`.

use std::path::Path;
use std::{fs, io};

use super::{Row, plot, table};
use crate::options::{Options, output_of};
use crate::rig::has_pmu;
use crate::support::machine;

const END: &str = "<!-- end of results -->";

pub fn write(options: &Options, group: &str, rows: &[Row], svg: Option<&str>) -> io::Result<()> {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs");
    let path = docs.join("performance.md");
    let page = fs::read_to_string(&path)?;
    let start = format!("<!-- results: {group} -->\n");
    let parts = page.split_once(&start);
    let parts = parts.and_then(|(before, rest)| Some((before, rest.split_once(END)?.1)));
    let (before, after) = parts.ok_or_else(|| {
        let (path, start) = (path.display(), start.trim());
        io::Error::other(format!("{path} lacks the lines {start} and {END}"))
    })?;

    let mut results = String::new();
    if let Some(svg) = svg {
        fs::write(docs.join(plot::FILE), svg)?;
        results = format!("![Time added to one context switch]({})\n\n", plot::FILE);
    }
    results += &format!("{}\n{}\n", table::render(rows), origin(options, group));
    fs::write(path, format!("{before}{start}\n{results}\n{END}{after}"))
}

/// The command and the machine.
fn origin(options: &Options, group: &str) -> String {
    let version = |program: &str| output_of(program, &["--version"]).unwrap_or_default();
    let ktally = version(&options.ktally);
    let perf = version(options.perf.as_deref().unwrap_or("perf")).replace(" version", "");
    let flag = |given: bool, flag| if given { flag } else { "" };
    let flags = [
        flag(options.quick, " --quick"),
        flag(
            options.arm64_perf.is_some() && group == "instructions",
            " --arm64-perf PATH",
        ),
    ];

    let cpuinfo = machine::read("/proc/cpuinfo");
    let model = cpuinfo.lines().find_map(|l| l.strip_prefix("model name"));
    let model = model.map_or(std::env::consts::ARCH, |m| m.trim_matches([' ', '\t', ':']));
    let kind = match cpuinfo.contains(" hypervisor") {
        true => "virtual CPUs",
        false => "CPUs",
    };
    let pmu = if has_pmu() { "a" } else { "no" };
    let release = machine::read("/proc/sys/kernel/osrelease");
    format!(
        "Measured by `cargo bench --bench speed -- --perf PATH{} {group}` with {ktally} and {perf},\n\
         on {} {kind} ({model}) with {pmu} PMU, under Linux {}.",
        flags.concat(),
        machine::cpus().len(),
        release.split('-').next().unwrap_or_default(),
    )
}
