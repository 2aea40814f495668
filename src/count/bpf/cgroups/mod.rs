//! Keeps the kernel's map from cgroups to rows in step with the cgroup tree.

pub(super) mod channel;
mod ledger;
pub(super) mod recipe;

use std::sync::Arc;
use std::time::Instant;

use rustc_hash::FxHashSet;

use self::channel::{Birth, Channel, Message};
use self::ledger::{Entry, Ledger};
use self::recipe::{TASK_HOOKS, TREE_HOOKS, sized_recipe};
use super::accounts::Chain;
use super::machine::Machine;
use crate::count::open::Unit;
use crate::count::sheet::Sheet;
use crate::error::Result;
use crate::host::cgroup::{Hierarchy, child_path};
use crate::plan::{self, Plan, Selection};
use crate::snapshot::Subject;
use crate::sys::bpf::types::{local_row, loss};

pub(super) struct Cgroups {
    hierarchy: Arc<Hierarchy>,
    /// Whether a line leaves its cgroup's descendants out.
    partition: bool,
    ledger: Ledger,
    channel: Channel,
    /// The ring's overflows at the last walk.
    overflows: u64,
    /// Whether a removal has been told of.
    saw_removal: bool,
}

impl Cgroups {
    pub fn open(
        plan: &Plan,
        wanted: &plan::Cgroups,
        units: &[Unit],
        sheet: &mut Sheet,
    ) -> Result<(Self, Machine)> {
        let hierarchy = Hierarchy::open(wanted.root.as_deref())?;
        let partition = matches!(wanted.selection, Selection::Partition);
        let mut machine = Machine::load(
            plan,
            units,
            sized_recipe(plan, wanted, &hierarchy, sheet)?,
            sheet,
        )?;
        let mut this = Self {
            hierarchy: Arc::new(hierarchy),
            partition,
            ledger: Ledger::default(),
            channel: Channel::new(&machine.object)?,
            overflows: 0,
            saw_removal: false,
        };
        // Hooks first and the walk second, so that no cgroup is missed by both.
        machine.object.attach(&TREE_HOOKS)?;
        this.find_all(&mut machine, sheet)?;
        if partition {
            let idle = Chain::default().below(vec![sheet.line(Subject::Idle)]);
            machine.accounts.open(local_row::ROW_IDLE.0, idle, sheet);
            // What lies outside the tree that we see is part of the machine too.
            let root = machine.accounts.chain_of(local_row::ROW_MAIN.0);
            machine
                .accounts
                .open(local_row::ROW_UNWATCHED.0, root, sheet);
            if !this.hierarchy.is_whole() {
                sheet.notices.push(format!(
                    "{} shows only part of the cgroup tree, and the rest is counted in /; name the host's tree with --cgroup-root",
                    this.hierarchy.mount().display()
                ));
            }
        }
        this.service(&mut machine, sheet)?;
        machine.object.attach(&TASK_HOOKS)?;
        Ok((this, machine))
    }

    /// Acts on the kernel's messages and takes rows back; says when to call again.
    pub fn service(&mut self, machine: &mut Machine, sheet: &mut Sheet) -> Result<Option<Instant>> {
        let mut stale = self.receive(machine, sheet)?;
        let overflows = machine.lost(loss::LOSS_RING_FULL);
        if std::mem::replace(&mut self.overflows, overflows) != overflows {
            self.find_all(machine, sheet)?;
            stale = true;
        }
        let due = self.ledger.take_due(Instant::now());
        let mut rows = Vec::new();
        for retirement in &due {
            if let Some(row) = self
                .ledger
                .get_mut(retirement.id)
                .filter(|e| retirement.removed || e.lines.is_empty())
                .and_then(|entry| entry.row.take())
            {
                self.channel.unassign(retirement.id)?;
                rows.push(row);
            }
        }
        if stale || !rows.is_empty() {
            machine.flush()?;
        }
        // Births that name these rows as their parent's must be read before the rows are reused.
        if !rows.is_empty() && self.receive(machine, sheet)? {
            machine.flush()?;
        }
        for row in rows {
            machine.accounts.close(row, sheet);
        }
        for retirement in due {
            let forget = retirement.removed
                || self
                    .ledger
                    .get(retirement.id)
                    .is_some_and(|e| e.path.is_none());
            if let Some(entry) = forget.then(|| self.ledger.remove(retirement.id)).flatten() {
                entry.lines.into_iter().for_each(|line| sheet.release(line));
            }
        }
        self.channel.refill(|| machine.accounts.take_free_row());
        Ok(self.ledger.next_due())
    }

    /// Handles all messages so far. True if a running task may have a new owner.
    fn receive(&mut self, machine: &mut Machine, sheet: &mut Sheet) -> Result<bool> {
        let mut stale = false;
        for message in self.channel.take() {
            match message {
                Message::Birth(birth) => stale |= self.born(&birth, machine, sheet)?,
                Message::Death(id) => {
                    self.saw_removal = true;
                    self.ledger.note_removed(id, Instant::now());
                }
                Message::Move => stale = true,
            }
        }
        Ok(stale && machine.is_enabled())
    }

    /// True if the cgroup got its row only now.
    fn born(&mut self, birth: &Birth, machine: &mut Machine, sheet: &mut Sheet) -> Result<bool> {
        let (id, lent) = (birth.id, birth.row);
        if self.ledger.get(id).is_none_or(|entry| entry.path.is_none()) {
            let (path, above) = match self.ledger.get(birth.parent) {
                Some(parent) => {
                    let path = parent
                        .path
                        .as_deref()
                        .filter(|path| sheet.selector.may_choose_below(path));
                    (
                        path.and_then(|path| child_path(path, &birth.name)),
                        parent.inherited.clone(),
                    )
                }
                None => (None, machine.accounts.chain_of(birth.parent_row)),
            };
            if path.is_none() && lent.is_none() {
                return Ok(false);
            }
            self.enter(id, path, &above, sheet);
        }
        match lent {
            Some(row) => self.open_row(id, row, machine, sheet),
            // While nothing is counted, a row that comes late has missed nothing.
            None => return self.give_row(id, !machine.is_enabled(), machine, sheet),
        }
        Ok(false)
    }

    fn enter(&mut self, id: u64, path: Option<Vec<u8>>, above: &Chain, sheet: &mut Sheet) {
        let lines = path
            .as_deref()
            .map(|path| sheet.cgroup_lines(path))
            .unwrap_or_default();
        let inherited = above.below(lines.clone());
        let entry = Entry {
            path: path.map(Into::into),
            row: self.ledger.get(id).and_then(|entry| entry.row),
            lines,
            inherited,
        };
        self.ledger.insert(id, entry);
    }

    fn open_row(&mut self, id: u64, row: u32, machine: &mut Machine, sheet: &mut Sheet) {
        let Some(entry) = self.ledger.get_mut(id) else {
            return;
        };
        entry.row = Some(row);
        let chain = if self.partition {
            entry.inherited.first_alone()
        } else {
            entry.inherited.clone()
        };
        machine.accounts.open(row, chain, sheet);
        if entry.lines.is_empty() {
            self.ledger.note_unwanted(id, Instant::now());
        }
    }

    /// Gives a selected cgroup a row if it has none and `may`; else it is counted in its parent
    /// alone, and that is reported. True if it got one.
    fn give_row(
        &mut self,
        id: u64,
        may: bool,
        machine: &mut Machine,
        sheet: &mut Sheet,
    ) -> Result<bool> {
        let Some(entry) = self
            .ledger
            .get_mut(id)
            .filter(|e| e.row.is_none() && !e.lines.is_empty())
        else {
            return Ok(false);
        };
        let row = match entry.path.as_deref() {
            Some(b"") => Some(local_row::ROW_MAIN.0),
            _ => may.then(|| machine.accounts.take_free_row()).flatten(),
        };
        let Some(row) = row else {
            sheet.losses.cgroups_without_row += 1;
            entry.inherited = entry.inherited.above();
            std::mem::take(&mut entry.lines)
                .into_iter()
                .for_each(|line| sheet.release(line));
            return Ok(false);
        };
        if self.channel.assign(id, row)? {
            self.open_row(id, row, machine, sheet);
        } else {
            machine.accounts.return_row(row);
        }
        Ok(true)
    }

    /// Before Linux 7.3, a listing can skip the neighbour of an entry that is removed meanwhile.
    fn find_all(&mut self, machine: &mut Machine, sheet: &mut Sheet) -> Result<()> {
        self.saw_removal = false;
        self.walk(machine, sheet)?;
        self.receive(machine, sheet)?;
        if self.saw_removal {
            self.walk(machine, sheet)?;
        }
        Ok(())
    }

    /// Finds the cgroups that no message has told of, and those whose removal none has.
    fn walk(&mut self, machine: &mut Machine, sheet: &mut Sheet) -> Result<()> {
        let mut met = FxHashSet::default();
        let hierarchy = Arc::clone(&self.hierarchy);
        let unreadable = hierarchy.walk(|found| {
            met.insert(found.id);
            if self
                .ledger
                .get(found.id)
                .is_none_or(|entry| entry.path.is_none())
            {
                let parent = found.parent.and_then(|parent| self.ledger.get(parent));
                let above = parent
                    .map(|parent| parent.inherited.clone())
                    .unwrap_or_default();
                self.enter(found.id, Some(found.path.to_vec()), &above, sheet);
                match self.ledger.get(found.id).and_then(|entry| entry.row) {
                    Some(row) => self.open_row(found.id, row, machine, sheet),
                    None => drop(self.give_row(found.id, true, machine, sheet)?),
                }
            }
            Ok(sheet.selector.may_choose_below(found.path))
        })?;
        sheet.losses.unreadable_cgroups = sheet.losses.unreadable_cgroups.max(unreadable);
        let is_gone = |id, path: &[u8]| !met.contains(&id) && hierarchy.has_lost(path, id);
        self.ledger.note_missing(is_gone, Instant::now());
        Ok(())
    }
}
