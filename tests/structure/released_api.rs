//! Every item of the first released library, used as its documentation described. This is a test
//! for the compiler: if it has to change, then so do users' programs.

#![allow(clippy::type_complexity)]

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use ktally::{
    Backend, Builder, Count, Error, ErrorKind, EventInfo, Losses, Name, Result, Row, RowId,
    Session, Snapshot, Subject,
};

const _: fn() -> Builder = || {
    Session::builder()
        .events("cycles")
        .cgroups(["a"])
        .cgroups_matching([b"a.*"])
        .every_cgroup()
        .processes([1])
        .threads([1])
        .this_thread()
        .cpus([0])
        .backend([Backend::Auto, Backend::Bpf, Backend::Descriptors][0])
        .per_cpu(true)
        .per_thread(true)
        .inherit(true)
        .cgroup_root("/sys/fs/cgroup")
        .max_cgroups(1)
        .forget_ended(true)
        .clone()
};

const _: fn(Builder) -> Result<Snapshot> = |builder| {
    let mut session = builder.open()?;
    session.enable()?;
    session.disable()?;
    let _: (Vec<Name>, &[String]) = (session.unmatched(), session.notices());
    session.snapshot_into(&mut Snapshot::default())?;
    Ok(session.snapshot()?.since(&Snapshot::default()))
};

const _: fn(Snapshot) -> (Duration, Arc<[EventInfo]>, Vec<Row>, Losses) =
    |it| (it.elapsed, it.events, it.rows, it.losses);

const _: fn(EventInfo) -> ([String; 2], f64, [bool; 2]) =
    |it| ([it.name, it.unit], it.scale, [it.supported, it.is_level]);

const _: fn(Row) -> Vec<Option<Count>> = |row| {
    let _: (RowId, Subject, Option<u32>, bool) = (row.id, row.subject, row.cpu, row.ended);
    row.counts
};

const _: fn(Name) -> [Subject; 4] = |name| {
    let _: (&[u8], Cow<'_, str>, String) = (name.as_bytes(), name.text(), name.to_string());
    let thread = Subject::Thread {
        tid: 1,
        comm: Name::from(&b"a"[..]),
    };
    [
        Subject::Target,
        Subject::Cgroup("a".into()),
        thread,
        Subject::Idle,
    ]
};

const _: fn(Count) -> ([u64; 4], bool, f64) = |mut count| {
    count += Count::default();
    let fields = [count.value, count.raw, count.enabled, count.running];
    (fields, count.was_counted(), count.running_share())
};

const _: fn(Losses) -> [u64; 8] = |mut losses| {
    losses += Losses::default();
    let _: (Option<(&str, u64, &str)>, bool) = (losses.each().next(), losses.is_empty());
    [
        losses.failed_reads,
        losses.cgroups_without_row,
        losses.cgroups_not_followed,
        losses.unreadable_cgroups,
        losses.tasks_without_row,
        losses.ring_overflows,
        losses.skipped_programs,
        losses.late_cpus,
    ]
};

const _: fn(Error) -> Box<dyn std::error::Error + Send + Sync> = |error| {
    use ErrorKind::*;
    let kinds = [
        InvalidEvent,
        InvalidInput,
        NotFound,
        PermissionDenied,
        Unsupported,
        LimitExceeded,
        Os,
    ];
    let _ = kinds.contains(&error.kind());
    error.into()
};

const _: fn(Session, Snapshot) -> Box<dyn Send> = |session, snapshot| Box::new((session, snapshot));
