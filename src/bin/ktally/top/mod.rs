//! `ktally top`.
//!
//! The `sampler` feeds a `model`, a `view` of it is laid out as a `table`, and `screen` or
//! `batch` shows that.

mod batch;
mod columns;
mod gauges;
mod keys;
mod live;
mod model;
mod sampler;
mod screen;
mod table;
mod terminal;
mod text;
mod view;

#[cfg(test)]
mod tests;

use std::io::{self, IsTerminal};
use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;

use self::columns::Columns;
use self::sampler::Sampler;
use self::view::View;
use super::{exit, select};
use crate::args::default_events::DefaultEvents;
use crate::process::signals::Signals;
use ktally::event::{self, Catalog};
use ktally::plan::{Plan, Target};

#[derive(Debug, clap::Args)]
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

    /// Add a column for each of these events
    #[arg(short, long = "event", value_name = "EVENTS")]
    events: Vec<String>,

    /// Where the CPU vendor's event tables are
    #[arg(long, value_name = "DIR")]
    events_dir: Option<PathBuf>,

    #[command(flatten)]
    select: select::Args,
    #[command(flatten)]
    table: select::TableArgs,
    #[command(flatten)]
    cgroups: select::CgroupArgs,
    #[command(flatten)]
    cpus: select::CpuArgs,
    #[command(flatten)]
    overhead: select::OverheadArgs,
    #[command(flatten)]
    metrics: crate::args::MetricFlags,
}

/// Each has the signals that end it.
enum Output {
    Screen(terminal::Signals),
    Batch(Signals),
}

pub(super) fn run(args: Args) -> Result<u8> {
    let mut plan = Plan {
        target: Target::Cgroups(args.cgroups.without_end(&args.cpus)),
        max_overhead: args.overhead.capped_by_default()?,
        ..Plan::default()
    };
    let catalog = Catalog::new(event::Options {
        events_dir: args.events_dir,
        guests: args.select.guests(true),
        ..event::Options::default()
    });
    plan.events = DefaultEvents::choose(&catalog, columns::SOFTWARE_EVENTS)?.events;
    let columns = Columns::plan(&mut plan, &catalog, &args.events, &args.metrics)?;
    for warning in catalog.take_warnings() {
        exit::say(format_args!("ktally: {warning}"));
    }

    // After the event tables, which a pipe can hold up, and before any thread.
    let can_draw = io::stdout().is_terminal() && std::env::var("TERM").as_deref() != Ok("dumb");
    let output = match can_draw && !args.batch {
        true => Output::Screen(terminal::Signals::catch()?),
        false => Output::Batch(Signals::catch()?),
    };
    let mut selector = args.select.start()?;
    if let Target::Cgroups(cgroups) = &mut plan.target {
        selector.follow(cgroups);
    }

    let view = View {
        by: selector.query().by,
        tree: args.tree,
        cumulative: args.cumulative,
        sort: (args.table.sort_key(&columns.sort_keys())?).unwrap_or_default(),
        top: args.table.top,
        ..View::default()
    };
    let interval = Duration::from_millis(args.interval);
    let root = args.cgroups.cgroup_root.as_deref();
    let sampler = Sampler::start(plan, selector, root, interval, args.iterations)?;
    match output {
        Output::Screen(signals) => live::run(sampler, &columns, view, signals)?,
        Output::Batch(signals) => batch::run(sampler, &columns, &view, &signals)?,
    }
    Ok(0)
}
