//! Hardware counters that concurrent runs use together, so that they do not multiplex.
//!
//! Each run lists its shared counters in its frozen settings. A newcomer finds them through the
//! loaded programs. It believes nothing in that list: `bpf/adopted.h` checks each counter. The kernel
//! frees an array, and closes its counters, with the last run that uses it.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use libbpf_rs::{MapCore, MapFlags, MapHandle, Program, libbpf_sys};
use rustix::thread::{MembarrierCommand, membarrier};

use super::layout::Layout;
use super::lease::Lease;
use super::object::FLUSH;
use crate::event::Encoding;
use crate::host::cpus::CpuSet;
use crate::model::error::Result;
use crate::sys::bpf::types::{limit, settings, shared_counter};
use crate::sys::bpf::{ProgramFacts, Wire, program_ids};
use crate::sys::perf::flag_word;

/// Any file will do that exists everywhere and that only root can open, and so lock.
const LOCK_FILE: &str = "/proc/vmallocinfo";
/// Past this, a run goes on with counters of its own.
const LOCK_PATIENCE: Duration = Duration::from_secs(10);
/// After its grace period the kernel closes a counter at the next timer tick, of which this is the longest.
const LONGEST_TICK: Duration = Duration::from_millis(10);

/// Keep it for as long as the programs read the counters.
#[derive(Default)]
pub(super) struct SharedCounters {
    leases: Vec<Lease>,
    lock: Option<File>,
}

impl SharedCounters {
    pub fn obtain(layout: &Layout, online: &CpuSet, cpu_slots: u32) -> Result<Self> {
        let wanted = layout
            .openings
            .iter()
            .filter(|o| layout.shared_position(o).is_some());
        let wanted: Vec<_> = wanted.collect();
        let mut shared = Self::default();
        if wanted.is_empty() {
            return Ok(shared);
        }
        let lock = lock();
        let offers: Vec<_> = program_ids().filter_map(offers_of).flatten().collect();
        for opening in wanted {
            let encoding = opening.unit.perf_events().next().map(|perf| perf.encoding);
            let identity = identity(encoding.unwrap_or_default());
            let mut same = offers.iter().filter(|offer| offer.identity == identity);
            let lease = match same.find_map(|&offer| Lease::adopt(offer, cpu_slots)) {
                Some(lease) => lease,
                None => Lease::open(opening, identity, online, cpu_slots)?,
            };
            shared.leases.push(lease);
        }
        shared.lock = lock.filter(|_| shared.leases.iter().any(|lease| !lease.is_adopted));
        Ok(shared)
    }

    /// Call it once the programs are loaded: only then can others find the new arrays.
    pub fn let_others_start(&mut self) {
        self.lock = None;
    }

    pub fn catalogue(&self) -> [shared_counter; limit::MAX_SHARED.0 as usize] {
        std::array::from_fn(|i| self.leases.get(i).map(|l| l.offer).unwrap_or_default())
    }

    /// A bit for each counter that another run opened.
    pub fn adopted(&self) -> u32 {
        let leases = self.leases.iter().enumerate();
        leases.fold(0, |bits, (i, lease)| {
            bits | u32::from(lease.is_adopted) << i
        })
    }

    pub fn arrays(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.leases.iter().map(Lease::array)
    }
}

impl Drop for SharedCounters {
    fn drop(&mut self) {
        let closing = self.leases.iter_mut().map(Lease::leave);
        // This barrier is a grace period; kernels with `nohz_full` refuse it. The one that the
        // counters wait for may begin only after the first.
        let pass_grace_period = |_| membarrier(MembarrierCommand::Global).is_ok();
        if closing.fold(false, |any, this| any | this) && (0..2).all(pass_grace_period) {
            std::thread::sleep(LONGEST_TICK);
        }
    }
}

/// Keeps runs that start together from each making their own arrays.
fn lock() -> Option<File> {
    let file = File::open(LOCK_FILE).ok()?;
    let deadline = Instant::now() + LOCK_PATIENCE;
    while let Err(std::fs::TryLockError::WouldBlock) = file.try_lock() {
        if Instant::now() > deadline {
            return None;
        }
        std::thread::sleep(Duration::from_millis(2));
    }
    Some(file)
}

/// The shared counters of a program, if it is one of ktally's.
fn offers_of(id: u32) -> Option<Vec<shared_counter>> {
    let program = Program::fd_from_id(id).ok()?;
    let facts = ProgramFacts::of(program.as_fd()).ok()?;
    if facts.name != FLUSH.as_bytes() {
        return None;
    }
    let mut maps = facts
        .map_ids
        .iter()
        .filter_map(|&id| MapHandle::from_map_id(id).ok());
    let frozen = maps.find(|map| {
        let read_only = |flags| flags & libbpf_sys::BPF_F_RDONLY_PROG != 0;
        map.value_size() as usize == size_of::<settings>()
            && map.info().is_ok_and(|map| read_only(map.info.map_flags))
    })?;
    let bytes = frozen.lookup(&0_u32.to_ne_bytes(), MapFlags::ANY).ok()??;
    let (settings, _) = settings::split_from(&bytes)?;
    let in_use = |offer: &shared_counter| facts.map_ids.contains(&offer.map_id);
    (settings.layout_version == limit::LAYOUT_VERSION.0)
        .then(|| settings.shared.into_iter().filter(in_use).collect())
}

/// In the order of `enum identity_word`.
fn identity(encoding: Encoding) -> [u64; 6] {
    let kind = u64::from(encoding.bp_type) << 32 | u64::from(encoding.type_);
    let [a, b, c, d] = encoding.config;
    [kind, flag_word(&encoding), a, b, c, d]
}
