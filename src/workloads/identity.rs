//! Works out whom a cgroup belongs to, from its path and the names found so far. Pure.

use super::controller;
use super::layout::short_id;
use super::names::Names;
use super::path::{self, Marker};
use crate::model::identity::{Identity, Kind};
use crate::model::name::Name;

/// The state of one marker's look-up.
#[derive(Clone, Copy)]
pub(super) struct Finding<'a> {
    pub names: Option<&'a Names>,
    pub settled: bool,
}

impl Identity {
    /// False for a container that is known by nothing but its id, not even by its pod.
    pub fn is_named(&self) -> bool {
        let id = self.id.text();
        let is_shortened =
            |short: &str| short != id && short.as_bytes() == self.container.as_bytes();
        !is_shortened(short_id(&id)) || !self.pod.as_bytes().is_empty()
    }

    /// What the path of a cgroup tells by itself: ids and units, but no names from a runtime.
    pub fn of_path(cgroup: &Name) -> Self {
        Self::of(cgroup, |_| Finding {
            names: None,
            settled: true,
        })
    }

    pub(super) fn of<'a>(cgroup: &Name, find: impl Fn(&Marker) -> Finding<'a>) -> Self {
        let markers = path::markers(cgroup);
        let found: Vec<_> = markers.iter().map(find).collect();
        // The deepest marker with a name decides. Without one, the outermost does.
        let has_name =
            |&at: &usize| found[at].names.is_some() || matches!(markers[at], Marker::Named { .. });
        let anchor = (0..markers.len()).rfind(has_name).unwrap_or(0);
        let container = (anchor..markers.len()).find(|&at| match &markers[at] {
            Marker::Pod { .. } => false,
            Marker::Task { .. } => found[at].names.is_some(),
            Marker::Container { .. } | Marker::Named { .. } => true,
        });

        let mut identity = Self {
            cgroup: cgroup.clone(),
            settled: found[anchor..].iter().all(|finding| finding.settled),
            ..Self::default()
        };
        let mut machine = None;
        let end = container.map_or(markers.len(), |at| at + 1);
        for (marker, finding) in markers[..end].iter().zip(&found) {
            identity.learn_named(marker, finding.names);
            machine = marker.cgroup().filter(|_| marker.is_machine()).or(machine);
        }
        if let Some(at) = container.unwrap_or(markers.len()).checked_sub(1)
            && let Marker::Pod { uid } = &markers[at]
        {
            identity.kind = Kind::Pod;
            identity.pod_uid = uid.as_str().into();
            identity.learn_pod(found[at].names);
        }
        if let Some(at) = container
            && let Marker::Container { cgroup, id } | Marker::Task { cgroup, id } = &markers[at]
        {
            identity.learn_pod(found[at].names);
            identity.learn_container(cgroup, id, found[at].names);
        }
        identity.learn_unit(cgroup, machine);
        identity.learn_workload();
        identity
    }

    /// Takes the names of a machine or job, after those of the machine around it.
    fn learn_named(&mut self, marker: &Marker, names: Option<&Names>) {
        let Marker::Named { cgroup, id, layout } = marker else {
            return;
        };
        let configured = names.and_then(|names| Some(names.name.as_ref()?.text()));
        let titles = layout.titles(id, configured.as_deref());
        self.kind = layout.family.kind;
        self.cgroup = cgroup.clone();
        self.id = id.as_str().into();
        self.name = titles.name.as_str().into();
        self.container = within(&self.machine, &titles.container);
        self.workload = within(&self.machine, &titles.workload);
        if self.kind != Kind::Job {
            self.machine = self.container.clone();
        }
    }

    fn learn_pod(&mut self, names: Option<&Names>) {
        if let Some((namespace, pod)) = names.and_then(|names| names.pod.clone()) {
            (self.namespace, self.pod) = (namespace, pod);
        }
    }

    fn learn_container(&mut self, cgroup: &Name, id: &str, names: Option<&Names>) {
        let names = names.cloned().unwrap_or_default();
        self.kind = Kind::Container;
        self.cgroup = cgroup.clone();
        self.id = id.into();
        self.image = names.image.unwrap_or_default();
        self.container =
            (names.container.or_else(|| names.name.clone())).unwrap_or_else(|| short_id(id).into());
        self.name = names.name.unwrap_or_else(|| self.id.clone());
        self.workload = names.workload.unwrap_or_else(|| self.container.clone());
    }

    fn learn_unit(&mut self, cgroup: &Name, machine: Option<&Name>) {
        let unit = match self.kind {
            Kind::Host | Kind::Pod | Kind::Machine => path::unit(cgroup, machine),
            // Its own scope is named after its id, which tells less than its name.
            Kind::Container => {
                path::unit(&self.cgroup, machine).filter(|unit| !unit.ends_with(".scope"))
            }
            Kind::VirtualMachine | Kind::Job => None,
        };
        self.unit = (unit.map(|unit| within(&self.machine, &unit))).unwrap_or_default();
    }

    fn learn_workload(&mut self) {
        let (pod, uid) = (self.pod.text(), self.pod_uid.text());
        if !pod.is_empty() {
            // A static pod has no controller, and its name ends in that of its node.
            let is_static = !uid.is_empty() && !uid.contains('-');
            let owner = if is_static {
                &pod
            } else {
                controller::of(&pod)
            };
            self.workload = within(&self.namespace, owner);
        } else if !uid.is_empty() {
            self.workload = Name::default();
        } else if self.kind == Kind::Host {
            self.workload = self.unit.clone();
        }
    }
}

/// `OUTER/NAME`, or the name alone where there is nothing around it.
fn within(outer: &Name, name: &str) -> Name {
    match outer.as_bytes() {
        [] => name.into(),
        outer => [outer, name.as_bytes()].join(&b'/')[..].into(),
    }
}
