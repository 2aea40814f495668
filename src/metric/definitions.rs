//! Which metrics there are: the user's, the built-in ones, and those of this CPU.

use std::cell::OnceCell;

use rustc_hash::FxHashMap;

use super::builtin;
use super::definition::{Definition, Origin};
use crate::event::Catalog;
use crate::model::error::{Error, ErrorKind, Result};

/// One metric of a listing.
#[derive(Clone, Debug)]
pub struct Listed {
    /// The name to ask for it by.
    pub name: String,
    /// The metric groups that include it.
    pub groups: Vec<String>,
    /// What it measures.
    pub description: String,
    /// Its formula, in perf's expression language.
    pub formula: String,
}

/// Every metric that can be asked for by name on this machine.
pub fn list(catalog: &Catalog) -> Result<Vec<Listed>> {
    let definitions = Definitions::new(catalog, Vec::new())?;
    let listed = definitions.select("all")?.into_iter().map(|metric| Listed {
        name: metric.name.clone(),
        groups: metric.groups.clone(),
        description: metric.description.clone(),
        formula: metric.formula.clone(),
    });
    Ok(listed.collect())
}

/// Definitions that can be found by name, in any case.
#[derive(Default)]
struct Shelf {
    all: Vec<Definition>,
    by_name: FxHashMap<String, Vec<usize>>,
}

impl Shelf {
    fn new(all: Vec<Definition>) -> Self {
        let mut by_name = FxHashMap::<_, Vec<_>>::default();
        for (index, metric) in all.iter().enumerate() {
            let name = metric.name.to_ascii_lowercase();
            by_name.entry(name).or_default().push(index);
        }
        Self { all, by_name }
    }

    fn named(&self, name: &str) -> Vec<&Definition> {
        let indices = self.by_name.get(&name.to_ascii_lowercase());
        (indices.into_iter().flatten())
            .map(|&index| &self.all[index])
            .collect()
    }
}

/// Tables are loaded only for a name that is neither the user's nor generic.
pub(super) struct Definitions<'a> {
    pub catalog: &'a Catalog,
    user: Shelf,
    generic: OnceCell<Shelf>,
    of_cpu: OnceCell<Shelf>,
}

impl<'a> Definitions<'a> {
    pub fn new(catalog: &'a Catalog, user: Vec<Definition>) -> Result<Self> {
        let user = Shelf::new(user);
        if let Some(twins) = user.by_name.values().find(|same| same.len() > 1) {
            let name = &user.all[twins[0]].name;
            let message = format!("the metric '{name}' is defined twice; rename one");
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        Ok(Self {
            catalog,
            user,
            generic: OnceCell::new(),
            of_cpu: OnceCell::new(),
        })
    }

    pub fn of_user(&self) -> impl Iterator<Item = &Definition> {
        self.user.all.iter()
    }

    /// What `-M name` means.
    pub fn select(&self, name: &str) -> Result<Vec<&Definition>> {
        for shelf in [&self.user, self.generic()] {
            let named = shelf.named(name);
            if !named.is_empty() {
                return Ok(named);
            }
        }
        let matches = |text: &str| text.eq_ignore_ascii_case(name);
        let of_cpu = self.of_cpu()?;
        let generic = self.generic().all.iter();
        let generic = generic.filter(|metric| of_cpu.named(&metric.name).is_empty());
        let selected = generic.chain(&of_cpu.all).filter(|metric| {
            matches("all") || matches(&metric.name) || metric.groups.iter().any(|g| matches(g))
        });
        Ok(selected.collect())
    }

    /// The metric of exactly this name that was defined beside `user`, the metric that uses it.
    pub fn beside(&self, user: &Definition, name: &str) -> Option<&Definition> {
        let shelf = match user.origin {
            Origin::User => &self.user,
            Origin::Generic => self.generic(),
            Origin::Vendor => self.of_cpu.get()?,
            Origin::Sysfs => return None,
        };
        let mut named = shelf.named(name).into_iter();
        named.find(|metric| metric.name == name && metric.core_pmu == user.core_pmu)
    }

    /// The user's or a generic metric of this name, in any case.
    pub fn without_tables(&self, name: &str) -> Option<&Definition> {
        let mut named = self.user.named(name).into_iter();
        named.next().or(self.generic().named(name).pop())
    }

    /// This CPU's metric of this name, in any case; that of `core_pmu` if there is a choice.
    pub fn of_cpu_named(&self, name: &str, core_pmu: Option<&str>) -> Result<Option<&Definition>> {
        let named = self.of_cpu()?.named(name).into_iter();
        Ok(named.min_by_key(|metric| metric.core_pmu.as_deref() != core_pmu))
    }

    fn generic(&self) -> &Shelf {
        self.generic.get_or_init(|| Shelf::new(builtin::generic()))
    }

    fn of_cpu(&self) -> Result<&Shelf> {
        if let Some(shelf) = self.of_cpu.get() {
            return Ok(shelf);
        }
        let mut all: Vec<_> = (self.catalog.vendor_metrics()?.into_iter())
            .map(|metric| Definition {
                name: metric.name,
                formula: metric.expression,
                groups: metric.groups,
                description: metric.description,
                scale_unit: metric.scale_unit,
                threshold: metric.threshold,
                constraint: metric.constraint,
                core_pmu: metric.pmu.filter(|pmu| pmu.starts_with("cpu_")),
                origin: Origin::Vendor,
            })
            .collect();
        // Prefer the vendor's formulas, which include corrections that ours lack.
        let mut from_sysfs = builtin::from_sysfs(self.catalog);
        from_sysfs.retain(|ours| {
            !all.iter()
                .any(|theirs| theirs.groups.contains(&ours.groups[0]))
        });
        all.extend(from_sysfs);
        Ok(self.of_cpu.get_or_init(|| Shelf::new(all)))
    }
}
