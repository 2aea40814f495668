//! The rows of `--by` and its filters. Memory grows with the number of groups, not of containers.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::counters::Counters;
use crate::select::{EndedGroups, Order, Selector};
use ktally::{Row, Snapshot, Subject};

const CHECK_PERIOD: Duration = Duration::from_secs(1);
/// Forgetting takes a snapshot, which interrupts every CPU, so it waits for this many cgroups.
const WORTH_FORGETTING: usize = 256;

pub(super) struct Containers {
    pub selector: Selector,
    order: Order,
    /// When [`Containers::forget_ended`] next has to be called.
    pub next_check: Instant,
    /// What forgotten cgroups counted, since the last interval and since the start of the run.
    ended: [EndedGroups; 2],
}

/// What a table covers.
#[derive(Clone, Copy)]
pub(super) enum Period {
    Interval,
    Run,
}

impl Containers {
    pub fn new(selector: Selector, order: Order) -> Self {
        Self {
            selector,
            order,
            next_check: Instant::now() + CHECK_PERIOD,
            ended: Default::default(),
        }
    }

    /// One row for each group, from what was counted in the period that ends now.
    pub fn table(&mut self, counted: &Snapshot, period: Period) -> Snapshot {
        let ended = std::mem::take(&mut self.ended[period as usize]);
        self.selector.table(counted, &ended, &self.order)
    }

    /// Adds ended cgroups to their groups and forgets them. `starts` has each period that will be
    /// printed, with the totals at its start.
    pub fn forget_ended<'a>(
        &mut self,
        counters: &mut Counters,
        starts: impl Iterator<Item = (Period, &'a Snapshot)>,
    ) -> Result<()> {
        if Instant::now() < self.next_check {
            return Ok(());
        }
        self.next_check = Instant::now() + CHECK_PERIOD;
        let ended = counters.session().ended_cgroups();
        if ended.len() < WORTH_FORGETTING {
            return Ok(());
        }
        let named = self.selector.finally_named(ended);
        (counters.session()).forget_after_next_snapshot(named.clone());
        let mut forgotten = counters.snapshot()?;
        let is_named = |row: &Row| matches!(&row.subject, Subject::Cgroup(c) if named.contains(c));
        forgotten.rows.retain(|row| row.ended && is_named(row));
        for (period, start) in starts {
            let (rows, groups) = (
                forgotten.since(start).rows,
                &mut self.ended[period as usize],
            );
            self.selector.add_ended(&rows, groups, &self.order);
        }
        self.selector.forget_ended(&forgotten.rows);
        Ok(())
    }
}
