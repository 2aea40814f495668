//! Tags the tasks that are to be counted. The programs pass the tags on to new tasks.

use std::collections::BTreeMap;
use std::io::Read;
use std::os::fd::{AsFd, OwnedFd};

use libbpf_rs::{MapCore, MapFlags};

use super::load_spec::LoadSpec;
use super::loaded::LoadedPrograms;
use super::object::{LockedMemoryAllowance, refusal};
use super::row_sums::LineChain;
use super::row_table::Demand;
use super::waits::wait_detail_for;
use crate::count::open::Unit;
use crate::count::totals::Totals;
use crate::host::process;
use crate::model::error::{Error, Result};
use crate::model::plan::{self, Plan, TaskSet};
use crate::model::snapshot::Subject;
use crate::sys::bpf;
use crate::sys::bpf::types::{local_row, owner_kind, tag, wait_detail};

const ATTACH: &str = "ktally_attach";
/// How many counted tasks can be alive at once, beyond those at the start.
const NEW_TASKS: u32 = 65_536;
/// Two passes are nearly always enough.
const MOST_PASSES: usize = 100;
const MAIN_ROW: u32 = local_row::ROW_MAIN.0;

pub(super) struct Tasks {
    iterator: OwnedFd,
    follows_command: bool,
}

impl Tasks {
    pub fn open(
        plan: &Plan,
        wanted: &plan::Tasks,
        units: &[Unit],
        totals: &mut Totals,
    ) -> Result<(Self, LoadedPrograms)> {
        let follows_command = matches!(wanted.which, TaskSet::Command);
        // With room for the threads that start while the programs load.
        let room = 2 * process::threads(&wanted.which)?.len() as u32 + 1024;

        let (mut spec, hooks) = spec(
            follows_command,
            wanted.inherit,
            wait_detail_for(plan, units),
            room,
        );
        let per_thread = wanted.per_thread && !follows_command;
        if per_thread {
            spec.rows = Demand {
                wanted: room,
                least: room,
            };
        }
        let mut programs = LoadedPrograms::load(plan, units, spec, totals)?;
        programs.object.attach(&hooks)?;
        programs.attach_wait_hooks()?;
        let _allowance = LockedMemoryAllowance::take();
        let iterator = bpf::attach_iterator(programs.object.program(ATTACH));
        let this = Self {
            iterator: iterator.map_err(|cause| refusal("look for tasks", cause))?,
            follows_command,
        };
        if !per_thread {
            let chain = LineChain::default().below(vec![totals.line(Subject::Target)]);
            programs.sums.open(MAIN_ROW, chain, totals);
        }

        let mut rows = BTreeMap::new();
        if per_thread || !matches!(wanted.which, TaskSet::Processes(_)) {
            for tid in process::threads(&wanted.which).unwrap_or_default() {
                match per_thread.then(|| own_row(tid, &mut programs, totals)) {
                    None => drop(rows.insert(tid, MAIN_ROW)),
                    Some(Some(row)) => drop(rows.insert(tid, row)),
                    Some(None) => totals.losses.tasks_without_row += 1,
                }
            }
            this.tag(&rows, &programs)?;
        }
        if let TaskSet::Processes(pids) = &wanted.which {
            // A thread that started since the listing counts as the main thread's.
            let leaders = pids.iter().filter_map(|&pid| process::leader(pid));
            let whole = |pid| {
                (
                    pid | tag::WHOLE_PROCESS.0,
                    *rows.get(&pid).unwrap_or(&MAIN_ROW),
                )
            };
            this.tag_processes(
                &leaders.map(whole).collect(),
                wanted.inherit,
                &programs,
                totals,
            )?;
        }
        Ok((this, programs))
    }

    /// Once every thread has a tag, each new one inherits it. Until then, look again.
    fn tag_processes(
        &self,
        tags: &BTreeMap<u32, u32>,
        inherit: bool,
        programs: &LoadedPrograms,
        totals: &mut Totals,
    ) -> Result<()> {
        for _ in 0..MOST_PASSES {
            if !self.tag(tags, programs)? || !inherit {
                return Ok(());
            }
        }
        totals.losses.tasks_without_row += 1;
        Ok(())
    }

    pub fn watch_command(&self, pid: u32, programs: &LoadedPrograms) -> Result<()> {
        if self.follows_command {
            self.tag(&[(pid, MAIN_ROW | tag::TAG_ARMED.0)].into(), programs)?;
        }
        Ok(())
    }

    /// Gives each thread its tag unless it has one. True if any had none.
    fn tag(&self, tags: &BTreeMap<u32, u32>, programs: &LoadedPrograms) -> Result<bool> {
        let refuse = |cause| refusal("look for tasks", cause);
        let wanted = programs.object.map("wanted_tags");
        for (tid, value) in tags {
            wanted
                .update(&tid.to_ne_bytes(), &value.to_ne_bytes(), MapFlags::ANY)
                .map_err(refuse)?;
        }
        let mut marks = Vec::new();
        let pass =
            bpf::iterate(self.iterator.as_fd()).and_then(|mut pass| pass.read_to_end(&mut marks));
        pass.map_err(|cause| Error::os("look for tasks", cause))?;
        for tid in tags.keys() {
            wanted.delete(&tid.to_ne_bytes()).map_err(refuse)?;
        }
        Ok(!marks.is_empty())
    }
}

fn own_row(tid: u32, programs: &mut LoadedPrograms, totals: &mut Totals) -> Option<u32> {
    let row = programs.sums.take_free_row()?;
    let chain = LineChain::default().below(vec![totals.task_line(tid, true)]);
    programs.sums.open(row, chain, totals);
    Some(row)
}

/// Also gives the programs to attach, in order. `room` is for the threads at the start.
pub(super) fn spec(
    follows_command: bool,
    inherit: bool,
    waits: wait_detail,
    room: u32,
) -> (LoadSpec, Vec<&'static str>) {
    let mut spec = LoadSpec::new(owner_kind::OWNER_TASK);
    spec.settings.follows_command = follows_command.into();
    spec.vital.extend(inherit.then_some("ktally_fork"));
    spec.settings.waits = waits.0;
    spec.vital.push(match waits {
        wait_detail::WAITS_NONE => "ktally_tasks",
        _ => "ktally_twaits",
    });
    let mut hooks = spec.vital.clone();
    if follows_command {
        hooks.splice(..0, ["ktally_rename", "ktally_exec"]);
    }
    spec.programs.extend(hooks.iter().chain([&ATTACH]));
    spec.entries = vec![
        ("task_tags", room + if inherit { NEW_TASKS } else { 0 }),
        ("wanted_tags", room),
    ];
    (spec, hooks)
}
