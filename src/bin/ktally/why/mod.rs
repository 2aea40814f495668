//! `ktally why`: who made a container wait for a CPU, and for how long.
//!
//! An `inquiry` adds up frames, such as those that `live` takes, and gives `findings`. `text` and
//! `json` print those, and `verdict` says what they come to.

mod args;
mod findings;
mod inquiry;
mod json;
mod live;
#[cfg(test)]
mod tests;
mod text;
mod verdict;

use std::io;

use anyhow::{Context, Result, ensure};
use ktally::host::Hierarchy;
use ktally::recording::{Recording, Replay};
use ktally::view::{Columns, Period, View};
use ktally::{By, Header, Name, WaitDetail};

pub(super) use self::args::Args;
use self::args::Format;
use self::inquiry::Inquiry;
use crate::args::ensure_matched;
use crate::exit::warn;
use crate::process::cgroup::own_cgroup;
use crate::process::write::write_all;
use crate::replay;
use crate::wall_clock;
use crate::wording::Worded;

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
