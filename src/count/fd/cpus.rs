//! Descriptors on CPUs: for all that runs there, or for each cgroup.

use std::os::fd::AsFd;
use std::time::Instant;

use rustc_hash::FxHashMap;
use rustix::io::Errno;

use super::changes::Changes;
use super::counter_set::CounterSet;
use super::hotplug_probe::HotplugProbe;
use crate::count::open::Unit;
use crate::count::part::{Needs, Part};
use crate::count::totals::{LineId, Totals};
use crate::host::cgroup::{Hierarchy, perf_event_is_v1};
use crate::host::cpus::{CpuSet, package_of};
use crate::host::hotplug::CpuChange;
use crate::host::privileges;
use crate::model::error::{Error, ErrorKind, Result};
use crate::model::explanation::Remedy;
use crate::model::name::Name;
use crate::model::plan::Target;
use crate::model::snapshot::Subject;
use crate::model::warning::Warning;
use crate::sys::perf::{Site, Start};

pub(super) struct CpuCounters {
    counters: CounterSet,
    subjects: Subjects,
    /// `None` is all CPUs.
    wanted: Option<CpuSet>,
    /// The CPUs that have counters.
    open: FxHashMap<u32, Option<HotplugProbe>>,
}

enum Subjects {
    Machine(LineId),
    Cgroups(Cgroups),
}

/// The kernel's cgroup events must be opened on a directory, so this set is fixed at the start.
struct Cgroups {
    hierarchy: Hierarchy,
    chosen: Vec<(Vec<u8>, Vec<LineId>)>,
    /// `None` if the machine does not allow it, which a warning says.
    changes: Option<Changes>,
}

impl CpuCounters {
    pub fn open(target: &Target, counters: CounterSet, totals: &mut Totals) -> Result<Self> {
        let subjects = match target {
            Target::Cgroups(cgroups) => Subjects::Cgroups(Cgroups::find(
                Hierarchy::open(cgroups.root.as_deref())?,
                totals,
            )?),
            _ => Subjects::Machine(totals.line(Subject::Target)),
        };
        let mut this = Self {
            counters,
            subjects,
            wanted: target.cpus().cloned(),
            open: FxHashMap::default(),
        };
        for cpu in CpuSet::online()?.iter() {
            this.open_cpu(cpu, totals)?;
        }
        if let Subjects::Machine(line) = this.subjects {
            let first = this.wanted.as_ref().and_then(|cpus| cpus.iter().next());
            this.counters
                .give_up_on_untried(line, first.or(Some(0)), totals);
        }
        Ok(this)
    }

    fn changes(&mut self) -> Option<&mut Changes> {
        match &mut self.subjects {
            Subjects::Cgroups(cgroups) => cgroups.changes.as_mut(),
            Subjects::Machine(_) => None,
        }
    }

    fn is_wanted(&self, cpu: u32) -> bool {
        self.wanted.as_ref().is_none_or(|cpus| cpus.contains(cpu))
    }

    /// False if the CPU is not wanted.
    fn open_cpu(&mut self, cpu: u32, totals: &mut Totals) -> Result<bool> {
        if !self.is_wanted(cpu) {
            return Ok(false);
        }
        let _dead = self.counters.retire(Some(cpu), totals);
        self.open.remove(&cpu);
        let others = &self.open;
        let package_is_open = |unit: &Unit| {
            let package = package_of(cpu);
            others
                .keys()
                .any(|&other| unit.covers(other) && package_of(other) == package)
        };
        let wanted = |unit: &Unit| {
            unit.covers(cpu)
                && !(unit.perf_events().any(|p| p.per_package) && package_is_open(unit))
        };
        match &self.subjects {
            Subjects::Machine(line) => {
                (self.counters).open_at(
                    Site::Cpu(cpu),
                    Start::WhenEnabled,
                    *line,
                    totals,
                    wanted,
                )?;
            }
            Subjects::Cgroups(cgroups) => {
                for (path, lines) in &cgroups.chosen {
                    let Some(directory) = cgroups.open(path)? else {
                        continue;
                    };
                    let directory = directory.as_fd();
                    // The root contains every task, so count the whole CPU. The root's cgroup events
                    // can report wrong times.
                    let site = if path.is_empty() && cgroups.hierarchy.is_whole() {
                        Site::Cpu(cpu)
                    } else {
                        Site::Cgroup { directory, cpu }
                    };
                    if others.is_empty() {
                        check_controller(site, path, &cgroups.hierarchy)?;
                    }
                    for &line in lines {
                        self.counters
                            .open_at(site, Start::WhenEnabled, line, totals, wanted)?;
                    }
                }
            }
        }
        self.open
            .insert(cpu, HotplugProbe::open(Site::Cpu(cpu)).ok());
        Ok(true)
    }
}

impl Cgroups {
    fn find(hierarchy: Hierarchy, totals: &mut Totals) -> Result<Self> {
        let mut chosen = Vec::new();
        privileges::reserve_descriptors(CpuSet::online()?.iter().len() as u64);
        let mut changes = Changes::listen(&hierarchy);
        let unreached = hierarchy.walk(|found| {
            if let Ok(listening) = &mut changes
                && let Err(cause) = listening.watch(hierarchy.mount(), found, totals)
            {
                changes = Err(cause);
            }
            let lines = totals.cgroup_lines(found.path);
            if !lines.is_empty() {
                chosen.push((found.path.to_vec(), lines));
            }
            Ok(totals.selector.may_choose_below(found.path))
        })?;
        unreached.report(&mut totals.losses);
        if let Err(cause) = &changes {
            let cause = cause.to_string();
            totals.warn(Warning::NewCgroupsUnnoticed { cause });
        }
        Ok(Self {
            hierarchy,
            chosen,
            changes: changes.ok(),
        })
    }

    /// `None` if it has been removed.
    fn open(&self, path: &[u8]) -> Result<Option<rustix::fd::OwnedFd>> {
        loop {
            match self.hierarchy.open_cgroup(path) {
                Ok(directory) => return Ok(Some(directory)),
                Err(Errno::NOENT | Errno::NODEV) => return Ok(None),
                Err(Errno::MFILE) if privileges::raise_descriptor_limit() => {}
                Err(cause) => {
                    return Err(Error::os(
                        format_args!("open cgroup {}", Name::from(path)),
                        cause,
                    ));
                }
            }
        }
    }
}

/// Without the controller every event would fail with `ENOENT`, as if the machine lacked it.
fn check_controller(site: Site<'_>, path: &[u8], hierarchy: &Hierarchy) -> Result<()> {
    match HotplugProbe::open(site) {
        Err(e) if e.raw_os_error() == Some(libc::ENOENT) && hierarchy.open_cgroup(path).is_ok() => {
            let (name, mount) = (Name::from(path), hierarchy.mount().display());
            let in_v1 = perf_event_is_v1();
            let owner = if in_v1 {
                " that a version 1 tree has"
            } else {
                ""
            };
            let message = format!(
                "the kernel's cgroup events cannot count {name}, which lacks the perf_event controller{owner}"
            );
            let error = Error::new(ErrorKind::Unsupported, message).caused_by(e);
            let error = match in_v1 {
                true => error.remedy(Remedy::NameCgroupRoot),
                false => error.advise(format_args!(
                    "enable any controller in {mount}/cgroup.subtree_control"
                )),
            };
            Err(error.remedy(Remedy::UseBpf))
        }
        _ => Ok(()),
    }
}

impl Part for CpuCounters {
    fn set_enabled(&mut self, enabled: bool, _: &mut Totals) -> Result<()> {
        self.counters.set_enabled(enabled)
    }

    fn read(&mut self, totals: &mut Totals) -> Result<()> {
        self.counters.read(totals);
        // This catches changes that were not announced, as after a suspend.
        for cpu in CpuSet::online()?.iter() {
            if self.is_wanted(cpu)
                && self
                    .open
                    .get(&cpu)
                    .is_none_or(|probe| probe.as_ref().is_some_and(HotplugProbe::is_dead))
            {
                self.cpu_changed(CpuChange { cpu, online: true }, totals)?;
            }
        }
        self.service(totals).map(drop)
    }

    fn needs(&self) -> Result<Needs> {
        let ready = match &self.subjects {
            Subjects::Cgroups(cgroups) => cgroups.changes.as_ref().map(|c| c.ready.try_clone()),
            Subjects::Machine(_) => None,
        };
        Ok(Needs {
            hotplug: true,
            messages: (ready.transpose()).map_err(|e| Error::os("duplicate a descriptor", e))?,
            ..Needs::default()
        })
    }

    fn service(&mut self, totals: &mut Totals) -> Result<Option<Instant>> {
        if let Some(changes) = self.changes() {
            changes.take(totals);
        }
        Ok(None)
    }

    fn cpu_changed(
        &mut self,
        CpuChange { cpu, online }: CpuChange,
        totals: &mut Totals,
    ) -> Result<()> {
        if let Some(changes) = self.changes().filter(|_| online) {
            changes.take(totals);
            // If it has gone offline again, its return will be announced too.
            if changes
                .listen_on(cpu)
                .is_err_and(|e| e.raw_os_error() != Some(libc::ENODEV))
            {
                totals.losses.cgroups_not_followed += 1;
            }
        }
        // An uncore counter moves to another CPU of its package and goes on, so nothing is closed
        // when a CPU leaves.
        if online && self.open_cpu(cpu, totals)? && self.counters.is_enabled() {
            totals.losses.late_cpus += 1;
        }
        Ok(())
    }
}
