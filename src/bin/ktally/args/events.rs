//! The flags that name events.

use std::ops::Range;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use clap::{ArgMatches, Command};

use crate::link::LeftToPerf;
use ktally::event::{Catalog, Event, Options, Source};
use ktally::plan::MAX_EVENTS;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub(crate) struct TablesFlag {
    /// Where the CPU vendor's event tables are
    #[arg(long, value_name = "DIR")]
    events_dir: Option<PathBuf>,
}

impl TablesFlag {
    pub fn options(&self) -> Options {
        Options {
            events_dir: self.events_dir.clone(),
            ask_perf: true,
            ..Options::default()
        }
    }
}

#[derive(Debug, clap::Args)]
#[group(skip)]
struct Flags {
    /// Events to count, separated by commas; see `ktally list`
    #[arg(short, long, value_name = "LIST", aliases = ["ev", "eve", "even"])]
    event: Vec<String>,
    /// Events to count, by their names in libpfm4
    #[arg(long, value_name = "LIST")]
    pfm_events: Vec<String>,
    /// A kernel filter for the tracepoint before it
    #[arg(long, value_name = "EXPRESSION")]
    filter: Vec<String>,
}

#[derive(Debug)]
enum Step {
    Events(String),
    PfmEvents(String),
    Filter(String),
}

/// The uses of [`Flags`], each with its position, in the order of the command line.
#[derive(Debug)]
pub(crate) struct EventList(Vec<(usize, Step)>);

impl clap::Args for EventList {
    fn augment_args(command: Command) -> Command {
        Flags::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Flags::augment_args_for_update(command)
    }
}

impl clap::FromArgMatches for EventList {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let flags = Flags::from_arg_matches(matches)?;
        let at = |id| matches.indices_of(id).into_iter().flatten();
        let mut steps: Vec<_> = (at("event").zip(flags.event.into_iter().map(Step::Events)))
            .chain(at("pfm_events").zip(flags.pfm_events.into_iter().map(Step::PfmEvents)))
            .chain(at("filter").zip(flags.filter.into_iter().map(Step::Filter)))
            .collect();
        steps.sort_by_key(|(position, _)| *position);
        Ok(Self(steps))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

impl EventList {
    pub fn resolve(&self, catalog: &Catalog) -> Result<Vec<Event>> {
        let mut events = Vec::new();
        self.resolve_part(0..usize::MAX, catalog, &mut events)?;
        Ok(events)
    }

    /// Applies the flags at these positions of the command line to `events`.
    pub fn resolve_part(
        &self,
        positions: Range<usize>,
        catalog: &Catalog,
        events: &mut Vec<Event>,
    ) -> Result<()> {
        for (_, step) in self.0.iter().filter(|(at, _)| positions.contains(at)) {
            match step {
                Step::Events(list) => events.extend(catalog.parse(list)?),
                Step::PfmEvents(list) => events.extend(catalog.parse_pfm(list)?),
                Step::Filter(filter) => {
                    let last_item = events.len().saturating_sub(catalog.last_item_len());
                    add_filter(&mut events[last_item..], filter)?;
                }
            }
            ensure!(
                events.len() <= MAX_EVENTS,
                "more than {MAX_EVENTS} events; count them in several runs"
            );
        }
        Ok(())
    }
}

fn add_filter(events: &mut [Event], filter: &str) -> Result<()> {
    const TRACEPOINT: u32 = perf_event_open_sys::bindings::PERF_TYPE_TRACEPOINT;
    ensure!(
        !events.is_empty(),
        "--filter must follow the -e of its tracepoint"
    );
    for event in events {
        match &mut event.source {
            Source::Perf(perf) if perf.encoding.type_ == TRACEPOINT => {
                perf.filter = Some(match perf.filter.take() {
                    Some(earlier) => format!("({earlier}) && ({filter})"),
                    None => filter.to_owned(),
                });
            }
            _ => bail!(LeftToPerf(format!(
                "--filter must follow a tracepoint, and '{}' is not one",
                event.name
            ))),
        }
    }
    Ok(())
}
