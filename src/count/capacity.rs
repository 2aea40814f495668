//! How many hardware counters a PMU has, found out without taking one from another program.

use std::io;

use super::access::Access;
use crate::event::{PerfEvent, Scope};
use crate::host::cpus::CpuSet;
use crate::sys::perf::{Counter, Site, Start};

/// More than any processor has.
const MOST_COUNTERS: usize = 64;

/// The counters of one CPU that can count an event.
#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    /// All of them, in use or not.
    pub all: usize,
    /// Those that nobody uses at this moment.
    pub free: usize,
}

impl Capacity {
    /// `None` if the event does not open.
    pub fn of(event: &PerfEvent) -> Option<Self> {
        let site = site_for(event)?;
        open(event, site, None).ok()?;
        let all = fitting(site, &[event; MOST_COUNTERS]);
        // The kernel gives counters to older events first, so a new event runs at once only if a
        // counter is free.
        let running = std::iter::repeat_with(|| {
            let counter = open(event, site, None).ok()?;
            counter.set_enabled(true).ok()?;
            let [count, enabled, running] = counter.read()?;
            (running >= enabled && count + running > 0).then_some(counter)
        });
        let running: Vec<_> = running.take(all).map_while(|counter| counter).collect();
        let free = running.len();
        Some(Self { all, free })
    }
}

/// How many of these events of one PMU, from the first on, an otherwise unused CPU can count at once.
pub fn fit_together(events: &[&PerfEvent]) -> usize {
    let site = events.first().and_then(|first| site_for(first));
    site.map_or(events.len(), |site| fitting(site, events))
}

/// The kernel refuses a member that makes a group too large, even if the group is never enabled.
fn fitting(site: Site<'_>, events: &[&PerfEvent]) -> usize {
    let mut group = Vec::new();
    for (position, event) in events.iter().enumerate() {
        match open(event, site, group.first()) {
            Ok(counter) => group.push(counter),
            Err(_) if open(event, site, None).is_ok() => return position,
            // An event that does not open at all takes no counter.
            Err(_) => {}
        }
    }
    events.len()
}

/// This CPU if the PMU covers it, so that no isolated one is disturbed.
fn site_for(event: &PerfEvent) -> Option<Site<'static>> {
    let here = rustix::thread::sched_getcpu() as u32;
    let cpu = match &event.scope {
        Scope::Cores(cpus) if !cpus.contains(here) => {
            let online = CpuSet::online().ok()?;
            cpus.iter().find(|&cpu| online.contains(cpu))?
        }
        _ => here,
    };
    match Access::WholeCpus.obstacle() {
        None => Some(Site::Cpu(cpu)),
        Some(_) => (cpu == here).then_some(Site::THIS_THREAD),
    }
}

/// Opens the event with the modifiers that the kernel is least likely to refuse.
fn open(event: &PerfEvent, site: Site<'_>, leader: Option<&Counter>) -> io::Result<Counter> {
    let mut encoding = event.encoding;
    encoding.exclude.guest = true;
    encoding.exclude.kernel = site.cpu().is_none();
    // Arm leaves a disabled leader out of its check, unless an `exec` would enable it.
    Counter::open(&encoding, site, Start::OnExec, leader)
}
