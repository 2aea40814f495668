//! The BPF back end: one counter per event and CPU, and programs that charge its growth to owners.
//!
//! `layout` decides how each event is read and `table` where rows lie; `object` loads the programs;
//! `cpus` gives each CPU its counters and flushes it; `accounts` turns rows into totals. `cgroups`,
//! `tasks` and `program` each keep the kernel's idea of one kind of owner up to date.

mod accounts;
mod cgroups;
mod cpu_states;
mod cpus;
mod kernel_types;
mod layout;
mod lease;
pub(super) mod log;
mod machine;
mod object;
mod overhead;
mod pools;
mod program;
mod refusal;
mod release;
mod share;
mod table;
mod tasks;
#[cfg(feature = "cli")]
pub(super) mod verify;

use std::time::Instant;

use self::accounts::Chain;
use self::machine::{Machine, Recipe};
use super::open::Unit;
use super::part::{Needs, Part};
use super::sheet::Sheet;
use crate::error::Result;
use crate::host::hotplug::CpuChange;
use crate::host::privileges;
use crate::plan::{Plan, Target};
use crate::snapshot::Subject;
use crate::sys::bpf::types::{local_row, owner_kind};

struct Tally {
    // Declared first, so that the hooks come off before the maps close.
    owners: Owners,
    machine: Machine,
}

enum Owners {
    /// The whole target has one row, which the programs find by themselves.
    Fixed,
    Cgroups(Box<cgroups::Cgroups>),
    Tasks(tasks::Tasks),
}

pub(super) fn open(plan: &Plan, units: &[Unit], sheet: &mut Sheet) -> Result<Vec<Box<dyn Part>>> {
    refusal::check_requirements()?;
    // One for each event while it is tried and opened. Maps, programs and links take the spare ones.
    privileges::reserve_descriptors(2 * plan.events.len() as u64);
    let fixed = |recipe: Recipe, hooks: &[&str], sheet: &mut Sheet| {
        let mut machine = Machine::load(plan, units, recipe, sheet)?;
        let line = sheet.line(Subject::Target);
        let chain = Chain::default().below(vec![line]);
        machine.accounts.open(local_row::ROW_MAIN.0, chain, sheet);
        machine.object.attach(hooks)?;
        Ok((Owners::Fixed, machine))
    };
    let opened = match &plan.target {
        Target::Cpus(_) => vec![fixed(Recipe::new(owner_kind::OWNER_CPU), &[], sheet)?],
        Target::BpfPrograms(ids) => {
            let open = |&id| fixed(program::Watched::find(id)?.recipe(), &program::HOOKS, sheet);
            ids.iter().map(open).collect::<Result<_>>()?
        }
        Target::Cgroups(wanted) => {
            let (cgroups, machine) = cgroups::Cgroups::open(plan, wanted, units, sheet)?;
            vec![(Owners::Cgroups(Box::new(cgroups)), machine)]
        }
        Target::Tasks(wanted) => {
            let (tasks, machine) = tasks::Tasks::open(plan, wanted, units, sheet)?;
            vec![(Owners::Tasks(tasks), machine)]
        }
    };
    let part = |(owners, machine)| Box::new(Tally { owners, machine }) as Box<dyn Part>;
    Ok(opened.into_iter().map(part).collect())
}

impl Part for Tally {
    fn set_enabled(&mut self, enabled: bool, sheet: &mut Sheet) -> Result<()> {
        // Cgroups that were born without a row must get one before they count.
        self.service(sheet)?;
        self.machine.set_enabled(enabled, sheet)
    }

    fn read(&mut self, sheet: &mut Sheet) -> Result<()> {
        if self.machine.is_enabled() {
            self.machine.set_enabled(true, sheet)?;
        }
        self.service(sheet)?;
        self.machine.collect(sheet)
    }

    fn watch_command(&mut self, pid: u32, _: bool, _: &mut Sheet) -> Result<()> {
        match &self.owners {
            Owners::Tasks(tasks) => tasks.watch_command(pid, &self.machine),
            Owners::Fixed | Owners::Cgroups(_) => Ok(()),
        }
    }

    fn needs(&self) -> Result<Needs> {
        let messages = match &self.owners {
            Owners::Cgroups(_) => Some(self.machine.object.duplicate(cgroups::channel::MESSAGES)?),
            Owners::Fixed | Owners::Tasks(_) => None,
        };
        Ok(Needs {
            hotplug: true,
            timer: false,
            messages,
        })
    }

    fn cpu_changed(&mut self, change: CpuChange, sheet: &mut Sheet) -> Result<()> {
        self.machine.cpu_changed(change, sheet)
    }

    fn service(&mut self, sheet: &mut Sheet) -> Result<Option<Instant>> {
        match &mut self.owners {
            Owners::Cgroups(cgroups) => cgroups.service(&mut self.machine, sheet),
            Owners::Fixed | Owners::Tasks(_) => Ok(None),
        }
    }
}
