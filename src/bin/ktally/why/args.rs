//! The flags of `why`, and the monitor that they describe.

use std::ffi::OsString;

use anyhow::{Result, ensure};
use ktally::{Monitor, MonitorBuilder, WaitDetail};

use crate::args::{CgroupFlags, CpuFlag, ReplayFlags, TopFlag, ViewFlags, WaitsFlag};

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Without --pod, --namespace or --container, it lists the worst victims and the worst culprits.",
    mut_arg("exclude_guests", |arg| arg.hide(true)),
    mut_arg("sort", |arg| arg.default_value("victim")
        .help("Order the selected rows, and those in JSON, by victim, culprit, wait, p99, cpu or name")),
    mut_arg("top", |arg| arg.help("Show at most N rows in each list [default: 3, or 20 with a selection; all in JSON]")),
    mut_arg("replay", |arg| arg.conflicts_with_all(["timeout", "waits", "cpu_list", "max_cgroups", "max_processes", "command"])),
    mut_arg("waits", |arg| arg.help("How much to find out [default: interference]"))
)]
pub(crate) struct Args {
    /// Stop after MS milliseconds; 0 waits for Ctrl-C [default: 5000, or the end of the command]
    #[arg(long, value_name = "MS")]
    pub(super) timeout: Option<u32>,

    /// What to write to standard output
    #[arg(
        long,
        value_name = "FORMAT",
        ignore_case = true,
        default_value = "text"
    )]
    pub(super) format: Format,

    #[command(flatten)]
    waits: WaitsFlag,
    #[command(flatten)]
    cpus: CpuFlag,
    #[command(flatten)]
    pub(super) view: ViewFlags,
    #[command(flatten)]
    pub(super) top: TopFlag,
    #[command(flatten)]
    pub(super) cgroups: CgroupFlags,
    #[command(flatten)]
    pub(super) replay: ReplayFlags,

    /// Watch for as long as this command runs
    #[arg(trailing_var_arg = true, value_name = "COMMAND", help_heading = None::<&str>)]
    pub(super) command: Vec<OsString>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub(super) enum Format {
    /// A report to read
    Text,
    /// One object a line for each row; a command's own output goes to standard error
    Json,
}

impl Args {
    pub(super) fn monitor(&self) -> Result<MonitorBuilder> {
        let detail = self.waits.or(WaitDetail::Interference);
        ensure!(
            detail != WaitDetail::Off,
            "--waits off leaves `why` nothing to explain; give it causes or interference"
        );
        let mut monitor = (Monitor::builder().waits(detail).gauges(true))
            .host_root(self.view.monitor_options(true).host_root)
            .max_cgroups(self.cgroups.max_cgroups);
        if self.view.needs_processes() {
            monitor = monitor.per_process(self.cgroups.max_processes);
        }
        if let Some(mount) = &self.cgroups.cgroup_root {
            monitor = monitor.cgroup_root(mount);
        }
        if let Some(cpus) = self.cpus.some_online_cpus()? {
            monitor = monitor.cpus(cpus.iter());
        }
        Ok(monitor)
    }
}
