//! Turns a session's growing totals into the charges of one round.

use std::mem;

use rustc_hash::FxHashMap;

use super::labels::Labels;
use crate::snapshot::{Count, Row, RowId, Snapshot};

/// What one row has counted since it was last charged.
#[derive(Clone, Debug)]
pub(super) struct Charge {
    pub labels: Labels,
    pub counts: Vec<Count>,
    /// No further charge will come from this row.
    pub ended: bool,
}

#[derive(Debug, Default)]
pub(super) struct Feed {
    previous: Snapshot,
    /// The counts of rows whose names are still being looked up.
    held: FxHashMap<RowId, Row>,
}

impl Feed {
    /// While `labels_of` gives `None` a row's counts wait, even past its end.
    pub fn charges(
        &mut self,
        snapshot: Snapshot,
        mut labels_of: impl FnMut(&Row) -> Option<Labels>,
    ) -> Vec<Charge> {
        let mut rows = snapshot.since(&self.previous).rows;
        self.previous = snapshot;

        let mut held = mem::take(&mut self.held);
        for row in &mut rows {
            let waiting = held.remove(&row.id).map_or_else(Vec::new, |row| row.counts);
            for (count, more) in row.counts.iter_mut().zip(waiting) {
                *count.get_or_insert_default() += more.unwrap_or_default();
            }
        }

        let mut charges = Vec::with_capacity(rows.len());
        for row in rows.into_iter().chain(held.into_values()) {
            match labels_of(&row) {
                Some(labels) => charges.push(Charge {
                    labels,
                    counts: row.counts.iter().map(|c| c.unwrap_or_default()).collect(),
                    ended: row.ended,
                }),
                None => drop(self.held.insert(row.id, row)),
            }
        }
        charges
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::snapshot::{EventInfo, Subject};

    fn snapshot(rows: &[(u64, u64, bool)]) -> Snapshot {
        let event = EventInfo {
            name: "cycles".into(),
            unit: String::new(),
            scale: 1.0,
            supported: true,
            is_level: false,
        };
        let row = |&(id, total, ended)| Row {
            id: RowId(id),
            subject: Subject::Cgroup("job".into()),
            cpu: None,
            ended,
            counts: vec![Some(Count::scaled(total, total, total))],
        };
        Snapshot {
            events: [event].into(),
            rows: rows.iter().map(row).collect(),
            ..Snapshot::default()
        }
    }

    #[test]
    fn counts_wait_for_a_name_even_past_the_end_and_are_charged_once() {
        let mut feed = Feed::default();
        let mut round = |rows: &[_], named: bool| {
            let charges = feed.charges(snapshot(rows), |row| {
                (named || row.id == RowId(2)).then(Labels::default)
            });
            Vec::from_iter(charges.iter().map(|c| (c.counts[0].value, c.ended)))
        };
        assert_eq!(
            round(&[(1, 5, false), (2, 100, false)], false),
            [(100, false)]
        );
        assert_eq!(
            round(&[(1, 7, true), (2, 130, false)], false),
            [(30, false)]
        );
        assert_eq!(round(&[(2, 131, true)], false), [(1, true)]);
        assert_eq!(round(&[], true), [(7, true)]);
        assert_eq!(round(&[], true), []);
    }
}
