//! One run's use of a shared counter. The last user gives the counter back as it leaves.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::Ordering::SeqCst;

use libbpf_rs::{MapCore, MapHandle, MapType, libbpf_sys};

use super::layout::Opening;
use super::object::{counter_array, refusal, store_counter};
use super::release::Held;
use crate::host::cpus::CpuSet;
use crate::model::error::Result;
use crate::sys::bpf::MappedWords;
use crate::sys::bpf::types::shared_counter;

const USERS: &str = "ktally_users";

pub(super) struct Lease {
    pub offer: shared_counter,
    pub is_adopted: bool,
    array: MapHandle,
    /// A run that is killed stays in this number, and the kernel then closes the counters by itself.
    /// `None` after leaving.
    users: Option<(MapHandle, MappedWords)>,
    held: Held,
    holds_all: bool,
}

impl Lease {
    /// Opens the event on each CPU, as its first user.
    pub fn open(
        opening: &Opening,
        identity: [u64; 6],
        online: &CpuSet,
        cpu_slots: u32,
    ) -> Result<Self> {
        let array = counter_array(cpu_slots)?;
        let (mut held, mut holds_all) = (Held::default(), true);
        for cpu in online.iter().filter(|&cpu| opening.unit.covers(cpu)) {
            for counter in opening.unit.start_on(cpu)?.into_iter().flatten() {
                store_counter(&array, cpu, &counter)?;
                holds_all &= held.hold(counter);
            }
        }
        let describe = || -> libbpf_rs::Result<_> {
            let options = libbpf_sys::bpf_map_create_opts {
                sz: size_of::<libbpf_sys::bpf_map_create_opts>() as _,
                map_flags: libbpf_sys::BPF_F_MMAPABLE,
                ..Default::default()
            };
            let users = MapHandle::create(MapType::Array, Some(USERS), 4, 8, 1, &options)?;
            let number = MappedWords::new(&users)?;
            number[0].store(1, SeqCst);
            let offer = shared_counter {
                identity,
                map_id: array.info()?.info.id,
                users_id: users.info()?.info.id,
            };
            Ok((offer, (users, number)))
        };
        let (offer, users) = describe().map_err(|cause| refusal("share a counter", cause))?;
        Ok(Self {
            offer,
            is_adopted: false,
            array,
            users: Some(users),
            held,
            holds_all,
        })
    }

    /// Joins the users of another run's counter. `None` if the last has left, or on any doubt.
    pub fn adopt(offer: shared_counter, cpu_slots: u32) -> Option<Self> {
        let array = MapHandle::from_map_id(offer.map_id).ok()?;
        let users = MapHandle::from_map_id(offer.users_id).ok()?;
        let shape = |map: &MapHandle| (map.map_type(), map.max_entries(), map.value_size());
        // The name keeps us from writing to a map of some other program.
        if shape(&array) != (MapType::PerfEventArray, cpu_slots, 4)
            || shape(&users) != (MapType::Array, 1, 8)
            || users.name() != USERS
        {
            return None;
        }
        let number = MappedWords::new(&users).ok()?;
        let join = |users: u64| users.checked_add(1).filter(|_| users > 0);
        number[0].fetch_update(SeqCst, SeqCst, join).ok()?;
        Some(Self {
            offer,
            is_adopted: true,
            array,
            users: Some((users, number)),
            held: Held::default(),
            holds_all: false,
        })
    }

    pub fn array(&self) -> BorrowedFd<'_> {
        self.array.as_fd()
    }

    /// True if this was the last user, and the counters stop only after an RCU grace period.
    pub fn leave(&mut self) -> bool {
        let Some((_, number)) = self.users.take() else {
            return false;
        };
        if number[0].fetch_sub(1, SeqCst) != 1 {
            self.held.leave_running();
            return false;
        }
        self.held = Held::default();
        if !self.holds_all {
            for cpu in 0..self.array.max_entries() {
                // Some slots are empty.
                let _ = self.array.delete(&cpu.to_ne_bytes());
            }
        }
        !self.holds_all
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.leave();
    }
}
