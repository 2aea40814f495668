//! The sources of vendors' tables, in the order in which they are asked.

use std::path::{Path, PathBuf};

use super::catalog::Catalog;
use super::lazy::get_or_try_init;
use super::pmu::Pmu;
use super::vendor::{self, Download, Installed, Subject, Tables};
use crate::model::error::Result;
use crate::model::event::{Scope, VendorMetric};
use crate::model::explanation::{Explanation, Remedy};

/// One source. A later one is read only for a name that the earlier ones lack.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Layer {
    /// The files that the user has named, or has copied to a standard place.
    Own,
    Installed,
    Perf,
}

impl Layer {
    pub const ALL: [Self; 3] = [Self::Own, Self::Installed, Self::Perf];
}

impl Catalog {
    pub(super) fn tables(&self, layer: Layer) -> Result<&Tables> {
        get_or_try_init(&self.tables[layer as usize], || {
            match layer {
                Layer::Own => {
                    if let Some(place) = self.own_place() {
                        return self.tables_at(&place);
                    }
                }
                // A place that the user has named is the only one.
                _ if self.chosen_place().is_some() => {}
                Layer::Installed => {
                    for place in vendor::installed_places() {
                        let tables = self.tables_at(&place)?;
                        if !tables.is_empty() {
                            return Ok(tables);
                        }
                    }
                }
                Layer::Perf if self.options.ask_perf => {
                    return Ok(Tables::of_perf(&self.subject()));
                }
                Layer::Perf => {}
            }
            Ok(Tables::default())
        })
    }

    /// The first layer that has events for this CPU.
    pub(super) fn first_tables(&self) -> Result<Option<&Tables>> {
        let mut all = Layer::ALL.into_iter().map(|layer| self.tables(layer));
        all.find(|tables| !tables.as_ref().is_ok_and(|tables| tables.is_empty()))
            .transpose()
    }

    /// The metrics in one layer's tables for this CPU; none without tables.
    pub(crate) fn vendor_metrics(&self, layer: Layer) -> Result<Vec<VendorMetric>> {
        self.tables(layer)?.metrics(|family, compat| {
            let mut pmus = self.pmus.all().iter();
            pmus.any(|pmu| vendor::is_for(pmu, family, Some(compat)))
        })
    }

    /// Downloads the tables of this machine's CPUs, checks them, and replaces `directory` with them
    /// in one step. [`Audience`](super::Audience) names the directories that catalogs read.
    pub fn install_tables(&self, directory: &Path, download: &dyn Download) -> Result<Installed> {
        let mut ids = self.cpu_ids();
        ids.sort();
        ids.dedup();
        vendor::install(&ids, directory, download)
    }

    /// Says so if the user's directory of tables has none for this CPU, or if a table that has been
    /// read is unusable.
    pub fn tables_gap(&self) -> Option<String> {
        let place = self.own_place()?;
        let tables = self.tables(Layer::Own).ok()?;
        let (place, id) = (place.display(), self.cpu_id().unwrap_or_default());
        let gap = || format!("update the tables in {place}, which have none for {id}");
        tables.is_empty().then(gap).or_else(|| tables.fault())
    }

    /// Ends the message about a name that no layer has with what would bring that name, or else with
    /// `otherwise`.
    pub(crate) fn advise_on_tables(&self, cause: Explanation, otherwise: Remedy) -> Explanation {
        let has = |layer| self.tables(layer).is_ok_and(|tables| !tables.is_empty());
        let gap = self.tables_gap();
        if self.chosen_place().is_some() || has(Layer::Installed) {
            return match gap {
                Some(gap) => cause.advise(gap),
                None => cause.remedy([otherwise]),
            };
        }
        let fault_of = |layer| self.tables(layer).ok()?.fault();
        let lack = match fault_of(Layer::Perf) {
            _ if has(Layer::Own) => "the tables at hand lack it".into(),
            _ if has(Layer::Perf) && otherwise == Remedy::ListMetrics && self.pmus.is_hybrid() => {
                "the installed perf cannot list the metrics of a hybrid CPU".into()
            }
            _ if has(Layer::Perf) => "the tables of the installed perf lack it".into(),
            Some(fault) => format!("no tables are installed for this CPU, and {fault}"),
            None => "no tables are installed for this CPU".into(),
        };
        let cause = cause.map_text(|text| format!("{text}; {lack}"));
        let cause = fault_of(Layer::Own)
            .into_iter()
            .fold(cause, Explanation::advise);
        match self.cpu_ids().iter().all(|id| vendor::is_published(id)) {
            true => cause.remedy([Remedy::InstallEventTables]),
            false => {
                (cause.advise("install a recent perf or libpfm4")).remedy([Remedy::NameEventTables])
            }
        }
    }

    /// The id by which tables are chosen, such as `GenuineIntel-6-8F-8`.
    pub fn cpu_id(&self) -> Option<String> {
        self.cpu_id_of(self.pmus.cores().first().copied())
    }

    /// Whether this CPU is one that `pattern` means, written as in a map file.
    pub(crate) fn cpu_id_matches(&self, pattern: &str) -> bool {
        self.cpu_id()
            .is_some_and(|id| vendor::cpu_id_matches(pattern, &id))
    }

    fn chosen_place(&self) -> Option<PathBuf> {
        vendor::chosen_place(self.options.events_dir.as_deref())
    }

    fn own_place(&self) -> Option<PathBuf> {
        self.chosen_place().or_else(vendor::standard_place)
    }

    fn tables_at(&self, place: &Path) -> Result<Tables> {
        let (mut tables, cores, ids) = (Tables::default(), self.pmus.cores(), self.cpu_ids());
        // Arm's kinds of core have an id each; Intel's share one.
        if ids.iter().all(|id| *id == ids[0]) {
            tables.add(place, &ids[0], None)?;
        } else {
            for (pmu, id) in cores.iter().zip(ids) {
                tables.add(place, &id, Some(&pmu.name))?;
            }
        }
        tables.assign_to(&cores);
        Ok(tables)
    }

    fn subject(&self) -> Subject {
        Subject {
            cpu_id: self.cpu_ids().join(" "),
            forced_cpu_id: self.forced_cpu_id.clone(),
            sysfs: self.sysfs.clone(),
            pmus: self.pmus.all().iter().map(|pmu| pmu.name.clone()).collect(),
            is_hybrid: self.pmus.is_hybrid(),
        }
    }

    /// The id of each kind of core, or of the first CPU if there are no counters.
    fn cpu_ids(&self) -> Vec<String> {
        let cores = self.pmus.cores();
        let lone = cores.is_empty().then_some(None);
        let cores = cores.into_iter().map(Some).chain(lone);
        (cores.map(|core| self.cpu_id_of(core).unwrap_or_default())).collect()
    }

    fn cpu_id_of(&self, core: Option<&Pmu>) -> Option<String> {
        self.forced_cpu_id.clone().or_else(|| {
            let mut cpus = match core.and_then(|pmu| pmu.identity().ok()) {
                Some((_, Scope::Cores(cpus))) => cpus.iter().collect(),
                _ => vec![0],
            }
            .into_iter();
            cpus.find_map(|cpu| vendor::cpu_id(&self.sysfs, cpu))
        })
    }
}
