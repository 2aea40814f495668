//! The fields of each CPU's `cpu_state` that user space reads or writes while the programs run.

use std::mem::offset_of;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use libbpf_rs::MapCore;

use super::object::Object;
use crate::model::error::Result;
use crate::sys::bpf::MappedWords;
use crate::sys::bpf::types::{cpu_offset, cpu_state, wait_state};

/// A hook takes microseconds, unless the hypervisor stops its CPU.
const LOOKS_AT_A_HOOK: usize = 10_000;

pub(super) struct CpuStates {
    words: MappedWords,
    words_per_cpu: usize,
}

#[derive(Clone, Copy)]
pub(super) struct CpuState<'a>(&'a [AtomicU64]);

impl CpuStates {
    pub fn new(object: &Object) -> Result<Self> {
        Ok(Self {
            words: object.mapped("cpu_states")?,
            words_per_cpu: object.map("cpu_states").value_size() as usize / 8,
        })
    }

    pub fn of(&self, cpu: u32) -> CpuState<'_> {
        CpuState(&self.words[cpu as usize * self.words_per_cpu..][..self.words_per_cpu])
    }

    fn all(&self) -> impl Iterator<Item = CpuState<'_>> {
        self.words.chunks(self.words_per_cpu).map(CpuState)
    }

    /// Makes every CPU look a cgroup's row up again when a task of that cgroup next comes in.
    pub fn forget_memos(&self) {
        for state in self.all() {
            (state.word(offset_of!(cpu_state, generation))).fetch_add(1, SeqCst);
        }
    }

    /// The switches that the hook has seen, and the nanoseconds of reads that a cap has timed.
    pub fn switches_and_read_time(&self) -> (u64, u64) {
        let sum = |offset| self.all().map(|state| state.load(offset)).sum();
        (
            sum(offset_of!(cpu_state, switches)),
            sum(offset_of!(cpu_state, read_ns)),
        )
    }

    /// True if every hook that was looking up a row when this was called has finished.
    pub fn wait_for_hooks(&self) -> bool {
        // The word holds `in_cgroup_hooks` too.
        let is_outside = |state: CpuState<'_>| state.load(offset_of!(cpu_state, in_switch)) == 0;
        (self.all()).all(|state| (0..LOOKS_AT_A_HOOK).any(|_| is_outside(state)))
    }
}

impl<'a> CpuState<'a> {
    fn word(self, offset: usize) -> &'a AtomicU64 {
        &self.0[offset / 8]
    }

    fn load(self, offset: usize) -> u64 {
        self.word(offset).load(SeqCst)
    }

    pub fn is_enabled(self) -> bool {
        self.load(offset_of!(cpu_state, enabled)) != 0
    }

    pub fn has_moves(self) -> bool {
        self.load(offset_of!(cpu_state, moves_waiting)) != 0
    }

    pub fn cgroup(self) -> u64 {
        self.load(offset_of!(cpu_state, cgroup))
    }

    /// The owner's slot, and the slot that is still owed a read, if any.
    pub fn slots(self) -> (u32, Option<u32>) {
        let [a, b, c, d, owed @ ..] = self.load(offset_of!(cpu_state, slot)).to_ne_bytes();
        let slot = u32::from_ne_bytes([a, b, c, d]);
        (slot, u32::from_ne_bytes(owed).checked_sub(1))
    }

    fn wait_word(self, offset: usize) -> &'a AtomicU64 {
        self.word(cpu_offset::WAIT_STATE_OFFSET.0 as usize + offset)
    }

    pub fn set_sibling(self, sibling: Option<u32>) {
        let sibling = sibling.map_or(0, |cpu| u64::from(cpu) + 1);
        (self.wait_word(offset_of!(wait_state, sibling))).store(sibling, SeqCst);
    }

    /// Makes a stamp the head of the CPU's list of open waits, and gives the head before.
    pub fn swap_first_open(self, first: u64) -> u64 {
        (self.wait_word(offset_of!(wait_state, first_open))).swap(first, SeqCst)
    }

    /// Empties the tables of pairs that the CPU is not filling, and shows each key with its time.
    pub fn drain_pairs(self, bucket_words: usize, mut take: impl FnMut(u64, u64)) {
        let filling = self.wait_word(offset_of!(wait_state, table)).load(SeqCst) as usize % 2;
        let (first, step) = if self.is_enabled() {
            (1 - filling, 2)
        } else {
            (0, 1)
        };
        let buckets = self.0[cpu_offset::PAIRS_OFFSET.0 as usize / 8..].chunks(bucket_words);
        for bucket in buckets.skip(first).step_by(step) {
            for [key, ns] in bucket.as_chunks().0 {
                if ns.load(Relaxed) != 0 {
                    take(key.swap(0, Relaxed), ns.swap(0, Relaxed));
                }
            }
        }
    }

    /// For a CPU that is offline, and so cannot be flushed.
    pub fn disable(self) {
        for offset in [offset_of!(cpu_state, enabled), offset_of!(cpu_state, task)] {
            self.word(offset).store(0, SeqCst);
        }
    }
}

const _: () = {
    assert!(offset_of!(cpu_state, slot) % 8 == 0 && offset_of!(cpu_state, in_switch) % 8 == 0);
    assert!(offset_of!(cpu_state, in_cgroup_hooks) == offset_of!(cpu_state, in_switch) + 4);
    assert!(offset_of!(cpu_state, slot_before_idle) == offset_of!(cpu_state, slot) + 4);
};
