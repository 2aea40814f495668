//! The BPF back end: one counter per event and CPU, and programs that charge its growth to owners.
//!
//! `layout` decides how each event is read and `row_table` where rows lie; `object` loads the programs;
//! `cpus` gives each CPU its counters and flushes it; `row_sums` turns rows into totals. `cgroups`,
//! `tasks` and `program` each keep the kernel's idea of one kind of owner up to date.

mod cgroups;
mod cpu_states;
mod cpus;
mod kernel_types;
mod layout;
mod lease;
mod load_spec;
mod loaded;
pub(super) mod log;
mod modes;
mod object;
mod overhead;
mod pending;
mod program;
mod refusal;
mod release;
mod row_sums;
mod row_table;
mod share;
mod tasks;
pub(super) mod verify;
mod waits;

use std::time::Instant;

use self::load_spec::LoadSpec;
use self::loaded::LoadedPrograms;
use self::row_sums::LineChain;
use super::open::Unit;
use super::part::{Needs, Part};
use super::totals::Totals;
use crate::host::hotplug::CpuChange;
use crate::host::privileges;
use crate::model::error::Result;
use crate::model::plan::{Plan, Target};
use crate::model::snapshot::Subject;
use crate::sys::bpf::types::{local_row, owner_kind};

struct Tally {
    // Declared first, so that the hooks come off before the maps close.
    owners: Owners,
    programs: LoadedPrograms,
}

enum Owners {
    /// The whole target has one row, which the programs find by themselves.
    Fixed,
    Cgroups(Box<cgroups::Cgroups>),
    Tasks(tasks::Tasks),
}

pub(super) fn open(plan: &Plan, units: &[Unit], totals: &mut Totals) -> Result<Vec<Box<dyn Part>>> {
    refusal::check_requirements()?;
    // One for each event while it is tried and opened. Maps, programs and links take the spare ones.
    privileges::reserve_descriptors(2 * plan.events.len() as u64);
    let fixed = |spec: LoadSpec, hooks: &[&str], totals: &mut Totals| {
        let mut programs = LoadedPrograms::load(plan, units, spec, totals)?;
        let line = totals.line(Subject::Target);
        let chain = LineChain::default().below(vec![line]);
        programs.sums.open(local_row::ROW_MAIN.0, chain, totals);
        programs.object.attach(hooks)?;
        Ok((Owners::Fixed, programs))
    };
    let opened = match &plan.target {
        Target::Cpus(_) => vec![fixed(LoadSpec::new(owner_kind::OWNER_CPU), &[], totals)?],
        Target::BpfPrograms(ids) => {
            let open = |&id| fixed(program::Watched::find(id)?.spec(), &program::HOOKS, totals);
            ids.iter().map(open).collect::<Result<_>>()?
        }
        Target::Cgroups(wanted) => {
            let (cgroups, programs) = cgroups::Cgroups::open(plan, wanted, units, totals)?;
            vec![(Owners::Cgroups(Box::new(cgroups)), programs)]
        }
        Target::Tasks(wanted) => {
            let (tasks, programs) = tasks::Tasks::open(plan, wanted, units, totals)?;
            vec![(Owners::Tasks(tasks), programs)]
        }
    };
    let part = |(owners, programs)| Box::new(Tally { owners, programs }) as Box<dyn Part>;
    Ok(opened.into_iter().map(part).collect())
}

impl Tally {
    fn service_owners(&mut self, totals: &mut Totals) -> Result<Option<Instant>> {
        match &mut self.owners {
            Owners::Cgroups(cgroups) => cgroups.service(&mut self.programs, totals),
            Owners::Fixed | Owners::Tasks(_) => Ok(None),
        }
    }

    /// Flushes every CPU, and catches up with all that happened before.
    fn sweep(&mut self, enabled: bool, totals: &mut Totals) -> Result<()> {
        let swept = self.programs.set_enabled(enabled, totals)?;
        self.service_owners(totals)?;
        self.programs.drain_waits(swept, totals);
        Ok(())
    }
}

impl Part for Tally {
    fn set_enabled(&mut self, enabled: bool, totals: &mut Totals) -> Result<()> {
        // Cgroups that were born without a row must get one before they count.
        self.service_owners(totals)?;
        self.sweep(enabled, totals)
    }

    fn read(&mut self, totals: &mut Totals) -> Result<()> {
        if self.programs.is_enabled() {
            self.sweep(true, totals)?;
        } else {
            self.service_owners(totals)?;
        }
        self.programs.collect(totals)
    }

    fn watch_command(&mut self, pid: u32, _: bool, _: &mut Totals) -> Result<()> {
        match &self.owners {
            Owners::Tasks(tasks) => tasks.watch_command(pid, &self.programs),
            Owners::Fixed | Owners::Cgroups(_) => Ok(()),
        }
    }

    fn needs(&self) -> Result<Needs> {
        let messages = match &self.owners {
            Owners::Cgroups(_) => Some(self.programs.object.duplicate(cgroups::channel::MESSAGES)?),
            Owners::Fixed | Owners::Tasks(_) => None,
        };
        Ok(Needs {
            hotplug: true,
            timer: false,
            messages,
        })
    }

    fn cpu_changed(&mut self, change: CpuChange, totals: &mut Totals) -> Result<()> {
        self.programs.cpu_changed(change, totals)
    }

    fn service(&mut self, totals: &mut Totals) -> Result<Option<Instant>> {
        if let Owners::Cgroups(cgroups) = &self.owners
            && let Some(drained) = self.programs.blame_drained_up_to()
            && cgroups.needs_rows_back(drained)
        {
            self.sweep(self.programs.is_enabled(), totals)?;
        }
        self.service_owners(totals)
    }
}
