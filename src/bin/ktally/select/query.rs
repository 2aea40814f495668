//! Which containers are wanted, and which group each cgroup is counted in. Pure.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Context, Result, ensure};
use glob::{MatchOptions, Pattern};

use ktally::Name;
use ktally::workloads::Identity;

/// What one row stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum By {
    #[default]
    Container,
    Pod,
    Namespace,
    Image,
    Unit,
    Cgroup,
}

/// A group of cgroups. The variants are in the order of a table's rows.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Key {
    Named(Name),
    /// Containers that were not selected, and rows beyond `--top`.
    Other,
    /// Work outside every container.
    Host,
    Idle,
}

impl Key {
    pub fn label(&self) -> Name {
        match self {
            Self::Named(name) => name.clone(),
            Self::Other => "(other)".into(),
            Self::Host => "(host)".into(),
            Self::Idle => "(idle)".into(),
        }
    }
}

impl By {
    /// Leaves ids out wherever there is a name, so that restarts add up.
    pub fn key(self, cgroup: &Name, identity: &Identity) -> Key {
        let or = |name: &Name, missing: &str| known(name).unwrap_or_else(|| missing.into());
        // A container's own scope is named after its id, which tells less than its name.
        let unit = known(&identity.unit)
            .filter(|unit| !(identity.is_container() && unit.as_bytes().ends_with(b".scope")));
        Key::Named(match (self, unit) {
            (Self::Cgroup, _) => cgroup.clone(),
            (Self::Unit, Some(unit)) => unit,
            _ if identity.is_host() => return Key::Host,
            (Self::Container | Self::Unit, _) => {
                let container = or(&identity.container, "(pod)");
                pod(identity).map_or(container.clone(), |pod| join(&pod, &container))
            }
            (Self::Pod, _) => pod(identity).unwrap_or_else(|| "(no pod)".into()),
            (Self::Namespace, _) => or(&identity.namespace, "(no namespace)"),
            (Self::Image, _) => or(&identity.image, "(no image)"),
        })
    }
}

fn known(name: &Name) -> Option<Name> {
    (!name.as_bytes().is_empty()).then(|| name.clone())
}

fn join(outer: &Name, inner: &Name) -> Name {
    [outer.as_bytes(), inner.as_bytes()].join(&b'/')[..].into()
}

/// `NAMESPACE/POD`, or the start of the uid while the name is unknown.
fn pod(identity: &Identity) -> Option<Name> {
    match known(&identity.pod) {
        Some(pod) => Some(join(&identity.namespace, &pod)),
        None => known(&identity.pod_uid).map(|uid| format!("pod-{uid:.8}").as_str().into()),
    }
}

#[derive(Debug)]
pub(crate) struct Query {
    pub by: By,
    filters: Vec<Filter>,
}

impl Query {
    pub(super) fn new(by: By, filters: Vec<Filter>) -> Self {
        Self { by, filters }
    }

    /// True if each flag has a pattern that matches; without flags, always.
    pub fn selects(&self, identity: &Identity) -> bool {
        // Every filter must see the identity, to note which of its patterns have matched.
        let refusals = self.filters.iter().filter(|f| !f.accepts(identity));
        refusals.count() == 0
    }

    /// The group of `cgroup` in a table by `by`.
    pub fn key(&self, by: By, cgroup: &Name, identity: &Identity) -> Key {
        match (self.selects(identity), identity.is_host()) {
            (true, _) => by.key(cgroup, identity),
            (false, true) => Key::Host,
            (false, false) => Key::Other,
        }
    }

    pub fn label(&self, cgroup: &Name, identity: &Identity) -> Name {
        self.key(self.by, cgroup, identity).label()
    }

    pub(super) fn unmatched(&self) -> Vec<String> {
        let patterns = self.filters.iter().flat_map(|filter| {
            let patterns = filter.patterns.iter();
            let unmatched = patterns.filter(|(_, matched)| !matched.load(Ordering::Relaxed));
            unmatched.map(|(pattern, _)| filter.field.quote(pattern.as_str()))
        });
        patterns.collect()
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Field {
    Namespace,
    Pod,
    Container,
}

impl Field {
    fn quote(self, value: &str) -> String {
        let flag = match self {
            Self::Namespace => "namespace",
            Self::Pod => "pod",
            Self::Container => "container",
        };
        format!("--{flag} '{}'", Name::from(value))
    }

    /// Every spelling under which a user may know it, the label in the table included.
    fn spellings(self, identity: &Identity) -> Vec<Name> {
        let mut names = match self {
            Self::Namespace => vec![identity.namespace.clone()],
            Self::Pod => vec![identity.pod.clone(), pod(identity).unwrap_or_default()],
            Self::Container if !identity.is_container() => Vec::new(),
            Self::Container => vec![
                identity.container.clone(),
                identity.name.clone(),
                By::Container.key(&identity.cgroup, identity).label(),
            ],
        };
        names.retain(|name| !name.as_bytes().is_empty());
        names
    }
}

/// The patterns of one flag, each with whether it has ever matched.
#[derive(Debug)]
pub(super) struct Filter {
    field: Field,
    patterns: Vec<(Pattern, AtomicBool)>,
}

impl Filter {
    /// `docker ps` shows 12 digits of an id and `crictl ps` 13.
    const MIN_ID_DIGITS: usize = 12;

    /// No name holds a comma or white space, so both separate patterns.
    pub fn parse(field: Field, lists: &[String]) -> Result<Self> {
        let mut patterns = Vec::new();
        for list in lists {
            let before = patterns.len();
            let items = list.split(|c: char| c == ',' || c.is_whitespace());
            for item in items.filter(|item| !item.is_empty()) {
                let pattern = Pattern::new(item)
                    .with_context(|| format!("{} is not a pattern", field.quote(item)))?;
                patterns.push((pattern, AtomicBool::new(false)));
            }
            let flag = field.quote(list);
            ensure!(patterns.len() > before, "{flag} is empty; give it a name");
        }
        Ok(Self { field, patterns })
    }

    fn accepts(&self, identity: &Identity) -> bool {
        let options = MatchOptions {
            case_sensitive: false,
            ..MatchOptions::new()
        };
        let names = self.field.spellings(identity);
        let mut accepted = false;
        for (pattern, matched) in &self.patterns {
            let is_id = matches!(self.field, Field::Container)
                && pattern.as_str().len() >= Self::MIN_ID_DIGITS
                && (identity.id.as_bytes().get(..pattern.as_str().len()))
                    .is_some_and(|id| id.eq_ignore_ascii_case(pattern.as_str().as_bytes()));
            if is_id || (names.iter()).any(|name| pattern.matches_with(&name.text(), options)) {
                matched.store(true, Ordering::Relaxed);
                accepted = true;
            }
        }
        accepted
    }
}
