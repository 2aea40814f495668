//! Whom a cgroup belongs to.

use super::name::Name;

/// The sort of thing that a cgroup belongs to.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize,
)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Kind {
    /// The host itself, or one of its units.
    #[default]
    Host,
    /// A pod, outside its containers.
    Pod,
    /// A container of Kubernetes, Docker, Podman or containerd.
    Container,
    /// A system container, as of LXC or systemd-nspawn, which has units of its own.
    Machine,
    /// A virtual machine.
    VirtualMachine,
    /// A job of Slurm, a task of Nomad, or a step of BuildKit.
    Job,
}

/// Whom a cgroup belongs to. Machines and jobs count as containers. What is unknown, or does not
/// apply, is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(default)]
pub struct Identity {
    /// The sort of thing that it belongs to.
    pub kind: Kind,
    /// The container's cgroup for everything at or below one; otherwise the cgroup itself.
    pub cgroup: Name,
    /// The container's id.
    pub id: Name,
    /// The name that its runtime gave the container, or else its id.
    pub name: Name,
    /// The image that the container was made from.
    pub image: Name,
    /// The name of its pod.
    pub pod: Name,
    /// The id of its pod, which is known even if the pod's name is not.
    pub pod_uid: Name,
    /// The Kubernetes namespace of its pod.
    pub namespace: Name,
    /// The container's name within its pod (`POD` for the pause container), or else the name
    /// that its runtime gave it, or else its short id. That of a machine or job begins with its
    /// sort, as in `lxc/web` or `slurm/4711`. Never empty in a container.
    pub container: Name,
    /// The system container or virtual machine that it is or lies in, such as `lxc/web`.
    pub machine: Name,
    /// Its systemd unit, after the machine or user that runs it: `lxc/web/nginx.service`.
    pub unit: Name,
    /// What an operator would call it and its replicas: `NAMESPACE/CONTROLLER` for a pod,
    /// `PROJECT/SERVICE` under Compose, or else the container, or else the unit.
    pub workload: Name,
    /// False for the first seconds in which a name is missing and may yet appear.
    pub settled: bool,
}

impl Identity {
    /// True at or below a container, machine or job.
    pub fn is_container(&self) -> bool {
        !self.id.as_bytes().is_empty()
    }

    /// True outside every container and pod.
    pub fn is_host(&self) -> bool {
        !self.is_container() && self.pod_uid.as_bytes().is_empty()
    }
}
