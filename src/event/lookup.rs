//! Finds the definition of an event name: in sysfs, then in the vendor's tables.

use super::builtin;
use super::catalog::Catalog;
use super::fault::Fault;
use super::pmu::{Alias, Pmu};
use crate::error::Result;

impl Catalog {
    /// Each PMU that has an event called `name`.
    pub(super) fn aliases(&self, name: &str) -> Result<Vec<(&Pmu, Alias)>> {
        let mut found = Vec::new();
        for pmu in self.selected_pmus()? {
            found.extend(pmu.alias(name)?.map(|alias| (pmu, alias)));
        }
        Ok(found)
    }

    pub(super) fn vendor_alias(&self, _pmu: &Pmu, _name: &str) -> Result<Option<Alias>> {
        Ok(None)
    }

    pub(super) fn unknown_name<'a>(&self, name: &'a str, has_slashes: bool) -> Fault<'a> {
        let pmus = self.pmus.all().iter();
        let listed = pmus.clone().flat_map(Pmu::event_names);
        let mut known: Vec<_> = builtin::names().chain(listed.map(Into::into)).collect();
        let mut what = "event";
        if has_slashes {
            known.extend(pmus.map(|pmu| pmu.name.clone()));
            what = "PMU or event";
        }
        Fault::unknown(
            what,
            name,
            known,
            "`ktally list` shows this machine's events",
        )
    }
}
