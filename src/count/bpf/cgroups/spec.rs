//! The programs that count cgroups, and the sizes of their maps.

use libbpf_rs::Btf;
use libbpf_rs::btf::types::Enum;

use super::channel::MESSAGES;
use crate::count::bpf::layout::mode_of;
use crate::count::bpf::load_spec::LoadSpec;
use crate::count::bpf::loaded::IPI_HOOK;
use crate::count::bpf::object::Object;
use crate::count::bpf::refusal::refusal;
use crate::count::bpf::waits::wait_detail_for;
use crate::count::open::Unit;
use crate::count::totals::Totals;
use crate::host::cgroup::Hierarchy;
use crate::model::error::{Error, ErrorKind, Result};
use crate::model::explanation::Remedy;
use crate::model::plan::{self, Plan, Selection};
use crate::sys::bpf::types::{owner_kind, wait_detail};

const TREE_HOOKS: [&str; 2] = ["ktally_mkdir", "ktally_rmdir"];
const RENAME_HOOK: &str = "ktally_mv";
const MOVE_HOOK: &str = "ktally_move";
/// Without any [`Detail`], and with some.
const SWITCH_HOOKS: [&str; 2] = ["ktally_cgroups", "ktally_detail"];
const COMMAND_HOOK: &str = "ktally_command";
const EXIT_HOOK: &str = "ktally_exit";
/// Where a CPU handles another's call: since Linux 6.5, on x86, and on arm64.
const IPI_TRACEPOINTS: [&str; 3] = [
    "csd_function_entry",
    "call_function_single_entry",
    "ipi_entry",
];
/// How many tasks can be in the middle of exiting at one time.
const EXITING_TASKS: u32 = 16_384;
/// How many cgroups can be born with a row while the service thread waits for a CPU.
const SPARE_ROWS: u32 = 8192;
/// The same, where the names are known and few of the newborn are wanted.
const SPARE_ROWS_FOR_NAMES: u32 = 2048;

/// What a run finds out besides each cgroup's counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(in crate::count::bpf) struct Detail {
    pub waits: wait_detail,
    /// User and system time.
    pub modes: bool,
    /// The most that can have a row; 0 if they are not kept apart.
    pub processes: u32,
}

impl Detail {
    pub fn of(plan: &Plan, wanted: &plan::Cgroups, units: &[Unit]) -> Self {
        Self {
            waits: wait_detail_for(plan, units),
            modes: units.iter().any(|unit| mode_of(unit).is_some()),
            processes: wanted.max_processes.unwrap_or(0),
        }
    }
}

pub(super) fn sized_spec(
    plan: &Plan,
    detail: Detail,
    wanted: &plan::Cgroups,
    hierarchy: &Hierarchy,
    totals: &mut Totals,
) -> Result<LoadSpec> {
    if !(1..=plan::MAX_MAX_CGROUPS).contains(&wanted.max_cgroups) {
        let message = format!(
            "the limit on cgroups must be from 1 to {}",
            plan::MAX_MAX_CGROUPS
        );
        let remedy = match wanted.max_cgroups {
            0 => Remedy::RaiseMaxCgroups,
            _ => Remedy::LowerMaxCgroups,
        };
        return Err(Error::new(ErrorKind::InvalidInput, message).remedy(remedy));
    }
    if (wanted.max_processes).is_some_and(|limit| !(1..=plan::MAX_MAX_CGROUPS).contains(&limit)) {
        let most = plan::MAX_MAX_CGROUPS;
        let message = format!("the limit on processes must be from 1 to {most}");
        return Err(Error::new(ErrorKind::InvalidInput, message));
    }
    let (spare, rows) = match totals.selector.most_choices() {
        // A name that is made again has two rows for a while.
        Some(names) => (
            SPARE_ROWS_FOR_NAMES,
            2 * names + 2 * SPARE_ROWS_FOR_NAMES as usize,
        ),
        None => (SPARE_ROWS, usize::MAX),
    };
    let rows = rows.min(wanted.max_cgroups as usize) as u32;
    let mut present = 0;
    if plan.cpu_rows != plan::CpuRows::Together {
        hierarchy.walk(|found| {
            present += u32::from(!totals.selector.choose(found.path).is_empty());
            Ok(totals.selector.may_choose_below(found.path))
        })?;
    }
    let idle_apart = matches!(wanted.selection, Selection::Partition);
    let mut spec = spec(hierarchy.is_v1(), idle_apart, detail, rows, spare)?;
    // Whoever has raised the limit needs those rows, whatever memory they take.
    spec.rows.least = match wanted.max_cgroups > plan::DEFAULT_MAX_CGROUPS {
        true => rows,
        false => 2 * present + 1024,
    };
    Ok(spec)
}

/// `spare` must be a power of two.
pub(in crate::count::bpf) fn spec(
    v1: bool,
    idle_apart: bool,
    detail: Detail,
    rows: u32,
    spare: u32,
) -> Result<LoadSpec> {
    let mut spec = LoadSpec::new(owner_kind::OWNER_CGROUP);
    if v1 {
        spec.settings.v1_controller = controller_index()? + 1;
    }
    spec.settings.split_idle = idle_apart.into();
    spec.settings.spare_rows = spare;
    spec.settings.waits = detail.waits.0;
    let switch = SWITCH_HOOKS[usize::from(detail != Detail::default())];
    spec.vital = [TREE_HOOKS, [MOVE_HOOK, switch]].concat();
    spec.vital.extend(v1.then_some(RENAME_HOOK));
    (spec.vital).extend((detail.processes > 0).then_some(COMMAND_HOOK));
    spec.programs.extend(spec.vital.iter().chain([&EXIT_HOOK]));
    spec.entries = vec![
        ("cgroup_rows", rows + 1),
        ("spare_rows", spare),
        ("exiting_tasks", EXITING_TASKS),
        ("process_rows", detail.processes),
        ("spare_processes", detail.processes),
        (
            MESSAGES,
            spare * 128 * if detail.processes > 0 { 8 } else { 1 },
        ),
    ];
    spec.settings.processes = detail.processes;
    spec.rows.wanted = rows + detail.processes;
    Ok(spec)
}

pub(super) fn attach_tree_hooks(object: &mut Object, v1: bool) -> Result<()> {
    object.attach(&TREE_HOOKS)?;
    object.attach(v1.then_some(RENAME_HOOK).as_slice())
}

pub(super) fn attach_task_hooks(object: &mut Object, v1: bool) -> Result<()> {
    let switch = SWITCH_HOOKS[usize::from(object.has_program(SWITCH_HOOKS[1]))];
    // Before a process can get a row, and with it the name that it then has.
    object.attach(
        object
            .has_program(COMMAND_HOOK)
            .then_some(COMMAND_HOOK)
            .as_slice(),
    )?;
    object.attach(&[MOVE_HOOK, switch])?;
    // After the switch hook, which deletes what this one notes.
    object.attach(&[EXIT_HOOK])?;
    if v1 {
        object.attach_to(MOVE_HOOK, Some("cgroup_transfer_tasks"))?;
    }
    if object.has_program(IPI_HOOK) {
        // With none of them, each move that it would have followed is reported.
        let attach = |name| object.attach_to(IPI_HOOK, Some(name)).is_ok();
        let _ = IPI_TRACEPOINTS.into_iter().any(attach);
    }
    Ok(())
}

/// It depends on the kernel's configuration. Looked up here, it costs runs on v2 nothing.
fn controller_index() -> Result<u32> {
    let types = Btf::from_vmlinux().map_err(|cause| refusal("read its BTF", cause))?;
    let find = || {
        let controllers: Enum<'_> = types.type_by_name("cgroup_subsys_id")?;
        let is_ours = |name| name == "perf_event_cgrp_id";
        let ours = controllers
            .iter()
            .find(|member| member.name.is_some_and(is_ours))?;
        ours.value.try_into().ok()
    };
    find().ok_or_else(|| {
        let message = "this kernel's BTF lacks the perf_event controller; use one built with CONFIG_CGROUP_PERF";
        Error::of_bpf(ErrorKind::Unsupported, message)
    })
}
