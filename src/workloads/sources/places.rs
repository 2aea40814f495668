//! Where runtimes and distributions keep their state, as one table.

use serde_json::Value;

use crate::workloads::layout::is_number;
use crate::workloads::root::Root;

/// A longer configuration file is not parsed: a user may have written it.
const MAX_CONFIG_BYTES: usize = 256 << 10;

/// What a directory holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum StateFormat {
    /// containerd's `state`.
    Containerd,
    /// Docker's `data-root`.
    Docker,
    /// A `graphroot` or `runroot` of Podman or CRI-O.
    Storage,
}

/// A path with `$HOME`, `$UID` or `$USER` applies only to containers in a user's slice.
enum Location {
    At(&'static str),
    /// Wherever a JSON or TOML file says, under this JSON pointer.
    Setting(&'static str, &'static str),
}

#[rustfmt::skip]
const PLACES: &[(&str, StateFormat, Location)] = {
    use StateFormat::{Containerd, Docker, Storage};
    use Location::{At, Setting};
    &[
        ("containerd",   Containerd, At("run/containerd")),
        ("containerd",   Containerd, Setting("etc/containerd/config.toml", "/state")),
        ("k3s",          Containerd, At("run/k3s/containerd")),
        ("k0s",          Containerd, At("run/k0s/containerd")),
        ("MicroK8s",     Containerd, At("var/snap/microk8s/common/run/containerd")),
        ("Bottlerocket", Containerd, At("run/host-containerd")),
        ("Docker",       Containerd, At("run/docker/containerd/daemon")),
        ("Docker",       Docker,     Setting("etc/docker/daemon.json", "/data-root")),
        ("Docker",       Docker,     At("var/lib/docker")),
        ("Docker",       Docker,     Setting("var/snap/docker/current/config/daemon.json", "/data-root")),
        ("Docker",       Docker,     At("var/snap/docker/common/var-lib-docker")),
        ("Docker",       Docker,     Setting("$HOME/.config/docker/daemon.json", "/data-root")),
        ("Docker",       Docker,     At("$HOME/.local/share/docker")),
        ("CRI-O",        Storage,    Setting("etc/crio/crio.conf", "/crio/runroot")),
        (SHARED,         Storage,    At("run/containers/storage")),
        (SHARED,         Storage,    At("var/lib/containers/storage")),
        (SHARED,         Storage,    Setting("etc/containers/storage.conf", "/storage/runroot")),
        (SHARED,         Storage,    Setting("etc/containers/storage.conf", "/storage/graphroot")),
        (SHARED,         Storage,    Setting("usr/share/containers/storage.conf", "/storage/runroot")),
        (SHARED,         Storage,    Setting("usr/share/containers/storage.conf", "/storage/graphroot")),
        ("Podman",       Storage,    Setting("etc/containers/storage.conf", "/storage/rootless_storage_path")),
        ("Podman",       Storage,    Setting("$HOME/.config/containers/storage.conf", "/storage/graphroot")),
        ("Podman",       Storage,    At("$HOME/.local/share/containers/storage")),
        ("Podman",       Storage,    At("run/user/$UID/containers")),
    ]
};
const SHARED: &str = "Podman or CRI-O";

/// A directory that may hold state.
#[derive(Debug)]
pub(super) struct Place {
    pub keeper: &'static str,
    pub format: StateFormat,
    pub path: String,
}

/// The host's places, and those of `user`.
pub(super) fn all(root: &Root, user: Option<u32>) -> Vec<Place> {
    let variables = user.map(|user| variables(root, user)).unwrap_or_default();
    let mut places: Vec<Place> = Vec::new();
    for &(keeper, format, ref location) in PLACES {
        let path = match *location {
            Location::At(path) => expand(path, &variables),
            Location::Setting(file, pointer) => expand(file, &variables)
                .and_then(|file| expand(&setting(root, &file, pointer)?, &variables)),
        };
        let Some(path) = path else { continue };
        let remapped = (format == StateFormat::Docker).then(|| remapped(root, &path));
        for path in remapped.into_iter().flatten().chain([path]) {
            if !(places.iter()).any(|place| place.format == format && place.path == path) {
                places.push(Place {
                    keeper,
                    format,
                    path,
                });
            }
        }
    }
    places
}

/// With `userns-remap`, Docker keeps everything in a subdirectory `UID.GID`.
fn remapped(root: &Root, store: &str) -> Vec<String> {
    const MAX_REMAPPINGS: usize = 16;
    let is_owner = |name: &String| {
        (name.split_once('.')).is_some_and(|(uid, gid)| is_number(uid) && is_number(gid))
    };
    let owners = root.list(store).into_iter().flatten().filter(is_owner);
    let stores = owners.map(|owner| format!("{store}/{owner}"));
    stores.take(MAX_REMAPPINGS).collect()
}

fn setting(root: &Root, file: &str, pointer: &str) -> Option<String> {
    let bytes = (root.read(file).ok()).filter(|bytes| bytes.len() <= MAX_CONFIG_BYTES)?;
    let config: Value = if file.ends_with(".json") {
        serde_json::from_slice(&bytes).ok()?
    } else {
        toml::from_slice(&bytes).ok()?
    };
    Some(config.pointer(pointer)?.as_str()?.to_owned())
}

/// Nothing if the path is empty, or needs a variable that has no value.
fn expand(path: &str, variables: &[(&str, String)]) -> Option<String> {
    let path = variables
        .iter()
        .fold(path.to_owned(), |path, (name, value)| {
            (path.replace(&format!("${{{name}}}"), value)).replace(&format!("${name}"), value)
        });
    let path = path.trim_matches('/');
    (!path.is_empty() && !path.contains('$')).then(|| path.to_owned())
}

/// A user's name and home come from the host's own list, which the C library would not consult.
fn variables(root: &Root, user: u32) -> Vec<(&'static str, String)> {
    let passwd = root.read("etc/passwd").unwrap_or_default();
    let entry = String::from_utf8_lossy(&passwd).lines().find_map(|line| {
        let mut fields = line.split(':');
        let (name, uid, home) = (fields.next()?, fields.nth(1)?, fields.nth(2)?);
        (uid.parse() == Ok(user)).then(|| [("USER", name.to_owned()), ("HOME", home.to_owned())])
    });
    let uid = ("UID", user.to_string());
    entry.into_iter().flatten().chain([uid]).collect()
}
