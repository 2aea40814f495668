//! The events that are counted when none are named, and those that `-d` adds.

use super::builtin;
use super::catalog::Catalog;
use super::pmu::Pmu;
use crate::host::nmi_watchdog_is_on;
use crate::model::error::Result;
use crate::model::event::{Event, Source};

const STALLS: [&str; 2] = ["stalled-cycles-frontend", "stalled-cycles-backend"];

/// Each default hardware event, and the names under which x86 and Arm PMUs list it.
const LISTED_AS: [(&str, &[&str]); 5] = [
    ("cycles", &["cpu-cycles", "cpu_cycles"]),
    ("instructions", &["instructions", "inst_retired"]),
    (
        "branches",
        &["branch-instructions", "br_retired", "pc_write_retired"],
    ),
    ("branch-misses", &["branch-misses", "br_mis_pred"]),
    ("cache-misses", &["cache-misses", "l1d_cache_refill"]),
];

const DETAILED: [&str; 3] = [
    "L1-dcache-loads,L1-dcache-load-misses,LLC-loads,LLC-load-misses",
    "L1-icache-loads,L1-icache-load-misses,dTLB-loads,dTLB-load-misses,iTLB-loads,iTLB-load-misses",
    "L1-dcache-prefetches,L1-dcache-prefetch-misses",
];

impl Catalog {
    /// perf's default set, all skippable. `cpu_target` chooses the clock.
    pub fn defaults(&self, cpu_target: bool) -> Result<Vec<Event>> {
        let clock = if cpu_target { "cpu" } else { "task" };
        let software = format!("{clock}-clock,context-switches,cpu-migrations,page-faults");
        let mut events = self.skippable(&software)?;
        for name in ["cycles", "instructions", "branches", "branch-misses"] {
            events.extend(self.default_hardware(name)?);
            if name == "cycles" {
                for stall in self.default_stalls() {
                    events.extend(self.skippable(stall)?);
                }
            }
        }
        Ok(events)
    }

    /// One generic event for each kind of core: skippable, and absent where the PMU lacks it.
    pub fn default_hardware(&self, name: &str) -> Result<Vec<Event>> {
        let mut events = self.skippable(name)?;
        for event in &mut events {
            let is_its_pmu = |pmu: &&Pmu| event.perf().is_some_and(|e| e.pmu == pmu.name);
            let mut pmus = self.pmus.cores().into_iter().filter(is_its_pmu);
            if pmus.any(|pmu| lacks(pmu, name)) {
                event.source = Source::Absent;
            }
        }
        Ok(events)
    }

    /// The cache events of `perf stat -d` (level 1) to `-ddd`, all skippable.
    pub fn detailed(&self, level: u8) -> Result<Vec<Event>> {
        let mut events = Vec::new();
        for list in DETAILED.into_iter().take(level.into()) {
            events.extend(self.skippable(list)?);
        }
        Ok(events)
    }

    /// The events of a list that the user did not write.
    pub fn skippable(&self, list: &str) -> Result<Vec<Event>> {
        let mut events = self.expand(list)?.events;
        events.iter_mut().for_each(|event| event.skippable = true);
        Ok(events)
    }

    /// The stall events that the `cpu` PMU has, and has counters for.
    fn default_stalls(&self) -> Vec<&'static str> {
        let cores = self.pmus.cores();
        let is_listed = |stall: &&str| cores.iter().any(|p| p.name == "cpu" && p.lists(stall));
        let mut stalls: Vec<_> = STALLS.into_iter().filter(is_listed).collect();
        // With both stall events the default set needs every counter, but the watchdog holds one.
        if stalls.len() == STALLS.len() && nmi_watchdog_is_on() {
            stalls.pop();
        }
        stalls
    }
}

/// An Arm PMU opens even events that it lacks, and they then occupy a counter. So we go by its list in
/// sysfs, but only if that list has cycles under a name that we know.
pub(super) fn lacks(pmu: &Pmu, event: &str) -> bool {
    let lists_any = |names: &[&str]| names.iter().any(|name| pmu.lists(name));
    let row = LISTED_AS
        .iter()
        .find(|(name, _)| builtin::find(name) == builtin::find(event));
    lists_any(LISTED_AS[0].1) && row.is_some_and(|(_, listed_as)| !lists_any(listed_as))
}
