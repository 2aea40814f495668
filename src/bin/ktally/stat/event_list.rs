//! The options whose order matters: events, and the filters and cgroups that follow them.

use std::ffi::OsString;

use anyhow::{Result, bail, ensure};
use clap::{ArgMatches, Command};

use super::lists::cgroup_names;
use ktally::event::{Catalog, Event, Source};
use ktally::plan::MAX_EVENTS;

#[derive(Debug, clap::Args)]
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
    /// Count the events before it in these cgroups, by position
    #[arg(short = 'G', long, value_name = "LIST", aliases = ["cg", "cgr", "cgro", "cgrou"])]
    cgroup: Vec<OsString>,
}

#[derive(Debug)]
enum Step {
    Events(String),
    PfmEvents(String),
    Filter(String),
    Cgroups(OsString),
}

/// The uses of [`Flags`], in the order of the command line.
#[derive(Debug)]
pub(super) struct EventList(Vec<Step>);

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
            .chain(at("cgroup").zip(flags.cgroup.into_iter().map(Step::Cgroups)))
            .collect();
        steps.sort_by_key(|(position, _)| *position);
        Ok(Self(steps.into_iter().map(|(_, step)| step).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}

impl EventList {
    pub fn has_cgroups(&self) -> bool {
        self.0.iter().any(|step| matches!(step, Step::Cgroups(_)))
    }

    pub fn resolve(&self, catalog: &Catalog) -> Result<Vec<Event>> {
        let mut events = Vec::new();
        let mut cgroups_given = 0;
        for step in &self.0 {
            match step {
                Step::Events(list) => events.extend(catalog.parse(list)?),
                Step::PfmEvents(list) => events.extend(catalog.parse_pfm(list)?),
                Step::Filter(filter) => {
                    let last_item = events.len().saturating_sub(catalog.last_item_len());
                    add_filter(&mut events[last_item..], filter)?;
                }
                Step::Cgroups(list) => bind_cgroups(&mut events, list, &mut cgroups_given)?,
            }
            ensure!(
                events.len() <= MAX_EVENTS,
                "more than {MAX_EVENTS} events; count them in several runs"
            );
        }
        Ok(events)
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
            _ => bail!(
                "--filter must follow a tracepoint, and '{}' is not one",
                event.name
            ),
        }
    }
    Ok(())
}

/// The nth name of all `-G` options goes to the nth event; a single name goes to all so far.
fn bind_cgroups(events: &mut [Event], list: &OsString, given: &mut usize) -> Result<()> {
    ensure!(
        !events.is_empty(),
        "must define events before cgroups: put -G after -e, or use --for-each-cgroup"
    );
    let names = cgroup_names(list);
    let first = *given;
    *given += names.len();
    ensure!(
        *given <= events.len(),
        "-G names {given} cgroups for {} events; use --for-each-cgroup to count every event in each",
        events.len()
    );
    let bound = if *given == 1 {
        events
    } else {
        &mut events[first..*given]
    };
    for (event, name) in bound.iter_mut().zip(names.iter().cycle()) {
        event.cgroup = (!name.as_bytes().is_empty()).then(|| name.clone());
    }
    Ok(())
}
