//! Keeps the kernel's map from cgroups to rows in step with the cgroup tree.

use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, mpsc};
use std::time::Instant;

use libbpf_rs::{MapCore, MapFlags, MapHandle, RingBuffer, RingBufferBuilder};
use rustc_hash::FxHashSet;

use super::accounts::Chain;
use super::ledger::{Entry, Ledger};
use super::machine::{Machine, Recipe};
use super::object::refusal;
use crate::count::open::Unit;
use crate::count::sheet::Sheet;
use crate::error::{Error, ErrorKind, Result};
use crate::host::cgroup::{Hierarchy, child_path};
use crate::plan::{self, Plan, Selection};
use crate::snapshot::Subject;
use crate::sys::bpf::types::{local_row, loss, message, message_kind, owner_kind};
use crate::sys::bpf::{MappedWords, Wire};

pub(super) const MESSAGES: &str = "messages";
const TREE_HOOKS: [&str; 2] = ["ktally_mkdir", "ktally_rmdir"];
const TASK_HOOKS: [&str; 2] = ["ktally_move", "ktally_cgroups"];
/// How many cgroups can be born with a row while the service thread waits for a CPU.
const SPARE_ROWS: u32 = 8192;
/// The same, where the names are known and few of the newborn are wanted.
const SPARE_ROWS_FOR_NAMES: u32 = 2048;
/// Messages taken in one round, so that a storm of them cannot keep snapshots out.
const ROUND: usize = 4096;

pub(super) struct Cgroups {
    hierarchy: Arc<Hierarchy>,
    /// Whether a line leaves its cgroup's descendants out.
    partition: bool,
    ledger: Ledger,
    index: MapHandle,
    spare: MappedWords,
    next_spare: usize,
    ring: RingBuffer<'static>,
    received: mpsc::Receiver<(message, Vec<u8>)>,
    /// The ring's overflows at the last walk.
    overflows: u64,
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
        let (sender, received) = mpsc::channel();
        let receive = move |bytes: &[u8]| {
            if let Some((message, name)) = message::split_from(bytes) {
                // The receiver lives as long as the ring.
                let _ = sender.send((message, name.strip_suffix(b"\0").unwrap_or(name).to_vec()));
            }
            0
        };
        let maps = || {
            let (messages, mut ring) = (machine.object.map(MESSAGES), RingBufferBuilder::new());
            ring.add(&messages, receive)?;
            Ok((
                ring.build()?,
                MapHandle::try_from(&machine.object.map("cgroup_rows"))?,
            ))
        };
        let (ring, index) = maps().map_err(|cause| refusal("read its BPF maps", cause))?;
        let mut this = Self {
            hierarchy: Arc::new(hierarchy),
            partition,
            ledger: Ledger::default(),
            index,
            spare: machine.object.mapped("spare_rows")?,
            next_spare: 0,
            ring,
            received,
            overflows: 0,
        };
        // Hooks first and the walk second, so that no cgroup is missed by both.
        machine.object.attach(&TREE_HOOKS)?;
        this.walk(&mut machine, sheet)?;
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
            self.walk(machine, sheet)?;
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
                let deleted = self.index.delete(&retirement.id.to_ne_bytes());
                deleted.map_err(|cause| refusal("update its BPF maps", cause))?;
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
        self.refill(machine);
        Ok(self.ledger.next_due())
    }

    /// Handles all messages so far. True if a running task may have a new owner.
    fn receive(&mut self, machine: &mut Machine, sheet: &mut Sheet) -> Result<bool> {
        let mut stale = false;
        // The ring holds fewer messages than this, so all that were in it at the start are read.
        for _ in 0..16 {
            let taken = self.ring.consume_raw_n(ROUND);
            while let Ok((message, name)) = self.received.try_recv() {
                match message_kind(message.kind as u32) {
                    message_kind::MESSAGE_BIRTH => {
                        stale |= self.born(&message, &name, machine, sheet)?
                    }
                    message_kind::MESSAGE_DEATH => {
                        self.ledger.note_removed(message.cgroup, Instant::now())
                    }
                    _ => stale = true,
                }
            }
            if taken < ROUND as i32 {
                break;
            }
        }
        Ok(stale && machine.is_enabled())
    }

    /// True if the cgroup got its row only now.
    fn born(
        &mut self,
        birth: &message,
        name: &[u8],
        machine: &mut Machine,
        sheet: &mut Sheet,
    ) -> Result<bool> {
        let id = birth.cgroup;
        let lent = Some(birth.row).filter(|&row| row != local_row::ROW_UNWATCHED.0);
        if self.ledger.get(id).is_none_or(|entry| entry.path.is_none()) {
            let (path, above) = match self.ledger.get(birth.parent) {
                Some(parent) => {
                    let path = parent
                        .path
                        .as_deref()
                        .filter(|path| sheet.selector.may_choose_below(path));
                    (
                        path.and_then(|path| child_path(path, name)),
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
        match self
            .index
            .update(&id.to_ne_bytes(), &row.to_ne_bytes(), MapFlags::NO_EXIST)
        {
            Ok(()) => self.open_row(id, row, machine, sheet),
            // It was born with a row, and the message is on its way.
            Err(cause) if cause.kind() == libbpf_rs::ErrorKind::AlreadyExists => {
                machine.accounts.return_row(row)
            }
            Err(cause) => return Err(refusal("update its BPF maps", cause)),
        }
        Ok(true)
    }

    /// Finds the cgroups that no message has told of, and those whose removal none has.
    fn walk(&mut self, machine: &mut Machine, sheet: &mut Sheet) -> Result<()> {
        let mut met = FxHashSet::default();
        let hierarchy = Arc::clone(&self.hierarchy);
        hierarchy.walk(|found| {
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
        self.ledger.note_missing(&met, Instant::now());
        Ok(())
    }

    fn refill(&mut self, machine: &mut Machine) {
        while self.spare[self.next_spare].load(Acquire) == 0
            && let Some(row) = machine.accounts.take_free_row()
        {
            self.spare[self.next_spare].store(row.into(), Release);
            self.next_spare = (self.next_spare + 1) % self.spare.len();
        }
    }
}

fn sized_recipe(
    plan: &Plan,
    wanted: &plan::Cgroups,
    hierarchy: &Hierarchy,
    sheet: &mut Sheet,
) -> Result<Recipe> {
    if !(1..=plan::MAX_MAX_CGROUPS).contains(&wanted.max_cgroups) {
        let message = format!("--max-cgroups must be from 1 to {}", plan::MAX_MAX_CGROUPS);
        return Err(Error::new(ErrorKind::InvalidInput, message));
    }
    let (spare, rows) = match sheet.selector.most_choices() {
        // A name that is made again has two rows for a while.
        Some(names) => (
            SPARE_ROWS_FOR_NAMES,
            2 * names + 2 * SPARE_ROWS_FOR_NAMES as usize,
        ),
        None => (SPARE_ROWS, usize::MAX),
    };
    let rows = rows.min(wanted.max_cgroups as usize) as u32;
    let mut present = 0;
    if plan.per_cpu {
        hierarchy.walk(|found| {
            present += u32::from(!sheet.selector.choose(found.path).is_empty());
            Ok(sheet.selector.may_choose_below(found.path))
        })?;
    }
    let idle_apart = matches!(wanted.selection, Selection::Partition);
    let mut recipe = recipe(hierarchy.id(), idle_apart, rows, spare);
    recipe.rows.least = 2 * present + 1024;
    Ok(recipe)
}

/// `spare` must be a power of two.
pub(super) fn recipe(hierarchy: u32, idle_apart: bool, rows: u32, spare: u32) -> Recipe {
    let mut recipe = Recipe::new(owner_kind::OWNER_CGROUP);
    recipe.settings.hierarchy = hierarchy;
    recipe.settings.split_idle = idle_apart.into();
    recipe.settings.spare_rows = spare;
    recipe.vital = [TREE_HOOKS, TASK_HOOKS].concat();
    recipe.programs.extend(&recipe.vital);
    recipe.entries = vec![
        ("cgroup_rows", rows + 1),
        ("spare_rows", spare),
        (MESSAGES, spare * 256),
    ];
    recipe.rows.wanted = rows;
    recipe
}
