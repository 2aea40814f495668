//! The waits of a group of records: whom it waited behind, and for how long it made others wait.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};

use super::history::{History, Period, Record};
use super::query::GroupKey;
use crate::model::snapshot::RowId;
use crate::model::waits::Waits;

/// Names the rows that the waits of a history refer to.
#[derive(Debug)]
pub struct Blame {
    period: Period,
    keys: Vec<GroupKey>,
    /// Each record's position in `keys`.
    key_of: FxHashMap<RowId, usize>,
}

impl Blame {
    /// `name` gives the group under which a record is blamed.
    pub fn new(history: &History, period: Period, name: impl Fn(&Record) -> GroupKey) -> Self {
        let (mut keys, mut positions) = (Vec::new(), BTreeMap::new());
        let key_of = history.records().map(|record| {
            let at = positions.entry(name(record)).or_insert_with_key(|key| {
                keys.push(key.clone());
                keys.len() - 1
            });
            (record.id, *at)
        });
        let key_of = key_of.collect();
        Self {
            period,
            keys,
            key_of,
        }
    }

    /// The sum of the members' waits. A wait behind another member is the group's own, and among
    /// the siblings the group is called `own`.
    pub fn waits<M: AsRef<Record>>(&self, own: &GroupKey, members: &[M]) -> Waits<GroupKey> {
        const OWN: usize = usize::MAX;
        let inside = ids(members);
        let mut sum = Waits::default();
        for waits in (members.iter()).filter_map(|member| member.as_ref().waits(self.period)) {
            sum.add(OWN, waits, |row| match inside.contains(row) {
                true => Some(OWN),
                false => self.key_of.get(row).copied(),
            });
        }
        sum.tidy();
        sum.map_keys(|at| self.keys.get(at).unwrap_or(own).clone())
    }
}

/// For how many nanoseconds the members made records outside their group wait.
pub fn caused_by<M: AsRef<Record>>(members: &[M], period: Period) -> u64 {
    let each = members.iter().map(|member| member.as_ref().caused(period));
    (each.fold(0, u64::saturating_add)).saturating_sub(behind(members, period, true))
}

/// For how many nanoseconds the members waited behind records outside their group.
pub(super) fn waited_behind_others<M: AsRef<Record>>(members: &[M], period: Period) -> u64 {
    behind(members, period, false)
}

/// The members' waits behind each other, or else behind the rest.
fn behind<M: AsRef<Record>>(members: &[M], period: Period, each_other: bool) -> u64 {
    if let [only] = members {
        // No record is its own neighbour.
        let waits = only.as_ref().waits(period).filter(|_| !each_other);
        return waits.map_or(0, Waits::behind_neighbours);
    }
    let inside = ids(members);
    let waits = members.iter().filter_map(|m| m.as_ref().waits(period));
    let pairs = waits.flat_map(|waits| &waits.neighbours);
    let pairs = pairs.filter(|(row, _)| inside.contains(row) == each_other);
    pairs.fold(0, |sum, (_, ns)| sum.saturating_add(*ns))
}

fn ids<M: AsRef<Record>>(members: &[M]) -> FxHashSet<RowId> {
    members.iter().map(|member| member.as_ref().id).collect()
}
