//! Adding rows up in groups, and ordering the groups. Pure.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::num::NonZeroUsize;
use std::sync::Arc;

use super::query::{Key, Query};
use ktally::Name;
use ktally::workloads::Identity;
use ktally::{Count, Row, RowId, Subject};

#[derive(Clone, Debug, Default)]
pub(crate) struct Order {
    pub(super) key: SortKey,
    pub(super) top: Option<NonZeroUsize>,
    /// Where `duration_time` is. Every row holds it, so it is neither work nor to be added up.
    pub(super) wall_clocks: Vec<usize>,
}

#[derive(Clone, Debug, Default)]
pub(super) enum SortKey {
    #[default]
    CpuTime,
    Name,
    /// The sum of these: one event, or one for each kind of core.
    Events(Vec<usize>),
}

/// Collects the members of each group, in the order of the keys.
pub(crate) fn gather<T>(members: impl IntoIterator<Item = (Key, T)>) -> Vec<(Key, Vec<T>)> {
    let mut members: Vec<_> = members.into_iter().collect();
    members.sort_by(|a, b| a.0.cmp(&b.0));
    let mut groups: Vec<(Key, Vec<T>)> = Vec::new();
    for (key, member) in members {
        match groups.last_mut() {
            Some((last, group)) if *last == key => group.push(member),
            _ => groups.push((key, vec![member])),
        }
    }
    groups
}

/// Moves the members of the named groups after the first `top` into [`Key::Other`].
pub(crate) fn keep_top<T>(groups: &mut Vec<(Key, Vec<T>)>, top: Option<NonZeroUsize>) {
    let named = groups.partition_point(|(key, _)| matches!(key, Key::Named(_)));
    if let Some(top) = top.map(NonZeroUsize::get).filter(|&top| top < named) {
        let end = groups.partition_point(|(key, _)| *key <= Key::Other);
        let rest = groups.drain(top..end).flat_map(|(_, members)| members);
        let other = (Key::Other, rest.collect());
        groups.insert(top, other);
    }
}

/// Adds `counts` to `total`, event by event.
pub(crate) fn add(total: &mut Vec<Option<Count>>, counts: &[Option<Count>]) {
    total.resize(total.len().max(counts.len()), None);
    for (total, count) in total.iter_mut().zip(counts) {
        if let Some(count) = count {
            *total.get_or_insert_default() += *count;
        }
    }
}

/// For how many nanoseconds the owner of `counts` ran.
pub(crate) fn cpu_time(counts: &[Option<Count>]) -> u64 {
    let times = counts.iter().flatten().map(|count| count.enabled);
    times.max().unwrap_or(0)
}

/// What cgroups counted that have ended and been forgotten, by group.
#[derive(Debug, Default)]
pub(crate) struct EndedGroups(BTreeMap<Key, Vec<Row>>);

impl EndedGroups {
    pub(super) fn add(
        &mut self,
        rows: &[Row],
        query: &Query,
        order: &Order,
        identify: impl Fn(&Name) -> Arc<Identity>,
    ) {
        for (key, subject) in members(rows, query, order, identify) {
            let earlier = self.0.remove(&key).unwrap_or_default();
            let mut rows: Vec<_> = sum(&key, &[&earlier, subject], order).collect();
            rows.shrink_to_fit();
            self.0.insert(key, rows);
        }
    }
}

/// The rows of each cgroup that is worth showing, and of the idle tasks, with their group.
fn members<'a>(
    rows: &'a [Row],
    query: &Query,
    order: &Order,
    identify: impl Fn(&Name) -> Arc<Identity>,
) -> impl Iterator<Item = (Key, &'a [Row])> {
    let subjects = rows.chunk_by(|a, b| a.subject == b.subject);
    subjects.filter_map(move |subject| match &subject[0].subject {
        Subject::Idle => Some((Key::Idle, subject)),
        Subject::Cgroup(cgroup) => {
            let identity = identify(cgroup);
            let key = query.key(query.by, cgroup, &identity);
            // A container that did not run is news; a slice that only holds others is not.
            let mut counts = subject.iter().flat_map(|row| order.work(row));
            let ran = counts.any(|count| count != Count::default());
            (ran || identity.is_container() || key == Key::Host).then_some((key, subject))
        }
        _ => None,
    })
}

/// Turns the rows of a partition into rows of groups, which add up to the same.
pub(super) fn table(
    rows: &[Row],
    ended: &EndedGroups,
    query: &Query,
    order: &Order,
    identify: impl Fn(&Name) -> Arc<Identity>,
) -> Vec<Row> {
    let ungrouped = (rows.iter())
        .filter(|row| matches!(row.subject, Subject::Target | Subject::Thread { .. }))
        .cloned();
    let ended = ended.0.iter().map(|(key, rows)| (key.clone(), &rows[..]));
    let members = members(rows, query, order, identify).chain(ended);
    let mut groups = gather(members);
    let named = groups.partition_point(|(key, _)| matches!(key, Key::Named(_)));
    groups[..named].sort_by_cached_key(|(_, members)| {
        let rows = members.iter().copied().flatten();
        Reverse(rows.map(|row| order.weight(row)).sum::<u128>())
    });
    keep_top(&mut groups, order.top);
    let rows = groups
        .iter()
        .flat_map(|(key, members)| sum(key, members, order));
    rows.chain(ungrouped).collect()
}

impl Order {
    fn work(&self, row: &Row) -> impl Iterator<Item = Count> {
        let counts = row.counts.iter().enumerate();
        counts.filter_map(|(at, count)| count.filter(|_| !self.wall_clocks.contains(&at)))
    }

    fn weight(&self, row: &Row) -> u128 {
        u128::from(match &self.key {
            SortKey::CpuTime => self.work(row).map(|count| count.enabled).max().unwrap_or(0),
            SortKey::Name => 0,
            SortKey::Events(events) => {
                let counts = events.iter().filter_map(|&at| row.counts[at]);
                counts.fold(0, |sum, count| count.value.saturating_add(sum))
            }
        })
    }
}

/// A group's row, or its row for each CPU.
fn sum(key: &Key, members: &[&[Row]], order: &Order) -> impl Iterator<Item = Row> {
    let rows = members.iter().copied().flatten();
    let ended = rows.clone().all(|row| row.ended);
    let mut cpus = BTreeMap::new();
    for row in rows {
        let total: &mut Vec<_> = cpus.entry(row.cpu).or_default();
        let longest = |&at: &usize| {
            let clocks = [total.get(at).copied().flatten(), row.counts[at]];
            (
                at,
                clocks
                    .into_iter()
                    .flatten()
                    .max_by_key(|clock: &Count| clock.value),
            )
        };
        let clocks: Vec<_> = order.wall_clocks.iter().map(longest).collect();
        add(total, &row.counts);
        clocks.into_iter().for_each(|(at, clock)| total[at] = clock);
    }
    cpus.into_iter().map(move |(cpu, counts)| {
        let id = RowId(BuildHasherDefault::<DefaultHasher>::new().hash_one((key, cpu)));
        let mut row = Row::new(id, Subject::Cgroup(key.label()), counts);
        (row.cpu, row.ended) = (cpu, ended);
        row
    })
}
