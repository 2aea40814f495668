//! The flags that select, group and sort containers, and the view that they make.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use crate::wording::Worded;
use anyhow::{Result, anyhow, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use ktally::event::{Catalog, Event, Guests};
use ktally::monitor::{self, describe};
use ktally::view::{By, Columns, Field, Query, View};
use ktally::{Header, Name};

const HEADING: &str = "Containers";

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub(crate) struct ViewFlags {
    /// Select these pods: a list of names, which may hold * and ?
    #[arg(long, value_name = "NAMES", help_heading = HEADING)]
    pod: Vec<String>,

    /// Select the pods of these Kubernetes namespaces
    #[arg(long, value_name = "NAMES", help_heading = HEADING)]
    namespace: Vec<String>,

    /// Select these containers, by name or id
    #[arg(long, value_name = "NAMES", help_heading = HEADING)]
    container: Vec<String>,

    /// Add counts up by this [default: container; in top, unit on a host without containers]
    #[arg(long, value_name = "WHAT", ignore_case = true, value_parser = by(), help_heading = HEADING)]
    by: Option<By>,

    /// Order the rows by `cpu` time, `name`, an event, a metric, or a column of top such as `ipc`;
    /// `victim` and `culprit` put those first [default: cpu]
    #[arg(long, value_name = "KEY", help_heading = HEADING)]
    sort: Option<String>,

    /// Leave the inside of virtual machines out of hardware counts, as a mediated PMU requires
    #[arg(long, help_heading = HEADING)]
    exclude_guests: bool,

    #[command(flatten)]
    names: NameFlags,
}

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub(crate) struct NameFlags {
    /// Where the host's /var and /run are, in which names are looked up
    #[arg(long, value_name = "DIR", default_value = "/", env = "KTALLY_HOST_ROOT", help_heading = HEADING)]
    pub host_root: PathBuf,
}

// Not for `serve`: a series that moved into `(other)` and back would not be a counter.
#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub(crate) struct TopFlag {
    /// Show the first N rows, and add the rest up in one
    #[arg(long, value_name = "N", help_heading = HEADING)]
    pub top: Option<NonZeroUsize>,
}

fn by() -> impl TypedValueParser<Value = By> {
    PossibleValuesParser::new(By::ALL.iter().map(|by| by.name())).map(|name| {
        let mut all = By::ALL.iter().copied();
        (all.find(|by| by.name().eq_ignore_ascii_case(&name))).unwrap_or_default()
    })
}

impl ViewFlags {
    /// True if the user asked for containers.
    pub fn is_given(&self) -> bool {
        self.chooses_rows() || self.sort.is_some()
    }

    pub fn chooses_rows(&self) -> bool {
        self.by.is_some() || self.selects()
    }

    pub fn selects(&self) -> bool {
        self.lists().iter().any(|(_, lists)| !lists.is_empty())
    }

    /// True if pods are selected, and nothing says that the user cares for their containers.
    pub fn names_only_pods(&self) -> bool {
        !self.pod.is_empty() && self.container.is_empty() && self.by.is_none()
    }

    pub fn needs_processes(&self) -> bool {
        self.by.is_some_and(By::needs_processes)
    }

    /// Rows that add up to the machine hold a virtual machine's CPU time, so they hold its work too.
    pub fn guests(&self, rows_add_up: bool) -> Guests {
        match (self.exclude_guests, rows_add_up) {
            (true, _) => Guests::Excluded,
            (false, true) => Guests::Counted,
            (false, false) => Guests::AsInPerf,
        }
    }

    pub fn monitor_options(&self, gauges: bool) -> monitor::Options {
        let host_root = self.names.host_root.clone();
        monitor::Options {
            host_root,
            gauges,
            waits_are_optional: true,
        }
    }

    /// The events that `--sort ipc` and its like need besides `events`.
    pub fn events_to_sort(&self, events: &[Event], catalog: &Catalog) -> Result<Vec<Event>> {
        let mut missing = Vec::new();
        for name in Columns::events_for(self.sort.as_deref().unwrap_or_default().trim()) {
            if describe(events).positions(name).is_empty() {
                missing.extend(catalog.default_hardware(name)?);
            }
        }
        Ok(missing)
    }

    /// For a subcommand that counts no events of the user's choice.
    pub fn ensure_sorted_by_one_of(&self, keys: &[&str]) -> Result<()> {
        let key = self.sort.as_deref().map_or("cpu", str::trim);
        ensure!(
            keys.iter().any(|known| known.eq_ignore_ascii_case(key)),
            "cannot sort by '{}'; give --sort one of: {}",
            key.escape_debug(),
            keys.join(", ")
        );
        Ok(())
    }

    pub fn view(&self, mut columns: Columns, header: &Header) -> Result<View> {
        let mut query = Query::new(self.by.unwrap_or_default());
        for (field, lists) in self.lists() {
            if !lists.is_empty() {
                let refuse = |error: ktally::Error| anyhow!("{} {}", flag(field), error.worded());
                query.restrict(field, lists).map_err(refuse)?;
            }
        }
        let key = self.sort.as_deref().map_or("cpu", str::trim);
        // The culprits are at the other end of the victims' column.
        let reversed =
            key.eq_ignore_ascii_case("culprit") && columns.sort_by(key, header).is_none();
        let key = if reversed { "victim" } else { key };
        let sort = columns.sort_by(key, header).ok_or_else(|| {
            let (key, keys) = (key.escape_debug(), columns.sort_keys(header).join(", "));
            anyhow!("cannot sort by '{key}'; add it with -e or -M, or give --sort one of: {keys}")
        })?;
        Ok(View {
            query,
            columns,
            sort,
            reversed,
            is_grouping_open: !self.chooses_rows(),
            ..View::default()
        })
    }

    fn lists(&self) -> [(Field, &[String]); 3] {
        [
            (Field::Namespace, &self.namespace),
            (Field::Pod, &self.pod),
            (Field::Container, &self.container),
        ]
    }
}

fn flag(field: Field) -> &'static str {
    match field {
        Field::Namespace => "--namespace",
        Field::Pod => "--pod",
        Field::Container => "--container",
    }
}

fn unmatched(query: &Query) -> impl Iterator<Item = String> {
    (query.unmatched()).map(|(field, pattern)| format!("{} '{}'", flag(field), Name::from(pattern)))
}

/// A notice for each pattern that has matched nothing so far.
pub(crate) fn unmatched_notices(query: &Query) -> impl Iterator<Item = String> {
    unmatched(query).map(|flag| format!("{flag} matches nothing yet"))
}

/// At the end of a run, such a pattern is an error.
pub(crate) fn ensure_matched(query: &Query) -> Result<()> {
    let flags = Vec::from_iter(unmatched(query)).join(", ");
    ensure!(
        flags.is_empty(),
        "nothing matched {flags}; --by container alone lists what there is"
    );
    Ok(())
}
