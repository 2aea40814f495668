//! Which cgroup has which row, and which still wait for one.

use std::collections::BTreeMap;
use std::time::Instant;

use rustc_hash::FxHashSet;

use super::channel::Channel;
use super::processes::ProcessRows;
use super::registry::{CgroupRegistry, KnownCgroup};
use super::retirement::{Leaver, Retirements};
use crate::count::bpf::loaded::LoadedPrograms;
use crate::count::bpf::object::Object;
use crate::count::bpf::row_sums::LineChain;
use crate::count::totals::Totals;
use crate::model::error::Result;
use crate::model::plan::{self, Selection};
use crate::sys::bpf::types::local_row;

/// Draining the tables of waits interrupts every CPU, so it is left to a snapshot up to this.
const MOST_ROWS_HELD: usize = 2048;

pub(super) struct CgroupRows {
    pub registry: CgroupRegistry,
    pub channel: Channel,
    pub processes: Option<ProcessRows>,
    /// Whether a line leaves its cgroup's descendants out.
    partition: bool,
    retirements: Retirements,
    /// The selected cgroups that have no row, oldest first, and whether each has been reported.
    waiting: BTreeMap<u64, bool>,
    /// How many of those have not.
    unreported: usize,
    /// The cgroups whose counts went to another row since the last [`CgroupRows::settle`].
    late: FxHashSet<u64>,
    /// Whether a cgroup's row has changed since then.
    changed: bool,
    /// Whether counting was enabled then.
    was_enabled: bool,
}

impl CgroupRows {
    pub fn new(object: &Object, wanted: &plan::Cgroups) -> Result<Self> {
        let processes = (wanted.max_processes).map(|limit| ProcessRows::new(object, limit));
        Ok(Self {
            processes: processes.transpose()?,
            registry: CgroupRegistry::default(),
            channel: Channel::new(object)?,
            partition: matches!(wanted.selection, Selection::Partition),
            retirements: Retirements::new(),
            waiting: BTreeMap::new(),
            unreported: 0,
            late: FxHashSet::default(),
            changed: false,
            was_enabled: false,
        })
    }

    /// Makes a cgroup known, and gives it the lines that its path is selected for.
    pub fn enter(
        &mut self,
        id: u64,
        parent: Option<u64>,
        path: Option<Vec<u8>>,
        above: &LineChain,
        totals: &mut Totals,
    ) {
        let lines = path.as_deref().map(|path| totals.cgroup_lines(path));
        let lines = lines.unwrap_or_default();
        let cgroup = KnownCgroup {
            path: path.map(Into::into),
            parent,
            row: self.registry.get(id).and_then(|cgroup| cgroup.row),
            inherited: above.below(lines.clone()),
            lines,
        };
        self.registry.insert(id, cgroup);
    }

    /// Sends the counts of a row, which the kernel already charges the cgroup to, to its lines.
    pub fn open_row(
        &mut self,
        id: u64,
        row: u32,
        programs: &mut LoadedPrograms,
        totals: &mut Totals,
    ) {
        let Some(cgroup) = self.registry.get(id) else {
            return;
        };
        let chain = if self.partition {
            cgroup.inherited.first_alone()
        } else {
            cgroup.inherited.clone()
        };
        programs.sums.open(row, chain, totals);
        if cgroup.lines.is_empty() {
            self.retirements.note_unwanted(id);
        }
        self.registry.row_mut(id).map(|own| own.insert(row));
        self.stop_waiting(id);
    }

    /// Gives a selected cgroup a row if it has none. If none is free, it waits for one.
    pub fn find_row(
        &mut self,
        id: u64,
        programs: &mut LoadedPrograms,
        totals: &mut Totals,
    ) -> Result<()> {
        let lacks_row = |cgroup: &&KnownCgroup| cgroup.row.is_none() && !cgroup.lines.is_empty();
        let Some(cgroup) = self.registry.get(id).filter(lacks_row) else {
            return Ok(());
        };
        let row = match cgroup.is_root() {
            true => Some(local_row::ROW_MAIN.0),
            false => programs.sums.take_free_row(),
        };
        if let Some(row) = row {
            if self.assign(id, row, programs, totals)? {
                self.note_late(id, programs);
            }
        } else if self.registry.selected() > programs.sums.capacity() {
            let is_new = self.waiting.insert(id, true).is_none();
            totals.losses.cgroups_without_row += u64::from(is_new);
        } else {
            self.unreported += usize::from(self.waiting.insert(id, false) != Some(false));
        }
        Ok(())
    }

    /// False if the cgroup was born with a row, of which a message will tell.
    fn assign(
        &mut self,
        id: u64,
        row: u32,
        programs: &mut LoadedPrograms,
        totals: &mut Totals,
    ) -> Result<bool> {
        let assigned = self.channel.assign(id, row)?;
        if assigned {
            self.changed = true;
            self.open_row(id, row, programs, totals);
        } else {
            programs.sums.return_row(row);
        }
        Ok(assigned)
    }

    /// Notes that a cgroup's counts have gone to another row, unless nothing was being counted.
    pub fn note_late(&mut self, id: u64, programs: &LoadedPrograms) {
        if self.was_enabled || programs.is_enabled() {
            self.late.insert(id);
        }
    }

    fn stop_waiting(&mut self, id: u64) {
        if self.waiting.remove(&id) == Some(false) {
            self.unreported -= 1;
            self.late.extend(self.was_enabled.then_some(id));
        }
    }

    /// Forgets a cgroup that was removed. Its row and lines end when its last task has.
    pub fn remove(&mut self, id: u64) {
        self.stop_waiting(id);
        if let Some(cgroup) = self.registry.remove(id) {
            (self.processes.iter_mut()).for_each(|all| all.note_removed(id, cgroup.row));
            self.retirements.note_removed(Leaver::whole(id, cgroup));
        }
    }

    /// Forgets a cgroup that is no longer at its path, and may live on. True if it had a row.
    pub fn evict(&mut self, id: u64) -> Result<bool> {
        self.stop_waiting(id);
        let Some(cgroup) = self.registry.remove(id) else {
            return Ok(false);
        };
        let had_row = cgroup.row.is_some();
        self.changed = true;
        (self.retirements).unassign(Leaver::whole(id, cgroup), &self.channel)?;
        Ok(had_row)
    }

    /// The rows that own a CPU, if it is time for a round of retirements.
    pub fn begin_round(&mut self, programs: &LoadedPrograms) -> Result<Option<FxHashSet<u32>>> {
        self.was_enabled |= programs.is_enabled();
        if !self.retirements.begin_round() || !programs.cpus.states.wait_for_hooks() {
            return Ok(None);
        }
        // A move in a queue names a row too.
        for owner in programs.cpus.owners().filter(|owner| owner.has_moves) {
            programs.flush(owner.cpu)?;
        }
        let rows = programs
            .cpus
            .owners()
            .map(|owner| [Some(owner.row), owner.row_before_idle]);
        Ok(Some(rows.flatten().flatten().collect()))
    }

    /// Takes rows back, hands them out again and reports who was late; says when to call again.
    pub fn settle(
        &mut self,
        owners: Option<FxHashSet<u32>>,
        programs: &mut LoadedPrograms,
        totals: &mut Totals,
    ) -> Result<Option<Instant>> {
        if let Some(owners) = owners {
            self.unassign_unwanted()?;
            let drained = programs.blame_drained_up_to();
            let (channel, sums) = (&self.channel, &mut programs.sums);
            (self.retirements).finish_round(&owners, drained, channel, sums, totals)?;
            self.changed = true;
        }
        if self.was_enabled && std::mem::take(&mut self.unreported) > 0 {
            let unreported = self.waiting.iter_mut().filter(|(_, reported)| !**reported);
            for (&id, reported) in unreported {
                *reported = true;
                self.late.insert(id);
            }
        }
        let mut served = FxHashSet::default();
        while let Some((&id, _)) = self.waiting.first_key_value()
            && let Some(row) = programs.sums.take_free_row()
        {
            self.stop_waiting(id);
            served.extend(self.assign(id, row, programs, totals)?.then_some(id));
        }
        if let Some(processes) = &mut self.processes {
            self.changed |= processes.retire(&mut self.retirements)?;
            self.changed |= processes.refill(&mut programs.sums, totals)?;
        }
        self.channel.refill(|| programs.sums.take_free_row());

        if std::mem::take(&mut self.changed) {
            programs.cpus.states.forget_memos();
        }
        totals.losses.late_cgroups += self.late.len() as u64;
        served.extend(std::mem::take(&mut self.late));
        self.flush_cpus_of(&served, programs)?;
        self.was_enabled = programs.is_enabled();
        Ok(self.retirements.next_round())
    }

    /// True if so many rows wait for the next snapshot that it should not be waited for.
    pub fn needs_rows_back(&self, blame_drained: Instant) -> bool {
        let least = if self.waiting.is_empty() {
            MOST_ROWS_HELD
        } else {
            1
        };
        self.retirements.is_round_due() && self.retirements.held_for_blame(blame_drained) >= least
    }

    fn unassign_unwanted(&mut self) -> Result<()> {
        for id in self.retirements.take_unwanted() {
            // A walk may have found since that it is selected.
            let unwanted = |cgroup: &&KnownCgroup| cgroup.lines.is_empty();
            let Some(cgroup) = self.registry.get(id).filter(unwanted) else {
                continue;
            };
            // An exiting task is noted in this row, and its parent's would not wait for it.
            if cgroup
                .row
                .is_some_and(|row| self.channel.has_exiting_tasks(row))
            {
                self.retirements.note_unwanted(id);
                continue;
            }
            let has_path = cgroup.path.is_some();
            let row = self.registry.row_mut(id).and_then(Option::take);
            (self.retirements).unassign(Leaver::row_alone(id, row), &self.channel)?;
            if !has_path {
                self.registry.remove(id);
            }
        }
        Ok(())
    }

    /// Interrupts the CPUs whose task may have a new owner, now that these cgroups have new rows.
    fn flush_cpus_of(&self, cgroups: &FxHashSet<u64>, programs: &LoadedPrograms) -> Result<()> {
        if cgroups.is_empty() {
            return Ok(());
        }
        for owner in programs.cpus.owners().filter(|owner| owner.cgroup != 0) {
            // A cgroup without a row of its own may be below any of them.
            let has_row = (self.registry.get(owner.cgroup)).is_some_and(|own| own.row.is_some());
            if !has_row || cgroups.contains(&owner.cgroup) {
                programs.flush(owner.cpu)?;
            }
        }
        Ok(())
    }
}
