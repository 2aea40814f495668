//! The names that a source gives, and the limits on them.

use crate::model::name::Name;

/// Longer names are cut. Kubernetes allows 253 bytes, and an image with its digest about 330.
pub(super) const MAX_NAME_BYTES: usize = 512;

/// The most that are kept of one Podman store, which a user may have filled with tiny entries.
pub(super) const MAX_STORED_CONTAINERS: usize = 20_000;

/// What a pod's pause container is called, and the sandbox in which gVisor or Kata runs the pod.
pub(super) const SANDBOX: &str = "POD";

/// What one source says about a container or pod.
#[derive(Clone, Debug, Default)]
pub(super) struct Names {
    /// The runtime's own name for it.
    pub name: Option<Name>,
    pub image: Option<Name>,
    /// The namespace and the pod.
    pub pod: Option<(Name, Name)>,
    /// Its name within the pod.
    pub container: Option<Name>,
    /// The service of which it is a replica, outside Kubernetes.
    pub workload: Option<Name>,
    /// Where a kubelet inside this container has its logs.
    pub inner_logs: Option<LogDirectory>,
}

/// The `/var/log` of a node that is itself a container.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct LogDirectory {
    /// The container controls everything below this directory.
    pub volume: String,
    pub path: &'static str,
}

/// A name from a file: nothing if it is empty, and cut if it is too long. No runtime allows a
/// leading `(`, with which it could pass for a row such as `(idle)`.
pub(super) fn name(text: impl AsRef<str>) -> Option<Name> {
    let text = text.as_ref();
    let text = &text[..text.floor_char_boundary(MAX_NAME_BYTES)];
    match text.strip_prefix('(') {
        Some(rest) => name(format!(r"\x28{rest}")),
        None => (!text.is_empty()).then(|| text.into()),
    }
}
