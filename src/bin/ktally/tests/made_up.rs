//! Frames and flags for tests that need no machine.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use ktally::{Count, Frame, FrameRow, Header, Identity, RowId, Subject, Usage};

/// Makes frames for the events that a subcommand has chosen.
pub(crate) type Scene = fn(&Header) -> Vec<Frame>;
/// Each group's name and page faults, in the order in which they were printed.
pub(crate) type Groups = Vec<(String, u64)>;

pub(crate) fn parse<A: clap::Args>(flags: &str) -> A {
    let command = A::augment_args(clap::Command::new("test").no_binary_name(true));
    let matches = command.try_get_matches_from(shlex::split(flags).unwrap());
    A::from_arg_matches(&matches.unwrap()).unwrap()
}

pub(crate) fn frame(length: Duration, rows: Vec<FrameRow>) -> Frame {
    Frame::new(SystemTime::UNIX_EPOCH, length, rows)
}

/// `path` is `idle`, `k8s/NAMESPACE/POD/CONTAINER`, or that of a unit.
pub(crate) fn row(id: u64, path: &str, usage: Usage) -> FrameRow {
    let mut identity = Identity::default();
    (identity.cgroup, identity.settled) = (path.into(), true);
    if let ["k8s", namespace, pod, container] = path.split('/').collect::<Vec<_>>()[..] {
        (identity.namespace, identity.pod) = (namespace.into(), pod.into());
        (identity.container, identity.id) = (container.into(), container.into());
        identity.workload = format!("{namespace}/{pod}").as_str().into();
    } else {
        identity.unit = path.into();
    }
    let subject = match path {
        "idle" => Subject::Idle,
        _ => Subject::Cgroup(path.into()),
    };
    FrameRow::new(RowId(id), subject, Arc::new(identity), usage)
}

/// So many milliseconds of CPU time with these counts. The header's other events count nothing.
pub(crate) fn usage(header: &Header, millis: u64, values: &[(&str, u64)]) -> Usage {
    let time = millis * 1_000_000;
    let mut counts = vec![Some(Count::scaled(0, time, time)); header.events.len()];
    for &(event, value) in values {
        if let Some(&at) = header.positions(event).first() {
            counts[at] = Some(Count::scaled(value, time, time));
        }
    }
    Usage::new(Duration::from_nanos(time), counts)
}
