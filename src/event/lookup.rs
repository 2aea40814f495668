//! Finds the definition of an event name: in sysfs, then in the vendor's tables, or else libpfm4.

use super::builtin;
use super::catalog::Catalog;
use super::fault::Fault;
use super::layers::Layer;
use super::pmu::{Alias, Pmu};
use crate::model::error::Result;
use crate::model::explanation::{Explanation, Remedy};

/// An event's definition on each PMU that has it. Empty if its PMU is missing on this machine.
type Definitions<'a> = Vec<(&'a Pmu, Alias)>;

impl Catalog {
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
        let mut events = Vec::new();
        for layer in Layer::ALL {
            if events.is_empty() {
                events = self.tables(layer)?.find(name)?;
            }
        }
        // libpfm4 has other names than perf, above all on AMD.
        if events.is_empty() && self.tables(Layer::Own)?.is_empty() {
            let mut found = self.pfm_aliases(name);
            if let Some(found) = &mut found {
                found.retain(|(pmu, _)| pmus.iter().any(|wanted| wanted.name == pmu.name));
            }
            return Ok(found);
        }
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

    pub(super) fn unknown_name<'a>(&self, name: &'a str, has_slashes: bool) -> Fault<'a> {
        let pmus = self.pmus.all().iter();
        let listed = pmus.clone().flat_map(Pmu::event_names);
        let mut known: Vec<_> = builtin::names().chain(listed.map(Into::into)).collect();
        let in_layer = |layer| self.tables(layer).and_then(|tables| tables.events());
        let in_tables = Layer::ALL.into_iter().flat_map(in_layer).flatten();
        known.extend(in_tables.map(|event| event.name.to_owned()));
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
        match name.contains(['.', '_']) || self.tables_gap().is_some() {
            true => self.advise_on_tables(cause, Remedy::ListEvents),
            false => cause.remedy([Remedy::ListEvents]),
        }
    }
}
