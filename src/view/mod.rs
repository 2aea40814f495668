//! Selects, groups and sorts what frames hold. Nothing here touches the machine.
//!
//! A [`History`] adds frames up in a [`Record`] for each row. A [`View`] puts the records that its
//! [`Query`] selects into [`Group`]s, works out their [`Columns`], and sorts them by one of those.
//! [`Blame`] says whom a group waited behind.

mod blame;
mod columns;
mod history;
mod limits;
mod process_key;
mod query;
#[cfg(test)]
mod tests;

use std::cmp::Ordering;
use std::num::NonZeroUsize;
use std::time::Duration;

pub use self::blame::{Blame, caused_by};
pub use self::columns::{Cell, Column, Columns, Sort};
pub use self::history::{History, Period, Record};
pub use self::process_key::{ProcessId, ProcessKey};
pub use self::query::{By, Field, GroupKey, Query};
use crate::model::frame::{Frame, Usage};

/// What the user has chosen to see.
#[derive(Debug, Default)]
pub struct View {
    /// Which records are shown, and how they are grouped.
    pub query: Query,
    /// The numbers of each group.
    pub columns: Columns,
    /// The order of the groups.
    pub sort: Sort,
    /// Turns that order around.
    pub reversed: bool,
    /// How many named groups to keep. The rest are added to [`GroupKey::Other`].
    pub top: Option<NonZeroUsize>,
    /// The time that the numbers cover.
    pub period: Period,
    /// For how long a record that no longer runs stays in the view of the last interval.
    pub linger: Duration,
    /// The user has neither grouped nor selected, so [`View::suit_host`] may choose the grouping.
    pub is_grouping_open: bool,
}

/// The records that share a key. `M` is a reference to a record, or something that holds one.
#[derive(Debug)]
pub struct Group<M> {
    /// What the members have in common.
    pub key: GroupKey,
    /// The sum of the members over the view's period.
    pub usage: Usage,
    /// The records in the group.
    pub members: Vec<M>,
}

impl View {
    /// Groups by unit if the choice is open and the host has units but no container. Only the first
    /// call chooses, so that a table keeps its meaning; containers that start later get rows too.
    pub fn suit_host(&mut self, history: &History) {
        let mut identities = history.records().map(|record| &record.identity);
        if std::mem::take(&mut self.is_grouping_open)
            && identities.clone().all(|identity| identity.is_host())
            && identities.any(|identity| !identity.unit.as_bytes().is_empty())
        {
            self.query.by = By::Unit;
        }
    }

    /// The groups in order. Together they hold all that was used in the view's period.
    pub fn groups<'a>(&self, history: &'a History) -> Vec<Group<&'a Record>> {
        let members = self.records(history);
        let members = members.map(|record| (self.query.key_of(record), record));
        self.arrange(history, members, self.top)
    }

    /// The records that are worth showing: those that ran, and containers even if they did not.
    pub fn records<'a>(&self, history: &'a History) -> impl Iterator<Item = &'a Record> {
        history.records().filter(|record| {
            let is_empty_rest = self.query.by.needs_processes() && !record.has_been_active();
            let is_shown =
                !is_empty_rest && record.is_notable(self.period, history.elapsed(), self.linger);
            if !is_shown {
                // A pattern that matches only such records has still matched.
                self.query.selects(&record.identity);
            }
            is_shown
        })
    }

    /// Groups and sorts members whose keys the caller has chosen, as for one level of a tree.
    pub fn arrange<M: AsRef<Record>>(
        &self,
        history: &History,
        members: impl Iterator<Item = (GroupKey, M)>,
        top: Option<NonZeroUsize>,
    ) -> Vec<Group<M>> {
        let mut members: Vec<_> = members.collect();
        members.sort_by(|a, b| a.0.cmp(&b.0));
        let mut groups: Vec<Group<M>> = Vec::with_capacity(members.len());
        for (key, member) in members {
            let group = match groups.last_mut() {
                Some(group) if group.key == key => group,
                _ => push(&mut groups, Group::new(key)),
            };
            group.usage += member.as_ref().usage(self.period);
            group.members.push(member);
        }
        let weigh = |group: &Group<M>| {
            let totals = group.members.iter().map(|member| member.as_ref());
            let times = totals.map(|record| record.usage(Period::Total).cpu_time);
            let number =
                self.sort_number(&group.usage, &group.members, history.length(self.period));
            (number, times.fold(Duration::ZERO, Duration::saturating_add))
        };
        let groups = self.sorted(groups, |group| &group.key, weigh);
        match top {
            Some(top) => keep_top(groups, top.get()),
            None => groups,
        }
    }

    /// The value in the column that is sorted by, for a period of this `length`.
    pub fn sort_number<M: AsRef<Record>>(
        &self,
        usage: &Usage,
        members: &[M],
        length: Duration,
    ) -> Option<f64> {
        let Sort::Column(at) = self.sort else {
            return None;
        };
        (self.columns.cell(at, usage, members, self.period, length)).number
    }

    /// Puts anything that stands for a group in order. `weigh` gives its [`sort_number`], and its
    /// CPU time since the start, which decides among equals.
    ///
    /// `(host)` competes with the named groups. `(other)` and `(idle)` always come last.
    ///
    /// [`sort_number`]: Self::sort_number
    pub fn sorted<T>(
        &self,
        items: Vec<T>,
        key: impl Fn(&T) -> &GroupKey,
        weigh: impl Fn(&T) -> (Option<f64>, Duration),
    ) -> Vec<T> {
        let weighed = items.into_iter().map(|item| (weigh(&item), item));
        let mut weighed: Vec<_> = weighed.collect();
        let place = |key: &GroupKey| (*key == GroupKey::Idle, *key == GroupKey::Other);
        weighed.sort_by(|((a_number, a_time), a), ((b_number, b_time), b)| {
            let (a, b) = (key(a), key(b));
            let number = |number: &Option<f64>| number.unwrap_or(f64::NEG_INFINITY);
            let order = match self.sort {
                Sort::Name => a.cmp(b),
                Sort::Column(_) => {
                    (number(b_number).total_cmp(&number(a_number))).then(b_time.cmp(a_time))
                }
            };
            let order: Ordering = if self.reversed {
                order.reverse()
            } else {
                order
            };
            (place(a).cmp(&place(b)).then(order)).then_with(|| a.cmp(b))
        });
        weighed.into_iter().map(|(_, item)| item).collect()
    }

    /// The group's value in each column.
    pub fn cells<M: AsRef<Record>>(&self, history: &History, group: &Group<M>) -> Vec<Cell> {
        let (period, length) = (self.period, history.length(self.period));
        let cell = |at| (self.columns).cell(at, &group.usage, &group.members, period, length);
        (0..self.columns.list.len()).map(cell).collect()
    }
}

impl<M> Group<M> {
    /// A group without members.
    pub fn new(key: GroupKey) -> Self {
        Self {
            key,
            usage: Usage::default(),
            members: Vec::new(),
        }
    }
}

fn push<T>(list: &mut Vec<T>, item: T) -> &mut T {
    let at = list.len();
    list.push(item);
    &mut list[at]
}

/// Adds the named groups after the first `top` to `(other)`.
fn keep_top<M>(mut groups: Vec<Group<M>>, top: usize) -> Vec<Group<M>> {
    let (mut named, mut other) = (0, Group::new(GroupKey::Other));
    let rest = groups.extract_if(.., |group| match group.key {
        GroupKey::Named(_) | GroupKey::Process(_) => {
            named += 1;
            named > top
        }
        GroupKey::Other => true,
        GroupKey::Host | GroupKey::Idle => false,
    });
    for group in rest {
        other.usage += &group.usage;
        other.members.extend(group.members);
    }
    if !other.members.is_empty() {
        let at = groups.partition_point(|group| group.key != GroupKey::Idle);
        groups.insert(at, other);
    }
    groups
}

impl Frame {
    /// The rows added up by container, pod or another [`By`], those with the most CPU time first.
    /// The idle tasks come last.
    pub fn groups(&self, by: By) -> Vec<(GroupKey, Usage)> {
        let mut history = History::default();
        history.add(self);
        let view = View {
            query: Query::new(by),
            ..View::default()
        };
        let groups = view.groups(&history).into_iter();
        groups.map(|group| (group.key, group.usage)).collect()
    }
}
