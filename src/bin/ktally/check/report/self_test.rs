//! Counts a loop of known length with each common hardware event, and times a read of its counter.

use std::num::NonZeroU64;
use std::time::{Duration, Instant};
use std::{io, thread};

use rustix::io::Errno;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};
use serde::Serialize;

use crate::sys::known_loop::{self, BRANCHES_IN_A_TURN, INSTRUCTIONS_IN_A_TURN};
use ktally::Result;
use ktally::event::{Catalog, Encoding, PerfEvent, Scope};
use ktally::probe::RawCounter;

/// Enough turns of the loop that enabling and reading the counter add next to nothing.
const TURNS: NonZeroU64 = NonZeroU64::new(10_000_000).unwrap();
/// Each event, with its expected count for one turn of the loop where that is known.
const EVENTS: [(&str, Option<u64>); 6] = [
    ("cycles:u", None),
    ("instructions:u", Some(INSTRUCTIONS_IN_A_TURN)),
    ("branches:u", Some(BRANCHES_IN_A_TURN)),
    ("branch-misses:u", None),
    ("cache-references:u", None),
    ("cache-misses:u", None),
];
/// Reading this event takes the same system call, but touches no hardware.
const SOFTWARE_EVENT: &str = "page-faults:u";
const BATCHES: usize = 20;
const READS_IN_A_BATCH: u32 = 20;

/// One event on one kind of core.
#[derive(Debug, Serialize)]
pub(super) struct Trial {
    event: &'static str,
    pmu: String,
    expected: Option<u64>,
    #[serde(flatten)]
    outcome: Outcome,
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
enum Outcome {
    Counted {
        /// Not scaled.
        counted: u64,
        enabled_ns: u64,
        running_ns: u64,
        /// How much longer a read takes than that of a software event.
        read_ns: u128,
    },
    /// The system's own words for the error.
    Failed { error: String },
}

impl Trial {
    pub fn has_counted(&self) -> bool {
        matches!(self.outcome, Outcome::Counted { counted: 1.., .. })
    }
}

/// The events take turns, so that one free counter is enough.
pub(super) fn run(catalog: &Catalog) -> Result<Vec<Trial>> {
    let parse = |name| -> Result<Vec<PerfEvent>> {
        let events = catalog.parse(name)?;
        Ok(events
            .iter()
            .filter_map(|event| event.perf().cloned())
            .collect())
    };
    let software = parse(SOFTWARE_EVENT)?[0].encoding;
    let mut trials = Vec::new();
    for (event, in_a_turn) in EVENTS {
        for hardware in parse(event)? {
            // Runs on a new thread, so that the main thread is never pinned to a CPU.
            let result = thread::scope(|scope| {
                let worker =
                    thread::Builder::new().spawn_scoped(scope, || measure(&hardware, &software))?;
                worker
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            });
            trials.push(Trial {
                event,
                pmu: hardware.pmu,
                expected: in_a_turn.map(|count| count * TURNS.get()),
                outcome: result.unwrap_or_else(|error| Outcome::Failed {
                    error: error.to_string(),
                }),
            });
        }
    }
    Ok(trials)
}

fn measure(hardware: &PerfEvent, software: &Encoding) -> io::Result<Outcome> {
    if let Scope::Cores(kind) = &hardware.scope {
        let (allowed, mut cpus) = (sched_getaffinity(None)?, CpuSet::new());
        let of_kind = kind.iter().map(|cpu| cpu as usize);
        let usable = of_kind.filter(|&cpu| cpu < CpuSet::MAX_CPU && allowed.is_set(cpu));
        usable.for_each(|cpu| cpus.set(cpu));
        sched_setaffinity(None, &cpus)?;
    }
    let counter = RawCounter::start(&hardware.encoding)?;
    known_loop::run(TURNS);
    let count = counter.read().ok_or(Errno::IO)?;
    let read =
        time_of_a_read(&counter).saturating_sub(time_of_a_read(&RawCounter::start(software)?));
    Ok(Outcome::Counted {
        counted: count.raw,
        enabled_ns: count.enabled,
        running_ns: count.running,
        read_ns: read.as_nanos(),
    })
}

/// From the fastest batch, since an interrupt can only slow one down.
fn time_of_a_read(counter: &RawCounter) -> Duration {
    let batches = (0..BATCHES).map(|_| {
        let start = Instant::now();
        (0..READS_IN_A_BATCH).for_each(|_| _ = counter.read());
        start.elapsed()
    });
    batches.min().unwrap_or_default() / READS_IN_A_BATCH
}
