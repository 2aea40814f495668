//! Turns a session's growing totals into the charges of one round.

use std::mem;

use rustc_hash::FxHashMap;

use super::labels::Labels;
use ktally::{Count, Row, RowId};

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
    /// Each living row's totals when it was last charged.
    charged: FxHashMap<RowId, Box<[Count]>>,
    /// Ended rows whose names are still being looked up; no snapshot will show them again.
    held: Vec<Row>,
}

impl Feed {
    /// While `labels_of` gives `None` a row's counts wait, even past its end. The charges are made
    /// one at a time, since their labels are the bulk of the memory.
    pub fn charges(
        &mut self,
        rows: Vec<Row>,
        mut labels_of: impl FnMut(&Row) -> Option<Labels>,
    ) -> impl Iterator<Item = Charge> {
        let rows = rows.into_iter().chain(mem::take(&mut self.held));
        rows.filter(move |row| row.ended || row.has_counts())
            .filter_map(move |row| match labels_of(&row) {
                Some(labels) => Some(self.charge(&row, labels)),
                None => {
                    self.held.extend(row.ended.then_some(row));
                    None
                }
            })
    }

    fn charge(&mut self, row: &Row, labels: Labels) -> Charge {
        let zeros = || vec![Count::default(); row.counts.len()].into();
        let charged = self.charged.entry(row.id).or_insert_with(zeros);
        let totals = row.counts.iter().map(|total| total.unwrap_or_default());
        let counts = totals
            .zip(charged)
            .map(|(total, charged)| total.since(mem::replace(charged, total)));
        let counts = counts.collect();
        if row.ended {
            self.charged.remove(&row.id);
        }
        Charge {
            labels,
            counts,
            ended: row.ended,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use ktally::Subject;

    fn row(&(id, total, ended): &(u64, u64, bool)) -> Row {
        let counts = vec![Some(Count::scaled(total, total, total))];
        let mut row = Row::new(RowId(id), Subject::Cgroup("job".into()), counts);
        row.ended = ended;
        row
    }

    #[test]
    fn counts_wait_for_a_name_even_past_the_end_and_are_charged_once() {
        let mut feed = Feed::default();
        let mut round = |rows: &[_], named: bool| {
            let charges = feed.charges(rows.iter().map(row).collect(), |row| {
                (named || row.id == RowId(2)).then(Labels::default)
            });
            Vec::from_iter(charges.map(|c| (c.counts[0].value, c.ended)))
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
        assert!(feed.charged.is_empty() && feed.held.is_empty());
    }
}
