//! Why the kernel refused to open an event, and what to do about it.

use std::collections::BTreeSet;
use std::io;

use rustix::process::{Resource, getrlimit};

use super::access::{Access, is_denial};
use crate::event::Event;
use crate::model::error::{Error, ErrorKind, Result};
use crate::model::explanation::Remedy;
use crate::model::snapshot::EventInfo;
use crate::model::warning::Warning;
use crate::sys::perf::Site;

/// Enough for the maps and programs of the BPF back end.
const DESCRIPTORS_FOR_BPF: u64 = 128;

/// The machine lacks the event.
pub(super) fn is_lack(cause: &io::Error) -> bool {
    use libc::{EINVAL, ENODEV, ENOENT, ENOSYS, ENXIO, EOPNOTSUPP};
    matches!(
        cause.raw_os_error(),
        Some(ENOENT | EINVAL | ENOSYS | ENXIO | EOPNOTSUPP | ENODEV)
    )
}

pub(super) fn explain(event: &Event, site: Site<'_>, cause: io::Error) -> Error {
    let cause = match cause.downcast::<Error>() {
        Ok(explained) => return explained,
        Err(cause) => cause,
    };
    let name = &event.name;
    let (kind, message) = match cause.raw_os_error() {
        _ if is_denial(&cause) => (ErrorKind::PermissionDenied, denial(event, site)),
        Some(libc::EMFILE) => {
            let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
            let bpf_needs_fewer = limit >= DESCRIPTORS_FOR_BPF && !matches!(site, Site::Cpu(_));
            let message = format!("out of descriptors while opening {name}");
            let error = Error::new(ErrorKind::LimitExceeded, message)
                .remedy(Remedy::RaiseProcessFileLimit)
                .caused_by(cause);
            return if bpf_needs_fewer {
                error.remedy(Remedy::UseBpf)
            } else {
                error
            };
        }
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
    Error::new(kind, message).caused_by(cause)
}

/// The optional events that the kernel denied. They are left out, with one warning for all.
#[derive(Default)]
pub(super) struct Denials {
    pub events: BTreeSet<usize>,
    /// Why the first was denied, until it has been reported.
    cause: Option<Error>,
}

impl Denials {
    pub fn add(&mut self, events: impl Iterator<Item = usize>, cause: impl FnOnce() -> Error) {
        self.events.extend(events);
        self.cause.get_or_insert_with(cause);
    }

    /// The warning, once. If no event is left, the denial is an error.
    pub fn report(&mut self, events: &[EventInfo]) -> Result<Option<Warning>> {
        let Some(cause) = self.cause.take() else {
            return Ok(None);
        };
        if !events.iter().any(|event| event.supported) {
            return Err(cause);
        }
        let names = self.events.iter().map(|&at| events[at].name.clone());
        Ok(Some(Warning::EventsDenied {
            events: names.collect(),
            cause: cause.explanation().clone(),
        }))
    }
}

fn denial(event: &Event, site: Site<'_>) -> String {
    let user_only = event
        .perf()
        .is_some_and(|perf| perf.encoding.exclude.kernel);
    let name = &event.name;
    let (what, needed) = match site {
        Site::Cpu(_) | Site::Cgroup { .. } => {
            ("whole CPUs or cgroups".to_owned(), Access::WholeCpus)
        }
        Site::Task { .. } if user_only => (name.clone(), Access::OwnTasksInUserMode),
        Site::Task { .. } => (format!("{name} in the kernel"), Access::OwnTasks),
    };
    match (needed.obstacle(), site) {
        (Some(obstacle), _) => format!("no permission to count {what} {obstacle}"),
        (None, Site::Task { tid, .. }) => format!(
            "no permission to count {name} for task {tid}; run as its owner, as root or with CAP_PERFMON"
        ),
        (None, _) => format!(
            "no permission to count {name}, although other events open; run as root, or leave it out"
        ),
    }
}
