//! Which containers are wanted, and which group each cgroup is counted in.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use glob::{MatchOptions, Pattern};

use super::process_key::{ProcessId, ProcessKey};
use crate::model::error::{Error, ErrorKind, Result};
use crate::model::name::Name;
use crate::model::process::Process;
use crate::workloads::{Identity, Kind};

/// What one group stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum By {
    /// A container, with its restarts and the cgroups below it.
    #[default]
    Container,
    /// What an operator would name: a Deployment, a Compose service, a machine, a job, or a unit.
    Workload,
    /// A Kubernetes pod.
    Pod,
    /// A Kubernetes namespace.
    Namespace,
    /// The containers of one image.
    Image,
    /// A systemd unit, or a container that is not in a service.
    Unit,
    /// One cgroup, without its descendants.
    Cgroup,
    /// The processes of one container that have the same name.
    Command,
    /// One process in one container.
    Process,
}

/// Identifies a group of cgroups. It is displayed as its [`label`](Self::label).
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum GroupKey {
    /// A container, a pod or whatever else [`By`] chose.
    Named(Name),
    /// Some of the processes of a container, under [`By::Process`] and [`By::Command`].
    Process(Arc<ProcessKey>),
    /// Containers that were not selected, and groups for which a table had no room.
    Other,
    /// Work outside every container.
    Host,
    /// The CPUs' idle tasks.
    Idle,
}

impl GroupKey {
    /// Its name, or `(other)`, `(host)` or `(idle)`.
    pub fn label(&self) -> Name {
        match self {
            Self::Named(name) => name.clone(),
            Self::Process(process) => join(&process.container, &process.short_label()),
            Self::Other => "(other)".into(),
            Self::Host => "(host)".into(),
            Self::Idle => "(idle)".into(),
        }
    }

    /// Where a cgroup goes that has no group of its own.
    pub fn unselected(identity: &Identity) -> Self {
        match identity.is_host() {
            true => Self::Host,
            false => Self::Other,
        }
    }
}

impl fmt::Display for GroupKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.label().fmt(f)
    }
}

impl By {
    /// Every way to group.
    pub const ALL: &[Self] = &[
        Self::Container,
        Self::Workload,
        Self::Pod,
        Self::Namespace,
        Self::Image,
        Self::Unit,
        Self::Cgroup,
        Self::Command,
        Self::Process,
    ];

    /// Its name in lower case.
    pub fn name(self) -> &'static str {
        match self {
            Self::Container => "container",
            Self::Workload => "workload",
            Self::Pod => "pod",
            Self::Namespace => "namespace",
            Self::Image => "image",
            Self::Unit => "unit",
            Self::Cgroup => "cgroup",
            Self::Command => "command",
            Self::Process => "process",
        }
    }

    /// True if frames must have [rows for processes](crate::MonitorBuilder::per_process).
    pub fn needs_processes(self) -> bool {
        matches!(self, Self::Command | Self::Process)
    }

    /// The group of a process's row.
    pub fn key_of_process(self, process: &Process, identity: &Identity) -> GroupKey {
        match self.needs_processes() {
            true => self.part_of_container(&process.cgroup, identity, Some(process)),
            false => self.key(&process.cgroup, identity),
        }
    }

    /// Without a process, the part is the rest of the container.
    fn part_of_container(
        self,
        cgroup: &Name,
        identity: &Identity,
        process: Option<&Process>,
    ) -> GroupKey {
        let whole = Self::naming(identity).key(cgroup, identity);
        GroupKey::Process(Arc::new(ProcessKey {
            container: whole.label(),
            command: process.map(|process| process.command.clone()),
            id: process.filter(|_| self == Self::Process).map(ProcessId::of),
        }))
    }

    /// The grouping that says most about a cgroup: by container, or outside those by unit.
    pub fn naming(identity: &Identity) -> Self {
        match identity.is_host() {
            true => Self::Unit,
            false => Self::Container,
        }
    }

    /// The group of a cgroup. It leaves ids out wherever there is a name, so that restarts add up.
    pub fn key(self, cgroup: &Name, identity: &Identity) -> GroupKey {
        let or = |name: &Name, missing: &str| known(name).unwrap_or_else(|| missing.into());
        let own = match self {
            Self::Cgroup => Some(cgroup.clone()),
            Self::Unit => known(&identity.unit),
            Self::Workload => known(&identity.workload).or_else(|| pod(identity)),
            _ => None,
        };
        GroupKey::Named(match (self, own) {
            (_, Some(own)) => own,
            (Self::Command | Self::Process, _) => {
                return self.part_of_container(cgroup, identity, None);
            }
            _ if identity.is_host() => return GroupKey::Host,
            (Self::Container | Self::Workload | Self::Unit | Self::Cgroup, _) => {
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

/// Which containers are selected, and how they are grouped.
#[derive(Debug, Default)]
pub struct Query {
    /// What the selected containers are grouped by.
    pub by: By,
    filters: Vec<Filter>,
}

impl Query {
    /// Selects everything.
    pub fn new(by: By) -> Self {
        Self {
            by,
            filters: Vec::new(),
        }
    }

    /// Selects only what matches one of the patterns in `lists` in this field, and all earlier calls.
    pub fn restrict(&mut self, field: Field, lists: &[String]) -> Result<()> {
        self.filters.push(Filter::parse(field, lists)?);
        Ok(())
    }

    /// True if each filter has a pattern that matches; without filters, always.
    pub fn selects(&self, identity: &Identity) -> bool {
        // Every filter must see the identity, to note which of its patterns have matched.
        let refusals = self.filters.iter().filter(|f| !f.accepts(identity));
        refusals.count() == 0
    }

    /// The group that `cgroup` is counted in.
    pub fn key(&self, cgroup: &Name, identity: &Identity) -> GroupKey {
        match self.selects(identity) {
            true => self.by.key(cgroup, identity),
            false => GroupKey::unselected(identity),
        }
    }

    /// The patterns that have matched nothing so far.
    pub fn unmatched(&self) -> impl Iterator<Item = (Field, &str)> {
        self.filters.iter().flat_map(|filter| {
            let patterns = filter.patterns.iter();
            let unmatched = patterns.filter(|(_, matched)| !matched.load(Ordering::Relaxed));
            unmatched.map(|(pattern, _)| (filter.field, pattern.as_str()))
        })
    }
}

/// The part of an identity that a pattern is matched against.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    /// The Kubernetes namespace.
    Namespace,
    /// The name of the pod.
    Pod,
    /// The name or id of the container.
    Container,
}

impl Field {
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
        // Proxmox's guests and Slurm's jobs are known by their numbers.
        let is_numbered = matches!(
            identity.kind,
            Kind::Machine | Kind::VirtualMachine | Kind::Job
        );
        if self == Self::Container && is_numbered {
            names.push(identity.id.clone());
        }
        names.retain(|name| !name.as_bytes().is_empty());
        names
    }
}

/// The patterns for one field, each with whether it has ever matched.
#[derive(Debug)]
struct Filter {
    field: Field,
    patterns: Vec<(Pattern, AtomicBool)>,
}

impl Filter {
    /// `docker ps` shows 12 digits of an id and `crictl ps` 13.
    const MIN_ID_DIGITS: usize = 12;

    /// No name holds a comma or white space, so both separate patterns.
    fn parse(field: Field, lists: &[String]) -> Result<Self> {
        let refuse = |text: &str, fault: &str| {
            let message = format!("'{}' {fault}", Name::from(text));
            Error::new(ErrorKind::InvalidInput, message)
        };
        let mut patterns = Vec::new();
        for list in lists {
            let before = patterns.len();
            let items = list.split(|c: char| c == ',' || c.is_whitespace());
            for item in items.filter(|item| !item.is_empty()) {
                let pattern = Pattern::new(item)
                    .map_err(|cause| refuse(item, &format!("is not a pattern: {cause}")))?;
                patterns.push((pattern, AtomicBool::new(false)));
            }
            if patterns.len() == before {
                return Err(refuse(list, "is empty; give it a name"));
            }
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
