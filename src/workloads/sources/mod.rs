//! The files in which runtimes and the kubelet keep names.

mod bundle;
mod cache;
mod docker;
mod kubelet;
mod places;
mod podman;

use std::io;
use std::path::Path;

use self::cache::Cache;
use self::places::{Place, StateFormat};
use super::layout::Layout;
use super::names::{LogDirectory, Names, name};
use super::path::{self, Marker};
use super::root::Root;
use crate::model::error::Result;
use crate::model::name::Name;

#[derive(Debug)]
pub(super) struct Sources {
    root: Root,
    /// By the user whose slice holds the container.
    places: Cache<Option<u32>, Vec<Place>>,
    logs: Cache<Option<LogDirectory>, kubelet::Logs>,
    podman: Cache<String, podman::Containers>,
}

impl Sources {
    pub fn new(root: Root) -> Self {
        Self {
            root,
            places: Cache::default(),
            logs: Cache::default(),
            podman: Cache::default(),
        }
    }

    /// Starts a round of look-ups, within which each listing is read at most once.
    pub fn start_round(&mut self) {
        self.places.expire();
        self.logs.expire();
        self.podman.expire();
    }

    /// `outer` is the container around the marker, if there is one.
    pub fn find(&mut self, marker: &Marker, outer: Option<&Names>) -> Option<Names> {
        match marker {
            Marker::Pod { uid } => self.find_in_logs(outer, |logs| logs.pod(uid)),
            Marker::Task { cgroup, .. } => self.find_task(cgroup),
            // The runtimes come first: only they know the image.
            Marker::Container { cgroup, id } => (self.find_in_runtimes(cgroup, id))
                .or_else(|| self.find_in_logs(outer, |logs| logs.container(id))),
            Marker::Named { id, layout, .. } => Some(Names {
                name: configured_name(&self.root, layout, id),
                ..Names::default()
            }),
        }
    }

    /// The names of a container in the pod `uid` that no source knows, if it is the pod's sandbox.
    /// `others` are the ids of the pod's other containers that have no name yet.
    pub fn find_sandbox(
        &mut self,
        uid: &str,
        others: &[String],
        outer: Option<&Names>,
    ) -> Option<Names> {
        self.find_in_logs(outer, |logs| logs.sandbox(uid, others))
    }

    fn find_task(&mut self, cgroup: &Name) -> Option<Names> {
        let root = &self.root;
        let places = self.places.get(None, |_| places::all(root, None));
        (places
            .iter()
            .filter(|place| place.format == StateFormat::Containerd))
        .find_map(|place| bundle::task(root, &place.path, &cgroup.text()))
    }

    fn find_in_runtimes(&mut self, cgroup: &Name, id: &str) -> Option<Names> {
        let root = &self.root;
        let places = (self.places).get(path::user(cgroup), |&user| places::all(root, user));
        places
            .iter()
            .find_map(|Place { format, path, .. }| match format {
                StateFormat::Containerd => {
                    let bundle = bundle::of_containerd(root, path, id)?;
                    let docker =
                        (bundle.docker_store(id)).and_then(|at| docker::read(root, at, id));
                    bundle.into_names().or(docker)
                }
                StateFormat::Docker => docker::read(root, path, id),
                StateFormat::Storage => (bundle::of_cri_o(root, path, id))
                    .and_then(bundle::Bundle::into_names)
                    .or_else(|| {
                        let read = |store: &String| podman::Containers::read(root, store);
                        self.podman.get(path.clone(), read).get(id)
                    }),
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
    let logs = ["containers", "pods"]
        .map(|directory| ("kubelet", format!("{}/{directory}", kubelet::HOST_LOGS)));
    let runtimes = places::all(&root, None).into_iter().map(|place| {
        let directory = match place.format {
            StateFormat::Containerd => bundle::TASKS,
            StateFormat::Docker => "containers",
            StateFormat::Storage => "overlay-containers",
        };
        (place.keeper, format!("{}/{directory}", place.path))
    });
    let probe = |(keeper, path): (_, String)| {
        let outcome = root.list(&path).map(drop);
        (keeper, path, outcome)
    };
    Ok(logs.into_iter().chain(runtimes).map(probe).collect())
}

/// The name that Proxmox keeps for a numbered guest. Snapshots follow in sections of their own.
fn configured_name(root: &Root, layout: &Layout, number: &str) -> Option<Name> {
    let (directory, key) = layout.family.config?;
    let config = root.read(&format!("{directory}/{number}.conf")).ok()?;
    let config = String::from_utf8_lossy(&config);
    let mut current = config.lines().take_while(|line| !line.starts_with('['));
    name(current.find_map(|line| line.strip_prefix(key))?.trim())
}
