//! The flags that say where to count, and at what cost.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use ktally::host::CpuSet;
use ktally::plan::{self, DEFAULT_MAX_CGROUPS, DEFAULT_MAX_PROCESSES, MaxOverhead, Selection};

const HEADING: &str = "Containers";

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub(crate) struct CgroupFlags {
    /// Where the cgroup hierarchy is mounted [default: from the mount table]
    #[arg(long, value_name = "DIR", env = "KTALLY_CGROUP_ROOT", help_heading = HEADING)]
    pub cgroup_root: Option<PathBuf>,

    /// How many cgroups are counted apart at one time; more are counted in their parents
    #[arg(long, value_name = "N", help_heading = HEADING, default_value_t = DEFAULT_MAX_CGROUPS,
          value_parser = clap::value_parser!(u32).range(1..))]
    pub max_cgroups: u32,

    /// How many processes are counted apart in one interval; more are counted with their container
    #[arg(long, value_name = "N", help_heading = HEADING, default_value_t = DEFAULT_MAX_PROCESSES,
          value_parser = clap::value_parser!(u32).range(1..))]
    pub max_processes: u32,
}

impl CgroupFlags {
    pub fn plan(&self, selection: Selection) -> plan::Cgroups {
        plan::Cgroups {
            root: self.cgroup_root.clone(),
            max_cgroups: self.max_cgroups,
            ..plan::Cgroups::new(selection)
        }
    }
}

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub(crate) struct CpuFlag {
    /// Count on these CPUs alone, such as 0,2-5
    #[arg(short = 'C', long = "cpu", value_name = "LIST")]
    pub cpu_list: Option<String>,
}

impl CpuFlag {
    pub fn cpus(&self) -> Result<Option<CpuSet>> {
        let cpus: Option<CpuSet> = self.cpu_list.as_deref().map(str::parse).transpose()?;
        ensure!(
            cpus.as_ref().is_none_or(|cpus| cpus.iter().len() > 0),
            "-C needs at least one CPU, such as 0,2-5"
        );
        Ok(cpus)
    }

    /// The same for a run without an end, which would otherwise show nothing for ever.
    pub fn some_online_cpus(&self) -> Result<Option<CpuSet>> {
        let Some(cpus) = self.cpus()? else {
            return Ok(None);
        };
        let online = CpuSet::online()?;
        ensure!(
            cpus.iter().any(|cpu| online.contains(cpu)),
            "-C: none of these CPUs is online; `lscpu` lists those that are"
        );
        Ok(Some(cpus))
    }
}

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub(crate) struct OverheadFlag {
    /// Spend at most this share of each CPU on reading hardware counters with BPF; above it they are
    /// sampled and scaled. 100 is no cap [default: 1 in top and serve, 100 in stat]
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    max_overhead: Option<f64>,
}

impl OverheadFlag {
    /// For a run that someone waits for, and whose counts should be exact.
    pub fn uncapped_by_default(&self) -> ktally::Result<Option<MaxOverhead>> {
        MaxOverhead::from_percent(self.max_overhead.unwrap_or(100.0))
    }

    /// For a run without an end.
    pub fn capped_by_default(&self) -> ktally::Result<Option<MaxOverhead>> {
        MaxOverhead::from_percent(self.max_overhead.unwrap_or(1.0))
    }
}

fn percentage(text: &str) -> Result<f64> {
    let number = text.trim().trim_end_matches('%').trim_end().parse();
    let percent = number.unwrap_or(f64::NAN);
    MaxOverhead::from_percent(percent)?;
    Ok(percent)
}
