//! Docker's file for each container.

use serde::Deserialize;

use super::bundle::Labels;
use crate::workloads::names::{LogDirectory, Names, name};
use crate::workloads::root::Root;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Container {
    name: String,
    config: Option<Config>,
    mount_points: Option<Mounts>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Config {
    image: String,
    labels: Option<Labels>,
}

/// The nodes of kind and minikube keep `/var` in a volume, and those of k3d `/var/log`.
#[derive(Default, Deserialize)]
struct Mounts {
    #[serde(rename = "/var")]
    var: Option<Volume>,
    #[serde(rename = "/var/log")]
    var_log: Option<Volume>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Volume {
    /// Empty for a bind mount.
    name: String,
}

pub(super) fn read(root: &Root, store: &str, id: &str) -> Option<Names> {
    let container: Container = root.json(&format!("{store}/containers/{id}/config.v2.json"))?;
    let config = container.config.unwrap_or_default();
    let mounts = container.mount_points.unwrap_or_default();
    let logs_in = |volume: Option<Volume>, path| {
        let volume = format!("{store}/volumes/{}/_data", name(volume?.name)?);
        Some(LogDirectory { volume, path })
    };
    let labels = config.labels.unwrap_or_default();
    let own_name = container.name.trim_start_matches('/');
    Some(Names {
        name: name(own_name),
        image: name(config.image),
        workload: labels.workload(own_name),
        inner_logs: logs_in(mounts.var_log, ".").or_else(|| logs_in(mounts.var, "log")),
        ..labels.into()
    })
}
