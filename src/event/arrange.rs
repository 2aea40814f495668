//! From a whole list to its events: modifiers, groups and their order.

use super::builtin;
use super::catalog::{Catalog, Guests};
use super::fault::{Fault, Resolved};
use super::group::{self, Topdown};
use super::modifiers::Modifiers;
use super::spec::{Item, Spec};
use super::syntax::parse_list;
use crate::model::error::{Error, ErrorKind, Result};
use crate::model::event::{Event, Group, Source};
use crate::model::plan::MAX_EVENTS;
use crate::model::warning::Warning;

/// The longest event list, in bytes.
const MAX_LIST_BYTES: usize = 1 << 20;

/// The events of one list.
#[derive(Debug, Default)]
pub(super) struct Expansion {
    pub events: Vec<Event>,
    /// How many of them the last item stands for.
    pub last_item_len: usize,
    pub warnings: Vec<Warning>,
}

/// Events that are scheduled together, or a single one.
struct Batch {
    events: Vec<Event>,
    is_group: bool,
    weak: bool,
}

impl Catalog {
    /// The events of a list in the syntax of `perf stat -e`. Group ids differ across calls.
    pub fn parse(&self, list: &str) -> Result<Vec<Event>> {
        let expansion = self.expand(list)?;
        check_count(expansion.events.len())?;
        self.last_item_len.set(expansion.last_item_len);
        let mut warnings = self.warnings.borrow_mut();
        for warning in expansion.warnings {
            if !warnings.contains(&warning) {
                warnings.push(warning);
            }
        }
        Ok(expansion.events)
    }

    /// Whether `name` resolves. That does not prove that it opens.
    pub(crate) fn has_event(&self, name: &str) -> bool {
        self.expand(name).is_ok()
    }

    pub(super) fn expand(&self, list: &str) -> Result<Expansion> {
        check_length(list)?;
        let mut expansion = Expansion::default();
        if let Some(recorded) = &self.recorded {
            expansion.events = recorded.parse(list)?;
            return Ok(expansion);
        }
        let batches = self.batches(list, &mut expansion);
        let batches = batches.map_err(|fault| fault.into_error(list))?;
        for mut batch in batches {
            self.lead_with_slots(&mut batch);
            if batch.is_group {
                let (id, weak) = (self.new_group_id(), batch.weak);
                group::bind(&mut batch.events, Group { id, weak });
            }
            expansion.events.append(&mut batch.events);
        }
        Ok(expansion)
    }

    fn batches<'a>(&self, list: &'a str, expansion: &mut Expansion) -> Resolved<'a, Vec<Batch>> {
        let mut batches = Vec::new();
        let mut total = 0;
        let items = parse_list(list)?;
        // Each item stands for at least one event, so an overlong list can be refused before any
        // lookup.
        check_count(items.iter().map(Item::len).sum())?;
        for item in items {
            let before = total;
            match item {
                Item::Event(spec) => {
                    for event in self.modified(&spec, None, &mut total)? {
                        self.add_single(&mut batches, event);
                    }
                }
                Item::Group { members, modifiers } => {
                    let mut events = Vec::new();
                    for spec in &members {
                        events.append(&mut self.modified(spec, Some(modifiers), &mut total)?);
                    }
                    let is_as_written = events.len() == members.len();
                    let groups = match modifiers.contains('X') {
                        true => vec![events],
                        false => group::split_by_pmu(events),
                    };
                    // If every member exists on all of these PMUs, one group for each PMU is what the
                    // user meant, and needs no warning.
                    let is_even = groups.iter().all(|group| group.len() == members.len());
                    if groups.len() > 1 && (is_as_written || !is_even) {
                        expansion.warnings = vec![Warning::EventsRegrouped];
                    }
                    batches.extend(groups.into_iter().map(|events| Batch {
                        events,
                        is_group: true,
                        weak: modifiers.contains('W'),
                    }));
                }
            }
            expansion.last_item_len = total - before;
        }
        Ok(batches)
    }

    /// The events of `spec` with its modifiers, and those of its group if it is in one.
    fn modified<'a>(
        &self,
        spec: &Spec<'a>,
        of_group: Option<&'a str>,
        total: &mut usize,
    ) -> Resolved<'a, Vec<Event>> {
        if let Some(at) = spec.modifiers.find('W') {
            let message = "'W' is for groups, as in {cycles,instructions}:W";
            return Err(Fault::new(&spec.modifiers[at..=at], message));
        }
        let modifiers = Modifiers::default().with(spec.modifiers)?;
        let modifiers = modifiers.with(of_group.unwrap_or_default())?;
        let mut events = self.resolve(spec)?;
        *total += events.len();
        check_count(*total)?;
        for event in &mut events {
            self.modify(event, modifiers);
        }
        Ok(events)
    }

    fn modify(&self, event: &mut Event, modifiers: Modifiers) {
        modifiers.apply(event);
        let is_topdown = group::topdown_role(&self.pmus, event).is_some();
        if let Source::Perf(perf) = &mut event.source {
            perf.is_topdown = is_topdown;
            let is_clock = builtin::is_clock(&perf.encoding);
            let exclude = &mut perf.encoding.exclude;
            if self.options.all_user {
                (exclude.user, exclude.kernel) = (false, true);
            } else if self.options.all_kernel {
                (exclude.user, exclude.kernel) = (true, false);
            }
            match self.options.guests {
                // The hardware can count precise events only on the host, so leave guests out.
                _ if perf.guest_given || perf.encoding.precise_ip > 0 => {}
                Guests::AsInPerf => {}
                Guests::Counted => (exclude.guest, perf.prefers_guests) = (false, true),
                Guests::Excluded => exclude.guest = true,
            }
            if is_clock && exclude.user {
                // A clock counts the same in every mode, and user mode is the only one that needs no
                // privilege.
                (exclude.user, exclude.kernel, exclude.hypervisor) = (false, true, true);
            }
        }
    }

    /// Ungrouped top-down events of one PMU form a group, at the position of the first of them.
    fn add_single(&self, batches: &mut Vec<Batch>, event: Event) {
        let is_its_batch = |batch: &&mut Batch| {
            let is_repeat = batch.events.iter().any(|e| e.source == event.source);
            let levels = |e: &Event| e.perf().map(|perf| perf.encoding.exclude);
            let first = &batch.events[0];
            !batch.is_group && first.is_topdown() && levels(first) == levels(&event) && !is_repeat
        };
        let gathered = event
            .is_topdown()
            .then(|| batches.iter_mut().find(is_its_batch));
        match gathered.flatten() {
            Some(batch) => batch.events.push(event),
            None => batches.push(Batch {
                events: vec![event],
                is_group: false,
                weak: false,
            }),
        }
    }

    /// Puts `slots` at the head of top-down metrics, adding it if it is missing.
    fn lead_with_slots(&self, batch: &mut Batch) {
        let position = |role| {
            let has_role = |event| group::topdown_role(&self.pmus, event) == Some(role);
            batch.events.iter().position(has_role)
        };
        let Some(metric) = position(Topdown::Metric) else {
            return;
        };
        let slots = match position(Topdown::Slots) {
            Some(index) => batch.events.remove(index),
            None => group::slots_beside(&batch.events[metric]),
        };
        batch.events.insert(0, slots);
        batch.is_group = true;
    }
}

pub(super) fn check_length(list: &str) -> Result<()> {
    if list.len() > MAX_LIST_BYTES {
        let message = format!("an event list may have {MAX_LIST_BYTES} bytes; split it");
        return Err(Error::new(ErrorKind::LimitExceeded, message));
    }
    Ok(())
}

pub(super) fn check_count(events: usize) -> Result<()> {
    if events > MAX_EVENTS {
        let message = format!(
            "more than {MAX_EVENTS} events, with wildcards expanded; name fewer or narrow the patterns"
        );
        return Err(Error::new(ErrorKind::LimitExceeded, message));
    }
    Ok(())
}
