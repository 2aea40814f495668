//! The programs that time waits, and the maps through which they say who caused them.

use std::io::Read;
use std::mem::offset_of;
use std::os::fd::AsFd;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::cpu_states::CpuStates;
use super::cpus::Cpus;
use super::layout::{Derived, derived};
use super::load_spec::LoadSpec;
use super::object::{LockedMemoryAllowance, Object, refusal};
use super::row_sums::RowSums;
use crate::count::open::Unit;
use crate::count::totals::{LineId, Totals};
use crate::host::cpus::sibling_of;
use crate::model::error::{Error, Result};
use crate::model::plan::Plan;
use crate::model::waits::{WaitDetail, Waits};
use crate::sys::bpf::types::{
    cpu_offset, limit, local_row, pair, pair_mark, wait_detail, wait_stamp, wait_word,
};
use crate::sys::bpf::{self, MappedWords};

const WAKEUP_HOOKS: [&str; 2] = ["ktally_wakeup", "ktally_new"];
const MIGRATION_HOOK: &str = "ktally_migrate";
const SOFTIRQ_HOOKS: [&str; 2] = ["ktally_softend", "ktally_softirq"];
const ITERATOR: &str = "ktally_waiting";
/// How many tasks can wait whose stamp's place another has taken.
const SPARE_STAMPS: u32 = 16_384;
const STAMP_WORDS: usize = size_of::<wait_stamp>() / 8;
const BUCKET_BYTES: usize = size_of::<pair>() * limit::PAIR_WAYS.0 as usize;
/// For the tables of pairs of all CPUs, within the bounds below.
const PAIRS_BUDGET: usize = 32 << 20;
/// With fewer, a thousand cgroups on one CPU would lose much of their blame.
const LEAST_BUCKETS: usize = 1024;
const MOST_BUCKETS: usize = 8192;

/// How many words waits add to a row.
pub(super) fn row_words(detail: wait_detail) -> usize {
    let end = match detail {
        wait_detail::WAITS_NONE => return 0,
        wait_detail::WAITS_TOTALS => wait_word::WAIT_TOTALS_END,
        wait_detail::WAITS_CAUSES => wait_word::WAIT_CAUSES_END,
        _ => wait_word::WAIT_INTERFERENCE_END,
    };
    end.0 as usize
}

fn has_causes(detail: wait_detail) -> bool {
    detail.0 >= wait_detail::WAITS_CAUSES.0
}

fn hooks(detail: wait_detail) -> Vec<&'static str> {
    let softirqs = (SOFTIRQ_HOOKS.iter()).filter(|_| detail == wait_detail::WAITS_INTERFERENCE);
    let hooks = [MIGRATION_HOOK].into_iter().chain(WAKEUP_HOOKS);
    hooks.chain(softirqs.copied()).collect()
}

/// Adds what waits need besides the switch hook.
pub(super) fn extend_spec(spec: &mut LoadSpec, first_word: usize, cpu_slots: u32) {
    let detail = wait_detail(spec.settings.waits);
    if detail == wait_detail::WAITS_NONE {
        return;
    }
    let affordable = PAIRS_BUDGET / (2 * BUCKET_BYTES * cpu_slots as usize);
    let buckets = match has_causes(detail) {
        true => 1 << affordable.clamp(LEAST_BUCKETS, MOST_BUCKETS).ilog2(),
        false => 1,
    };
    spec.settings.wait_words = first_word as u32;
    spec.settings.pair_mask = ((buckets - 1) * 2 * BUCKET_BYTES) as u64;
    spec.settings.bit_length = std::array::from_fn(|n| (usize::BITS - n.leading_zeros()) as u8);
    let pairs = (buckets * 2 * BUCKET_BYTES) as u32;
    (spec.value_bytes).push(("cpu_states", cpu_offset::PAIRS_OFFSET.0 + pairs));
    spec.entries.extend([
        ("wait_stamps", limit::WAIT_STAMPS.0),
        ("spare_stamps", SPARE_STAMPS),
    ]);
    spec.vital.extend(WAKEUP_HOOKS);
    spec.programs.extend(hooks(detail));
    spec.programs.push(ITERATOR);
}

/// What the switch hook has to find out about waits.
pub(super) fn wait_detail_for(plan: &Plan, units: &[Unit]) -> wait_detail {
    let is_wait = |perf| matches!(derived(perf, true), Some(Derived::Wait(_)));
    match plan.waits {
        WaitDetail::Interference => wait_detail::WAITS_INTERFERENCE,
        WaitDetail::Causes => wait_detail::WAITS_CAUSES,
        WaitDetail::Off if units.iter().flat_map(Unit::perf_events).any(is_wait) => {
            wait_detail::WAITS_TOTALS
        }
        WaitDetail::Off => wait_detail::WAITS_NONE,
    }
}

pub(super) struct WaitMaps {
    detail: wait_detail,
    stamps: MappedWords,
    /// The CPUs that have counted, each with its sibling hyperthread.
    cpus: Vec<(u32, Option<u32>)>,
    /// No table of pairs names a row that was out of use by then, and none will.
    drained_up_to: Instant,
    /// Whether that holds for any time, because nothing has been counted since.
    is_at_rest: bool,
}

impl WaitMaps {
    /// `None` for a run without waits.
    pub fn new(object: &Object, detail: wait_detail) -> Result<Option<Self>> {
        if detail == wait_detail::WAITS_NONE {
            return Ok(None);
        }
        Ok(Some(Self {
            detail,
            stamps: object.mapped("wait_stamps")?,
            cpus: Vec::new(),
            drained_up_to: Instant::now(),
            is_at_rest: true,
        }))
    }

    /// Call it after the switch hook has been attached, which takes the stamps away again.
    pub fn attach(&self, object: &mut Object) -> Result<()> {
        object.attach(&hooks(self.detail))?;
        let _allowance = LockedMemoryAllowance::take();
        let iterator = bpf::attach_iterator(object.program(ITERATOR));
        let iterator = iterator.map_err(|cause| refusal("look for tasks", cause))?;
        let pass =
            bpf::iterate(iterator.as_fd()).and_then(|mut pass| pass.read_to_end(&mut vec![]));
        pass.map(drop)
            .map_err(|cause| Error::os("look for tasks", cause))
    }

    /// A CPU's sibling may come online with it, or after it.
    pub fn add_cpu(&mut self, cpu: u32, states: &CpuStates) {
        let has_siblings = self.detail == wait_detail::WAITS_INTERFERENCE;
        let sibling = has_siblings.then(|| sibling_of(cpu)).flatten();
        self.cpus.retain(|&(other, _)| other != cpu);
        self.cpus.push((cpu, sibling));
        for (one, other) in &mut self.cpus {
            *other = other.or((sibling == Some(*one)).then_some(cpu));
            states.of(*one).set_sibling(*other);
        }
    }

    /// Lists each CPU's waiting tasks for its next flush, so that a starved task shows at once.
    pub fn list_open_waits(&mut self, cpus: &Cpus) {
        let (states, counted) = (&cpus.states, cpus.equipped());
        self.is_at_rest = false;
        for cpu in counted.iter() {
            states.of(cpu).swap_first_open(0);
        }
        for (index, stamp) in self.stamps.chunks(STAMP_WORDS).enumerate() {
            if stamp[offset_of!(wait_stamp, task) / 8].load(Relaxed) == 0 {
                continue;
            }
            let cpu = stamp[offset_of!(wait_stamp, cpu) / 8].load(Relaxed) as u32;
            if counted.contains(cpu) {
                let next = states.of(cpu).swap_first_open(index as u64 + 1);
                stamp[offset_of!(wait_stamp, next) / 8].store(next, Relaxed);
            }
        }
    }

    /// `None` if no row can be named as a cause.
    pub fn drained_up_to(&self) -> Option<Instant> {
        (has_causes(self.detail) && !self.is_at_rest).then_some(self.drained_up_to)
    }

    /// Adds the pairs that the last flush has handed over, which began at `listed`.
    pub fn drain(&mut self, listed: Instant, cpus: &Cpus, sums: &RowSums, totals: &mut Totals) {
        let (states, table) = (&cpus.states, &cpus.table);
        (self.drained_up_to, self.is_at_rest) = (listed, !cpus.is_enabled());
        for &(cpu, sibling) in self.cpus.iter().filter(|_| has_causes(self.detail)) {
            let row_in = |slot: u32, cpu: u32| {
                let row = (slot != pair_mark::PAIR_UNKNOWN.0).then(|| table.row_in(slot, cpu));
                (
                    row == Some(local_row::ROW_IDLE.0),
                    row.and_then(|row| sums.line_of(row)),
                )
            };
            states.of(cpu).drain_pairs(BUCKET_BYTES / 8, |key, ns| {
                let (is_idle, line) = row_in((key >> 32) as u32, cpu);
                let (other, mark) = (key as u32, pair_mark::PAIR_SIBLING.0);
                let Some(line) = line.filter(|_| !is_idle) else {
                    return;
                };
                if other & mark == 0 {
                    return add_wait(totals.waits_of(line), line, row_in(other, cpu), cpu, ns);
                }
                match row_in(other & !mark, sibling.unwrap_or(cpu)) {
                    (true, _) => {}
                    (false, None) => totals.waits_of(line).unknown_siblings += ns,
                    (false, Some(other)) => {
                        totals.waits_of(line).siblings.push((other, ns));
                        totals.waits_of(other).siblings.push((line, ns));
                    }
                }
            });
        }
    }
}

fn add_wait(
    waits: &mut Waits<LineId>,
    own: LineId,
    (is_idle, holder): (bool, Option<LineId>),
    cpu: u32,
    ns: u64,
) {
    match holder {
        _ if is_idle => waits.wakeup += ns,
        Some(holder) if holder == own => waits.own += ns,
        Some(holder) => waits.neighbours.push((holder, ns)),
        None => waits.unknown += ns,
    }
    match waits.cpus.last_mut() {
        Some((last, sum)) if *last == cpu => *sum += ns,
        _ => waits.cpus.push((cpu, ns)),
    }
    // A session that takes few snapshots adds to the same lists again and again.
    if waits.neighbours.len().max(waits.cpus.len()) >= 1024
        && waits.neighbours.len() == waits.neighbours.capacity()
    {
        waits.tidy();
        waits.neighbours.reserve(waits.neighbours.len());
    }
}
