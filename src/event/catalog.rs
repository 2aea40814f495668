//! The events of this machine, looked up on demand.

use std::cell::{Cell, OnceCell, RefCell};
use std::path::PathBuf;

use super::lazy::get_or_try_init;
use super::pmu::{Pmu, Pmus};
use super::recorded::Recorded;
use super::vendor::Tables;
use crate::host::tracefs::Tracefs;
use crate::model::error::{Error, ErrorKind, Result};
use crate::model::warning::Warning;

/// Settings that apply to every event.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Count user mode alone.
    pub all_user: bool,
    /// Count kernel mode alone.
    pub all_kernel: bool,
    /// On a hybrid CPU, the one kind of core to count on: `core`, `atom` or a PMU's name.
    pub cpu_type: Option<String>,
    /// A name or glob. An event that several PMUs have is counted only on those that match it, if any do.
    pub pmu_filter: Option<String>,
    /// Where the vendor's event tables are.
    pub events_dir: Option<PathBuf>,
    /// For a name that no table has, run the `perf` in `PATH` to list its own, and keep the list in a
    /// cache.
    pub ask_perf: bool,
    /// Whether to count inside virtual machines.
    pub guests: Guests,
}

/// Whether an event without the modifier `G` or `H` counts inside virtual machines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Guests {
    /// Its other modifiers decide.
    #[default]
    AsInPerf,
    /// Yes, where the kernel allows it.
    Counted,
    /// No.
    Excluded,
}

/// Turns event lists into [`Event`](super::Event)s. It reads nothing until a name needs it.
#[derive(Debug)]
pub struct Catalog {
    pub(super) options: Options,
    pub(super) sysfs: PathBuf,
    /// Stands in for the id of the CPU.
    pub(super) forced_cpu_id: Option<String>,
    pub(super) pmus: Pmus,
    /// One for each layer.
    pub(super) tables: [OnceCell<Tables>; 3],
    pub(super) tracefs: OnceCell<Tracefs>,
    /// If it is there, names mean these events and no others.
    pub(crate) recorded: Option<Recorded>,
    groups: Cell<usize>,
    pub(super) last_item_len: Cell<usize>,
    pub(super) warnings: RefCell<Vec<Warning>>,
}

impl Catalog {
    /// The catalog of this machine.
    pub fn new(options: Options) -> Self {
        let forced = std::env::var("PERF_CPUID").ok();
        Self {
            forced_cpu_id: forced
                .map(|id| id.trim().to_owned())
                .filter(|id| !id.is_empty()),
            ..Self::with_sysfs(options, crate::host::sysfs())
        }
    }

    /// The catalog of the machine that a copy of sysfs describes.
    pub fn with_sysfs(options: Options, sysfs: PathBuf) -> Self {
        Self {
            options,
            pmus: Pmus::new(&sysfs),
            sysfs,
            forced_cpu_id: None,
            tables: Default::default(),
            tracefs: OnceCell::new(),
            recorded: None,
            groups: Cell::new(0),
            last_item_len: Cell::new(0),
            warnings: RefCell::default(),
        }
    }

    /// The catalog of a recording. It reads nothing of this machine but the vendors' tables.
    pub(crate) fn of_recording(options: Options, recorded: Recorded, cpu_id: String) -> Self {
        Self {
            recorded: Some(recorded),
            forced_cpu_id: Some(cpu_id),
            ..Self::with_sysfs(options, "/dev/null".into())
        }
    }

    /// Whether a recording has an event of exactly this name.
    pub(crate) fn has_recorded(&self, name: &str) -> bool {
        let mut events = self.recorded.iter().flat_map(|recorded| &recorded.events);
        events.any(|event| event.name == name)
    }

    /// How many events, at the end of the last parsed list, its last item stands for. perf's
    /// tracepoint filters apply to these.
    pub fn last_item_len(&self) -> usize {
        self.last_item_len.get()
    }

    /// Whether `name` is built in or listed in sysfs. It loads neither tables nor libpfm4.
    pub(crate) fn has_event_without_tables(&self, name: &str) -> bool {
        super::builtin::find(name).is_some()
            || self.has_recorded(name)
            || self.pmus.all().iter().any(|pmu| pmu.lists(name))
    }

    /// The directory from which it reads the PMUs.
    pub fn sysfs(&self) -> &std::path::Path {
        &self.sysfs
    }

    /// What the user should know about the lists parsed so far.
    pub fn take_warnings(&self) -> Vec<Warning> {
        self.warnings.take()
    }

    /// The names of the core PMUs that events are opened on: several on a hybrid CPU.
    pub fn core_pmu_names(&self) -> Result<Vec<String>> {
        let cores = self.core_pmus()?;
        Ok(cores.into_iter().map(|pmu| pmu.name.clone()).collect())
    }

    /// True on a hybrid CPU, whose kinds of core each have a PMU.
    pub fn has_kinds_of_core(&self) -> bool {
        self.pmus
            .cores()
            .iter()
            .any(|pmu| pmu.name.starts_with("cpu_"))
    }

    /// Whether `pmu` is one of several core PMUs.
    pub(crate) fn is_kind_of_core(&self, pmu: &str) -> bool {
        self.pmus.is_hybrid() && self.pmus.cores().iter().any(|core| core.name == pmu)
    }

    /// A group id that no other event of this catalog has.
    pub(crate) fn new_group_id(&self) -> usize {
        self.groups.update(|count| count + 1);
        self.groups.get()
    }

    pub(super) fn tracefs(&self) -> Result<&Tracefs> {
        get_or_try_init(&self.tracefs, Tracefs::open)
    }

    /// The core PMUs, narrowed by [`Options::cpu_type`].
    pub(super) fn core_pmus(&self) -> Result<Vec<&Pmu>> {
        let cores = self.filtered(self.pmus.cores(), |pmu| Some(&pmu.name))?;
        let kind = self.options.cpu_type.as_deref().unwrap_or("cpu");
        let kind = kind.trim().to_ascii_lowercase();
        // As in `cpu/.../`, this means every kind.
        if kind == "cpu" {
            return Ok(cores);
        }
        let is_kind = |pmu: &&Pmu| pmu.name == kind || pmu.name.ends_with(&format!("_{kind}"));
        let chosen: Vec<_> = cores.iter().copied().filter(is_kind).collect();
        if chosen.is_empty() {
            let names: Vec<_> = cores.iter().map(|pmu| pmu.name.as_str()).collect();
            let known = match names.as_slice() {
                [] => "it has no core PMU".to_owned(),
                names => format!("it has {}", names.join(" and ")),
            };
            let kind = kind.escape_debug();
            let message = format!("this machine has no CPU type '{kind}'; {known}");
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        Ok(chosen)
    }

    /// Narrows `candidates` by [`Options::pmu_filter`].
    pub(super) fn filtered<T>(
        &self,
        mut candidates: Vec<T>,
        pmu_of: impl Fn(&T) -> Option<&String>,
    ) -> Result<Vec<T>> {
        let Some(filter) = &self.options.pmu_filter else {
            return Ok(candidates);
        };
        let pmus = self.pmus.matching(filter.trim());
        if pmus.is_empty() {
            let filter = filter.escape_debug();
            let message = format!(
                "no PMU matches '{filter}'; name one of those in /sys/bus/event_source/devices"
            );
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        let passes = |candidate: &T| pmus.iter().any(|pmu| Some(&pmu.name) == pmu_of(candidate));
        if candidates.iter().any(passes) {
            candidates.retain(passes);
        }
        Ok(candidates)
    }

    /// The chosen core PMUs, then all that are not core PMUs.
    pub(super) fn selected_pmus(&self) -> Result<Vec<&Pmu>> {
        let mut pmus = self.core_pmus()?;
        pmus.extend(self.pmus.all().iter().filter(|pmu| !pmu.is_core()));
        Ok(pmus)
    }
}
