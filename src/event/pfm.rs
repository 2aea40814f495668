//! Event names in libpfm4's spelling.

use perf_event_open_sys::bindings::{self as abi, perf_event_attr};

use super::catalog::Catalog;
use super::pmu::{Alias, Pmu};
use crate::model::event::{Encoding, Exclude};
use crate::sys::libpfm::Libpfm;

pub(super) const HOW_TO_INSTALL: &str = "install libpfm4 (libpfm on Fedora)";

impl Catalog {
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
                // On a hybrid CPU, this type does not say which kind of core the code is for.
                let only_core = self.pmus.cores().pop().filter(|_| !self.pmus.is_hybrid());
                only_core.filter(|_| encoding.type_ == abi::PERF_TYPE_RAW)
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

pub(super) fn encoding(attr: &perf_event_attr) -> Encoding {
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
