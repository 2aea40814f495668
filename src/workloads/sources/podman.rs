//! Podman's lists of containers.

use std::collections::HashMap;

use serde::Deserialize;

use crate::workloads::names::{MAX_STORED_CONTAINERS, Names, name};
use crate::workloads::root::Root;

pub(super) const DRIVERS: [&str; 4] = ["overlay", "btrfs", "vfs", "zfs"];
/// Containers started with `--rm` are only in the second.
const LISTS: [&str; 2] = ["containers.json", "volatile-containers.json"];

#[derive(Deserialize)]
struct StoredContainer {
    id: Box<str>,
    names: Option<Vec<Box<str>>>,
    /// JSON inside a string.
    metadata: Option<Box<str>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Metadata {
    image_name: String,
    /// Set by CRI-O, which shares this store; the kubelet has the better names for its containers.
    pod_name: String,
}

/// The containers of one store, by id.
#[derive(Debug)]
pub(super) struct Containers(HashMap<Box<str>, Names>);

impl Containers {
    pub fn read(root: &Root, store: &str) -> Self {
        let lists = DRIVERS
            .iter()
            .flat_map(|driver| LISTS.map(|list| format!("{store}/{driver}-containers/{list}")));
        let entries = lists.filter_map(|list| root.json::<Vec<StoredContainer>>(&list));
        let entries = entries.flatten().take(MAX_STORED_CONTAINERS);
        Self(entries.filter_map(StoredContainer::into_names).collect())
    }

    pub fn get(&self, id: &str) -> Option<Names> {
        self.0.get(id).cloned()
    }
}

impl StoredContainer {
    fn into_names(self) -> Option<(Box<str>, Names)> {
        let metadata = self.metadata.unwrap_or_default();
        let metadata: Metadata = serde_json::from_str(&metadata).unwrap_or_default();
        let names = Names {
            name: Some(name(self.names?.first()?)?),
            image: name(metadata.image_name),
            ..Names::default()
        };
        metadata.pod_name.is_empty().then_some((self.id, names))
    }
}
