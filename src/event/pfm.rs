//! Event names in libpfm4's spelling.

use std::ops::Deref;

use perf_event_open_sys::bindings::{self as abi, perf_event_attr};

use super::arrange::{check_count, check_length};
use super::catalog::Catalog;
use super::fault::{Fault, Resolved, shorten};
use super::group;
use super::model::{Encoding, Event, Exclude, Group};
use super::pmu::{Alias, Pmu};
use super::syntax::parse_foreign_list;
use crate::error::{Error, ErrorKind, Result};
use crate::sys::libpfm::Libpfm;

pub(super) const HOW_TO_INSTALL: &str = "install libpfm4 (libpfm on Fedora)";

pub(super) fn library() -> Result<impl Deref<Target = Libpfm>> {
    Libpfm::get().ok_or_else(|| {
        let message = format!("cannot load libpfm.so.4; {HOW_TO_INSTALL}");
        Error::new(ErrorKind::Unsupported, message)
    })
}

impl Catalog {
    /// The events of one `--pfm-events` argument.
    pub fn parse_pfm(&self, list: &str) -> Result<Vec<Event>> {
        check_length(list)?;
        let library = library()?;
        self.pfm_list(&library, list)
            .map_err(|fault| fault.into_error(list))
    }

    fn pfm_list<'a>(&self, library: &Libpfm, list: &'a str) -> Resolved<'a, Vec<Event>> {
        let mut events = Vec::new();
        for names in parse_foreign_list(list)? {
            check_count(events.len() + names.len())?;
            let members = names.into_iter().map(|name| self.pfm_event(library, name));
            let mut members = members.collect::<Resolved<Vec<_>>>()?;
            let (id, weak) = (self.new_group_id(), false);
            group::bind(&mut members, Group { id, weak });
            events.append(&mut members);
        }
        Ok(events)
    }

    fn pfm_event<'a>(&self, library: &Libpfm, name: &'a str) -> Resolved<'a, Event> {
        let attr = library.encode(name).map_err(|reason| {
            let shown = shorten(name);
            let advice = "`ktally list pfm` shows its events";
            Fault::new(
                name,
                format!("libpfm4 refuses '{shown}': {reason}; {advice}"),
            )
        })?;
        let event = self.on_its_pmu(encoding(&attr))?;
        Ok(Event {
            name: name.to_owned(),
            ..event
        })
    }

    /// What libpfm4 makes of `name` on each PMU, or `None` if it does not know the name.
    pub(super) fn pfm_aliases(&self, name: &str) -> Option<Vec<(&Pmu, Alias)>> {
        let library = Libpfm::get()?;
        // A bare name would only find the first memory channel, or the first kind of core.
        let on_each = library.pmus().into_iter();
        let on_each = on_each.map(|pmu| library.encode(&format!("{}::{name}", pmu.name)));
        let encodings: Vec<_> = on_each.flatten().map(|attr| encoding(&attr)).collect();
        let mut aliases: Vec<(&Pmu, Alias)> = Vec::new();
        for encoding in &encodings {
            let pmu = self.pmus.with_type(encoding.type_).or_else(|| {
                let first_core = self.pmus.cores().first().copied();
                first_core.filter(|_| encoding.type_ == abi::PERF_TYPE_RAW)
            });
            if let Some(pmu) = pmu.filter(|pmu| aliases.iter().all(|(p, _)| p.name != pmu.name)) {
                let [config, config1, ..] = encoding.config;
                let alias = Alias {
                    terms: format!("config={config:#x},config1={config1:#x}"),
                    ..Alias::default()
                };
                aliases.push((pmu, alias));
            }
        }
        (!encodings.is_empty()).then_some(aliases)
    }
}

fn encoding(attr: &perf_event_attr) -> Encoding {
    Encoding {
        type_: attr.type_,
        config: [attr.config, attr.config1, 0, 0],
        exclude: Exclude {
            user: attr.exclude_user() != 0,
            kernel: attr.exclude_kernel() != 0,
            hypervisor: attr.exclude_hv() != 0,
            idle: attr.exclude_idle() != 0,
            host: attr.exclude_host() != 0,
            guest: attr.exclude_guest() != 0,
        },
        ..Encoding::default()
    }
}
