//! One event for the sum over a hybrid CPU's kinds of core.
//!
//! The catalog gives an event for each kind. [`sum_kinds_of_core`] makes one of them, which
//! everything above the session treats like any other event. The session opens it on each kind.

use rustc_hash::FxHashMap;

use crate::model::event::{Event, Kind, PerfEvent, Scope, Source};

/// The positions of the parts of each sum whose parts are all among `events`.
pub fn parts_of_sums(events: &[Event]) -> Vec<Vec<usize>> {
    let mut sums = Vec::<Vec<usize>>::new();
    // A name that was given twice is two sums: the nth event of one kind joins the nth of the others.
    let (mut times_seen, mut places) = (FxHashMap::default(), FxHashMap::default());
    for (at, event) in events.iter().enumerate() {
        let Some((sum, kind)) = &event.part_of else {
            continue;
        };
        let nth = times_seen.entry((sum, kind, &event.cgroup)).or_insert(0);
        *nth += 1;
        let place = *places
            .entry((sum, *nth, &event.cgroup))
            .or_insert(sums.len());
        sums.resize(sums.len().max(place + 1), Vec::new());
        sums[place].push(at);
    }
    let kinds = |at: usize| events[at].part_of.as_ref().map(|(sum, _)| sum.kinds);
    sums.retain(|parts| kinds(parts[0]) == Some(parts.len()));
    sums
}

/// Replaces the parts of each sum by one event, in the place and the group of the first.
pub fn sum_kinds_of_core(mut events: Vec<Event>) -> Vec<Event> {
    let mut is_kept = vec![true; events.len()];
    for parts in parts_of_sums(&events) {
        let kind = |&at: &usize| events[at].perf().map(Kind::of);
        let kinds: Option<Vec<_>> = parts.iter().map(kind).collect();
        let sum = &mut events[parts[0]];
        sum.name = sum
            .part_of
            .take()
            .map(|(sum, _)| sum.name)
            .unwrap_or_default();
        match (&mut sum.source, kinds) {
            (Source::Perf(perf), Some(kinds)) => {
                (perf.pmu, perf.scope, perf.kinds) = ("cpu".into(), Scope::AnyCpu, kinds);
            }
            // If one kind of core lacks the event, the sum would be incomplete, so it is unsupported.
            (source, _) => *source = Source::Absent,
        }
        parts[1..].iter().for_each(|&at| is_kept[at] = false);
    }
    let mut is_kept = is_kept.into_iter();
    events.retain(|_| is_kept.next() == Some(true));
    events
}

impl Kind {
    fn of(perf: &PerfEvent) -> Self {
        Self {
            pmu: perf.pmu.clone(),
            scope: perf.scope.clone(),
            type_: perf.encoding.type_,
            config: perf.encoding.config,
        }
    }
}

impl Event {
    /// The kinds of core that it is the sum over; none for any other event.
    pub fn kinds(&self) -> &[Kind] {
        self.perf().map_or(&[], |perf| &perf.kinds)
    }

    /// What the kernel is asked for on one of those kinds.
    pub(crate) fn on_kind(&self, kind: &Kind) -> Self {
        let mut event = self.clone();
        if let Source::Perf(perf) = &mut event.source {
            (perf.pmu, perf.scope) = (kind.pmu.clone(), kind.scope.clone());
            (perf.encoding.type_, perf.encoding.config) = (kind.type_, kind.config);
        }
        event
    }
}
