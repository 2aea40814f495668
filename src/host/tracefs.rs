//! The kernel's list of tracepoints.

use std::cell::RefCell;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use rustix::fs::{Dir, FileType, Mode, OFlags};
use rustix::io::Errno;
use rustix::mount::{FsMountFlags, FsOpenFlags, MountAttrFlags};

use crate::model::error::{Error, ErrorKind, Result};

const MOUNT_POINTS: [&str; 2] = ["/sys/kernel/tracing", "/sys/kernel/debug/tracing"];
const DIRECTORY: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC);

/// The `events` directory of tracefs.
#[derive(Debug)]
pub(crate) struct Tracefs {
    events: OwnedFd,
    /// Listing all of tracefs takes milliseconds, and each glob in a list may need it.
    listed: RefCell<FxHashMap<String, Arc<[String]>>>,
}

impl Tracefs {
    fn new(events: OwnedFd) -> Self {
        Self {
            events,
            listed: RefCell::default(),
        }
    }

    /// Uses a mounted tracefs, or else makes a detached mount that lasts until this value is dropped.
    pub fn open() -> Result<Self> {
        let mut denied = None;
        let elsewhere = std::iter::once_with(mounted_elsewhere).flatten();
        for root in MOUNT_POINTS.map(String::from).into_iter().chain(elsewhere) {
            match Self::at(&root) {
                Ok(tracefs) => return Ok(tracefs),
                Err(Errno::ACCESS) => denied = denied.or(Some(root)),
                Err(cause @ (Errno::MFILE | Errno::NFILE)) => {
                    return Err(Error::os("open tracefs", cause));
                }
                Err(_) => {}
            }
        }
        Self::detached().map_err(|cause| unavailable(denied, cause))
    }

    /// Uses the tracefs, or the copy of one, at `root`.
    pub fn at(root: &str) -> rustix::io::Result<Self> {
        let events = rustix::fs::open(format!("{root}/events"), DIRECTORY, Mode::empty())?;
        Ok(Self::new(events))
    }

    fn detached() -> rustix::io::Result<Self> {
        let context = rustix::mount::fsopen("tracefs", FsOpenFlags::FSOPEN_CLOEXEC)?;
        rustix::mount::fsconfig_create(&context)?;
        let read_only = MountAttrFlags::MOUNT_ATTR_RDONLY;
        let mount = rustix::mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, read_only)?;
        let events = rustix::fs::openat(&mount, "events", DIRECTORY, Mode::empty())?;
        Ok(Self::new(events))
    }

    /// The number for `perf_event_attr::config`, if the tracepoint exists.
    pub fn id(&self, system: &str, event: &str) -> Result<Option<u64>> {
        let path = format!("{system}/{event}/id");
        let file = match rustix::fs::openat(&self.events, &path, OFlags::CLOEXEC, Mode::empty()) {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::NAMETOOLONG) => return Ok(None),
            opened => opened.map_err(|cause| unreadable(&path, cause))?,
        };
        let text = io::read_to_string(File::from(file));
        let text = text.map_err(|cause| unreadable(&path, cause))?;
        Ok(text.trim().parse().ok())
    }

    pub fn systems(&self) -> Result<Arc<[String]>> {
        self.events(".")
    }

    /// The tracepoints of `system`, in directory order.
    pub fn events(&self, system: &str) -> Result<Arc<[String]>> {
        if let Some(names) = self.listed.borrow().get(system) {
            return Ok(Arc::clone(names));
        }
        let list = || -> rustix::io::Result<_> {
            let directory = rustix::fs::openat(&self.events, system, DIRECTORY, Mode::empty())?;
            let mut names = Vec::new();
            for entry in Dir::new(directory)? {
                let entry = entry?;
                let name = entry.file_name().to_string_lossy();
                if entry.file_type() == FileType::Directory && !name.starts_with('.') {
                    names.push(name.into_owned());
                }
            }
            Ok(names)
        };
        let names = Arc::from(list().map_err(|cause| unreadable(system, cause))?);
        let mut listed = self.listed.borrow_mut();
        Ok(Arc::clone(listed.entry(system.to_owned()).or_insert(names)))
    }
}

fn mounted_elsewhere() -> Vec<String> {
    let table = std::fs::read("/proc/self/mounts").unwrap_or_default();
    let mount_point = |line: &str| {
        let mut fields = line.split(' ').skip(1);
        let (path, kind) = (fields.next()?, fields.next()?);
        (kind == "tracefs").then(|| path.to_owned())
    };
    let table = String::from_utf8_lossy(&table);
    table.lines().filter_map(mount_point).collect()
}

fn is_tracefs(path: &str) -> bool {
    rustix::fs::statfs(path).is_ok_and(|status| status.f_type == libc::TRACEFS_MAGIC)
}

const GRANT: &str =
    "run as root, or let your group read tracefs: sudo mount -o remount,gid=$(id -g),mode=750";
const LOCKED_DOWN: &str =
    "if the kernel has lockdown=confidentiality, boot with lockdown=integrity";

fn unreadable(path: &str, cause: impl Into<io::Error>) -> Error {
    let cause = cause.into();
    let remedy = match cause.raw_os_error() {
        Some(libc::EACCES) => Some(format!("{GRANT} {}", MOUNT_POINTS[0])),
        Some(libc::EPERM) => Some(LOCKED_DOWN.to_owned()),
        _ => None,
    };
    let error = Error::os(format_args!("read events/{path} in tracefs"), cause);
    match remedy {
        Some(remedy) => error.advise(remedy),
        None => error,
    }
}

fn unavailable(denied: Option<String>, cause: Errno) -> Error {
    let (kind, reason) = match (denied, cause) {
        (_, Errno::NODEV) => (
            ErrorKind::Unsupported,
            "this kernel has no tracefs; use one built with CONFIG_FTRACE".to_owned(),
        ),
        (Some(root), _) => (
            ErrorKind::PermissionDenied,
            format!("no permission to read {root}; {GRANT} {root}"),
        ),
        (None, Errno::MFILE | Errno::NFILE) => return Error::os("mount tracefs", cause),
        (None, _) if cause == Errno::NOENT || MOUNT_POINTS.into_iter().any(is_tracefs) => (
            ErrorKind::Unsupported,
            format!("tracefs lists no events; {LOCKED_DOWN}"),
        ),
        (None, _) => (
            ErrorKind::PermissionDenied,
            format!(
                "tracefs is not mounted, and mounting it takes CAP_SYS_ADMIN; run as root, or mount it: sudo mount -t tracefs -o gid=$(id -g),mode=750 tracefs {}",
                MOUNT_POINTS[0]
            ),
        ),
    };
    Error::new(kind, format!("cannot look up tracepoints: {reason}"))
        .caused_by(io::Error::from(cause))
}
