//! The files in which runtimes and the kubelet keep names.

mod bundle;
mod cache;
mod docker;
mod kubelet;
mod podman;

use std::io;
use std::path::Path;

use self::cache::Cache;
use super::path::{self, Marker};
use super::root::Root;
use crate::model::error::Result;
use crate::model::name::Name;

/// Longer names are cut. Kubernetes allows 253 bytes, and an image with its digest about 330.
pub(super) const MAX_NAME_BYTES: usize = 512;

/// The most that are kept of one Podman store, which a user may have filled with tiny entries.
pub(super) const MAX_STORED_CONTAINERS: usize = 20_000;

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
    /// Where a kubelet inside this container has its logs.
    pub inner_logs: Option<kubelet::LogDirectory>,
}

#[derive(Debug)]
pub(super) struct Sources {
    root: Root,
    logs: Cache<Option<kubelet::LogDirectory>, kubelet::Logs>,
    podman: Cache<String, podman::Containers>,
}

impl Sources {
    pub fn new(root: Root) -> Self {
        Self {
            root,
            logs: Cache::default(),
            podman: Cache::default(),
        }
    }

    /// Starts a round of look-ups, within which each listing is read at most once.
    pub fn start_round(&mut self) {
        self.logs.expire();
        self.podman.expire();
    }

    /// `outer` is the container around the marker, if there is one.
    pub fn find(&mut self, marker: &Marker, outer: Option<&Names>) -> Option<Names> {
        match marker {
            Marker::Pod { uid } => self.find_in_logs(outer, |logs| logs.pod(uid)),
            Marker::Task { cgroup, .. } => bundle::task(&self.root, &cgroup.text()),
            // The runtimes come first: only they know the image.
            Marker::Container { cgroup, id } => bundle::find(&self.root, id)
                .or_else(|| self.find_in_engines(cgroup, id))
                .or_else(|| self.find_in_logs(outer, |logs| logs.container(id))),
        }
    }

    fn find_in_engines(&mut self, cgroup: &Name, id: &str) -> Option<Names> {
        let root = &self.root;
        let home = path::user(cgroup).and_then(|user| home(root, user));
        docker::find(root, home.as_deref(), id).or_else(|| {
            podman::stores(home.as_deref()).find_map(|store| {
                let read = |store: &String| podman::Containers::read(root, store);
                self.podman.get(store, read).get(id)
            })
        })
    }

    fn find_in_logs(
        &mut self,
        outer: Option<&Names>,
        find: impl Fn(&kubelet::Logs) -> Option<Names>,
    ) -> Option<Names> {
        let inner = outer.and_then(|outer| outer.inner_logs.clone());
        inner.map(Some).into_iter().chain([None]).find_map(|place| {
            let read = |place: &Option<_>| kubelet::Logs::read(&self.root, place.as_ref());
            find(self.logs.get(place, read))
        })
    }
}

/// Each place in which names are looked for, what keeps them there, and whether it can be read.
pub fn survey(host_root: &Path) -> Result<Vec<(&'static str, String, io::Result<()>)>> {
    let root = Root::new(host_root)?;
    let places = [
        ("kubelet", format!("{}/containers", kubelet::HOST_LOGS)),
        ("kubelet", format!("{}/pods", kubelet::HOST_LOGS)),
        ("containerd", bundle::CONTAINERD[0].into()),
        ("k3s", bundle::CONTAINERD[1].into()),
        ("CRI-O", bundle::CRI_O.into()),
        ("Docker", format!("{}/containers", docker::data_root(&root))),
        (
            "Podman",
            format!("{}/overlay-containers", podman::SYSTEM_STORE),
        ),
    ];
    let probe = |(keeper, path): (_, String)| {
        let outcome = root.list(&path).map(drop);
        (keeper, path, outcome)
    };
    Ok(places.into_iter().map(probe).collect())
}

/// A name from a file: nothing if it is empty, and cut if it is too long. No runtime allows a
/// leading `(`, with which it could pass for a row such as `(idle)`.
fn name(text: impl AsRef<str>) -> Option<Name> {
    let text = text.as_ref();
    let text = &text[..text.floor_char_boundary(MAX_NAME_BYTES)];
    match text.strip_prefix('(') {
        Some(rest) => name(format!(r"\x28{rest}")),
        None => (!text.is_empty()).then(|| text.into()),
    }
}

/// A user's home by the host's own list, which the C library would not consult.
fn home(root: &Root, user: u32) -> Option<String> {
    let passwd = root.read("etc/passwd").ok()?;
    String::from_utf8_lossy(&passwd).lines().find_map(|line| {
        let mut fields = line.split(':');
        let (uid, home) = (fields.nth(2)?, fields.nth(2)?);
        (uid.parse() == Ok(user)).then(|| home.to_owned())
    })
}
