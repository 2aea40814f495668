//! Each CPU's counters, and the flush program that runs there.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::cpu_states::CpuStates;
use super::layout::Layout;
use super::object::{FLUSH, Object, refusal, store_counter};
use super::release::Held;
use super::row_table::RowTable;
use crate::host::cpus::CpuSet;
use crate::model::error::{Error, ErrorKind, Result};
use crate::sys::bpf::types::{flush_request, flush_result, limit};
use crate::sys::bpf::{self, Wire};

/// A cut that a flush interrupts takes microseconds; this waits seconds in all.
const BUSY_RETRIES: u32 = 20_000;
const BUSY_PAUSE: Duration = Duration::from_micros(100);

/// What a CPU is being charged to.
pub(super) struct Owner {
    pub cpu: u32,
    pub row: u32,
    /// The row that ran before the idle task, if its last counts have not been read yet.
    pub row_before_idle: Option<u32>,
    /// The id of the running task's cgroup.
    pub cgroup: u64,
    /// True if the task has been moved, which the other fields do not show yet.
    pub has_moves: bool,
}

pub(super) struct Cpus {
    layout: Layout,
    pub table: RowTable,
    pub states: CpuStates,
    /// The CPUs that have counters, each with what its flushes are told.
    equipped: BTreeMap<u32, flush_request>,
    /// The hardware counters of each CPU that no other run uses.
    held: BTreeMap<u32, Held>,
    enabled: bool,
}

impl Cpus {
    pub fn new(object: &Object, layout: Layout, table: RowTable) -> Result<Self> {
        Ok(Self {
            layout,
            table,
            states: CpuStates::new(object)?,
            equipped: BTreeMap::new(),
            held: BTreeMap::new(),
            enabled: false,
        })
    }

    pub fn is_enabled(&self) -> bool {
        self.enabled
    }

    /// Gives a CPU live counters, in place of any it had. False if it is not wanted, or offline.
    pub fn equip(&mut self, object: &Object, cpu: u32) -> Result<bool> {
        let Some([local_base, shard_base]) = self.table.bases(cpu) else {
            return Ok(false);
        };
        let mut request = flush_request {
            mark: limit::REQUEST_MARK.0.into(),
            local_base,
            shard_base,
            ..flush_request::default()
        };
        // Counters are replaced only while the CPU is disabled, which also renews its baselines.
        self.equipped.remove(&cpu);
        if self.flush(object, cpu, request)?.is_none() {
            return Ok(false);
        }
        self.held.remove(&cpu);
        let array = object.map("counters");
        let first_slot = cpu * self.layout.counters() as u32;
        for opening in self.layout.openings.iter().filter(|o| o.unit.covers(cpu)) {
            let check = opening.counters[0].map_or(0, |counter| counter as u32 + 1);
            // A pinned counter may stop while its CPU lives.
            if request.check == 0 && !opening.unit.perf_events().any(|perf| perf.encoding.pinned) {
                request.check = check;
            }
            if let Some(position) = self.layout.shared_position(opening) {
                let probe = flush_request { check, ..request };
                if self.flush(object, cpu, probe)? == Some(flush_result::FLUSH_DONE) {
                    continue;
                }
                // Other runs hold baselines of the shared one, so it cannot be replaced.
                request.unshared |= 1 << position;
            }
            let Some(counters) = opening.unit.start_on(cpu)? else {
                return Ok(false);
            };
            for (counter, number) in counters.iter().zip(&opening.counters) {
                if let Some(number) = number {
                    store_counter(&array, first_slot + *number as u32, counter)?;
                }
            }
            if let Some(leader) = counters.into_iter().next()
                && opening.unit.can_multiplex()
            {
                self.held.entry(cpu).or_default().hold(leader);
            }
        }
        self.equipped.insert(cpu, request);
        if self.enabled {
            self.refresh(object, cpu)?;
        }
        Ok(true)
    }

    /// Stops counting on a CPU that went offline, which may be back already.
    pub fn left(&mut self, object: &Object, cpu: u32) -> Result<()> {
        if let Some(request) = self.equipped.remove(&cpu) {
            self.flush(object, cpu, request)?;
        }
        Ok(())
    }

    /// Flushes one CPU, if it has counters, and leaves its flag as it is.
    pub fn refresh(&self, object: &Object, cpu: u32) -> Result<()> {
        if let Some(&request) = self.equipped.get(&cpu) {
            let request = flush_request {
                enable: self.enabled.into(),
                check: 0,
                ..request
            };
            self.flush(object, cpu, request)?;
        }
        Ok(())
    }

    /// Who owns each CPU that is counting. It interrupts none.
    pub fn owners(&self) -> impl Iterator<Item = Owner> {
        let owner = |&cpu: &u32| {
            let state = self.states.of(cpu);
            // In this order: a move leaves the queue only after it has changed the owner.
            let has_moves = state.has_moves();
            let (slot, before_idle) = state.slots();
            state.is_enabled().then(|| Owner {
                cpu,
                has_moves,
                row: self.table.row_in(slot, cpu),
                row_before_idle: before_idle.map(|slot| self.table.row_in(slot, cpu)),
                cgroup: state.cgroup(),
            })
        };
        self.equipped.keys().filter_map(owner)
    }

    pub fn equipped(&self) -> CpuSet {
        self.equipped.keys().copied().collect()
    }

    /// Sweeps with a new flag, and closes the open waits if those were `listed`. Gives the online
    /// CPUs that have no live counters.
    pub fn sweep_and_check(
        &mut self,
        object: &Object,
        enabled: bool,
        listed: Option<Instant>,
    ) -> Result<Vec<u32>> {
        self.enabled = enabled;
        let online = CpuSet::online()?;
        let mut needy: Vec<_> = online
            .iter()
            .filter(|cpu| !self.equipped.contains_key(cpu))
            .collect();
        let enable = enabled.into();
        for (&cpu, &request) in &self.equipped {
            let age = |at: Instant| u32::try_from(at.elapsed().as_micros() + 1).unwrap_or(u32::MAX);
            let waits_age = listed.map_or(0, age);
            let result = self.flush(
                object,
                cpu,
                flush_request {
                    enable,
                    waits_age,
                    ..request
                },
            )?;
            if result == Some(flush_result::FLUSH_DEAD_COUNTER) {
                needy.push(cpu);
            }
        }
        Ok(needy)
    }

    /// `None` if the CPU is offline; it is then disabled, so that its absence is charged to nobody.
    fn flush(
        &self,
        object: &Object,
        cpu: u32,
        request: flush_request,
    ) -> Result<Option<flush_result>> {
        let program = object.program(FLUSH);
        for _ in 0..BUSY_RETRIES {
            match bpf::run_on(cpu, program, request.bytes()).map(flush_result) {
                Ok(flush_result::FLUSH_BUSY) => std::thread::sleep(BUSY_PAUSE),
                Ok(flush_result::FLUSH_AGAIN) => {}
                Ok(result) => return Ok(Some(result)),
                Err(cause) if cause.raw_os_error() == Some(libc::ENXIO) => {
                    self.states.of(cpu).disable();
                    return Ok(None);
                }
                Err(cause) => return Err(refusal("read its BPF counters", cause)),
            }
        }
        Err(Error::new(
            ErrorKind::Os,
            format!("CPU {cpu} never finishes a BPF hook; try again"),
        ))
    }
}
