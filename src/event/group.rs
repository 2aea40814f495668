//! Arranges the events of one list into groups that the kernel accepts.

use super::pmu::Pmus;
use crate::model::event::{Event, Group, PerfEvent, Scope, Source};

/// Intel's `slots` counter. The top-down metrics are the unit masks from 0x80 of the same event 0.
const SLOTS: u64 = 0x0400;
const TOPDOWN_METRICS: std::ops::RangeInclusive<u64> = 0x8000..=0x8f00;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Topdown {
    Slots,
    Metric,
}

/// The part that `event` plays in Intel's top-down counters, which only `slots` may lead.
pub(super) fn topdown_role(pmus: &Pmus, event: &Event) -> Option<Topdown> {
    let perf = event.perf()?;
    let role = match perf.encoding.config[0] & 0xffff {
        SLOTS => Topdown::Slots,
        code if code & 0xff == 0 && TOPDOWN_METRICS.contains(&code) => Topdown::Metric,
        _ => return None,
    };
    let is_raw = perf.encoding.type_ == perf_event_open_sys::bindings::PERF_TYPE_RAW;
    let has_slots = |pmu: &&super::pmu::Pmu| pmu.name == perf.pmu && pmu.lists("slots");
    (is_raw && pmus.cores().iter().any(has_slots)).then_some(role)
}

/// Splits a group into one for each PMU that has counters of its own.
///
/// Software events and tracepoints can join any group, and stay with the first. Events that are
/// confined to different CPUs are split too.
pub(super) fn split_by_pmu(members: Vec<Event>) -> Vec<Vec<Event>> {
    let first = members.iter().find_map(counters_of).map(str::to_owned);
    let mut groups: Vec<(Option<String>, Vec<Event>)> = Vec::new();
    for event in members {
        let pmu = counters_of(&event).or(first.as_deref());
        match groups.iter_mut().find(|(key, group)| {
            key.as_deref() == pmu && group[0].chosen_cpus() == event.chosen_cpus()
        }) {
            Some((_, group)) => group.push(event),
            None => groups.push((pmu.map(str::to_owned), vec![event])),
        }
    }
    groups.into_iter().map(|(_, group)| group).collect()
}

/// The PMU whose hardware counters the event needs.
pub(crate) fn counters_of(event: &Event) -> Option<&str> {
    let PerfEvent { pmu, scope, .. } = event.perf()?;
    let is_software = matches!(
        pmu.as_str(),
        "software" | "tracepoint" | "breakpoint" | "kprobe" | "uprobe" | "msr"
    );
    (!is_software || *scope != Scope::AnyCpu).then_some(pmu)
}

/// Makes `members` a group, if there are several. Only its leader may be pinned or exclusive.
pub(super) fn bind(members: &mut [Event], group: Group) {
    if members.len() < 2 {
        return;
    }
    let mut is_leader = true;
    for event in members {
        event.group = Some(group);
        if let Source::Perf(perf) = &mut event.source {
            perf.encoding.pinned &= is_leader;
            perf.encoding.exclusive &= is_leader;
            is_leader = false;
        }
    }
}

/// The `slots` event that can lead the top-down event `metric`.
pub(crate) fn slots_beside(metric: &Event) -> Event {
    let mut slots = Event::new("slots", metric.source.clone());
    if let Source::Perf(perf) = &mut slots.source {
        perf.encoding.config = [SLOTS, 0, 0, 0];
        if perf.scope != Scope::AnyCpu {
            slots.name = format!("{}/slots/", perf.pmu);
        }
    }
    slots
}
