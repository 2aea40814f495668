//! The annotations in the OCI bundles of containerd and CRI-O.

use serde::Deserialize;

use super::podman::DRIVERS;
use crate::model::name::Name;
use crate::workloads::layout::nomad_workload;
use crate::workloads::names::{Names, SANDBOX, name};
use crate::workloads::root::Root;

/// In containerd's state. Below it: `NAMESPACE/ID/config.json`.
pub(super) const TASKS: &str = "io.containerd.runtime.v2.task";

#[derive(Deserialize)]
pub(super) struct Bundle {
    #[serde(default)]
    annotations: Labels,
    #[serde(default)]
    mounts: Vec<Mount>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Mount {
    source: String,
}

/// The naming keys among a bundle's annotations or a Docker container's labels.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Labels {
    #[serde(rename = "io.kubernetes.cri.sandbox-namespace")]
    containerd_namespace: String,
    #[serde(rename = "io.kubernetes.cri.sandbox-name")]
    containerd_pod: String,
    #[serde(rename = "io.kubernetes.cri.container-name")]
    containerd_container: String,
    #[serde(rename = "io.kubernetes.cri.container-type")]
    containerd_type: String,
    #[serde(rename = "io.kubernetes.cri.image-name")]
    containerd_image: String,
    #[serde(rename = "io.kubernetes.pod.namespace")]
    namespace: String,
    #[serde(rename = "io.kubernetes.pod.name")]
    pod: String,
    #[serde(rename = "io.kubernetes.container.name")]
    container: String,
    #[serde(rename = "io.kubernetes.cri-o.ImageName")]
    cri_o_image: String,
    #[serde(rename = "nerdctl/name")]
    nerdctl_name: String,
    #[serde(rename = "com.docker.compose.project")]
    compose_project: String,
    #[serde(rename = "com.docker.compose.service")]
    compose_service: String,
    #[serde(rename = "com.docker.swarm.service.name")]
    swarm_service: String,
    #[serde(rename = "com.amazonaws.ecs.task-definition-family")]
    ecs_family: String,
    #[serde(rename = "com.hashicorp.nomad.alloc_id")]
    nomad_allocation: String,
}

impl Labels {
    /// The service of which the container called `container` is a replica.
    pub fn workload(&self, container: &str) -> Option<Name> {
        let compose = name(&self.compose_project).zip(name(&self.compose_service));
        // Nomad calls a container `TASK-ALLOCATION`.
        let nomad = name(&self.nomad_allocation)
            .and_then(|allocation| container.strip_suffix(&format!("-{allocation}")));
        // An image keeps the labels of the Compose service that built it, so those come last.
        (name(&self.swarm_service).or_else(|| name(&self.ecs_family)))
            .or_else(|| name(nomad_workload(nomad?)))
            .or_else(|| compose.and_then(|(project, service)| name(format!("{project}/{service}"))))
    }
}

impl From<Labels> for Names {
    fn from(labels: Labels) -> Self {
        let workload = labels.workload(&labels.nerdctl_name);
        let namespace = name(labels.containerd_namespace).or_else(|| name(labels.namespace));
        let pod = name(labels.containerd_pod).or_else(|| name(labels.pod));
        // CRI-O and Docker call the pause container so themselves.
        let container = if labels.containerd_type == "sandbox" {
            name(SANDBOX)
        } else {
            name(labels.containerd_container).or_else(|| name(labels.container))
        };
        Self {
            name: name(labels.nerdctl_name),
            image: name(labels.containerd_image).or_else(|| name(labels.cri_o_image)),
            pod: namespace.zip(pod),
            container,
            workload,
            inner_logs: None,
        }
    }
}

impl Bundle {
    /// Nothing unless it names the container. Docker's and Podman's bundles do not.
    pub fn into_names(self) -> Option<Names> {
        let names = Names::from(self.annotations);
        (names.container.is_some() || names.name.is_some()).then_some(names)
    }

    /// Docker mounts files from its store into each container. That shows where the store is,
    /// also when only dockerd's command line says so.
    pub fn docker_store(&self, id: &str) -> Option<&str> {
        let directory = format!("/containers/{id}/");
        let mut sources = self.mounts.iter().map(|mount| &mount.source);
        sources.find_map(|source| Some(source.split_once(&directory)?.0))
    }
}

/// The bundle of `id`, in any of containerd's namespaces.
pub(super) fn of_containerd(root: &Root, state: &str, id: &str) -> Option<Bundle> {
    let mut namespaces = root.list(&format!("{state}/{TASKS}")).ok()?;
    namespaces.find_map(|namespace| read_task(root, state, &format!("{namespace}/{id}")))
}

pub(super) fn of_cri_o(root: &Root, store: &str, id: &str) -> Option<Bundle> {
    let path = |driver| format!("{store}/{driver}-containers/{id}/userdata/config.json");
    DRIVERS.iter().find_map(|driver| root.json(&path(driver)))
}

/// The bundle of a container of `ctr`, whose cgroup is `NAMESPACE/ID`.
pub(super) fn task(root: &Root, state: &str, cgroup: &str) -> Option<Names> {
    Some(read_task(root, state, cgroup)?.annotations.into())
}

fn read_task(root: &Root, state: &str, task: &str) -> Option<Bundle> {
    root.json(&format!("{state}/{TASKS}/{task}/config.json"))
}
