//! `ktally top`.
//!
//! `intervals` adds frames to a history. The view's groups, nested by an `outline`, make a `table`,
//! and `screen` or `batch` shows that.

mod batch;
mod intervals;
mod keys;
mod live;
mod outline;
mod screen;
mod table;
mod terminal;
mod text;

#[cfg(test)]
pub(crate) mod tests;

use std::io::{self, IsTerminal};
use std::num::NonZeroU64;
use std::time::Duration;

use anyhow::Result;
use ktally::Monitor;
use ktally::plan::Plan;
use ktally::view::{Period, View};

use self::intervals::Intervals;
use self::outline::Outline;
use crate::args::{MonitorFlags, OwnEvents, Prepared, TopFlag};
use crate::process::signals::Signals;

const SOFTWARE_EVENTS: &str = "cpu-clock,context-switches,page-faults";

#[derive(Debug, clap::Args)]
#[command(after_help = "Each event of -e and each metric adds a column.")]
pub(super) struct Args {
    /// Print plain text after each interval; the default without a terminal
    #[arg(short, long)]
    batch: bool,

    /// Milliseconds between updates
    #[arg(short = 'I', long, value_name = "MS", default_value_t = 1000,
          value_parser = clap::value_parser!(u64).range(50..=86_400_000))]
    interval: u64,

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
}

impl Args {
    fn prepare(&self) -> Result<(Plan, View, Outline)> {
        let prepared = (self.monitor).prepare(SOFTWARE_EVENTS, OwnEvents::AddToDefaults)?;
        let Prepared { plan, mut view, .. } = prepared;
        (view.top, view.linger) = (self.top.top, table::LINGER);
        if self.cumulative {
            view.period = Period::Total;
        }
        let outline = Outline {
            tree: self.tree,
            ..Outline::default()
        };
        Ok((plan, view, outline))
    }
}

/// Each has the signals that end it.
enum Output {
    Screen(terminal::Signals),
    Batch(Signals),
}

pub(super) fn run(args: Args) -> Result<u8> {
    let (plan, view, outline) = args.prepare()?;
    // After the event tables, which a pipe can hold up, and before any thread.
    let can_draw = io::stdout().is_terminal() && std::env::var("TERM").as_deref() != Ok("dumb");
    let output = match can_draw && !args.batch {
        true => Output::Screen(terminal::Signals::catch()?),
        false => Output::Batch(Signals::catch()?),
    };
    let options = args.monitor.view.monitor_options(true);
    let with_processes = args.monitor.with_processes(&plan);
    let monitor = Monitor::open(plan, &options)?;
    let length = Duration::from_millis(args.interval);
    let mut intervals = Intervals::new(monitor, length, args.iterations);
    intervals.with_processes = with_processes.map(|plan| (plan, options));
    match output {
        Output::Screen(signals) => live::run(intervals, view, outline, signals)?,
        Output::Batch(signals) => batch::run(intervals, view, &outline, &signals)?,
    }
    Ok(0)
}
