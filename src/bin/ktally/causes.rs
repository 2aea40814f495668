//! The causes of a group's waits, with the names that `why` and `top` give them. Pure.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ktally::view::{Period, Record};
use ktally::{By, GroupKey, Limit, SOFTIRQ_KINDS, Waits};

/// Kernel threads are in the root cgroup. Without systemd, many programs are there too.
const ROOT: &str = "(root cgroup and kernel threads)";

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    Neighbour,
    #[serde(rename = "self")]
    Own,
    Throttled,
    Wakeup,
    Unknown,
}

#[derive(Clone, Debug)]
pub(crate) struct Cause {
    pub kind: Kind,
    /// The neighbour, the group itself, or the limit.
    pub name: String,
    pub ns: u64,
}

/// The group under which a record is blamed. `(host)` would say too little, so it is split up.
pub(crate) fn culprit_key(by: By, record: &Record) -> GroupKey {
    if let Some(key) = &record.fixed_key {
        return key.clone();
    } else if let Some(process) = record.process.as_ref().filter(|_| by.needs_processes()) {
        return by.key_of_process(process, &record.identity);
    }
    let root = record.is_root().then(|| GroupKey::Named(ROOT.into()));
    let key =
        |by: By| Some(by.key(&record.cgroup, &record.identity)).filter(|k| *k != GroupKey::Host);
    (key(by).or_else(|| key(By::Unit)).or(root))
        .unwrap_or_else(|| GroupKey::Named(record.cgroup.clone()))
}

/// The causes that took any time, the largest first. They add up to the total of `waits`.
pub(crate) fn causes<M: AsRef<Record>>(
    own: &GroupKey,
    waits: &Waits<GroupKey>,
    members: &[M],
    period: Period,
) -> Vec<Cause> {
    // A selection can split a group, such as a pod of which one container is selected.
    let neighbours = waits.neighbours.iter().map(|(key, ns)| match key == own {
        true => (Kind::Neighbour, format!("the rest of {key}"), *ns),
        false => (Kind::Neighbour, key.to_string(), *ns),
    });
    let others = [
        (Kind::Own, own.to_string(), waits.own),
        (Kind::Throttled, limits(members, period), waits.throttled),
        (Kind::Wakeup, GroupKey::Idle.to_string(), waits.wakeup),
        (Kind::Unknown, "(unknown)".into(), waits.unknown),
    ];
    let all = neighbours.chain(others).filter(|&(.., ns)| ns > 0);
    let mut causes = Vec::from_iter(all.map(|(kind, name, ns)| Cause { kind, name, ns }));
    causes.sort_by_key(|cause| Reverse(cause.ns));
    causes
}

impl Cause {
    pub fn label(&self) -> String {
        match self.kind {
            Kind::Neighbour => self.name.clone(),
            Kind::Own => "itself".into(),
            Kind::Throttled => format!("throttled by {}", self.name),
            Kind::Wakeup => "waking an idle CPU".into(),
            Kind::Unknown => "unknown".into(),
        }
    }
}

/// Names the limits that throttled the members, the one that did so most often first.
fn limits<M: AsRef<Record>>(members: &[M], period: Period) -> String {
    let mut found = BTreeMap::new();
    let records = members.iter().map(AsRef::as_ref);
    for record in records.filter(|r| r.waits(period).is_some_and(|waits| waits.throttled > 0)) {
        let limits = record.gauges(period).map_or(&[][..], |g| &g.limits);
        // The kernel counts a throttled period only when it ends.
        let has_counted = limits.iter().any(|limit| limit.throttled > 0);
        let is_meant = |limit: &&Limit| limit.throttled > 0 || (!has_counted && limits.len() == 1);
        for limit in limits.iter().filter(is_meant) {
            found.insert(&limit.cgroup, (limit.throttled, describe(limit, record)));
        }
    }
    let mut found = Vec::from_iter(found.into_values());
    found.sort_by_key(|&(throttled, _)| Reverse(throttled));
    match &found[..] {
        [] => "a CPU limit".into(),
        [(_, only)] => only.clone(),
        [(_, first), (_, second)] if first != second => format!("{first} and {second}"),
        [(_, first), rest @ ..] => format!("{first} and {} more", rest.len()),
    }
}

fn describe(limit: &Limit, record: &Record) -> String {
    let cpus = (limit.cpus * 1000.0).round() / 1000.0;
    let size = format!("{cpus} CPU{}", if cpus == 1.0 { "" } else { "s" });
    let identity = &record.identity;
    let inside = (identity.cgroup.as_bytes()).strip_prefix(limit.cgroup.as_bytes());
    let levels_up = inside.map(|path| path.iter().filter(|&&byte| byte == b'/').count());
    match levels_up {
        Some(0) if identity.is_container() => format!("the container's limit of {size}"),
        Some(0) if identity.is_host() => format!("its own limit of {size}"),
        Some(0 | 1) if !identity.pod_uid.as_bytes().is_empty() => {
            format!("the pod's limit of {size}")
        }
        _ => format!("the limit of {size} on {}", limit.cgroup),
    }
}

/// The kinds of softirq that took any time, the largest first.
pub(crate) fn softirqs<Key>(waits: &Waits<Key>) -> Vec<(String, u64)> {
    let kinds = SOFTIRQ_KINDS
        .map(String::from)
        .into_iter()
        .zip(waits.softirqs);
    let mut kinds = Vec::from_iter(kinds.filter(|&(_, ns)| ns > 0));
    kinds.sort_by_key(|&(_, ns)| Reverse(ns));
    kinds
}

/// Who ran on the sibling hyperthread meanwhile, the longest first.
pub(crate) fn siblings(waits: &Waits<GroupKey>) -> Vec<(String, u64)> {
    let named = (waits.siblings.iter()).map(|(key, ns)| (key.to_string(), *ns));
    let unknown = Some(("(unknown)".into(), waits.unknown_siblings));
    named.chain(unknown.filter(|&(_, ns)| ns > 0)).collect()
}

pub(crate) fn percent(part: u64, whole: u64) -> String {
    format!("{:.0}%", 100.0 * part as f64 / whole.max(1) as f64)
}
