//! Which metrics there are: the user's, the built-in ones, and those of this CPU.

use std::cell::OnceCell;

use rustc_hash::FxHashMap;

use super::builtin;
use super::definition::{Definition, Origin};
use crate::event::{Catalog, Layer, nearest};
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
    /// A factor and a unit, such as `100%`. It can be empty.
    pub scale_unit: String,
    /// A formula that is not zero if the value is worrying. It can be empty.
    pub threshold: String,
}

/// Every metric that can be asked for by name on this machine.
pub fn list(catalog: &Catalog) -> Result<Vec<Listed>> {
    let definitions = Definitions::new(catalog, Vec::new())?;
    let listed = definitions.select("all")?.into_iter().map(|metric| Listed {
        name: metric.name.clone(),
        groups: metric.groups.clone(),
        description: metric.description.clone(),
        formula: metric.formula.clone(),
        scale_unit: metric.scale_unit.clone().unwrap_or_default(),
        threshold: metric.threshold.clone().unwrap_or_default(),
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
    of_vendor: [OnceCell<Shelf>; Layer::ALL.len()],
    of_sysfs: OnceCell<Shelf>,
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
            of_vendor: Default::default(),
            of_sysfs: OnceCell::new(),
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
        let is_wanted = |metric: &&Definition| {
            matches("all") || matches(&metric.name) || metric.groups.iter().any(|g| matches(g))
        };
        let theirs = self.first_of_vendor(|shelf| shelf.all.iter().filter(is_wanted).collect())?;
        // Prefer the vendor's formulas, which include corrections that ours lack.
        let is_replaced = |ours: &Definition| {
            theirs.iter().any(|theirs| {
                let kinds = ours.core_pmu.as_ref().zip(theirs.core_pmu.as_ref());
                let shares_a_group = ours
                    .groups
                    .iter()
                    .any(|group| theirs.groups.contains(group));
                kinds.is_none_or(|(a, b)| a == b)
                    && (shares_a_group || theirs.name.eq_ignore_ascii_case(&ours.name))
            })
        };
        let [generic, of_sysfs] = [self.generic(), self.of_sysfs()].map(|shelf| {
            shelf
                .all
                .iter()
                .filter(is_wanted)
                .filter(|ours| !is_replaced(ours))
        });
        Ok(generic
            .chain(theirs.iter().copied())
            .chain(of_sysfs)
            .collect())
    }

    /// The metric or group that the unknown name `typed` most likely means.
    pub fn suggest(&self, typed: &str) -> Option<&str> {
        const SYNONYMS: [(&str, &str); 2] =
            [("ipc", "insn_per_cycle"), ("ghz", "cycles_frequency")];
        let typed = typed.to_ascii_lowercase();
        if let Some((_, name)) = SYNONYMS.iter().find(|(other, _)| *other == typed) {
            return Some(name);
        }
        let of_vendor = self.of_vendor.iter().filter_map(OnceCell::get);
        let shelves = [self.generic(), self.of_sysfs()]
            .into_iter()
            .chain(of_vendor);
        let known = shelves.flat_map(|shelf| &shelf.all);
        let known = known.flat_map(|metric| metric.groups.iter().chain([&metric.name]));
        // `TopdownL3` is no misspelling of `TopdownL1`.
        let digits = |name: &str| name.matches(char::is_numeric).collect::<String>();
        let mut known = known
            .map(String::as_str)
            .filter(|name| digits(name) == digits(&typed));
        // Intel's own documents leave out perf's prefix.
        let with_prefix = format!("tma_{typed}");
        nearest(&typed, known.clone()).or_else(|| known.find(|name| *name == with_prefix))
    }

    /// The metric of exactly this name that was defined beside `user`, the metric that uses it.
    pub fn beside(&self, user: &Definition, name: &str) -> Option<&Definition> {
        let shelf = match user.origin {
            Origin::User => &self.user,
            Origin::Generic => self.generic(),
            Origin::Vendor(layer) => self.of_vendor[layer as usize].get()?,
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
        let mut named = self.first_of_vendor(|shelf| shelf.named(name))?;
        named.extend(self.of_sysfs().named(name));
        Ok((named.into_iter()).min_by_key(|metric| metric.core_pmu.as_deref() != core_pmu))
    }

    fn generic(&self) -> &Shelf {
        self.generic.get_or_init(|| Shelf::new(builtin::generic()))
    }

    fn of_sysfs(&self) -> &Shelf {
        (self.of_sysfs).get_or_init(|| Shelf::new(builtin::from_sysfs(self.catalog)))
    }

    /// What `pick` finds in the first layer of tables in which it finds anything.
    fn first_of_vendor<'s>(
        &'s self,
        pick: impl Fn(&'s Shelf) -> Vec<&'s Definition>,
    ) -> Result<Vec<&'s Definition>> {
        for layer in Layer::ALL {
            let found = pick(self.of_vendor(layer)?);
            if !found.is_empty() {
                return Ok(found);
            }
        }
        Ok(Vec::new())
    }

    fn of_vendor(&self, layer: Layer) -> Result<&Shelf> {
        let cell = &self.of_vendor[layer as usize];
        if let Some(shelf) = cell.get() {
            return Ok(shelf);
        }
        let is_a_kind = |pmu: &String| pmu.starts_with("cpu_") || self.catalog.is_kind_of_core(pmu);
        let all = (self.catalog.vendor_metrics(layer)?.into_iter())
            .map(|metric| Definition {
                name: metric.name,
                formula: metric.expression,
                groups: metric.groups,
                description: metric.description,
                scale_unit: metric.scale_unit,
                threshold: metric.threshold,
                constraint: metric.constraint,
                core_pmu: metric.pmu.filter(is_a_kind),
                origin: Origin::Vendor(layer),
            })
            .collect();
        Ok(cell.get_or_init(|| Shelf::new(all)))
    }
}
