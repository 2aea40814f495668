//! Finds each metric's events a place in the plan: shared where possible, grouped where it matters.

use rustc_hash::FxHashMap;

use crate::event::{Catalog, Encoding, Event, Group, Source, Tool, counters_of, slots_beside};
use crate::model::cpus::CpuSet;
use crate::model::error::{Error, ErrorKind, Result};
use crate::model::name::Name;
use crate::model::plan::MAX_EVENTS;

/// For each event in a group of two or more, the index of its leader.
pub(super) fn groups(events: &[Event]) -> Vec<Option<usize>> {
    let mut leaders = Vec::with_capacity(events.len());
    for members in events.chunk_by(Event::is_grouped_with) {
        let leader = (members.len() > 1).then_some(leaders.len());
        leaders.extend(members.iter().map(|_| leader));
    }
    leaders
}

/// The leader that the kernel demands for a top-down event.
fn slots_for(member: &Event) -> Option<Event> {
    member.is_topdown().then(|| Event {
        cgroup: member.cgroup.clone(),
        ..slots_beside(member)
    })
}

/// Equal for events that count the same thing.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Meaning {
    Tool(Tool),
    Perf(
        Encoding,
        String,
        Option<String>,
        Option<CpuSet>,
        Option<Name>,
    ),
    Absent(String, Option<Name>),
}

impl Meaning {
    fn of(event: &Event) -> Self {
        let cgroup = event.cgroup.clone();
        match &event.source {
            Source::Tool(tool) => Self::Tool(*tool),
            Source::Perf(perf) => Self::Perf(
                perf.encoding,
                perf.pmu.clone(),
                perf.filter.clone(),
                perf.cpus.clone(),
                cgroup,
            ),
            Source::Absent => Self::Absent(event.name.clone(), cgroup),
        }
    }
}

pub(super) struct Placement<'a> {
    catalog: &'a Catalog,
    pub events: &'a mut Vec<Event>,
    /// The events that later metrics may reuse, each with its group's leader.
    offers: FxHashMap<Meaning, Vec<(Option<usize>, usize)>>,
    share_added: bool,
    /// The names of the wanted events that share one of another name, and the index of that.
    pub aliases: Vec<(String, usize)>,
}

impl<'a> Placement<'a> {
    /// Events that are already in the plan are always shared. Those that metrics add are shared only
    /// with `share_added`.
    pub fn new(events: &'a mut Vec<Event>, catalog: &'a Catalog, share_added: bool) -> Self {
        let mut placement = Self {
            catalog,
            events,
            offers: FxHashMap::default(),
            share_added,
            aliases: Vec::new(),
        };
        placement.offer_from(0);
        placement
    }

    /// Gives the index of each of one metric's events.
    ///
    /// With `together`, those of one PMU are counted at the same moments, so that their ratio
    /// holds under multiplexing.
    pub fn place(&mut self, wanted: &[Event], together: bool) -> Result<Vec<usize>> {
        let mut batches: Vec<Vec<usize>> = Vec::new();
        let mut batch_of_pmu = FxHashMap::default();
        for (position, event) in wanted.iter().enumerate() {
            let is_topdown = event.is_topdown();
            let batch = match counters_of(event).filter(|_| together || is_topdown) {
                Some(pmu) => *batch_of_pmu
                    .entry((pmu, is_topdown))
                    .or_insert(batches.len()),
                None => batches.len(),
            };
            batches.resize(batches.len().max(batch + 1), Vec::new());
            batches[batch].push(position);
        }
        let mut indices = vec![0; wanted.len()];
        for batch in batches {
            let members: Vec<_> = batch.iter().map(|&position| &wanted[position]).collect();
            let placed = match self.find(&members) {
                Some(found) => found,
                None => self.add(&members)?,
            };
            for (position, index) in batch.into_iter().zip(placed) {
                indices[position] = index;
                if wanted[position].name != self.events[index].name {
                    self.aliases.push((wanted[position].name.clone(), index));
                }
            }
        }
        Ok(indices)
    }

    /// Finds all of `members` in one group, or all outside any group.
    fn find(&self, members: &[&Event]) -> Option<Vec<usize>> {
        let offers = members.iter().map(|&e| self.offers.get(&Meaning::of(e)));
        let offers: Vec<_> = offers.collect::<Option<_>>()?;
        offers.first()?.iter().find_map(|&(leader, _)| {
            let beside = |offers: &&Vec<(Option<usize>, usize)>| {
                Some(offers.iter().find(|offer| offer.0 == leader)?.1)
            };
            offers.iter().map(beside).collect()
        })
    }

    fn add(&mut self, members: &[&Event]) -> Result<Vec<usize>> {
        let start = self.events.len();
        let slots = slots_for(members[0]);
        let mut added = FxHashMap::default();
        let mut add = |event: &Event| {
            *added.entry(Meaning::of(event)).or_insert_with(|| {
                self.events.push(event.clone());
                self.events.len() - 1
            })
        };
        if let Some(slots) = &slots {
            add(slots);
        }
        let indices = members.iter().map(|&member| add(member)).collect();
        let group = (self.events.len() - start > 1).then_some(Group {
            id: self.catalog.new_group_id(),
            weak: true,
        });
        for event in &mut self.events[start..] {
            event.group = group;
        }
        if self.events.len() > MAX_EVENTS {
            let message = format!("the metrics need over {MAX_EVENTS} events; ask for fewer");
            return Err(Error::new(ErrorKind::LimitExceeded, message));
        }
        if self.share_added {
            self.offer_from(start);
        }
        Ok(indices)
    }

    fn offer_from(&mut self, start: usize) {
        let events = &self.events[start..];
        for (offset, (event, leader)) in events.iter().zip(groups(events)).enumerate() {
            let offer = (leader.map(|leader| start + leader), start + offset);
            self.offers
                .entry(Meaning::of(event))
                .or_default()
                .push(offer);
        }
    }
}
