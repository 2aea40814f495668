//! Which part counts which of a plan's events.

use super::open::{Member, Unit};
use super::part::Part;
use super::totals::Totals;
use super::{bpf, fd, tool};
use crate::event::Source;
use crate::host::cpus::CpuSet;
use crate::host::process;
use crate::model::error::{Error, ErrorKind, Result};
use crate::model::explanation::Remedy;
use crate::model::plan::{Backend, CpuRows, MAX_EVENTS, Plan, Selection, Target, TaskSet};
use crate::model::waits::WaitDetail;
use crate::model::warning::Warning;

/// Opens the parts of a plan, in the order in which they are enabled and read.
pub(super) fn open_parts(plan: &Plan, totals: &mut Totals) -> Result<Vec<Box<dyn Part>>> {
    check(plan, totals)?;
    let members = plan.events.iter().cloned().enumerate();
    let (tools, members): (Vec<_>, Vec<_>) = members
        .map(|(index, event)| Member { index, event })
        .partition(|member| matches!(member.event.source, Source::Tool(_)));
    let units = Unit::split(members).into_iter();
    let units = units.flat_map(|unit| unit.on_each_kind(plan.target.cpus()));
    let (mut ownerless, owned): (Vec<_>, Vec<_>) =
        units.partition(|unit| has_no_owner(unit, &plan.target));
    let (by_bpf, mut by_descriptors): (Vec<_>, Vec<_>) =
        owned.into_iter().partition(|unit| prefers_bpf(unit, plan));

    let mut parts: Vec<Box<dyn Part>> = Vec::new();
    let modes = tools
        .iter()
        .filter(|tool| is_counted_per_cgroup(tool, plan));
    let modes = modes.map(|tool| Unit {
        members: vec![tool.clone()],
    });
    let for_bpf = Vec::from_iter(by_bpf.iter().cloned().chain(modes));
    if !for_bpf.is_empty() || only_bpf_can_count(&plan.target) {
        match bpf::open(plan, &for_bpf, totals) {
            Ok(opened) => parts.extend(opened),
            Err(error) if may_fall_back(plan, &error) => {
                let cause = error.explanation().clone();
                totals.warn(Warning::BpfUnavailable { cause });
                by_descriptors.extend(by_bpf);
            }
            Err(error) if error.concerns_bpf && !needs_bpf(plan) => {
                return Err(error.remedy(Remedy::UseDescriptors));
            }
            Err(error) => return Err(error),
        }
    }
    // Even with nothing to count, some part must give the target its rows.
    if !by_descriptors.is_empty() || parts.is_empty() {
        parts.push(fd::open(&plan.target, by_descriptors, totals)?);
    }
    if !ownerless.is_empty() {
        super::uncore::open_on(plan.target.cpus(), &mut ownerless);
        let cpus = Target::Cpus(plan.target.cpus().cloned());
        parts.push(fd::open(&cpus, ownerless, totals)?);
    }
    if !tools.is_empty() {
        parts.push(Box::new(tool::Tools::open(&plan.target, &tools, totals)));
    }
    Ok(parts)
}

fn check(plan: &Plan, totals: &mut Totals) -> Result<()> {
    if plan.events.len() > MAX_EVENTS {
        let count = plan.events.len();
        let message = format!(
            "{count} events are more than the limit of {MAX_EVENTS}; split them over several runs"
        );
        return Err(Error::new(ErrorKind::LimitExceeded, message));
    }
    let is_partition =
        matches!(&plan.target, Target::Cgroups(c) if matches!(c.selection, Selection::Partition));
    if plan.waits != WaitDetail::Off && !(is_partition && plan.cpu_rows == CpuRows::Together) {
        let message =
            "the causes of waits are known only when every cgroup is counted, on all CPUs together";
        return Err(Error::new(ErrorKind::InvalidInput, message));
    }
    if let Target::Cgroups(cgroups) = &plan.target
        && cgroups.max_processes.is_some()
        && !(is_partition && cgroups.forget_ended && plan.cpu_rows == CpuRows::Together)
    {
        let message = "processes have rows only when every cgroup is counted, on all CPUs together";
        return Err(Error::new(ErrorKind::InvalidInput, message));
    }
    if needs_bpf(plan) && plan.backend == Backend::Descriptors {
        return Err(
            Error::new(ErrorKind::InvalidInput, "this run needs BPF").remedy(Remedy::AllowBpf)
        );
    }
    check_chosen_cpus(plan)?;
    if let Some(cpus) = plan.target.cpus() {
        let online = CpuSet::online()?;
        let mut missing = cpus.iter().filter(|&cpu| !online.contains(cpu));
        if let Some(first) = missing.next() {
            let more = missing.count();
            totals.warn(Warning::CpusOffline { first, more });
        }
    }
    if let Target::Tasks(tasks) = &plan.target
        && let TaskSet::Processes(ids) | TaskSet::Threads(ids) = &tasks.which
    {
        let missing: Vec<_> = ids
            .iter()
            .copied()
            .filter(|&id| !process::exists(id))
            .collect();
        if !missing.is_empty() {
            totals.warn(Warning::TasksMissing { ids: missing });
        }
    }
    Ok(())
}

/// The BPF programs read the same events on every CPU of a PMU, so the `cpu` term needs descriptors.
fn check_chosen_cpus(plan: &Plan) -> Result<()> {
    let demands_bpf = plan.backend == Backend::Bpf || only_bpf_can_count(&plan.target);
    for event in &plan.events {
        let Some(chosen) = event.chosen_cpus() else {
            continue;
        };
        let (name, online) = (event.name.escape_debug(), CpuSet::online()?);
        let message = if let Some(cpu) = chosen.iter().find(|&cpu| !online.contains(cpu)) {
            format!("'{name}' names CPU {cpu}, which is not online; leave that CPU out")
        } else if event.belongs_to_tasks() && (demands_bpf || event.needs_bpf) {
            format!(
                "BPF cannot count '{name}' on CPUs of its own; remove the 'cpu' term, and choose the CPUs of the whole run"
            )
        } else {
            continue;
        };
        return Err(Error::new(ErrorKind::InvalidEvent, message));
    }
    Ok(())
}

/// Uncore events belong to no task, and `-G` may leave events without a cgroup.
fn has_no_owner(unit: &Unit, target: &Target) -> bool {
    let unbound = matches!(target, Target::Cgroups(c) if matches!(c.selection, Selection::PerEvent))
        && unit.members[0].event.cgroup.is_none();
    unbound || !(unit.members.iter()).all(|member| member.event.belongs_to_tasks())
}

/// With BPF, each cgroup has user and system time, besides those of the command.
fn is_counted_per_cgroup(tool: &Member, plan: &Plan) -> bool {
    let Target::Cgroups(cgroups) = &plan.target else {
        return false;
    };
    let is_unbound =
        matches!(cgroups.selection, Selection::PerEvent) && tool.event.cgroup.is_none();
    tool.event.belongs_to_tasks() && !is_unbound && plan.backend != Backend::Descriptors
}

fn prefers_bpf(unit: &Unit, plan: &Plan) -> bool {
    let asked = match plan.backend {
        Backend::Bpf => true,
        Backend::Descriptors => false,
        Backend::Auto => {
            matches!(plan.target, Target::Cgroups(_))
                || unit.members.iter().any(|member| member.event.needs_bpf)
        }
    };
    (only_bpf_can_count(&plan.target) || asked) && unit.chosen_cpus().next().is_none()
}

fn only_bpf_can_count(target: &Target) -> bool {
    match target {
        Target::BpfPrograms(_) => true,
        Target::Cgroups(cgroups) => matches!(cgroups.selection, Selection::Partition),
        Target::Cpus(_) | Target::Tasks(_) => false,
    }
}

fn needs_bpf(plan: &Plan) -> bool {
    only_bpf_can_count(&plan.target) || plan.events.iter().any(|event| event.needs_bpf)
}

fn may_fall_back(plan: &Plan, error: &Error) -> bool {
    use ErrorKind::{LimitExceeded, PermissionDenied, Unsupported};
    plan.backend == Backend::Auto
        && !needs_bpf(plan)
        && matches!(error.kind(), PermissionDenied | Unsupported | LimitExceeded)
}
