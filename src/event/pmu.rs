//! The PMUs that sysfs describes. Each file is read when it is first needed.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::format::TermFormat;
use super::lazy::get_or_try_init;
use super::spec::{glob_matches, is_glob};
use crate::host::{file_names, read_value};
use crate::model::error::{Error, ErrorKind, Result};
use crate::model::event::Scope;

/// The suffixes of the files beside an event's own file, which give its scale, unit and the like.
const ATTRIBUTES: [&str; 4] = [".scale", ".unit", ".per-pkg", ".snapshot"];

/// A named event of a PMU, from sysfs or a vendor's table.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Alias {
    /// For example `event=0x3c,umask=1`.
    pub terms: String,
    pub scale: Option<f64>,
    pub unit: String,
    pub per_package: bool,
    pub is_level: bool,
}

#[derive(Debug)]
pub(super) struct Pmus {
    directory: PathBuf,
    all: OnceCell<Vec<Pmu>>,
}

impl Pmus {
    pub fn new(sysfs: &Path) -> Self {
        Self {
            directory: sysfs.join("bus/event_source/devices"),
            all: OnceCell::new(),
        }
    }

    /// Every PMU by name, with instances in numerical order. None without sysfs.
    pub fn all(&self) -> &[Pmu] {
        self.all.get_or_init(|| {
            let mut names = file_names(&self.directory);
            names.sort_by_cached_key(|name| {
                let family = name.trim_end_matches(|c: char| c.is_ascii_digit());
                (family.to_owned(), name.len())
            });
            let pmu = |name: String| Pmu::new(self.directory.join(&name), name);
            names.into_iter().map(pmu).collect()
        })
    }

    /// The PMUs of the CPU cores: one, or one for each kind of core.
    pub fn cores(&self) -> Vec<&Pmu> {
        match self.all().iter().find(|pmu| pmu.name == "cpu") {
            Some(only) => vec![only],
            None => {
                let mut cores: Vec<_> = self.all().iter().filter(|pmu| pmu.is_core()).collect();
                cores.sort_by_key(|pmu| &pmu.name);
                cores
            }
        }
    }

    pub fn is_hybrid(&self) -> bool {
        self.cores().len() > 1
    }

    pub fn with_type(&self, type_: u32) -> Option<&Pmu> {
        let has_type = |pmu: &&Pmu| pmu.identity().is_ok_and(|identity| identity.0 == type_);
        self.all().iter().find(has_type)
    }

    /// The PMU called `name`, or else all that it stands for.
    pub fn matching(&self, name: &str) -> Vec<&Pmu> {
        let all = self.all().iter();
        if let Some(exact) = all.clone().find(|p| p.name.eq_ignore_ascii_case(name)) {
            return vec![exact];
        }
        if name.eq_ignore_ascii_case("cpu") {
            return self.cores();
        }
        match glob::Pattern::new(without_uncore(name)) {
            Ok(pattern) if is_glob(name) => all
                .filter(|pmu| glob_matches(&pattern, without_uncore(&pmu.name)))
                .collect(),
            _ => all.filter(|pmu| pmu.is_instance_of(name)).collect(),
        }
    }
}

fn without_uncore(name: &str) -> &str {
    name.strip_prefix("uncore_").unwrap_or(name)
}

#[derive(Debug)]
pub(super) struct Pmu {
    pub name: String,
    directory: PathBuf,
    is_core: OnceCell<bool>,
    identity: OnceCell<(u32, Scope)>,
    /// File names by their lower-case form.
    events: OnceCell<BTreeMap<String, String>>,
    formats: RefCell<BTreeMap<String, TermFormat>>,
}

impl Pmu {
    fn new(directory: PathBuf, name: String) -> Self {
        Self {
            name,
            directory,
            is_core: OnceCell::new(),
            identity: OnceCell::new(),
            events: OnceCell::new(),
            formats: RefCell::default(),
        }
    }

    pub fn is_core(&self) -> bool {
        *self.is_core.get_or_init(|| {
            matches!(self.name.as_str(), "cpu" | "cpum_cf") || self.directory.join("cpus").exists()
        })
    }

    /// Whether the name is `family` and a number, such as `uncore_imc_0` for `imc`.
    pub fn is_instance_of(&self, family: &str) -> bool {
        let family = family.to_ascii_lowercase();
        let Some(suffix) = without_uncore(&self.name).strip_prefix(without_uncore(&family)) else {
            return false;
        };
        // `imc_1` is not `imc_10`.
        if family.ends_with(|c: char| c.is_ascii_digit()) && !suffix.starts_with('_') {
            return suffix.is_empty();
        }
        let mut parts = suffix.strip_prefix('_').unwrap_or(suffix).split('_');
        parts.all(|part| {
            part.bytes().all(|c| c.is_ascii_digit())
                || part.len() > 2 && part.bytes().all(|c| c.is_ascii_hexdigit())
        })
    }

    /// The number for `perf_event_attr::type`, and where the PMU counts.
    pub fn identity(&self) -> Result<&(u32, Scope)> {
        get_or_try_init(&self.identity, || {
            let type_ = read_value(self.directory.join("type"))?;
            let type_ = type_.parse().map_err(|_| self.malformed("type"))?;
            let scope = match (self.read("cpus"), self.read("cpumask")) {
                (Some(cpus), _) => Scope::Cores(cpus.parse()?),
                (None, Some(cpus)) => Scope::Uncore(cpus.parse()?),
                (None, None) => Scope::AnyCpu,
            };
            Ok((type_, scope))
        })
    }

    pub fn format(&self, term: &str) -> Result<Option<TermFormat>> {
        let term = term.to_ascii_lowercase();
        if let Some(format) =
            TermFormat::of_word(&term).or(self.formats.borrow().get(&term).copied())
        {
            return Ok(Some(format));
        }
        let file = format!("format/{term}");
        let Some(text) = self.read(&file) else {
            return Ok(None);
        };
        let format = TermFormat::parse(&text).ok_or_else(|| self.malformed(&file))?;
        self.formats.borrow_mut().insert(term, format);
        Ok(Some(format))
    }

    pub fn term_names(&self) -> Vec<String> {
        file_names(self.directory.join("format"))
    }

    pub fn event_names(&self) -> impl Iterator<Item = &str> {
        self.events().values().map(String::as_str)
    }

    pub fn lists(&self, event: &str) -> bool {
        self.events().contains_key(&event.to_ascii_lowercase())
    }

    pub fn alias(&self, event: &str) -> Result<Option<Alias>> {
        let Some(file) = self.events().get(&event.to_ascii_lowercase()) else {
            return Ok(None);
        };
        let [scale, unit, per_package, level] =
            ATTRIBUTES.map(|suffix| self.read(&format!("events/{file}{suffix}")));
        let scale = scale.map(|text| {
            let scale = text.parse().ok().filter(|scale: &f64| scale.is_finite());
            scale.ok_or_else(|| self.malformed(&format!("events/{file}.scale")))
        });
        Ok(Some(Alias {
            terms: read_value(self.directory.join("events").join(file))?,
            scale: scale.transpose()?,
            unit: unit.unwrap_or_default(),
            per_package: per_package.is_some_and(|flag| flag != "0"),
            is_level: level.is_some_and(|flag| flag != "0"),
        }))
    }

    /// The text of one of the PMU's files, if it has that file.
    pub fn read(&self, file: &str) -> Option<String> {
        read_value(self.directory.join(file)).ok()
    }

    fn events(&self) -> &BTreeMap<String, String> {
        self.events.get_or_init(|| {
            let files = file_names(self.directory.join("events")).into_iter();
            files
                .filter(|file| !ATTRIBUTES.iter().any(|suffix| file.ends_with(suffix)))
                .map(|file| (file.to_ascii_lowercase(), file))
                .collect()
        })
    }

    fn malformed(&self, file: &str) -> Error {
        let path = self.directory.join(file);
        let message = format!("cannot understand the contents of {}", path.display());
        Error::new(ErrorKind::Unsupported, message)
    }
}
