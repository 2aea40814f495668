//! Opens events in a form that the kernel accepts, with perf's fallbacks, groups and filters.

use std::ffi::CString;
use std::io;
use std::os::fd::AsFd;

use super::refusal;
use super::totals::Totals;
use crate::event::{Event, PerfEvent, Scope};
use crate::host::cpus::CpuSet;
use crate::host::{privileges, process};
use crate::model::error::{Error, ErrorKind, Result};
use crate::model::warning::Warning;
use crate::sys::perf::{Counter, Site, Start};

/// An event with its position in the plan.
#[derive(Clone, Debug)]
pub(super) struct Member {
    pub index: usize,
    pub event: Event,
}

/// Events that the kernel schedules as one: a group, leader first, or a single event.
#[derive(Clone, Debug)]
pub(super) struct Unit {
    pub members: Vec<Member>,
}

/// What became of an attempt to open a unit.
pub(super) enum Opened {
    /// One counter for each member.
    Counters(Vec<Counter>),
    /// The task has exited, the CPU is offline or the cgroup has been removed.
    SiteGone,
}

/// What became of a unit when it was first tried. A weak group may have been split into several units.
#[derive(Default)]
pub(super) struct Settled {
    /// The units to count, each with its open counters.
    pub counted: Vec<(Unit, Vec<Counter>)>,
    /// Those that cannot be counted.
    pub refused: Vec<Unit>,
}

/// A member that the kernel refused.
struct Refused {
    member: usize,
    cause: io::Error,
}

impl Unit {
    /// Splits events into units. Only perf events and absent ones may be among them.
    pub fn split(members: Vec<Member>) -> Vec<Self> {
        let together = |a: &Member, b: &Member| {
            a.event.group.is_some()
                && a.event.group == b.event.group
                && a.event.cgroup == b.event.cgroup
        };
        let units = members.chunk_by(together).map(<[_]>::to_vec);
        units.map(|members| Self { members }).collect()
    }

    /// Makes one group of the ungrouped software events and tracepoints, so that they start, stop and
    /// are read together. They need no hardware counter, so this changes no count.
    pub fn join_software_events(units: Vec<Self>) -> Vec<Self> {
        let is_plain = |perf: &PerfEvent| {
            is_kernels_own(perf)
                && !perf.encoding.pinned
                && !perf.encoding.exclusive
                && perf.cpus.is_none()
        };
        let (software, mut others): (Vec<_>, Vec<_>) = units.into_iter().partition(|unit| {
            let event = &unit.members[0].event;
            event.group.is_none() && event.perf().is_some_and(is_plain)
        });
        let members: Vec<_> = software.into_iter().flat_map(|unit| unit.members).collect();
        others.extend((!members.is_empty()).then_some(Self { members }));
        others
    }

    pub fn indices(&self) -> impl Iterator<Item = usize> + Clone {
        self.members.iter().map(|member| member.index)
    }

    pub fn perf_events(&self) -> impl Iterator<Item = &PerfEvent> {
        self.members.iter().filter_map(|member| member.event.perf())
    }

    /// Whether all members count on this CPU.
    pub fn covers(&self, cpu: u32) -> bool {
        let is_in_scope = |perf: &PerfEvent| match &perf.scope {
            Scope::AnyCpu => true,
            Scope::Cores(cpus) | Scope::Uncore(cpus) => cpus.contains(cpu),
        };
        self.perf_events().all(is_in_scope) && self.chosen_cpus().all(|cpus| cpus.contains(cpu))
    }

    /// The CPUs of each member that has the `cpu` term.
    pub fn chosen_cpus(&self) -> impl Iterator<Item = &CpuSet> {
        self.perf_events().filter_map(|perf| perf.cpus.as_ref())
    }

    /// A task's counter is for all CPUs or for one, so the `cpu` term takes a unit for each CPU. Their
    /// members keep their positions, so the CPUs are added up in the totals.
    pub fn on_each_chosen_cpu(self) -> Vec<Self> {
        let Some(chosen) = self.chosen_cpus().next() else {
            return vec![self];
        };
        let on_cpu = |cpu: u32| {
            let mut unit = self.clone();
            for member in &mut unit.members {
                if let crate::event::Source::Perf(perf) = &mut member.event.source {
                    perf.cpus = Some([cpu].into_iter().collect());
                }
            }
            unit
        };
        chosen
            .iter()
            .filter(|&cpu| self.covers(cpu))
            .map(on_cpu)
            .collect()
    }

    /// Confines a task to the CPU of a unit from [`Unit::on_each_chosen_cpu`].
    pub fn narrow<'a>(&self, mut site: Site<'a>) -> Site<'a> {
        if let Site::Task { cpu, .. } = &mut site {
            *cpu = self.chosen_cpus().flat_map(CpuSet::iter).next();
        }
        site
    }

    /// Opens a unit that has been through [`Unit::settle`].
    pub fn open(&self, site: Site<'_>, start: Start) -> Result<Opened> {
        match self.try_open(site, start) {
            Ok(counters) => Ok(Opened::Counters(counters)),
            Err(refused) if is_gone(&refused.cause, site) => Ok(Opened::SiteGone),
            Err(Refused { member, cause }) => {
                Err(refusal::explain(&self.members[member].event, site, cause))
            }
        }
    }

    /// Opens a settled unit on a CPU, and starts it. `None` if the CPU is offline.
    pub fn start_on(&self, cpu: u32) -> Result<Option<Vec<Counter>>> {
        let Opened::Counters(counters) = self.open(Site::Cpu(cpu), Start::WhenEnabled)? else {
            return Ok(None);
        };
        let started = counters[0].set_enabled(true);
        started.map_err(|cause| Error::os("start a counter", cause))?;
        Ok(Some(counters))
    }

    /// Finds the form in which the kernel takes this unit at `site`, and notes changed names and
    /// unsupported events in the totals. `None` if the site has gone.
    pub fn settle(
        mut self,
        site: Site<'_>,
        start: Start,
        totals: &mut Totals,
    ) -> Result<Option<Settled>> {
        let mut settled = Settled::default();
        let as_given = self.clone();
        let Refused { member, cause } = loop {
            match self.try_open(site, start) {
                Ok(counters) => {
                    let lost_guests = |p: &PerfEvent| p.prefers_guests && p.encoding.exclude.guest;
                    if self.perf_events().any(lost_guests) {
                        totals.warn(Warning::GuestsNotCounted);
                    }
                    settled.counted.push((self, counters));
                    return Ok(Some(settled));
                }
                Err(refused) if is_gone(&refused.cause, site) => return Ok(None),
                Err(refused) => {
                    let Member { index, event } = &mut self.members[refused.member];
                    if !fall_back(event, &refused.cause) {
                        break refused;
                    }
                    totals.event_mut(*index).name.clone_from(&event.name);
                }
            }
        };
        let failed = &self.members[member].event;
        // If the group was formed by `join_software_events`, one refused member must not stop the
        // others.
        let is_joined = self.members.len() > 1 && failed.group.is_none();
        if failed.skippable && !is_joined {
            if super::access::is_denial(&cause) {
                as_given.name_events(totals);
                let explain = || refusal::explain(failed, site, cause);
                totals.denials.add(self.indices(), explain);
            }
            self.mark_unsupported(totals);
        } else if self.members.len() > 1 && failed.group.is_none_or(|group| group.weak) {
            // A fallback that did not help the group must not stay with one of its members.
            as_given.name_events(totals);
            for single in as_given.singly() {
                let Some(single) = single.settle(site, start, totals)? else {
                    return Ok(None);
                };
                settled.counted.extend(single.counted);
                settled.refused.extend(single.refused);
            }
            return Ok(Some(settled));
        } else if refusal::is_lack(&cause) && (member > 0 || self.members.len() == 1) {
            totals.event_mut(self.members[member].index).supported = false;
        } else {
            return Err(refusal::explain(failed, site, cause));
        }
        settled.refused.push(self);
        Ok(Some(settled))
    }

    /// What is opened for sums over the kinds of core: a unit for each kind that has one of `cpus`.
    /// Their members keep their positions, so the kinds are added up in the totals.
    pub fn on_each_kind(self, cpus: Option<&CpuSet>) -> Vec<Self> {
        let is_sum = |member: &Member| !member.event.kinds().is_empty();
        if !self.members.iter().any(is_sum) {
            return vec![self];
        }
        // The other members leave the group, because in it they would count only on one kind of core.
        let (sums, members): (Vec<_>, Vec<_>) = self.members.into_iter().partition(is_sum);
        let on_kind = |kind: usize| {
            let members = sums.iter().map(|Member { index, event }| Member {
                index: *index,
                event: event.on_kind(&event.kinds()[kind]),
            });
            let members = members.collect();
            Self { members }
        };
        let mut units: Vec<_> = (0..sums[0].event.kinds().len()).map(on_kind).collect();
        if let Some(cpus) = cpus.cloned().or_else(|| CpuSet::online().ok()) {
            let has_cpus = |unit: &Self| cpus.iter().any(|cpu| unit.covers(cpu));
            if units.iter().any(has_cpus) {
                units.retain(has_cpus);
            }
        }
        units.extend(Self { members }.singly());
        units
    }

    /// A unit for each member.
    pub fn singly(self) -> impl Iterator<Item = Self> {
        self.members.into_iter().map(|member| Self {
            members: vec![member],
        })
    }

    /// False if no member competes for a hardware counter.
    pub fn can_multiplex(&self) -> bool {
        !self
            .perf_events()
            .all(|perf| is_kernels_own(perf) || perf.pmu == "msr")
    }

    fn name_events(&self, totals: &mut Totals) {
        for Member { index, event } in &self.members {
            totals.event_mut(*index).name.clone_from(&event.name);
        }
    }

    pub fn mark_unsupported(&self, totals: &mut Totals) {
        for index in self.indices() {
            totals.event_mut(index).supported = false;
        }
    }

    fn try_open(&self, site: Site<'_>, start: Start) -> Result<Vec<Counter>, Refused> {
        let mut counters: Vec<Counter> = Vec::with_capacity(self.members.len());
        for (member, Member { event, .. }) in self.members.iter().enumerate() {
            let counter = open_one(event, self.narrow(site), start, counters.first());
            counters.push(counter.map_err(|cause| Refused { member, cause })?);
        }
        Ok(counters)
    }
}

fn open_one(
    event: &Event,
    site: Site<'_>,
    start: Start,
    leader: Option<&Counter>,
) -> io::Result<Counter> {
    let perf = event.perf().ok_or(rustix::io::Errno::NOENT)?;
    let open = || Counter::open(&perf.encoding, site, start, leader);
    let counter = match open() {
        Err(e) if e.raw_os_error() == Some(libc::EMFILE) => {
            // Another thread may have raised it first.
            privileges::raise_descriptor_limit();
            open()
        }
        other => other,
    }?;
    privileges::keep_spare_descriptors(counter.as_fd());
    if let Some(filter) = &perf.filter {
        let set = || counter.set_filter(&CString::new(filter.as_str())?);
        set().map_err(|cause| {
            let (filter, name) = (filter.escape_debug(), &event.name);
            let message = format!(
                "the kernel refuses the filter '{filter}' on {name}; filters apply to tracepoints, whose fields are in their `format` file in tracefs"
            );
            io::Error::other(Error::new(ErrorKind::Os, message).caused_by(cause))
        })?;
    }
    Ok(counter)
}

/// Software events and tracepoints, which the kernel counts by itself and never multiplexes.
pub(super) fn is_kernels_own(perf: &PerfEvent) -> bool {
    use perf_event_open_sys::bindings::{PERF_TYPE_SOFTWARE, PERF_TYPE_TRACEPOINT};
    matches!(
        perf.encoding.type_,
        PERF_TYPE_SOFTWARE | PERF_TYPE_TRACEPOINT
    )
}

fn is_gone(cause: &io::Error, site: Site<'_>) -> bool {
    let offline = |cpu| CpuSet::online().is_ok_and(|cpus| !cpus.contains(cpu));
    match (cause.raw_os_error(), site) {
        (Some(libc::ESRCH), Site::Task { .. }) => true,
        // The kernel denies access to an exiting thread before it reports the thread as gone.
        (Some(libc::EACCES), Site::Task { tid, .. }) => !process::exists(tid),
        (Some(libc::ENODEV), Site::Cpu(cpu) | Site::Cgroup { cpu, .. }) => offline(cpu),
        (Some(libc::ENOENT), Site::Cgroup { directory, .. }) => {
            rustix::fs::statat(directory, "cgroup.procs", rustix::fs::AtFlags::empty()).is_err()
        }
        _ => false,
    }
}

/// Changes the event into the next form to try. False if there is none.
fn fall_back(event: &mut Event, cause: &io::Error) -> bool {
    let crate::event::Source::Perf(perf) = &mut event.source else {
        return false;
    };
    let encoding = &mut perf.encoding;
    let exclude = &mut encoding.exclude;
    let suffix = match cause.raw_os_error() {
        Some(libc::EACCES)
            if !exclude.kernel && !exclude.user && privileges::paranoid_level() >= Some(2) =>
        {
            (exclude.kernel, exclude.hypervisor) = (true, true);
            'u'
        }
        Some(libc::EINVAL | libc::EOPNOTSUPP | libc::ENOENT)
            if perf.highest_precision && encoding.precise_ip > 0 =>
        {
            encoding.precise_ip -= 1;
            return true;
        }
        // Some PMUs, such as `msr`, take no exclude bit at all.
        Some(libc::EINVAL) if exclude.guest && !perf.guest_given => {
            (exclude.guest, perf.guest_given) = (false, true);
            return true;
        }
        Some(libc::EOPNOTSUPP) if !exclude.guest && !perf.guest_given => {
            (exclude.guest, perf.guest_given) = (true, true);
            if perf.prefers_guests {
                return true;
            }
            'H'
        }
        _ => return false,
    };
    if !event.name.contains([':', '/']) {
        event.name.push(':');
    }
    event.name.push(suffix);
    true
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::{Catalog, Guests, Options};

    /// The kernel answers `EOPNOTSUPP` while a virtual machine has a mediated PMU.
    #[test]
    fn an_event_that_cannot_count_guests_is_renamed_only_as_in_perf() {
        for (guests, list, name) in [
            (Guests::Counted, "0:0", "0:0"),
            (Guests::AsInPerf, "0:0:k", "0:0:kH"),
        ] {
            let catalog = Catalog::new(Options {
                guests,
                ..Options::default()
            });
            let mut event = catalog.parse(list).unwrap().remove(0);
            let refusal = io::Error::from_raw_os_error(libc::EOPNOTSUPP);
            assert!(fall_back(&mut event, &refusal));
            assert!(event.perf().unwrap().encoding.exclude.guest);
            assert_eq!(event.name, name);
            assert!(!fall_back(&mut event, &refusal));
        }
    }
}
