//! `-G`, which binds the events before it to cgroups.

use std::ffi::OsString;

use anyhow::{Result, ensure};
use clap::{ArgMatches, Command};
use ktally::event::{Catalog, Event};

use super::lists::cgroup_names;
use crate::args::EventList;

#[derive(Debug, clap::Args)]
#[group(skip)]
struct Flag {
    /// Count the events before it in these cgroups, by position
    #[arg(short = 'G', long, value_name = "LIST", aliases = ["cg", "cgr", "cgro", "cgrou"])]
    cgroup: Vec<OsString>,
}

/// The uses of [`Flag`], each with its position on the command line.
#[derive(Debug)]
pub(super) struct BoundCgroups(Vec<(usize, OsString)>);

impl clap::Args for BoundCgroups {
    fn augment_args(command: Command) -> Command {
        Flag::augment_args(command)
    }

    fn augment_args_for_update(command: Command) -> Command {
        Flag::augment_args_for_update(command)
    }
}

impl clap::FromArgMatches for BoundCgroups {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let positions = matches.indices_of("cgroup").into_iter().flatten();
        let lists = Flag::from_arg_matches(matches)?.cgroup;
        Ok(Self(positions.zip(lists).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|parsed| *self = parsed)
    }
}

impl BoundCgroups {
    pub fn is_given(&self) -> bool {
        !self.0.is_empty()
    }

    /// The events of `list`, each with its cgroup.
    pub fn resolve(&self, list: &EventList, catalog: &Catalog) -> Result<Vec<Event>> {
        let (mut events, mut start, mut given) = (Vec::new(), 0, 0);
        for (position, cgroups) in &self.0 {
            list.resolve_part(start..*position, catalog, &mut events)?;
            bind_cgroups(&mut events, cgroups, &mut given)?;
            start = *position;
        }
        list.resolve_part(start..usize::MAX, catalog, &mut events)?;
        Ok(events)
    }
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
