//! What the path of a cgroup says by itself. Pure.

use std::borrow::Cow;

use super::layout::{self, Layout, MACHINE_ROOTS};
use crate::model::identity::Kind;
use crate::model::name::Name;

/// Containers and pods nested deeper than this belong to the one around them.
const MAX_NESTING: usize = 8;
const UNIT_SUFFIXES: [&str; 5] = [".service", ".scope", ".mount", ".socket", ".swap"];

/// A place in a path where something with a name begins.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Marker {
    Pod {
        uid: String,
    },
    Container {
        cgroup: Name,
        id: String,
    },
    /// `NAMESPACE/ID`: a container of `ctr` if containerd knows it, else an ordinary cgroup.
    Task {
        cgroup: Name,
        id: String,
    },
    /// A machine or a job, which its path names.
    Named {
        cgroup: Name,
        id: String,
        layout: &'static Layout,
    },
}

impl Marker {
    /// The cgroup of a container.
    pub fn cgroup(&self) -> Option<&Name> {
        match self {
            Self::Pod { .. } => None,
            Self::Container { cgroup, .. }
            | Self::Task { cgroup, .. }
            | Self::Named { cgroup, .. } => Some(cgroup),
        }
    }

    /// True for a system container, which has units, machines and jobs of its own.
    pub fn is_machine(&self) -> bool {
        matches!(self, Self::Named { layout, .. } if layout.family.kind == Kind::Machine)
    }
}

/// The pods, containers, machines and jobs on the way to `cgroup`, outermost first.
pub fn markers(cgroup: &Name) -> Vec<Marker> {
    let mut markers = Vec::new();
    let mut parent = "";
    for (depth, (component, path)) in components(cgroup).enumerate() {
        if markers.len() >= MAX_NESTING {
            break;
        }
        // With mismatched cgroup drivers one component is `SLICE:RUNTIME:ID`.
        let (slice, rest) = component.split_once(':').unwrap_or((component, ""));
        let (above, name) = rest.split_once(':').unwrap_or((parent, component));
        markers.extend(pod_uid(slice).map(|uid| Marker::Pod { uid }));
        // What a container or a job starts by itself is part of it.
        let may_be_named = (markers.iter())
            .all(|marker| marker.is_machine() || matches!(marker, Marker::Task { .. }));
        match layout::recognize(above, &unescape(name)) {
            Some((layout, id)) if layout.family.kind == Kind::Container => {
                let (cgroup, id) = (path.into(), id.to_owned());
                markers.push(Marker::Container { cgroup, id });
            }
            Some((layout, id)) if may_be_named => {
                let (cgroup, id) = (path.into(), id.to_owned());
                markers.push(Marker::Named { cgroup, id, layout });
            }
            None if depth == 1 && markers.is_empty() && may_be_task(parent, component) => {
                let (cgroup, id) = (path.into(), component.to_owned());
                markers.push(Marker::Task { cgroup, id });
            }
            _ => {}
        }
        parent = component;
    }
    markers
}

/// The innermost systemd unit around `cgroup`, with `\x2d` undone, in the machine whose cgroup is
/// `machine`. systemd puts its own units below slices alone. So whatever else lies on the way
/// belongs to another manager, such as a user's, and is part of the name.
pub fn unit(cgroup: &Name, machine: Option<&Name>) -> Option<String> {
    let start = machine.map_or(0, |machine| machine.as_bytes().len());
    let inside = components(cgroup).filter(|(_, path)| path.len() > start);
    let mut names = inside.map(|(name, _)| name).peekable();
    names.next_if(|name| machine.is_some() && MACHINE_ROOTS.contains(name));
    let names = names.filter(|name| !name.is_empty() && !name.ends_with(".slice"));
    let names: Vec<_> = names.collect();
    let is_unit = |name: &&str| UNIT_SUFFIXES.iter().any(|suffix| name.ends_with(suffix));
    let last = names.iter().rposition(is_unit)?;
    Some(names[..=last].join("/").replace(r"\x2d", "-"))
}

/// The user whose slice holds `cgroup`, and whose home holds the state of rootless runtimes.
pub fn user(cgroup: &Name) -> Option<u32> {
    components(cgroup).find_map(|(name, _)| {
        let uid = name.strip_prefix("user-")?.strip_suffix(".slice")?;
        uid.parse().ok()
    })
}

/// Each component with the path up to it. One that is not UTF-8 names nothing, so it is empty.
fn components(cgroup: &Name) -> impl Iterator<Item = (&str, &[u8])> {
    let path = cgroup.as_bytes();
    let mut start = 0;
    path.split(|&byte| byte == b'/').map(move |component| {
        let end = start + component.len();
        start = end + 1;
        (str::from_utf8(component).unwrap_or_default(), &path[..end])
    })
}

/// Undoes systemd's `\xNN`.
fn unescape(name: &str) -> Cow<'_, str> {
    let Some((start, escapes)) = name.split_once(r"\x") else {
        return name.into();
    };
    let mut bytes = start.as_bytes().to_vec();
    for escape in escapes.split(r"\x") {
        let decoded = (escape.split_at_checked(2))
            .and_then(|(digits, rest)| Some((u8::from_str_radix(digits, 16).ok()?, rest)));
        match decoded {
            Some((byte, rest)) => bytes.extend([byte].into_iter().chain(rest.bytes())),
            None => bytes.extend(br"\x".iter().copied().chain(escape.bytes())),
        }
    }
    String::from_utf8_lossy(&bytes).into_owned().into()
}

/// `podUID`, or `kubepods-QOS-podUID.slice` with `_` for `-`. A static pod's uid has no dashes.
fn pod_uid(component: &str) -> Option<String> {
    let uid = match component.strip_suffix(".slice") {
        Some(slice) => slice.rsplit_once("-pod")?.1,
        None => component.strip_prefix("pod")?,
    };
    layout::is_uuid(uid).then(|| uid.replace('_', "-"))
}

fn may_be_task(namespace: &str, id: &str) -> bool {
    let is_identifier = |name: &str| name.starts_with(|c: char| c.is_ascii_alphanumeric());
    is_identifier(namespace) && is_identifier(id) && !namespace.ends_with(".slice")
}
