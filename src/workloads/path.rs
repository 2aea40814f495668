//! What the path of a cgroup says by itself. Pure.

use crate::model::name::Name;

/// How many digits of an id are shown, as in `docker ps`.
const SHORT_ID: usize = 12;
/// Containers and pods nested deeper than this belong to the one around them.
const MAX_NESTING: usize = 8;
/// What runtimes put before an id. The monitors (`crio-conmon-`, `libpod-conmon-`) carry the
/// same id but are not the workload.
const ID_PREFIXES: [&str; 8] = [
    "",
    "cri-containerd-",
    "crio-",
    "docker-",
    "kata_",
    "libpod-",
    "libpod-payload-",
    "nerdctl-",
];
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
}

impl Marker {
    /// The cgroup of a container.
    pub fn cgroup(&self) -> Option<&Name> {
        match self {
            Self::Pod { .. } => None,
            Self::Container { cgroup, .. } | Self::Task { cgroup, .. } => Some(cgroup),
        }
    }
}

/// The pods and containers on the way to `cgroup`, outermost first.
pub fn markers(cgroup: &Name) -> Vec<Marker> {
    let mut markers = Vec::new();
    let mut parent = "";
    for (depth, (component, path)) in components(cgroup).enumerate() {
        if markers.len() >= MAX_NESTING {
            break;
        }
        // With mismatched cgroup drivers one component is `SLICE:RUNTIME:ID`.
        let (slice, rest) = component.split_once(':').unwrap_or((component, ""));
        let pod = pod_uid(slice);
        let id = match rest.split_once(':') {
            Some((_, id)) => container_id(id),
            // Directly below `libpod_parent`, a bare id is one of Podman's pods.
            None if parent == "libpod_parent" && is_id(component) => None,
            None => container_id(component),
        };
        if let Some(uid) = pod {
            markers.push(Marker::Pod { uid });
        }
        if let Some(id) = id {
            let (cgroup, id) = (path.into(), id.to_owned());
            markers.push(Marker::Container { cgroup, id });
        } else if depth == 1 && markers.is_empty() && may_be_task(parent, component) {
            let (cgroup, id) = (path.into(), component.to_owned());
            markers.push(Marker::Task { cgroup, id });
        }
        parent = component;
    }
    markers
}

/// The innermost systemd unit around `cgroup`, with `\x2d` undone.
pub fn unit(cgroup: &Name) -> Name {
    let is_unit = |name: &&str| UNIT_SUFFIXES.iter().any(|suffix| name.ends_with(suffix));
    let unit = components(cgroup).map(|(name, _)| name).filter(is_unit);
    let unit = unit.last().unwrap_or_default();
    unit.replace(r"\x2d", "-").as_str().into()
}

/// The user whose slice holds `cgroup`, and whose home holds the state of rootless runtimes.
pub fn user(cgroup: &Name) -> Option<u32> {
    components(cgroup).find_map(|(name, _)| {
        let uid = name.strip_prefix("user-")?.strip_suffix(".slice")?;
        uid.parse().ok()
    })
}

pub fn short_id(id: &str) -> &str {
    if is_id(id) { &id[..SHORT_ID] } else { id }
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

fn is_id(text: &str) -> bool {
    text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn container_id(component: &str) -> Option<&str> {
    let name = component.strip_suffix(".scope").unwrap_or(component);
    let (prefix, id) = name.split_at_checked(name.len().checked_sub(64)?)?;
    (is_id(id) && ID_PREFIXES.contains(&prefix)).then_some(id)
}

/// `podUID`, or `kubepods-QOS-podUID.slice` with `_` for `-`. A static pod's uid has no dashes.
fn pod_uid(component: &str) -> Option<String> {
    let uid = match component.strip_suffix(".slice") {
        Some(slice) => slice.rsplit_once("-pod")?.1,
        None => component.strip_prefix("pod")?,
    };
    let digits = uid.bytes().filter(|byte| !matches!(byte, b'-' | b'_'));
    let valid = digits.clone().count() == 32 && digits.clone().all(|b| b.is_ascii_hexdigit());
    valid.then(|| uid.replace('_', "-"))
}

fn may_be_task(namespace: &str, id: &str) -> bool {
    let is_identifier = |name: &str| name.starts_with(|c: char| c.is_ascii_alphanumeric());
    is_identifier(namespace) && is_identifier(id) && !namespace.ends_with(".slice")
}
