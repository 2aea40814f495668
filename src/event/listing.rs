//! The events of this machine, described for `ktally list`.

use std::io::ErrorKind::PermissionDenied;

use super::builtin;
use super::catalog::Catalog;
use super::defaults::lacks;
use super::layers::Layer;
use super::pfm_list;
use super::pmu::{Alias, Pmu};
use crate::model::error::Result;
use crate::model::event::Event;

use crate::sys::perf::{Counter, Site, Start};

/// A section of the list of events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Category {
    /// The kernel's generic hardware events, such as `cycles`.
    Hardware,
    /// Counted by the kernel, such as `page-faults`.
    Software,
    /// Measured by ktally, such as `duration_time`.
    Tool,
    /// The kernel's generic cache events, such as `LLC-loads`.
    Cache,
    /// Named in sysfs or in the vendor's tables.
    Pmu,
    /// Known to libpfm4.
    Libpfm,
    /// The forms in which an event can be spelled out.
    Raw,
    /// The kernel's tracepoints.
    Tracepoint,
}

/// One event of a listing. What it does not have is empty.
#[derive(Clone, Debug, Default)]
pub struct Listed {
    /// The name to count it by.
    pub name: String,
    /// Its other names.
    pub aliases: Vec<String>,
    /// Such as `Software event`.
    pub kind: &'static str,
    /// The heading of a table's event.
    pub topic: String,
    /// The PMU that counts it.
    pub pmu: String,
    /// A short description.
    pub brief: String,
    /// A full description.
    pub long: String,
    /// The same event as terms of its PMU.
    pub encoding: String,
    /// A factor and a unit, such as `1e0MiB`.
    pub scale_unit: String,
    /// True if the vendor advises against it.
    pub deprecated: bool,
}

impl Listed {
    fn new(name: impl Into<String>, kind: &'static str) -> Self {
        Self {
            name: name.into(),
            kind,
            ..Self::default()
        }
    }

    /// By topic, then by tracepoint system, name and PMU.
    fn order(&self) -> [&str; 4] {
        let (system, name) = self.name.split_once(':').unwrap_or(("", &self.name));
        [&self.topic, system, name, &self.pmu]
    }

    fn with_aliases(names: &[&str], kind: &'static str) -> Self {
        Self {
            aliases: names[1..].iter().map(|&name| name.to_owned()).collect(),
            ..Self::new(names[0], kind)
        }
    }

    fn on_pmu(mut self, pmu: &Pmu, alias: &Alias) -> Self {
        self.pmu = family(pmu).to_owned();
        self.encoding = format!("{}/{}/", self.pmu, alias.terms);
        if alias.scale.is_some() || !alias.unit.is_empty() {
            self.scale_unit = format!("{:e}{}", alias.scale.unwrap_or(1.0), alias.unit);
        }
        self
    }
}

impl Catalog {
    /// The events of `category`, by topic and name.
    pub fn list(&self, category: Category) -> Result<Vec<Listed>> {
        let named = |table: &[&[&str]], kind| {
            let rows = table.iter().map(|names| Listed::with_aliases(names, kind));
            rows.collect::<Vec<_>>()
        };
        let mut listed = match category {
            Category::Tool => return Ok(tools()),
            Category::Raw => return self.spellings(),
            Category::Hardware => self.countable(named(&builtin::HARDWARE, "Hardware event")),
            Category::Software => named(&builtin::SOFTWARE, "Software event"),
            Category::Cache => {
                let cache = |name| Listed::new(name, "Hardware cache event");
                self.countable(builtin::cache_names().map(cache).collect())
            }
            Category::Pmu => self.pmu_events()?,
            Category::Libpfm => libpfm_events()?,
            Category::Tracepoint => self.tracepoints()?,
        };
        listed.sort_by(|a, b| a.order().cmp(&b.order()));
        listed.dedup_by(|a, b| a.name == b.name && a.pmu == b.pmu);
        Ok(listed)
    }

    /// Whether vendors' names come from tables, and not from libpfm4.
    pub fn has_tables(&self) -> Result<bool> {
        Ok(self.first_tables()?.is_some())
    }

    /// The generic events that the kernel accepts, or would accept from a privileged user.
    fn countable(&self, mut listed: Vec<Listed>) -> Vec<Listed> {
        let cores = self.pmus.cores();
        let opens = |name: &str, event: &Event| {
            event.perf().is_some_and(|perf| {
                let site = Site::THIS_THREAD;
                let is_denied = |error: std::io::Error| error.kind() == PermissionDenied;
                let pmu = cores.iter().find(|pmu| pmu.name == perf.pmu);
                pmu.is_some_and(|pmu| !lacks(pmu, name))
                    && Counter::open(&perf.encoding, site, Start::WhenEnabled, None)
                        .map_or_else(is_denied, |_| true)
            })
        };
        listed.retain(|listed| {
            let expansion = self.expand(&format!("{}:u", listed.name));
            expansion.is_ok_and(|all| all.events.iter().any(|event| opens(&listed.name, event)))
        });
        listed
    }

    /// The first PMU of each family, such as `uncore_imc_0`.
    fn families(&self) -> Result<Vec<&Pmu>> {
        let mut pmus = self.selected_pmus()?;
        pmus.dedup_by_key(|pmu| family(pmu));
        Ok(pmus)
    }

    fn pmu_events(&self) -> Result<Vec<Listed>> {
        let mut listed = Vec::new();
        let pmus = self.selected_pmus()?;
        // Without tables for the CPU, the user's can still have some for its SoC.
        let tables = self
            .first_tables()?
            .map_or_else(|| self.tables(Layer::Own), Ok)?;
        for event in tables.events()? {
            let mut its_pmus: Vec<_> = pmus.iter().filter(|pmu| event.is_for(pmu)).collect();
            its_pmus.dedup_by_key(|pmu| family(pmu));
            for pmu in its_pmus {
                let [brief, long] = event.descriptions().map(str::to_owned);
                let described = Listed {
                    topic: event.topic(),
                    brief,
                    long,
                    deprecated: event.is_deprecated(),
                    ..Listed::new(event.name, "")
                };
                listed.push(described.on_pmu(pmu, &event.alias()?));
            }
        }
        for pmu in self.families()? {
            for name in pmu.event_names() {
                let in_full = format!("{}/{name}/", family(pmu));
                let event = match pmu.is_core() {
                    true => Listed::with_aliases(&[name, &in_full], "Kernel PMU event"),
                    false => Listed::new(in_full, "Kernel PMU event"),
                };
                listed.extend(pmu.alias(name)?.map(|alias| event.on_pmu(pmu, &alias)));
            }
        }
        Ok(listed)
    }

    fn spellings(&self) -> Result<Vec<Listed>> {
        const RAW: &str = "Raw event descriptor";
        let mut listed = vec![Listed::new("rNNN", RAW)];
        for pmu in self.families()? {
            let term = |name: String| match pmu.format(&name).ok().flatten()?.max() {
                1 => Some(name),
                max => Some(format!("{name}=0..{max:#x}")),
            };
            let terms: Vec<_> = pmu.term_names().into_iter().filter_map(term).collect();
            if !terms.is_empty() {
                let form = format!("{}/{}/modifier", family(pmu), terms.join(","));
                listed.push(Listed::new(form, RAW));
            }
        }
        let breakpoint = "mem:<addr>[/len][:access]";
        listed.push(Listed::new(breakpoint, "Hardware breakpoint"));
        Ok(listed)
    }

    fn tracepoints(&self) -> Result<Vec<Listed>> {
        let tracefs = self.tracefs()?;
        let mut listed = Vec::new();
        for system in &*tracefs.systems()? {
            for event in &*tracefs.events(system)? {
                // Only the tracer's own records can lack an id, so the other tracepoints' files need
                // not be opened.
                if system != "ftrace" || tracefs.id(system, event)?.is_some() {
                    listed.push(Listed::new(format!("{system}:{event}"), "Tracepoint event"));
                }
            }
        }
        Ok(listed)
    }
}

/// The name under which an uncore PMU and its other instances are listed.
fn family(pmu: &Pmu) -> &str {
    match pmu.name.rsplit_once('_') {
        Some((family, number)) if number.parse::<u32>().is_ok() && !pmu.is_core() => family,
        _ => &pmu.name,
    }
}

fn tools() -> Vec<Listed> {
    let described = |names: &[&str], description: &str| Listed {
        topic: "tool".into(),
        brief: description.into(),
        long: description.into(),
        ..Listed::with_aliases(names, "Tool event")
    };
    let times = builtin::TOOLS.map(|(_, names, description)| described(names, description));
    let waits = builtin::WAIT_EVENTS.map(|(_, name, description)| described(&[name], description));
    let constants = builtin::CONSTANTS.map(|(name, description)| match name {
        builtin::SLOTS => described(&["tool/slots/"], description),
        _ => described(&[name], description),
    });
    times.into_iter().chain(waits).chain(constants).collect()
}

fn libpfm_events() -> Result<Vec<Listed>> {
    let library = pfm_list::library()?;
    let mut listed = Vec::new();
    for pmu in library.pmus() {
        // Uncore PMUs are numbered, and all of a kind have the same events.
        let family = match pmu.name.contains("_unc") {
            true => pmu.name.trim_end_matches(|c: char| c.is_ascii_digit()),
            false => &pmu.name,
        };
        for (name, description) in library.events(&pmu).unwrap_or_default() {
            listed.push(Listed {
                topic: format!("libpfm4 {family}"),
                pmu: family.to_owned(),
                brief: description.clone(),
                long: description,
                ..Listed::new(name.to_ascii_lowercase(), "")
            });
        }
    }
    Ok(listed)
}
