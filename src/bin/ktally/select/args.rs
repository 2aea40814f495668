//! The flags that choose, group and order containers.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::Selector;
use super::group::{Order, SortKey};
use super::query::{By, Field, Filter, Query};
use ktally::event::{Event, Guests, Source, Tool, parts_of_sums};
use ktally::host::CpuSet;
use ktally::plan::{self, DEFAULT_MAX_CGROUPS, MaxOverhead, Selection};
use ktally::workloads::Resolver;

const HEADING: &str = "Containers";

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub(crate) struct CgroupArgs {
    /// Where the cgroup hierarchy is mounted [default: from the mount table]
    #[arg(long, value_name = "DIR", help_heading = HEADING)]
    pub cgroup_root: Option<PathBuf>,

    /// How many cgroups are counted apart at one time; more are counted in their parents
    #[arg(long, value_name = "N", help_heading = HEADING, default_value_t = DEFAULT_MAX_CGROUPS,
          value_parser = clap::value_parser!(u32).range(1..))]
    pub max_cgroups: u32,
}

impl CgroupArgs {
    pub fn plan(&self, selection: Selection) -> plan::Cgroups {
        plan::Cgroups {
            root: self.cgroup_root.clone(),
            max_cgroups: self.max_cgroups,
            ..plan::Cgroups::new(selection)
        }
    }

    /// For a run without an end: every cgroup is counted, and forgotten once it has ended.
    pub fn without_end(&self, cpus: &CpuArgs) -> plan::Cgroups {
        plan::Cgroups {
            cpus: cpus.cpu.clone(),
            forget_ended: true,
            ..self.plan(Selection::Partition)
        }
    }
}

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub(crate) struct CpuArgs {
    /// Count on these CPUs alone, such as 0,2-5
    #[arg(short = 'C', long, value_name = "LIST", value_parser = some_online_cpus)]
    cpu: Option<CpuSet>,
}

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub(crate) struct OverheadArgs {
    /// Spend at most this share of each CPU on reading hardware counters with BPF; above it they are
    /// sampled and scaled. 100 is no cap [default: 1 in top and serve, 100 in stat]
    #[arg(long, value_name = "PERCENT", value_parser = percentage)]
    max_overhead: Option<f64>,
}

impl OverheadArgs {
    /// For a run that someone waits for, and whose counts should be exact.
    pub fn uncapped_by_default(&self) -> ktally::Result<Option<MaxOverhead>> {
        MaxOverhead::from_percent(self.max_overhead.unwrap_or(100.0))
    }

    /// For a run without an end.
    pub fn capped_by_default(&self) -> ktally::Result<Option<MaxOverhead>> {
        MaxOverhead::from_percent(self.max_overhead.unwrap_or(1.0))
    }
}

fn percentage(text: &str) -> Result<f64> {
    let number = text.trim().trim_end_matches('%').trim_end().parse();
    let percent = number.unwrap_or(f64::NAN);
    MaxOverhead::from_percent(percent)?;
    Ok(percent)
}

/// The argument of `-C`.
pub(crate) fn cpu_list(list: &str) -> Result<CpuSet> {
    let cpus: CpuSet = list.parse()?;
    ensure!(
        cpus.iter().len() > 0,
        "-C needs at least one CPU, such as 0,2-5"
    );
    Ok(cpus)
}

fn some_online_cpus(list: &str) -> Result<CpuSet> {
    let (cpus, online) = (cpu_list(list)?, CpuSet::online()?);
    ensure!(
        cpus.iter().any(|cpu| online.contains(cpu)),
        "none of these CPUs is online; `lscpu` lists those that are"
    );
    Ok(cpus)
}

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub(crate) struct Args {
    /// Select these pods: a list of names, which may hold * and ?
    #[arg(long, value_name = "NAMES", help_heading = HEADING)]
    pod: Vec<String>,

    /// Select the pods of these Kubernetes namespaces
    #[arg(long, value_name = "NAMES", help_heading = HEADING)]
    namespace: Vec<String>,

    /// Select these containers, by name or id
    #[arg(long, value_name = "NAMES", help_heading = HEADING)]
    container: Vec<String>,

    /// Add counts up by this [default: container]
    #[arg(long, value_name = "WHAT", ignore_case = true, help_heading = HEADING)]
    pub by: Option<By>,

    /// Leave the inside of virtual machines out of hardware counts, as a mediated PMU requires
    #[arg(long, help_heading = HEADING)]
    exclude_guests: bool,

    #[command(flatten)]
    names: NameArgs,
}

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub(crate) struct NameArgs {
    /// Where the host's /var and /run are, in which names are looked up
    #[arg(long, value_name = "DIR", default_value = "/", help_heading = HEADING)]
    pub host_root: PathBuf,
}

impl Args {
    /// True if the user asked for containers.
    pub fn is_given(&self) -> bool {
        self.by.is_some() || self.lists().iter().any(|(_, lists)| !lists.is_empty())
    }

    /// Rows that add up to the machine hold a virtual machine's CPU time, so they hold its work too.
    pub fn guests(&self, rows_add_up: bool) -> Guests {
        match (self.exclude_guests, rows_add_up) {
            (true, _) => Guests::Excluded,
            (false, true) => Guests::Counted,
            (false, false) => Guests::AsInPerf,
        }
    }

    pub fn start(&self) -> Result<Selector> {
        Ok(Selector {
            query: self.query()?,
            names: Resolver::start(&self.names.host_root)?,
            ends_show_once: false,
        })
    }

    pub(super) fn query(&self) -> Result<Query> {
        let filters = (self.lists().into_iter())
            .filter(|(_, lists)| !lists.is_empty())
            .map(|(field, lists)| Filter::parse(field, lists));
        let filters = filters.collect::<Result<_>>()?;
        Ok(Query::new(self.by.unwrap_or_default(), filters))
    }

    fn lists(&self) -> [(Field, &[String]); 3] {
        [
            (Field::Namespace, &self.namespace),
            (Field::Pod, &self.pod),
            (Field::Container, &self.container),
        ]
    }
}

#[derive(Clone, Debug, Default, clap::Args)]
#[group(skip)]
pub(crate) struct TableArgs {
    /// Order the rows by an event, by `cpu` time or by `name` [default: cpu]
    #[arg(long, value_name = "KEY", help_heading = HEADING)]
    pub sort: Option<String>,

    /// Show the first N rows, and add the rest up in one
    #[arg(long, value_name = "N", help_heading = HEADING)]
    pub top: Option<NonZeroUsize>,
}

impl TableArgs {
    pub fn is_given(&self) -> bool {
        self.sort.is_some() || self.top.is_some()
    }

    pub fn order(&self, events: &[Event]) -> Result<Order> {
        let mut keys = vec![("cpu", SortKey::CpuTime), ("name", SortKey::Name)];
        for parts in parts_of_sums(events) {
            let sum = events[parts[0]].part_of.as_ref();
            keys.extend(sum.map(|(sum, _)| (sum.name.as_str(), SortKey::Events(parts))));
        }
        let events = events.iter().enumerate();
        keys.extend(
            events
                .clone()
                .map(|(at, event)| (event.name.as_str(), SortKey::Events(vec![at]))),
        );
        Ok(Order {
            key: self.sort_key(&keys)?.unwrap_or_default(),
            top: self.top,
            wall_clocks: (events.filter(|(_, event)| event.source == Source::Tool(Tool::Duration)))
                .map(|(at, _)| at)
                .collect(),
        })
    }

    /// The key that `--sort` names, if it was given.
    pub fn sort_key<K: Clone>(&self, keys: &[(&str, K)]) -> Result<Option<K>> {
        let Some(wanted) = self.sort.as_deref().map(str::trim) else {
            return Ok(None);
        };
        let found = (keys.iter()).find(|(name, _)| name.eq_ignore_ascii_case(wanted));
        let (_, key) = found.with_context(|| {
            let names: Vec<_> = keys.iter().map(|(name, _)| *name).collect();
            let (wanted, names) = (wanted.escape_debug(), names.join(", "));
            format!("cannot sort by '{wanted}'; --sort takes one of: {names}")
        })?;
        Ok(Some(key.clone()))
    }
}
