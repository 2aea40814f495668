//! Keeps the kernel's map from cgroups to rows in step with the cgroup tree.

pub(super) mod channel;
mod processes;
mod registry;
mod retirement;
mod rows;
pub(super) mod spec;

use std::time::Instant;

use rustc_hash::FxHashSet;

use self::channel::{Birth, Message};
use self::rows::CgroupRows;
use self::spec::{Detail, attach_task_hooks, attach_tree_hooks, sized_spec};
use super::loaded::LoadedPrograms;
use super::row_sums::LineChain;
use crate::count::open::Unit;
use crate::count::totals::Totals;
use crate::host::cgroup::{Hierarchy, child_path};
use crate::model::error::Result;
use crate::model::plan::{self, Plan, Selection};
use crate::model::snapshot::Subject;
use crate::model::warning::Warning;
use crate::sys::bpf::types::{local_row, loss};

pub(super) struct Cgroups {
    hierarchy: Hierarchy,
    rows: CgroupRows,
    /// The ring's overflows at the last walk.
    overflows: u64,
    /// Whether a removal has been told of.
    saw_removal: bool,
    /// Whether a cgroup has been renamed, whose descendants only a walk can find again.
    saw_rename: bool,
}

impl Cgroups {
    pub fn open(
        plan: &Plan,
        wanted: &plan::Cgroups,
        units: &[Unit],
        totals: &mut Totals,
    ) -> Result<(Self, LoadedPrograms)> {
        let hierarchy = Hierarchy::open(wanted.root.as_deref())?;
        let (v1, detail) = (hierarchy.is_v1(), Detail::of(plan, wanted, units));
        let spec = sized_spec(plan, detail, wanted, &hierarchy, totals)?;
        let partition = matches!(wanted.selection, Selection::Partition);
        let mut programs = LoadedPrograms::load(plan, units, spec, totals)?;
        let mut this = Self {
            hierarchy,
            rows: CgroupRows::new(&programs.object, wanted)?,
            overflows: 0,
            saw_removal: false,
            saw_rename: false,
        };
        // Hooks first and the walk second, so that no cgroup is missed by both.
        attach_tree_hooks(&mut programs.object, v1)?;
        this.find_all(&mut programs, totals)?;
        if partition {
            let idle = LineChain::default().below(vec![totals.line(Subject::Idle)]);
            programs.sums.open(local_row::ROW_IDLE.0, idle, totals);
            // What lies outside the tree that we see is part of the machine too.
            let root = programs.sums.chain_of(local_row::ROW_MAIN.0);
            programs.sums.open(local_row::ROW_UNWATCHED.0, root, totals);
            if !this.hierarchy.is_whole() {
                let mount = this.hierarchy.mount().display().to_string();
                totals.warn(Warning::PartialCgroupTree { mount });
            }
        }
        attach_task_hooks(&mut programs.object, v1)?;
        programs.attach_wait_hooks()?;
        this.service(&mut programs, totals)?;
        Ok((this, programs))
    }

    /// Acts on the kernel's messages and takes rows back; says when to call again.
    pub fn service(
        &mut self,
        programs: &mut LoadedPrograms,
        totals: &mut Totals,
    ) -> Result<Option<Instant>> {
        let owners = self.rows.begin_round(programs)?;
        // After the owners were read: births that name a row as their parent's come before its reuse.
        self.receive(programs, totals)?;
        let overflows = programs.lost(loss::LOSS_RING_FULL);
        if std::mem::replace(&mut self.overflows, overflows) != overflows {
            let met = self.find_all(programs, totals)?;
            let is_gone = |id, path: &[u8]| !met.contains(&id) && self.hierarchy.has_lost(path, id);
            for id in self.rows.registry.find(is_gone) {
                self.rows.evict(id)?;
            }
            self.rows.processes.iter_mut().for_each(|all| all.end_all());
        }
        if self.saw_rename {
            self.rows.processes.iter_mut().for_each(|all| all.end_all());
            self.find_all(programs, totals)?;
        }
        let next_round = self.rows.settle(owners, programs, totals)?;
        Ok(self.saw_rename.then(Instant::now).or(next_round))
    }

    pub fn needs_rows_back(&self, blame_drained: Instant) -> bool {
        self.rows.needs_rows_back(blame_drained)
    }

    /// Handles all messages so far.
    fn receive(&mut self, programs: &mut LoadedPrograms, totals: &mut Totals) -> Result<()> {
        let mut moved_on = FxHashSet::default();
        let empty = (self.rows.processes.as_mut()).map(|all| all.take_empty(&self.rows.channel));
        for message in self.rows.channel.take() {
            match message {
                Message::Birth(birth) => self.born(&birth, programs, totals)?,
                Message::Rename(birth) => self.renamed(&birth, programs, totals)?,
                Message::Death(id) => {
                    self.saw_removal = true;
                    self.rows.remove(id);
                }
                Message::Move(cpu) => drop(moved_on.insert(cpu)),
                Message::Process(message) => {
                    if let Some(processes) = &mut self.rows.processes {
                        processes.receive(&message, &mut programs.sums, totals);
                    }
                }
            }
        }
        if let Some((processes, empty)) = self.rows.processes.as_mut().zip(empty) {
            processes.end_in(&empty);
        }
        moved_on.into_iter().try_for_each(|cpu| programs.flush(cpu))
    }

    fn born(
        &mut self,
        birth: &Birth,
        programs: &mut LoadedPrograms,
        totals: &mut Totals,
    ) -> Result<()> {
        let registry = &self.rows.registry;
        if registry.path(birth.id).is_none() {
            let path = (registry.path(birth.parent))
                .filter(|path| totals.selector.may_choose_below(path))
                .map(|path| child_path(path, &birth.name));
            totals.losses.overlong_cgroups += u64::from(path == Some(None));
            let path = path.flatten();
            if path.is_none() && birth.row.is_none() {
                return Ok(());
            }
            let above = match registry.get(birth.parent) {
                Some(parent) => parent.inherited.clone(),
                None => programs.sums.chain_of(birth.parent_row),
            };
            (self.rows).enter(birth.id, Some(birth.parent), path, &above, totals);
        }
        match birth.row {
            Some(row) => self.rows.open_row(birth.id, row, programs, totals),
            None => self.rows.find_row(birth.id, programs, totals)?,
        }
        Ok(())
    }

    /// The cgroup itself changed rows at the rename. Its descendants change theirs only now.
    fn renamed(
        &mut self,
        birth: &Birth,
        programs: &mut LoadedPrograms,
        totals: &mut Totals,
    ) -> Result<()> {
        self.saw_rename = true;
        for id in self.rows.registry.possible_descendants(birth.id) {
            if self.rows.evict(id)? {
                self.rows.note_late(id, programs);
            }
        }
        if self.rows.evict(birth.id)? && birth.row.is_none() {
            self.rows.note_late(birth.id, programs);
        }
        if let Some(row) = birth.row {
            // A walk that saw the new name first has put a row of its own in this one's place.
            self.rows.channel.assign(birth.id, row)?;
        }
        self.born(birth, programs, totals)
    }

    /// Before Linux 7.3, a listing can skip the neighbour of an entry that is removed meanwhile.
    /// Gives the ids that were met.
    fn find_all(
        &mut self,
        programs: &mut LoadedPrograms,
        totals: &mut Totals,
    ) -> Result<FxHashSet<u64>> {
        (self.saw_removal, self.saw_rename) = (false, false);
        let met = self.walk(programs, totals)?;
        self.receive(programs, totals)?;
        if self.saw_removal {
            return self.walk(programs, totals);
        }
        Ok(met)
    }

    /// Finds the cgroups, and the new names, that no message has told of.
    fn walk(
        &mut self,
        programs: &mut LoadedPrograms,
        totals: &mut Totals,
    ) -> Result<FxHashSet<u64>> {
        let (mut met, rows) = (FxHashSet::default(), &mut self.rows);
        let unreached = self.hierarchy.walk(|found| {
            met.insert(found.id);
            if rows.registry.path(found.id) != Some(found.path) {
                if rows.registry.path(found.id).is_some() && rows.evict(found.id)? {
                    rows.note_late(found.id, programs);
                }
                let parent = found.parent.and_then(|parent| rows.registry.get(parent));
                let above = parent.map(|parent| parent.inherited.clone());
                let (path, above) = (Some(found.path.to_vec()), above.unwrap_or_default());
                rows.enter(found.id, found.parent, path, &above, totals);
                match rows.registry.get(found.id).and_then(|cgroup| cgroup.row) {
                    Some(row) => rows.open_row(found.id, row, programs, totals),
                    None => rows.find_row(found.id, programs, totals)?,
                }
            }
            Ok(totals.selector.may_choose_below(found.path))
        })?;
        unreached.report(&mut totals.losses);
        Ok(met)
    }
}
