//! Takes rows back, without interrupting any CPU.
//!
//! A row goes through two steps. First it is *unassigned*: the kernel's map no longer leads to it.
//! A removed cgroup's row waits for that until its last task has ended. Then it *drains*, until no
//! CPU has it as its owner and no table of waits can name it. Only then are its last counts added,
//! and the row is free.

use std::time::{Duration, Instant};

use rustc_hash::FxHashSet;

use super::channel::Channel;
use super::registry::KnownCgroup;
use crate::count::bpf::row_sums::{LineChain, RowSums};
use crate::count::totals::{LineId, Totals};
use crate::model::error::Result;

/// The time between rounds, and the least for which a row drains. By then, every CPU has seen that
/// the row is unassigned, or can be seen to be in a hook.
const ROUND: Duration = Duration::from_millis(20);
/// Rounds slow down to this while a task holds a row and nothing else happens.
const SLOWEST_ROUND: Duration = Duration::from_secs(1);

/// What a cgroup or a process gives up.
pub(super) struct Leaver {
    pub id: u64,
    pub row: Option<u32>,
    /// When it was first seen to be out of use, after it had been unassigned.
    unused_since: Option<Instant>,
    lines: Vec<LineId>,
    /// Its lines end only when no descendant includes them any more.
    chain: LineChain,
}

impl Leaver {
    pub fn whole(id: u64, cgroup: KnownCgroup) -> Self {
        Self {
            id,
            row: cgroup.row,
            unused_since: None,
            lines: cgroup.lines,
            chain: cgroup.inherited,
        }
    }

    pub fn row_alone(id: u64, row: Option<u32>) -> Self {
        Self {
            id,
            row,
            unused_since: None,
            lines: Vec::new(),
            chain: LineChain::default(),
        }
    }

    pub fn process(row: u32, lines: Vec<LineId>) -> Self {
        Self {
            lines,
            ..Self::row_alone(0, Some(row))
        }
    }

    fn is_empty(&self) -> bool {
        self.row.is_none() && self.lines.is_empty()
    }
}

pub(super) struct Retirements {
    /// Cgroups that were lent a row at birth and are not selected.
    unwanted: Vec<u64>,
    removed: Vec<Leaver>,
    /// Each with the time at which its row was unassigned.
    draining: Vec<(Instant, Leaver)>,
    last_round: Instant,
    pause: Duration,
}

impl Retirements {
    pub fn new() -> Self {
        Self {
            unwanted: Vec::new(),
            removed: Vec::new(),
            draining: Vec::new(),
            last_round: Instant::now(),
            pause: ROUND,
        }
    }

    pub fn note_unwanted(&mut self, id: u64) {
        self.unwanted.push(id);
        self.pause = ROUND;
    }

    pub fn note_removed(&mut self, leaver: Leaver) {
        if !leaver.is_empty() {
            self.removed.push(leaver);
            self.pause = ROUND;
        }
    }

    /// The caller must then make the CPUs forget their memos.
    pub fn unassign(&mut self, leaver: Leaver, channel: &Channel) -> Result<()> {
        if let Some(row) = leaver.row {
            channel.unassign(leaver.id, row)?;
        }
        self.drain(leaver);
        Ok(())
    }

    /// For a row that the kernel's map no longer leads to.
    pub fn drain(&mut self, leaver: Leaver) {
        if !leaver.is_empty() {
            self.draining.push((Instant::now(), leaver));
            self.pause = ROUND;
        }
    }

    /// When the next round is due at the latest.
    pub fn next_round(&self) -> Option<Instant> {
        let is_idle = self.unwanted.is_empty() && self.removed.is_empty();
        (!is_idle || !self.draining.is_empty()).then(|| self.last_round + self.pause)
    }

    /// True if there is work, and the last round is long enough ago.
    pub fn is_round_due(&self) -> bool {
        self.next_round().is_some() && self.last_round.elapsed() >= ROUND
    }

    /// Begins a round, if one is due.
    pub fn begin_round(&mut self) -> bool {
        let is_time = self.is_round_due();
        if is_time {
            self.last_round = Instant::now();
            self.pause = SLOWEST_ROUND.min(2 * self.pause);
        }
        is_time
    }

    /// How many rows wait only for the tables of waits to be drained again.
    pub fn held_for_blame(&self, drained: Instant) -> usize {
        let is_held = |(_, leaver): &&(Instant, Leaver)| leaver.unused_since >= Some(drained);
        self.draining.iter().filter(is_held).count()
    }

    pub fn take_unwanted(&mut self) -> Vec<u64> {
        std::mem::take(&mut self.unwanted)
    }

    /// Moves on the rows that no task is using. `owners` are those of the CPUs, read in this round.
    pub fn finish_round(
        &mut self,
        owners: &FxHashSet<u32>,
        blame_drained: Option<Instant>,
        channel: &Channel,
        sums: &mut RowSums,
        totals: &mut Totals,
    ) -> Result<()> {
        let is_unused = |leaver: &Leaver| {
            (leaver.row).is_none_or(|row| !owners.contains(&row) && !channel.has_exiting_tasks(row))
        };
        // A round that began later than this read its owners later too.
        let round = self.last_round;
        self.draining.retain_mut(|(since, leaver)| {
            if round < *since + ROUND || !is_unused(leaver) {
                return true;
            }
            let unused_since = *leaver.unused_since.get_or_insert_with(Instant::now);
            if blame_drained.is_some_and(|drained| drained <= unused_since) {
                return true;
            }
            if let Some(row) = leaver.row.take() {
                sums.close(row, totals);
            }
            if !leaver.lines.is_empty() && !leaver.chain.is_last_use() {
                return true;
            }
            leaver.lines.iter().for_each(|&line| totals.release(line));
            false
        });
        let (done, held) = std::mem::take(&mut self.removed)
            .into_iter()
            .partition::<Vec<_>, _>(is_unused);
        self.removed = held;
        self.draining.shrink_to(2 * self.draining.len().max(64));
        (done.into_iter()).try_for_each(|leaver| self.unassign(leaver, channel))
    }
}
