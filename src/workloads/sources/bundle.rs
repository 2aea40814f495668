//! The annotations in the OCI bundles of containerd and CRI-O.

use serde::Deserialize;

use super::{Names, name};
use crate::workloads::root::Root;

/// Below each: `NAMESPACE/ID/config.json`. The second is that of k3s and RKE2.
pub(super) const CONTAINERD: [&str; 2] = [
    "run/containerd/io.containerd.runtime.v2.task",
    "run/k3s/containerd/io.containerd.runtime.v2.task",
];
/// Below it: `ID/userdata/config.json`.
pub(super) const CRI_O: &str = "run/containers/storage/overlay-containers";

#[derive(Deserialize)]
struct Bundle {
    #[serde(default)]
    annotations: Labels,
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
}

impl From<Labels> for Names {
    fn from(labels: Labels) -> Self {
        let namespace = name(labels.containerd_namespace).or_else(|| name(labels.namespace));
        let pod = name(labels.containerd_pod).or_else(|| name(labels.pod));
        // CRI-O and Docker call the pause container so themselves.
        let container = if labels.containerd_type == "sandbox" {
            name("POD")
        } else {
            name(labels.containerd_container).or_else(|| name(labels.container))
        };
        Self {
            name: name(labels.nerdctl_name),
            image: name(labels.containerd_image).or_else(|| name(labels.cri_o_image)),
            pod: namespace.zip(pod),
            container,
            inner_logs: None,
        }
    }
}

/// The bundle of `id`, if it names the container. Docker's and Podman's bundles do not.
pub(super) fn find(root: &Root, id: &str) -> Option<Names> {
    let containerd = CONTAINERD.into_iter().flat_map(|tasks| {
        let namespaces = root.list(tasks).into_iter().flatten();
        namespaces.map(move |namespace| format!("{tasks}/{namespace}/{id}/config.json"))
    });
    containerd
        .chain([format!("{CRI_O}/{id}/userdata/config.json")])
        .filter_map(|path| read(root, &path))
        .find(|names| names.container.is_some() || names.name.is_some())
}

/// The bundle of a container of `ctr`, whose cgroup is `NAMESPACE/ID`.
pub(super) fn task(root: &Root, cgroup: &str) -> Option<Names> {
    (CONTAINERD.iter()).find_map(|tasks| read(root, &format!("{tasks}/{cgroup}/config.json")))
}

fn read(root: &Root, path: &str) -> Option<Names> {
    Some(root.json::<Bundle>(path)?.annotations.into())
}
