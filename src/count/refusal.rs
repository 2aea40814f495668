//! Why the kernel refused to open an event, and what to do about it.

use std::io;

use crate::error::{Error, ErrorKind};
use crate::event::Event;
use crate::host::privileges;
use crate::sys::perf::Site;

/// The machine lacks the event.
pub(super) fn is_lack(cause: &io::Error) -> bool {
    use libc::{EINVAL, ENODEV, ENOENT, ENOSYS, ENXIO, EOPNOTSUPP};
    matches!(
        cause.raw_os_error(),
        Some(ENOENT | EINVAL | ENOSYS | ENXIO | EOPNOTSUPP | ENODEV)
    )
}

pub(super) fn is_denial(cause: &io::Error) -> bool {
    cause.kind() == io::ErrorKind::PermissionDenied
}

pub(super) fn explain(event: &Event, site: Site<'_>, cause: io::Error) -> Error {
    let cause = match cause.downcast::<Error>() {
        Ok(explained) => return explained,
        Err(cause) => cause,
    };
    let name = &event.name;
    let (kind, message) = match cause.raw_os_error() {
        _ if is_denial(&cause) => (ErrorKind::PermissionDenied, denial(event, site)),
        Some(libc::EMFILE | libc::ENFILE) => (
            ErrorKind::LimitExceeded,
            format!(
                "out of descriptors while opening {name}; raise `ulimit -n`, or use --bpf-counters, which needs few"
            ),
        ),
        Some(libc::ENOSPC | libc::EBUSY) => (
            ErrorKind::LimitExceeded,
            format!(
                "no counter is free for {name}; count fewer such events, or stop the program that holds them"
            ),
        ),
        _ if is_lack(&cause) && event.group.is_some() => (
            ErrorKind::Unsupported,
            format!(
                "the {name} event is not supported, and it leads a group; remove the braces, or add :W after them"
            ),
        ),
        _ => return Error::os(format_args!("open {name}"), cause),
    };
    Error::new(kind, message)
}

fn denial(event: &Event, site: Site<'_>) -> String {
    let user_only = event
        .perf()
        .is_some_and(|perf| perf.encoding.exclude.kernel);
    let (what, needed) = match site {
        Site::Cpu(_) | Site::Cgroup { .. } => ("whole CPUs or cgroups".to_owned(), 0),
        Site::Task { .. } if user_only => (event.name.clone(), 2),
        Site::Task { .. } => (format!("{} in the kernel", event.name), 1),
    };
    match (privileges::paranoid_level(), site) {
        (Some(level), _)
            if level > needed && !privileges::has(rustix::thread::CapabilitySet::SYS_ADMIN) =>
        {
            // Above 2 is a distribution's patch, which Debian lifts only for CAP_SYS_ADMIN.
            let capability = if level > 2 {
                "CAP_SYS_ADMIN"
            } else {
                "CAP_PERFMON"
            };
            format!(
                "no permission to count {what} while kernel.perf_event_paranoid is {level}; run as root or with {capability}, or run `sysctl kernel.perf_event_paranoid={needed}`"
            )
        }
        (_, Site::Task { tid, .. }) => format!(
            "no permission to count {what} for task {tid}; run as its owner, as root or with CAP_PERFMON"
        ),
        _ => format!(
            "no permission to count {what}; run as root or with CAP_PERFMON, outside a user namespace or a sandbox that forbids perf_event_open"
        ),
    }
}
