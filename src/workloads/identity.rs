//! Whom a cgroup belongs to, from its path and the names found so far. Pure.

use super::path::{self, Marker};
use super::sources::Names;
use crate::model::name::Name;

/// Whom a cgroup belongs to. What is unknown, or does not apply, is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(default)]
pub struct Identity {
    /// The container's cgroup for everything at or below one; otherwise the cgroup itself.
    pub cgroup: Name,
    /// The container's id.
    pub id: Name,
    /// The name that Docker, Podman or nerdctl gave the container, or else its id.
    pub name: Name,
    pub image: Name,
    pub pod: Name,
    pub pod_uid: Name,
    pub namespace: Name,
    /// The container's name within its pod (`POD` for the pause container), or else the name
    /// that its runtime gave it, or else its short id. Never empty in a container.
    pub container: Name,
    pub unit: Name,
    /// False for the first seconds in which a name is missing and may yet appear.
    pub settled: bool,
}

/// The state of one marker's look-up.
#[derive(Clone, Copy)]
pub(super) struct Finding<'a> {
    pub names: Option<&'a Names>,
    pub settled: bool,
}

impl Identity {
    pub fn is_container(&self) -> bool {
        !self.id.as_bytes().is_empty()
    }

    /// False for a container that is known by nothing but its id, not even by its pod.
    pub fn is_named(&self) -> bool {
        let id = self.id.text();
        let is_shortened =
            |short: &str| short != id && short.as_bytes() == self.container.as_bytes();
        !is_shortened(path::short_id(&id)) || !self.pod.as_bytes().is_empty()
    }

    /// True outside every container and pod.
    pub fn is_host(&self) -> bool {
        !self.is_container() && self.pod_uid.as_bytes().is_empty()
    }

    pub(super) fn of<'a>(cgroup: &Name, find: impl Fn(&Marker) -> Finding<'a>) -> Self {
        let markers = path::markers(cgroup);
        let found: Vec<_> = markers.iter().map(find).collect();
        // The deepest marker with a name decides. Without one, the outermost does.
        let anchor = found.iter().rposition(|finding| finding.names.is_some());
        let anchor = anchor.unwrap_or(0);
        let container = (anchor..markers.len()).find_map(|at| match &markers[at] {
            Marker::Task { .. } if found[at].names.is_none() => None,
            Marker::Container { cgroup, id } | Marker::Task { cgroup, id } => {
                Some((at, cgroup, id))
            }
            Marker::Pod { .. } => None,
        });

        let owner = container.map_or(cgroup, |(_, cgroup, _)| cgroup);
        let mut identity = Self {
            cgroup: owner.clone(),
            unit: path::unit(owner),
            settled: found[anchor..].iter().all(|finding| finding.settled),
            ..Self::default()
        };
        let outside = container.map_or(markers.len(), |(at, ..)| at);
        if let Some(at) = outside.checked_sub(1)
            && let Marker::Pod { uid } = &markers[at]
        {
            identity.pod_uid = uid.as_str().into();
            identity.learn_pod(found[at].names);
        }
        if let Some((at, _, id)) = container {
            identity.learn_pod(found[at].names);
            identity.learn_container(id, found[at].names);
        }
        identity
    }

    fn learn_pod(&mut self, names: Option<&Names>) {
        if let Some((namespace, pod)) = names.and_then(|names| names.pod.clone()) {
            (self.namespace, self.pod) = (namespace, pod);
        }
    }

    fn learn_container(&mut self, id: &str, names: Option<&Names>) {
        let names = names.cloned().unwrap_or_default();
        self.id = id.into();
        self.image = names.image.unwrap_or_default();
        self.container = (names.container.or_else(|| names.name.clone()))
            .unwrap_or_else(|| path::short_id(id).into());
        self.name = names.name.unwrap_or_else(|| self.id.clone());
    }
}
