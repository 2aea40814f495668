//! Finds the definition of an event name: in sysfs, then in the vendor's tables, or else libpfm4.

use super::catalog::Catalog;
use super::fault::Fault;
use super::lazy::get_or_try_init;
use super::pmu::{Alias, Pmu};
use super::vendor::{self, Tables};
use super::{builtin, pfm};
use crate::model::error::Result;
use crate::model::event::{Scope, VendorMetric};
use crate::model::explanation::{Explanation, Remedy};
use crate::sys::libpfm::Libpfm;

/// An event's definition on each PMU that has it. Empty if its PMU is missing on this machine.
type Definitions<'a> = Vec<(&'a Pmu, Alias)>;

impl Catalog {
    /// The metrics in the vendor's tables for this CPU; none without tables.
    pub(crate) fn vendor_metrics(&self) -> Result<Vec<VendorMetric>> {
        self.tables()?.metrics(|family, compat| {
            let mut pmus = self.pmus.all().iter();
            pmus.any(|pmu| vendor::is_for(pmu, family, Some(compat)))
        })
    }

    /// Whether this CPU is one that `pattern` means, written as in a map file.
    pub(crate) fn cpu_id_matches(&self, pattern: &str) -> bool {
        self.cpu_id()
            .is_some_and(|id| vendor::cpu_id_matches(pattern, &id))
    }

    /// The definitions of `name` on `pmus`, or `None` if the name is unknown.
    pub(super) fn definitions<'a>(
        &'a self,
        name: &str,
        pmus: &[&'a Pmu],
    ) -> Result<Option<Definitions<'a>>> {
        let mut found = Vec::new();
        for &pmu in pmus {
            found.extend(pmu.alias(name)?.map(|alias| (pmu, alias)));
        }
        if !found.is_empty() {
            return Ok(Some(found));
        }
        let tables = self.tables()?;
        if tables.is_empty() {
            let mut found = self.pfm_aliases(name);
            if let Some(found) = &mut found {
                found.retain(|(pmu, _)| pmus.iter().any(|wanted| wanted.name == pmu.name));
            }
            return Ok(found);
        }
        let events = tables.find(name)?;
        for &pmu in pmus {
            if let Some(event) = events.iter().find(|event| event.is_for(pmu)) {
                found.push((pmu, event.alias()?));
            }
        }
        if found.is_empty() {
            events
                .iter()
                .try_for_each(|event| event.ensure_known_pmu())?;
        }
        Ok((!events.is_empty()).then_some(found))
    }

    pub(super) fn tables(&self) -> Result<&Tables> {
        get_or_try_init(&self.tables, || {
            let mut tables = Tables::default();
            let Some(location) = vendor::locate(self.options.events_dir.as_deref()) else {
                return Ok(tables);
            };
            // Arm's kinds of core have an id each; Intel's share one.
            let cores = self.pmus.cores();
            let ids: Vec<_> = cores.iter().map(|pmu| self.cpu_id_of(Some(pmu))).collect();
            if ids.iter().all(|id| *id == ids[0]) {
                tables.add(&location, &self.cpu_id().unwrap_or_default(), None)?;
            } else {
                for (pmu, id) in cores.iter().zip(ids) {
                    tables.add(&location, &id.unwrap_or_default(), Some(&pmu.name))?;
                }
            }
            tables.assign_to(&cores);
            Ok(tables)
        })
    }

    /// The id by which tables are chosen, such as `GenuineIntel-6-8F-8`.
    pub fn cpu_id(&self) -> Option<String> {
        self.cpu_id_of(self.pmus.cores().first().copied())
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

    pub(super) fn unknown_name<'a>(&self, name: &'a str, has_slashes: bool) -> Fault<'a> {
        let pmus = self.pmus.all().iter();
        let listed = pmus.clone().flat_map(Pmu::event_names);
        let mut known: Vec<_> = builtin::names().chain(listed.map(Into::into)).collect();
        let in_tables = self.tables().and_then(Tables::events).unwrap_or_default();
        known.extend(in_tables.iter().map(|event| event.name.to_owned()));
        if has_slashes {
            known.extend(pmus.map(|pmu| pmu.name.clone()));
            return Fault::unknown("PMU or event", name, known, |cause| {
                cause.remedy([Remedy::ListEvents])
            });
        }
        Fault::unknown("event", name, known, |cause| self.advise(name, cause))
    }

    /// Advice on where to get the event `name`, if it looks like a vendor's event.
    fn advise(&self, name: &str, cause: Explanation) -> Explanation {
        if !name.contains(['.', '_']) || self.tables().is_ok_and(|tables| !tables.is_empty()) {
            return cause.remedy([Remedy::ListEvents]);
        }
        let gap = self.tables_gap();
        let remedy = gap.is_none().then_some(Remedy::NameEventTables);
        let install = format!("for the CPU vendor's names, {}", pfm::HOW_TO_INSTALL);
        let (cause, install) = match Libpfm::get() {
            Some(_) => (
                cause.map_text(|text| {
                    format!("{text}; libpfm4 does not know it on this CPU either")
                }),
                None,
            ),
            None => (cause, Some(install)),
        };
        let advice = install.into_iter().chain(gap);
        advice.fold(cause, Explanation::advise).remedy(remedy)
    }

    /// Says so if there is a directory of tables, but with none for this CPU.
    pub fn tables_gap(&self) -> Option<String> {
        let location = vendor::locate(self.options.events_dir.as_deref())?;
        let (location, id) = (location.display(), self.cpu_id().unwrap_or_default());
        let gap = || format!("update the tables in {location}, whose map file has none for {id}");
        self.tables().ok()?.is_empty().then(gap)
    }
}
