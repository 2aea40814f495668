//! The sorts of workload.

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
