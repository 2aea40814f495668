//! The benchmark's command line.

use std::process::Command;

/// Measure ktally beside perf
#[derive(Debug, clap::Parser)]
#[command(name = "speed", bin_name = "cargo bench --bench speed --")]
pub struct Options {
    /// Measure only the rows whose names start like this, such as `switch` or `wide/list`
    #[arg(value_name = "ROW")]
    pub filters: Vec<String>,
    /// The peer: a perf built with BPF skeletons. Without it, ktally is measured alone
    #[arg(long, value_name = "PATH")]
    pub perf: Option<String>,
    /// The ktally to measure
    #[arg(long, value_name = "PATH", default_value = env!("CARGO_BIN_EXE_ktally"), hide_default_value = true)]
    pub ktally: String,
    /// The peer in the arm64 guest: a perf for arm64, built with BPF skeletons
    #[arg(long, value_name = "PATH")]
    pub arm64_perf: Option<String>,
    /// The x86-64 guests' kernel, as vmtest names it
    #[arg(long, value_name = "NAME", default_value = "7")]
    pub kernel: String,
    /// Use a twentieth of each size and few repeats, to see that the rows work
    #[arg(long)]
    pub quick: bool,
    /// Measure only the rows that docs/performance.md and README.md show, and rewrite their figures
    #[arg(long)]
    pub write_docs: bool,
    /// Print each failure in full
    #[arg(long)]
    pub verbose: bool,
    /// Added by cargo.
    #[arg(long, hide = true)]
    pub bench: bool,
    /// The options were checked and the mounts are private.
    #[arg(long, hide = true)]
    pub confined: bool,
    /// Measure here what a benchmark on the host has asked for, and answer in JSON.
    #[arg(long, hide = true)]
    pub in_guest: bool,
}

impl Options {
    /// Refuses what would otherwise fail minutes into a run.
    pub fn check(&self, names: &[&str]) -> Result<(), String> {
        let groups = names.join(", ");
        for filter in &self.filters {
            if !names.iter().any(|group| overlaps(filter, group)) {
                return Err(format!("'{filter}' is in none of the groups {groups}"));
            }
        }
        output_of(&self.ktally, &["--version"])?;
        let Some(perf) = &self.perf else {
            return match self.write_docs {
                true => Err("--write-docs needs the peer; add --perf PATH".into()),
                false => Ok(()),
            };
        };
        let features = output_of(perf, &["version", "--build-options"])?;
        let is_on = |line: &str| line.contains("bpf_skeletons") && line.contains(" on ");
        match features.lines().any(is_on) {
            true => Ok(()),
            false => Err(format!(
                "{perf} has no BPF skeletons; docs/performance.md says how to build a perf with them"
            )),
        }
    }

    /// False if no row of this group can be selected.
    pub fn may_select(&self, group: &str) -> bool {
        self.filters.is_empty() || self.filters.iter().any(|f| overlaps(f, group))
    }
}

fn overlaps(filter: &str, group: &str) -> bool {
    group.starts_with(filter) || filter.starts_with(&format!("{group}/"))
}

/// The trimmed standard output of a program that must succeed.
pub fn output_of(program: &str, arguments: &[&str]) -> Result<String, String> {
    let output = Command::new(program).args(arguments).output();
    let output = output.map_err(|error| format!("cannot run {program}: {error}"))?;
    if !output.status.success() {
        let complaint = String::from_utf8_lossy(&output.stderr);
        return Err(format!("{program} failed: {}", complaint.trim()));
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
