//! The loaded programs and maps, by name, with the kernel's refusals put into words.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use libbpf_rs::{
    Link, Map, MapCore, MapFlags, MapHandle, MapType, ObjectBuilder, OpenMapMut, ProgramMut,
    libbpf_sys,
};
use rustix::process::Resource;

use crate::error::{Error, ErrorKind, Result};
use crate::host::privileges;
use crate::sys::bpf::types::settings;
use crate::sys::bpf::{self, MappedWords, Wire};

pub(super) const FLUSH: &str = "ktally_flush";
const KERNEL_BTF: &str = "/sys/kernel/btf/vmlinux";

pub(super) struct Object {
    links: Vec<Link>,
    object: libbpf_rs::Object,
}

/// What to load. Maps that are not named keep their declared size.
#[derive(Default)]
pub(super) struct Shape<'a> {
    pub settings: settings,
    pub programs: Vec<&'static str>,
    pub entries: Vec<(&'static str, u32)>,
    pub row_bytes: u32,
    /// The arrays of the shared counters, in order.
    pub shared: Vec<BorrowedFd<'a>>,
    /// The BPF program that the tracing programs attach to, and its main function.
    pub watched: Option<&'a (OwnedFd, String)>,
}

/// Catches the usual reasons for failure before libbpf spends time on them.
pub(super) fn check_requirements() -> Result<()> {
    if !privileges::may_load_bpf() {
        let message =
            "no permission to load BPF programs; run as root, or with CAP_BPF and CAP_PERFMON";
        return Err(Error::new(ErrorKind::PermissionDenied, message));
    }
    if !std::fs::metadata(KERNEL_BTF).is_ok_and(|file| file.is_file()) {
        let message = format!(
            "this kernel has no BTF at {KERNEL_BTF}; use one built with CONFIG_DEBUG_INFO_BTF, or --no-bpf-counters"
        );
        return Err(Error::new(ErrorKind::Unsupported, message));
    }
    Ok(())
}

/// Before Linux 5.11, BPF objects count as locked memory. This lifts the limit for a while.
pub(super) struct LockedMemoryAllowance(rustix::process::Rlimit);

impl LockedMemoryAllowance {
    pub fn take() -> Self {
        let before = rustix::process::getrlimit(Resource::Memlock);
        privileges::raise_limit(Resource::Memlock, None);
        Self(before)
    }
}

impl Drop for LockedMemoryAllowance {
    fn drop(&mut self) {
        // Lowering a limit cannot fail.
        let _ = rustix::process::setrlimit(Resource::Memlock, self.0);
    }
}

impl Object {
    pub fn load(shape: &Shape<'_>) -> Result<Self> {
        // Stands in for the shared arrays that this run lacks.
        let unused = counter_array(1)?;
        let load = || {
            let mut open = ObjectBuilder::default()
                .name("ktally")?
                .open_memory(bpf::object())?;
            for mut program in open.progs_mut() {
                let wanted = shape.programs.iter().any(|name| program.name() == *name);
                program.set_autoload(wanted);
                if let Some((watched, function)) =
                    shape.watched.filter(|_| wanted && program.name() != FLUSH)
                {
                    program.set_attach_target(watched.as_raw_fd(), Some(function.clone()))?;
                }
            }
            open.maps_mut()
                .try_for_each(|map| shape.apply(map, unused.as_fd()))?;
            open.load()
        };
        Ok(Self {
            links: Vec::new(),
            object: load().map_err(|cause| refusal("load its BPF programs", cause))?,
        })
    }

    pub fn attach(&mut self, programs: &[&str]) -> Result<()> {
        for name in programs {
            let link = self.program(name).attach();
            self.links
                .push(link.map_err(|cause| refusal("attach its BPF programs", cause))?);
        }
        Ok(())
    }

    /// The name must be that of a program in `bpf/`.
    pub fn program(&self, name: &str) -> ProgramMut<'_> {
        let found = self
            .object
            .progs_mut()
            .find(|program| program.name() == name);
        found.expect("the BPF object has this program")
    }

    /// The name must be that of a map in `bpf/`.
    pub fn map(&self, name: &str) -> Map<'_> {
        let found = self.object.maps().find(|map| map.name() == name);
        found.expect("the BPF object has this map")
    }

    pub fn mapped(&self, name: &str) -> Result<MappedWords> {
        MappedWords::new(&self.map(name)).map_err(|cause| Error::os("map a BPF array", cause))
    }

    pub fn duplicate(&self, name: &str) -> Result<OwnedFd> {
        let copy = self.map(name).as_fd().try_clone_to_owned();
        copy.map_err(|cause| Error::os("copy a descriptor", cause))
    }
}

impl Shape<'_> {
    fn apply(&self, mut map: OpenMapMut<'_>, unused: BorrowedFd<'_>) -> libbpf_rs::Result<()> {
        let name = map.name().to_string_lossy().into_owned();
        if let Some(&(_, entries)) = self.entries.iter().find(|(sized, _)| *sized == name) {
            map.set_max_entries(entries.max(1))?;
        }
        match (
            name.as_str(),
            name.strip_prefix("shared_")
                .and_then(|n| n.parse::<usize>().ok()),
        ) {
            ("ktally.rodata", _) => map.set_initial_value(self.settings.bytes()),
            ("rows", _) => map.set_value_size(self.row_bytes),
            (_, Some(position)) => {
                map.reuse_fd(self.shared.get(position).copied().unwrap_or(unused))
            }
            _ => Ok(()),
        }
    }
}

/// An empty perf event array that runs can share.
pub(super) fn counter_array(cpu_slots: u32) -> Result<MapHandle> {
    let options = libbpf_sys::bpf_map_create_opts {
        sz: size_of::<libbpf_sys::bpf_map_create_opts>() as _,
        // Otherwise the counters would leave the array when their opener exits.
        map_flags: libbpf_sys::BPF_F_PRESERVE_ELEMS,
        ..Default::default()
    };
    let array = MapHandle::create(
        MapType::PerfEventArray,
        Some("ktally_shared"),
        4,
        4,
        cpu_slots,
        &options,
    );
    array.map_err(|cause| refusal("make a BPF map", cause))
}

/// Puts a counter into a perf event array, which then keeps it open.
pub(super) fn store_counter(array: &impl MapCore, slot: u32, counter: impl AsFd) -> Result<()> {
    let fd = counter.as_fd().as_raw_fd();
    let stored = array.update(&slot.to_ne_bytes(), &fd.to_ne_bytes(), MapFlags::ANY);
    stored.map_err(|cause| refusal("hand a counter to BPF", cause))
}

/// `action` completes "the kernel does not let ktally ...".
pub(super) fn refusal(action: &str, cause: libbpf_rs::Error) -> Error {
    use libbpf_rs::ErrorKind::{OutOfMemory, PermissionDenied};
    let (kind, remedy) = match cause.kind() {
        PermissionDenied => (
            ErrorKind::PermissionDenied,
            "run as root outside any user namespace or sandbox that forbids bpf(), and before Linux 5.11 raise `ulimit -l`",
        ),
        _ if is_errno(&cause, libc::EMFILE) => (ErrorKind::LimitExceeded, "raise `ulimit -n`"),
        OutOfMemory => (
            ErrorKind::LimitExceeded,
            "lower --max-cgroups, or count fewer events",
        ),
        _ => (
            ErrorKind::Unsupported,
            "it needs Linux 5.10 or later; -v shows libbpf's log, and --no-bpf-counters avoids BPF",
        ),
    };
    Error::new(
        kind,
        format!("the kernel does not let ktally {action}: {cause}; {remedy}"),
    )
}

/// The number behind an error of libbpf-rs, which keeps no such field.
pub(super) fn is_errno(cause: &libbpf_rs::Error, errno: i32) -> bool {
    cause.to_string() == io::Error::from_raw_os_error(errno).to_string()
}
