//! The cgroups that are known, the rows that they hold, and when to take those back. Pure.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use crate::count::bpf::accounts::Chain;
use crate::count::sheet::LineId;

/// Exiting tasks are still charged to a cgroup after its removal. Its release would be exact, but
/// one cached file can put that off for ever.
const GRACE: Duration = Duration::from_millis(100);
/// Taking rows back costs a flush of every CPU, so it is done for many at a time.
const BATCH: Duration = Duration::from_millis(20);

pub(super) struct Entry {
    /// `None` if it lies outside the tree that we see, or its path is too long.
    pub path: Option<Box<[u8]>>,
    pub row: Option<u32>,
    /// Its own lines; none if it is not selected.
    pub lines: Vec<LineId>,
    /// What includes its descendants.
    pub inherited: Chain,
}

/// What is to be taken back from a cgroup.
pub(super) struct Retirement {
    pub id: u64,
    /// False if it only loses a row that it was lent at birth.
    pub removed: bool,
}

#[derive(Default)]
pub(super) struct Ledger {
    entries: FxHashMap<u64, Entry>,
    /// Removed cgroups, children before their parents, each with the end of its grace.
    removed: VecDeque<(Instant, u64)>,
    unwanted: Vec<u64>,
    next_batch: Option<Instant>,
}

impl Ledger {
    pub fn get(&self, id: u64) -> Option<&Entry> {
        self.entries.get(&id)
    }

    pub fn get_mut(&mut self, id: u64) -> Option<&mut Entry> {
        self.entries.get_mut(&id)
    }

    pub fn insert(&mut self, id: u64, entry: Entry) {
        self.entries.insert(id, entry);
    }

    pub fn remove(&mut self, id: u64) -> Option<Entry> {
        let entry = self.entries.remove(&id);
        if self.entries.capacity() > 8 * self.entries.len().max(128) {
            self.entries.shrink_to_fit();
            self.removed.shrink_to_fit();
        }
        entry
    }

    pub fn note_unwanted(&mut self, id: u64, now: Instant) {
        self.unwanted.push(id);
        self.next_batch.get_or_insert(now + BATCH);
    }

    pub fn note_removed(&mut self, id: u64, now: Instant) {
        match self.entries.get(&id) {
            Some(entry) if entry.row.is_some() || !entry.lines.is_empty() => {
                self.removed.push_back((now + GRACE, id));
            }
            _ => drop(self.remove(id)),
        }
    }

    /// Notes the removal of every cgroup with a path that `is_gone`.
    pub fn note_missing(&mut self, is_gone: impl Fn(u64, &[u8]) -> bool, now: Instant) {
        let missing = |(&id, entry): (&u64, &Entry)| {
            let path = entry.path.as_deref().filter(|path| is_gone(id, path))?;
            Some((std::cmp::Reverse(path.len()), id))
        };
        let mut missing: Vec<_> = self.entries.iter().filter_map(missing).collect();
        missing.sort_unstable();
        for (_, id) in missing {
            self.note_removed(id, now);
        }
    }

    /// When [`Ledger::take_due`] will next have something.
    pub fn next_due(&self) -> Option<Instant> {
        let removal = self.removed.front().map(|&(at, _)| at + BATCH);
        self.next_batch.into_iter().chain(removal).min()
    }

    pub fn take_due(&mut self, now: Instant) -> Vec<Retirement> {
        if self.next_due().is_none_or(|due| now < due) {
            return Vec::new();
        }
        self.next_batch = None;
        let due = self.removed.partition_point(|&(at, _)| at <= now);
        let unwanted = std::mem::take(&mut self.unwanted)
            .into_iter()
            .map(|id| (id, false));
        let removed = self.removed.drain(..due).map(|(_, id)| (id, true));
        unwanted
            .chain(removed)
            .map(|(id, removed)| Retirement { id, removed })
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ledger(paths: &[&str]) -> Ledger {
        let mut ledger = Ledger::default();
        for (id, path) in (0..).zip(paths) {
            let entry = Entry {
                path: Some(path.as_bytes().into()),
                row: Some(id as u32),
                lines: Vec::new(),
                inherited: Chain::default(),
            };
            ledger.insert(id, entry);
        }
        ledger
    }

    fn due(ledger: &mut Ledger, at: Instant) -> Vec<(u64, bool)> {
        ledger
            .take_due(at)
            .iter()
            .map(|r| (r.id, r.removed))
            .collect()
    }

    #[test]
    fn a_removed_cgroup_keeps_its_row_through_the_grace() {
        let (mut ledger, start) = (ledger(&["a", "b"]), Instant::now());
        ledger.note_removed(0, start);
        ledger.note_unwanted(1, start);
        assert_eq!(due(&mut ledger, start + BATCH), [(1, false)]);
        assert_eq!(due(&mut ledger, start + GRACE), []);
        assert_eq!(due(&mut ledger, start + GRACE + BATCH), [(0, true)]);
        assert_eq!(ledger.next_due(), None);
    }

    #[test]
    fn missing_cgroups_retire_before_their_parents() {
        let (mut ledger, start) = (ledger(&["a", "a/b", "c"]), Instant::now());
        ledger.note_missing(|id, _| id != 2, start);
        assert_eq!(due(&mut ledger, start + 2 * GRACE), [(1, true), (0, true)]);
    }
}
