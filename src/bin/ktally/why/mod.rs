//! `ktally why`: who made a container wait for a CPU, and for how long.
//!
//! An `inquiry` adds up frames, such as those that `live` takes, and gives `findings`. `text` and
//! `json` print those, and `verdict` says what they come to.

mod findings;
mod inquiry;
mod json;
mod live;
#[cfg(test)]
mod tests;
mod text;
mod verdict;

use std::ffi::OsString;
use std::io;

use anyhow::{Context, Result, ensure};
use ktally::host::Hierarchy;
use ktally::recording::{Recording, Replay};
use ktally::view::{Columns, Period, View};
use ktally::{By, Header, Monitor, MonitorBuilder, Name, WaitDetail};

use self::inquiry::Inquiry;
use crate::args::{
    CgroupFlags, CpuFlag, ReplayFlags, TopFlag, ViewFlags, WaitsFlag, ensure_matched,
};
use crate::exit::warn;
use crate::process::cgroup::own_cgroup;
use crate::process::write::write_all;
use crate::replay;
use crate::wall_clock;
use crate::wording::Worded;

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Without --pod, --namespace or --container, it lists the worst victims and the worst culprits.",
    mut_arg("exclude_guests", |arg| arg.hide(true)),
    mut_arg("sort", |arg| arg.default_value("victim")
        .help("Order the selected rows, and those in JSON, by victim, culprit, wait, p99, cpu or name")),
    mut_arg("top", |arg| arg.help("Show at most N rows in each list [default: 3 without a selection, all in JSON]")),
    mut_arg("replay", |arg| arg.conflicts_with_all(["timeout", "waits", "cpu_list", "max_cgroups", "max_processes", "command"])),
    mut_arg("waits", |arg| arg.help("How much to find out [default: interference]"))
)]
pub(super) struct Args {
    /// Stop after MS milliseconds; 0 waits for Ctrl-C [default: 5000, or the end of the command]
    #[arg(long, value_name = "MS")]
    timeout: Option<u32>,

    /// What to write to standard output
    #[arg(
        long,
        value_name = "FORMAT",
        ignore_case = true,
        default_value = "text"
    )]
    format: Format,

    #[command(flatten)]
    waits: WaitsFlag,
    #[command(flatten)]
    cpus: CpuFlag,
    #[command(flatten)]
    view: ViewFlags,
    #[command(flatten)]
    top: TopFlag,
    #[command(flatten)]
    cgroups: CgroupFlags,
    #[command(flatten)]
    replay: ReplayFlags,

    /// Watch for as long as this command runs
    #[arg(trailing_var_arg = true, value_name = "COMMAND", help_heading = None::<&str>)]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// A report to read
    Text,
    /// One object a line for each row; a command's own output goes to standard error
    Json,
}

pub(super) fn run(args: Args) -> Result<u8> {
    let mut inquiry = args.inquiry()?;
    if let Some(recording) = args.replay.open()? {
        let (from, to) = recording.span();
        add_recording(&mut inquiry, recording)?;
        if args.format == Format::Text {
            let [from, to] = [from, to].map(wall_clock::local);
            let heading = format!("Recorded from {from} to {to}.\n\n");
            write_all(io::stdout(), &heading).context("cannot write to standard output")?;
        }
        return args.report(&inquiry, None).map(|()| 0);
    }
    let status = live::watch(&args, |frame| {
        frame.warnings.iter().map(Worded::worded).for_each(warn);
        inquiry.add(frame);
    })?;
    let hierarchy = Hierarchy::open(args.cgroups.cgroup_root.as_deref());
    let own = hierarchy.ok().and_then(|tree| own_cgroup(&tree).ok()?);
    args.report(&inquiry, own.as_ref())?;
    Ok(status)
}

fn add_recording(inquiry: &mut Inquiry, recording: Recording) -> Result<()> {
    let mut frames = Replay::new(recording, &[]);
    replay::ensure_recorded(&frames, inquiry.view(), WaitDetail::Causes)?;
    while let Some(frame) = frames.long_frame() {
        inquiry.add(&frame);
    }
    replay::notices(&mut frames).into_iter().for_each(warn);
    Ok(())
}

impl Args {
    fn inquiry(&self) -> Result<Inquiry> {
        self.view
            .ensure_sorted_by_one_of(&["victim", "culprit", "wait", "p99", "cpu", "name"])?;
        let mut view = View {
            period: Period::Total,
            ..self.view.view(Columns::default(), &Header::default())?
        };
        // Someone who names a pod asks about all of it, and still wants to know which container it was.
        let culprits_by = view.query.by;
        if self.view.names_only_pods() {
            view.query.by = By::Pod;
        }
        Ok(Inquiry::new(view, culprits_by, self.view.selects()))
    }

    fn monitor(&self) -> Result<MonitorBuilder> {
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

    /// `own` is the cgroup in which ktally ran while the frames were taken, if that is known.
    fn report(&self, inquiry: &Inquiry, own: Option<&Name>) -> Result<()> {
        let output = self.render(inquiry, own)?;
        if !inquiry.found_nothing() {
            write_all(io::stdout(), &output).context("cannot write to standard output")?;
        }
        (inquiry.losses().iter()).for_each(|loss| warn(loss.worded()));
        ensure_matched(inquiry.query())?;
        ensure!(
            !inquiry.found_nothing(),
            "nothing matched all of the selection; `ktally top` lists what there is"
        );
        Ok(())
    }

    fn render(&self, inquiry: &Inquiry, own: Option<&Name>) -> Result<String> {
        let (findings, top) = (inquiry.findings(own), self.top.top.map(usize::from));
        match self.format {
            Format::Text => Ok(text::render(&findings, top)),
            Format::Json => json::render(&findings, top),
        }
    }
}
