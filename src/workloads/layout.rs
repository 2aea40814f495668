//! How each runtime names its cgroups, as one table. Pure.

use crate::model::identity::Kind;

/// One way in which a runtime names the cgroup of a workload.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    pub(super) family: &'static Family,
    /// The name of the parent cgroup, in which `*` stands for any text.
    parent: &'static str,
    prefix: &'static str,
    body: Body,
    suffix: &'static str,
}

/// Workloads that are shown alike.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Family {
    pub kind: Kind,
    /// Stands before the name, so that a virtual machine and a container of one name stay apart.
    pub tag: &'static str,
    /// For a workload that its path only numbers: the directory of `NUMBER.conf`, and how the
    /// line with its name begins.
    pub config: Option<(&'static str, &'static str)>,
}

/// What stands between the prefix and the suffix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Body {
    /// 64 hexadecimal digits, with or without `.scope`.
    Id,
    Number,
    Text,
    /// libvirt's `NUMBER-NAME`. The number changes at each start.
    Domain,
    /// Nomad's `ALLOCATION.TASK`.
    Allocation,
    /// So many letters and digits.
    Random(usize),
}

const fn family(kind: Kind, tag: &'static str) -> Family {
    let config = None;
    Family { kind, tag, config }
}

/// Looks like a workload, and is none.
const NONE: Family = family(Kind::Host, "");
const OCI: Family = family(Kind::Container, "");
const LXC: Family = family(Kind::Machine, "lxc");
const MACHINE: Family = family(Kind::Machine, "machine");
const VM: Family = family(Kind::VirtualMachine, "vm");
const SLURM: Family = family(Kind::Job, "slurm");
const NOMAD: Family = family(Kind::Job, "nomad");
const BUILDKIT: Family = family(Kind::Job, "buildkit");
const PROXMOX_LXC: Family = Family {
    config: Some(("etc/pve/lxc", "hostname:")),
    ..LXC
};
const PROXMOX_VM: Family = Family {
    config: Some(("etc/pve/qemu-server", "name:")),
    ..VM
};

/// The first row that matches decides.
#[rustfmt::skip]
static LAYOUTS: &[Layout] = {
    use Body::{Allocation, Domain, Id, Number, Random, Text};
    &[
        // One of Podman's pods, and the monitors, which carry their container's id.
        row(&NONE,        "libpod_parent",     "",                 Id,         ""),
        row(&NONE,        "*",                 "libpod-conmon-",   Id,         ""),
        row(&NONE,        "*",                 "crio-conmon-",     Id,         ""),
        row(&OCI,         "*",                 "",                 Id,         ""),
        row(&OCI,         "*",                 "cri-containerd-",  Id,         ""),
        row(&OCI,         "*",                 "crio-",            Id,         ""),
        row(&OCI,         "*",                 "docker-",          Id,         ""),
        row(&OCI,         "*",                 "kata_",            Id,         ""),
        row(&OCI,         "*",                 "libpod-",          Id,         ""),
        row(&OCI,         "*",                 "libpod-payload-",  Id,         ""),
        row(&OCI,         "*",                 "nerdctl-",         Id,         ""),
        // LXC 4 and later, and so LXD and Incus; Proxmox; older versions of LXC.
        row(&LXC,         "*",                 "lxc.payload.",     Text,       ""),
        row(&PROXMOX_LXC, "lxc",               "",                 Number,     ""),
        row(&LXC,         "lxc",               "",                 Text,       ""),
        row(&LXC,         "lxc.payload",       "",                 Text,       ""),
        // libvirt, with systemd and without.
        row(&VM,          "*",                 "machine-qemu-",    Domain,     ".scope"),
        row(&LXC,         "*",                 "machine-lxc-",     Domain,     ".scope"),
        row(&VM,          "*",                 "qemu-",            Domain,     ".libvirt-qemu"),
        row(&LXC,         "*",                 "lxc-",             Domain,     ".libvirt-lxc"),
        row(&PROXMOX_VM,  "qemu.slice",        "",                 Number,     ".scope"),
        row(&VM,          "firecracker",       "",                 Text,       ""),
        row(&VM,          "*",                 "systemd-vmspawn@", Text,       ".service"),
        // systemd-nspawn: as a service, as a service of NixOS, registered, and not registered.
        row(&MACHINE,     "*",                 "systemd-nspawn@",  Text,       ".service"),
        row(&MACHINE,     "machine.slice",     "container@",       Text,       ".service"),
        row(&MACHINE,     "machine*.slice",    "machine-",         Text,       ".scope"),
        row(&MACHINE,     "machine.slice",     "",                 Text,       ".scope"),
        // Slurm on cgroup v2, by job id or since 26.05 by SLUID, and on cgroup v1.
        row(&SLURM,       "*slurmstepd.scope", "job_",             Number,     ""),
        row(&SLURM,       "*slurmstepd.scope", "",                 Random(14), ""),
        row(&SLURM,       "uid_*",             "job_",             Number,     ""),
        row(&NOMAD,       "*.slice",           "",                 Allocation, ".scope"),
        row(&NOMAD,       "nomad",             "",                 Allocation, ""),
        row(&BUILDKIT,    "buildkit",          "",                 Random(25), ""),
        row(&BUILDKIT,    "docker",            "",                 Random(25), ""),
        row(&BUILDKIT,    "*",                 "buildkit-",        Random(25), ".scope"),
    ]
};

/// Below its own cgroup, systemd-nspawn, Proxmox or libvirt puts a machine's root in one of these.
pub(super) const MACHINE_ROOTS: [&str; 3] = ["payload", "ns", "libvirt"];

const ID_DIGITS: usize = 64;
/// How many characters of an id are shown, as in `docker ps`.
const SHORT_ID: usize = 12;
const UUID_LENGTH: usize = 36;

const fn row(
    family: &'static Family,
    parent: &'static str,
    prefix: &'static str,
    body: Body,
    suffix: &'static str,
) -> Layout {
    Layout {
        family,
        parent,
        prefix,
        body,
        suffix,
    }
}

/// The layout of the cgroup `name` below `parent`, and the id in that name.
pub(super) fn recognize<'a>(parent: &str, name: &'a str) -> Option<(&'static Layout, &'a str)> {
    let found = LAYOUTS.iter().find_map(|layout| {
        let body = name.strip_prefix(layout.prefix)?;
        let id = layout.body.id(body.strip_suffix(layout.suffix)?)?;
        matches(layout.parent, parent).then_some((layout, id))
    });
    found.filter(|(layout, _)| layout.family.kind != Kind::Host)
}

fn matches(pattern: &str, text: &str) -> bool {
    match pattern.split_once('*') {
        Some((start, end)) => (text.strip_prefix(start)).is_some_and(|rest| rest.ends_with(end)),
        None => pattern == text,
    }
}

/// What a workload is called that its path names.
pub(super) struct Titles {
    /// Its runtime's name for it.
    pub name: String,
    /// That name, told apart from all others on the host.
    pub container: String,
    /// What it has in common with its replicas.
    pub workload: String,
}

impl Layout {
    /// `configured` is the name in the family's configuration file, which need not be unique.
    pub(super) fn titles(&self, id: &str, configured: Option<&str>) -> Titles {
        let tag = self.family.tag;
        let container = match (self.body, configured) {
            (_, Some(name)) => format!("{tag}/{id}-{name}"),
            (Body::Allocation, _) => format!("{tag}/{}-{id:.8}", task(id)),
            (Body::Random(_), _) if *self.family == BUILDKIT => format!("{tag}/{id:.SHORT_ID$}"),
            _ => format!("{tag}/{id}"),
        };
        let (name, workload) = match self.body {
            Body::Allocation => (task(id), nomad_workload(task(id))),
            _ if *self.family == BUILDKIT => (id, tag.to_owned()),
            _ => (configured.unwrap_or(id), container.clone()),
        };
        Titles {
            name: name.to_owned(),
            container,
            workload,
        }
    }
}

pub(super) fn nomad_workload(task: &str) -> String {
    format!("{}/{task}", NOMAD.tag)
}

fn task(allocation: &str) -> &str {
    &allocation[UUID_LENGTH + 1..]
}

impl Body {
    fn id(self, body: &str) -> Option<&str> {
        let id = match self {
            Self::Id => body.strip_suffix(".scope").unwrap_or(body),
            Self::Domain => (body.split_once('-'))
                .filter(|(number, _)| is_number(number))
                .map_or(body, |(_, name)| name),
            _ => body,
        };
        let valid = match self {
            Self::Id => is_id(id),
            Self::Number => is_number(id),
            Self::Text | Self::Domain => !id.is_empty(),
            Self::Allocation => id.split_once('.').is_some_and(|(allocation, task)| {
                allocation.len() == UUID_LENGTH && is_uuid(allocation) && !task.is_empty()
            }),
            Self::Random(length) => {
                id.len() == length && id.bytes().all(|byte| byte.is_ascii_alphanumeric())
            }
        };
        valid.then_some(id)
    }
}

pub(super) fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// 32 hexadecimal digits, with or without separators.
pub(super) fn is_uuid(text: &str) -> bool {
    let mut digits = text.bytes().filter(|byte| !matches!(byte, b'-' | b'_'));
    digits.clone().count() == 32 && digits.all(|byte| byte.is_ascii_hexdigit())
}

fn is_id(text: &str) -> bool {
    text.len() == ID_DIGITS && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// The first digits of a container's id. Any other text stays whole.
pub fn short_id(id: &str) -> &str {
    if is_id(id) { &id[..SHORT_ID] } else { id }
}
