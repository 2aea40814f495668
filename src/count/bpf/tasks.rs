//! Tags the tasks that are to be counted. The programs pass the tags on to new tasks.

use std::collections::BTreeSet;
use std::io::Read;

use libbpf_rs::{Iter, Link, MapCore, MapFlags};

use super::accounts::Chain;
use super::machine::{Machine, Recipe};
use super::object::{LockedMemoryAllowance, refusal};
use super::table::Demand;
use crate::count::open::Unit;
use crate::count::sheet::Sheet;
use crate::error::{Error, Result};
use crate::host::process;
use crate::plan::{self, Plan, TaskSet};
use crate::snapshot::Subject;
use crate::sys::bpf::types::{local_row, owner_kind, tag};

const ATTACH: &str = "ktally_attach";
/// How many counted tasks can be alive at once, beyond those at the start.
const NEW_TASKS: u32 = 65_536;
const MAIN_ROW: u32 = local_row::ROW_MAIN.0;

pub(super) struct Tasks {
    iterator: Link,
    follows_command: bool,
}

impl Tasks {
    pub fn open(
        plan: &Plan,
        wanted: &plan::Tasks,
        units: &[Unit],
        sheet: &mut Sheet,
    ) -> Result<(Self, Machine)> {
        let follows_command = matches!(wanted.which, TaskSet::Command);
        let mut threads = process::threads(&wanted.which)?;
        // Room for the threads that start while the programs load.
        let room = 2 * threads.len() as u32 + 1024;

        let (mut recipe, hooks) = recipe(follows_command, wanted.inherit, room);
        let per_thread = wanted.per_thread && !follows_command;
        if per_thread {
            recipe.rows = Demand {
                wanted: room,
                least: room,
            };
        }
        let mut machine = Machine::load(plan, units, recipe, sheet)?;
        machine.object.attach(&hooks)?;
        let _allowance = LockedMemoryAllowance::take();
        let iterator = machine.object.program(ATTACH).attach();
        let this = Self {
            iterator: iterator.map_err(|cause| refusal("look for tasks", cause))?,
            follows_command,
        };
        if !per_thread {
            let chain = Chain::default().below(vec![sheet.line(Subject::Target)]);
            machine.accounts.open(MAIN_ROW, chain, sheet);
        }

        let mut listed = BTreeSet::new();
        while !threads.is_empty() {
            let mut tags = Vec::new();
            for &tid in threads.iter().take(room as usize) {
                let own_row = per_thread.then(|| machine.accounts.take_free_row());
                if let Some(Some(row)) = own_row {
                    let chain = Chain::default().below(vec![sheet.task_line(tid, true)]);
                    machine.accounts.open(row, chain, sheet);
                }
                match own_row.unwrap_or(Some(MAIN_ROW)) {
                    Some(row) => tags.push((tid, row)),
                    None => sheet.losses.tasks_without_row += 1,
                }
                listed.insert(tid);
            }
            let tagged_any = this.tag(&tags, &machine)?;
            // Once every thread has a tag, each new one inherits it. Until then, look again.
            let open_ended = matches!(wanted.which, TaskSet::Processes(_)) && wanted.inherit;
            if !tagged_any || !open_ended {
                break;
            }
            threads = &process::threads(&wanted.which).unwrap_or_default() - &listed;
        }
        Ok((this, machine))
    }

    pub fn watch_command(&self, pid: u32, machine: &Machine) -> Result<()> {
        if self.follows_command {
            self.tag(&[(pid, MAIN_ROW | tag::TAG_ARMED.0)], machine)?;
        }
        Ok(())
    }

    /// Gives each thread its tag unless it has one. True if any had none.
    fn tag(&self, tags: &[(u32, u32)], machine: &Machine) -> Result<bool> {
        let refuse = |cause| refusal("look for tasks", cause);
        let wanted = machine.object.map("wanted_tags");
        for (tid, value) in tags {
            wanted
                .update(&tid.to_ne_bytes(), &value.to_ne_bytes(), MapFlags::ANY)
                .map_err(refuse)?;
        }
        let mut marks = Vec::new();
        let pass = Iter::new(&self.iterator)
            .map_err(refuse)?
            .read_to_end(&mut marks);
        pass.map_err(|cause| Error::os("look for tasks", cause))?;
        for (tid, _) in tags {
            wanted.delete(&tid.to_ne_bytes()).map_err(refuse)?;
        }
        Ok(!marks.is_empty())
    }
}

/// Also gives the programs to attach, in order. `room` is for the threads at the start.
pub(super) fn recipe(
    follows_command: bool,
    inherit: bool,
    room: u32,
) -> (Recipe, Vec<&'static str>) {
    let mut recipe = Recipe::new(owner_kind::OWNER_TASK);
    recipe.settings.follows_command = follows_command.into();
    recipe.vital.extend(inherit.then_some("ktally_fork"));
    recipe.vital.push("ktally_tasks");
    let mut hooks = recipe.vital.clone();
    if follows_command {
        hooks.splice(..0, ["ktally_rename", "ktally_exec"]);
    }
    recipe.programs.extend(hooks.iter().chain([&ATTACH]));
    recipe.entries = vec![
        ("task_tags", room + if inherit { NEW_TASKS } else { 0 }),
        ("wanted_tags", room),
    ];
    (recipe, hooks)
}
