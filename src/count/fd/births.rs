//! The kernel's records of the cgroups that are made on one CPU.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use perf_event_open_sys::bindings::{PERF_RECORD_CGROUP, perf_event_mmap_page};

use super::hotplug_probe::dummy;
use crate::sys::bpf::MappedWords;
use crate::sys::perf::Counter;

/// A power of two, and whole pages of every size.
const RING_BYTES: usize = 64 << 10;
/// A header, an id and a path.
const LONGEST_RECORD: usize = 16 + libc::PATH_MAX as usize;
const HEAD: usize = std::mem::offset_of!(perf_event_mmap_page, data_head) / 8;
const TAIL: usize = std::mem::offset_of!(perf_event_mmap_page, data_tail) / 8;

pub(super) struct Births {
    counter: Counter,
    /// A page with the ring's positions, and then the ring.
    buffer: MappedWords,
}

impl Births {
    pub fn open(cpu: u32) -> io::Result<Self> {
        let counter = Counter::open_for_cgroup_births(&dummy(), cpu, RING_BYTES as u32 / 8)?;
        let words = (rustix::param::page_size() + RING_BYTES) / 8;
        let buffer = MappedWords::of(counter.as_fd(), words)?;
        counter.set_enabled(true)?;
        Ok(Self { counter, buffer })
    }

    /// Gives the id and the path, from the machine's root, of each cgroup that was made since the
    /// last call. False if the ring was so full that some may be missing.
    pub fn take(&self, mut born: impl FnMut(u64, &[u8])) -> bool {
        let ring = &self.buffer[self.buffer.len() - RING_BYTES / 8..];
        let word = |at: usize| ring[at / 8 % ring.len()].load(Relaxed);
        let tail = self.buffer[TAIL].load(Relaxed) as usize;
        let head = self.buffer[HEAD].load(Acquire) as usize;
        let mut at = tail;
        while at < head {
            let [a, b, c, d, _, _, e, f] = word(at).to_ne_bytes();
            let size = usize::from(u16::from_ne_bytes([e, f])).max(8);
            if u32::from_ne_bytes([a, b, c, d]) == PERF_RECORD_CGROUP {
                let words = (at + 16..at + size).step_by(8).map(word);
                let bytes = words.flat_map(u64::to_ne_bytes);
                let path: Vec<_> = bytes.take_while(|&byte| byte != 0).collect();
                born(word(at + 8), &path);
            }
            at += size;
        }
        self.buffer[TAIL].store(head as u64, Release);
        // The kernel may have gone on writing until just now.
        self.buffer[HEAD].load(Acquire) as usize - tail + LONGEST_RECORD < RING_BYTES
    }
}

impl AsFd for Births {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.counter.as_fd()
    }
}
