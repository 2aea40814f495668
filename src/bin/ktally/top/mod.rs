//! `ktally top`.
//!
//! `intervals` adds frames to a history. The view's groups, nested by an `outline`, make a `table`,
//! and `screen` or `batch` shows that. For scripts, `batch` prints the groups as `records`. On the
//! screen, a `player` moves through a recording, and a `timeline` shows where it is.

mod batch;
mod intervals;
mod keys;
mod live;
mod outline;
mod player;
mod records;
mod screen;
mod table;
mod terminal;
mod text;
mod timeline;

#[cfg(test)]
pub(crate) mod tests;

use std::io::{self, IsTerminal};
use std::num::NonZeroU64;
use std::time::Duration;

use anyhow::{Result, ensure};
use ktally::Monitor;
use ktally::plan::Plan;
use ktally::recording::Replay;
use ktally::view::{Period, View};

use self::batch::Format;
use self::intervals::{Intervals, Source};
use self::outline::Outline;
use crate::args::{MonitorFlags, OwnEvents, Prepared, ReplayFlags, TopFlag};
use crate::process::signals::Signals;

pub(crate) const SOFTWARE_EVENTS: &str = "cpu-clock,context-switches,page-faults";

#[derive(Debug, clap::Args)]
#[command(after_help = "Each event of -e and each metric adds a column.",
    mut_arg("replay", |arg| arg.conflicts_with_all(MonitorFlags::ONLY_LIVE)))]
pub(super) struct Args {
    /// Print plain text after each interval; the default without a terminal
    #[arg(short, long)]
    batch: bool,

    /// Print a table, or a record for each row; it implies --batch
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    format: Option<Format>,

    /// Milliseconds between updates [default: 1000, or each frame of a recording]
    #[arg(short = 'I', long, value_name = "MS",
          value_parser = clap::value_parser!(u64).range(50..=86_400_000))]
    interval: Option<u64>,

    /// Stop after N updates
    #[arg(short = 'n', long, value_name = "N")]
    iterations: Option<NonZeroU64>,

    /// Show containers inside their pods and namespaces, and the host's units
    #[arg(long)]
    tree: bool,

    /// Show totals since the start, not the last interval
    #[arg(long)]
    cumulative: bool,

    #[command(flatten)]
    monitor: MonitorFlags,
    #[command(flatten)]
    top: TopFlag,
    #[command(flatten)]
    replay: ReplayFlags,
}

impl Args {
    fn prepare(&self) -> Result<(Plan, View, Outline)> {
        let prepared = (self.monitor).prepare(SOFTWARE_EVENTS, OwnEvents::AddToDefaults)?;
        let Prepared { plan, mut view, .. } = prepared;
        let outline = self.arrange(&mut view);
        Ok((plan, view, outline))
    }

    fn arrange(&self, view: &mut View) -> Outline {
        (view.top, view.linger) = (self.top.top, table::LINGER);
        if self.cumulative {
            view.period = Period::Total;
        }
        Outline {
            tree: self.tree,
            ..Outline::default()
        }
    }
}

enum Origin {
    Machine(Box<Plan>),
    Recording(Box<Replay>),
}

/// Each has the signals that end it.
enum Output {
    Screen(terminal::Signals),
    Batch(Signals),
}

pub(super) fn run(args: Args) -> Result<u8> {
    let format = args.format.unwrap_or_default();
    ensure!(
        format == Format::Text || !args.tree,
        "--tree is for tables; in JSON and CSV, each row has its namespace and pod as fields"
    );
    let (origin, view, outline) = match args.replay.open()? {
        Some(recording) => {
            let (replay, mut view) = args.monitor.prepare_replay(recording)?;
            let outline = args.arrange(&mut view);
            (Origin::Recording(replay.into()), view, outline)
        }
        None => {
            let (plan, view, outline) = args.prepare()?;
            (Origin::Machine(plan.into()), view, outline)
        }
    };
    // After the event tables, which a pipe can hold up, and before any thread.
    let can_draw = io::stdout().is_terminal() && std::env::var("TERM").as_deref() != Ok("dumb");
    let output = match can_draw && !args.batch && args.format.is_none() {
        true => Output::Screen(terminal::Signals::catch()?),
        false => Output::Batch(Signals::catch()?),
    };
    let mut with_processes = None;
    let source = match origin {
        Origin::Machine(plan) => {
            let options = args.monitor.view.monitor_options(true);
            with_processes =
                (args.monitor.with_processes(&plan)).map(|plan| (plan, options.clone()));
            Source::Live(Monitor::open(*plan, &options)?.into())
        }
        Origin::Recording(replay) => Source::Recorded(replay),
    };
    let length = args.interval.map(Duration::from_millis);
    let mut intervals = Intervals::new(source, length, args.iterations);
    intervals.with_processes = with_processes;
    match output {
        Output::Screen(signals) => live::run(intervals, view, outline, signals)?,
        Output::Batch(signals) => batch::run(intervals, view, &outline, format, &signals)?,
    }
    Ok(0)
}
