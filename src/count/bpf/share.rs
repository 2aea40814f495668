//! Hardware counters that concurrent runs use together, so that they do not multiplex.
//!
//! Each run lists its shared counters in its frozen settings. A newcomer finds them through the
//! loaded programs, because a program has a creator and a map has none. The kernel frees an array,
//! and closes its counters, with the last run that uses it.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use libbpf_rs::{MapCore, MapFlags, MapHandle, MapType, Program, libbpf_sys};

use super::layout::{Layout, Opening};
use super::object::{FLUSH, counter_array, refusal, store_counter};
use crate::error::Result;
use crate::event::Encoding;
use crate::host::cpus::CpuSet;
use crate::sys::bpf::types::{limit, settings, shared_counter};
use crate::sys::bpf::{ProgramFacts, Wire, program_ids};

/// Any file will do that exists everywhere and that only root can open, and so lock.
const LOCK_FILE: &str = "/proc/vmallocinfo";
/// Past this, a run goes on with counters of its own.
const LOCK_PATIENCE: Duration = Duration::from_secs(10);

type Identity = [u64; 6];

/// Keep it until the programs are loaded: only then can others find its new arrays.
pub(super) struct SharedCounters {
    arrays: Vec<(shared_counter, MapHandle)>,
    _lock: Option<File>,
}

impl SharedCounters {
    pub fn obtain(layout: &Layout, online: &CpuSet, cpu_slots: u32) -> Result<Self> {
        let wanted = layout
            .openings
            .iter()
            .filter(|o| layout.shared_position(o).is_some());
        let wanted: Vec<_> = wanted.collect();
        let (mut arrays, mut made_any) = (Vec::new(), false);
        if wanted.is_empty() {
            return Ok(Self {
                arrays,
                _lock: None,
            });
        }
        let lock = lock();
        let offers: Vec<_> = program_ids().filter_map(offers_of).flatten().collect();
        for opening in wanted {
            let encoding = opening.unit.perf_events().next().map(|perf| perf.encoding);
            let identity = identity(encoding.unwrap_or_default());
            let mut same = offers.iter().filter(|offer| offer.identity == identity);
            let array = match same.find_map(|offer| adopt(offer, cpu_slots)) {
                Some(array) => array,
                None => {
                    made_any = true;
                    make(opening, online, cpu_slots)?
                }
            };
            let info = array
                .info()
                .map_err(|cause| refusal("share a counter", cause))?;
            let map_id = info.info.id.into();
            arrays.push((shared_counter { identity, map_id }, array));
        }
        Ok(Self {
            arrays,
            _lock: lock.filter(|_| made_any),
        })
    }

    pub fn catalogue(&self) -> [shared_counter; limit::MAX_SHARED.0 as usize] {
        std::array::from_fn(|i| {
            self.arrays
                .get(i)
                .map(|(entry, _)| *entry)
                .unwrap_or_default()
        })
    }

    pub fn arrays(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.arrays.iter().map(|(_, array)| array.as_fd())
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

/// The shared counters of a program, if it is ours and root or this user loaded it.
fn offers_of(id: u32) -> Option<Vec<shared_counter>> {
    let program = Program::fd_from_id(id).ok()?;
    let facts = ProgramFacts::of(program.as_fd()).ok()?;
    let trusted = [0, rustix::process::getuid().as_raw()].contains(&facts.creator);
    if !trusted || facts.name != FLUSH.as_bytes() {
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
    let in_use = |offer: &shared_counter| {
        facts
            .map_ids
            .iter()
            .any(|&id| offer.map_id == u64::from(id))
    };
    (settings.layout_version == limit::LAYOUT_VERSION.0)
        .then(|| settings.shared.into_iter().filter(in_use).collect())
}

fn adopt(offer: &shared_counter, cpu_slots: u32) -> Option<MapHandle> {
    let array = MapHandle::from_map_id(offer.map_id.try_into().ok()?).ok()?;
    (array.map_type() == MapType::PerfEventArray && array.max_entries() == cpu_slots)
        .then_some(array)
}

fn make(opening: &Opening, online: &CpuSet, cpu_slots: u32) -> Result<MapHandle> {
    let array = counter_array(cpu_slots)?;
    for cpu in online.iter().filter(|&cpu| opening.unit.covers(cpu)) {
        if let Some(counters) = opening.unit.start_on(cpu)? {
            store_counter(&array, cpu, &counters[0])?;
        }
    }
    Ok(array)
}

fn identity(encoding: Encoding) -> Identity {
    let Encoding {
        type_,
        config,
        bp_type,
        exclude,
        precise_ip,
        pinned,
        exclusive,
    } = encoding;
    let crate::event::Exclude {
        user,
        kernel,
        hypervisor,
        idle,
        host,
        guest,
    } = exclude;
    let flags = [
        user, kernel, hypervisor, idle, host, guest, pinned, exclusive,
    ];
    let flags = flags.into_iter().fold(u64::from(precise_ip), |bits, flag| {
        bits << 1 | u64::from(flag)
    });
    let [a, b, c, d] = config;
    [
        u64::from(bp_type) << 32 | u64::from(type_),
        flags,
        a,
        b,
        c,
        d,
    ]
}
