//! What the kernel says about loaded programs.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use libbpf_rs::libbpf_sys::{self, bpf_func_info, bpf_prog_info};

/// The most maps that the kernel lets one program use.
const MAX_MAPS: usize = 64;

pub(crate) struct ProgramFacts {
    pub name: Vec<u8>,
    pub map_ids: Vec<u32>,
    pub recursion_misses: u64,
    /// The id, in the program's BTF, of its main function; 0 without BTF.
    pub function: u32,
}

impl ProgramFacts {
    pub fn of(program: BorrowedFd<'_>) -> io::Result<Self> {
        let mut map_ids = vec![0_u32; MAX_MAPS];
        let mut function = bpf_func_info::default();
        let mut info = bpf_prog_info {
            nr_map_ids: MAX_MAPS as u32,
            map_ids: map_ids.as_mut_ptr() as u64,
            nr_func_info: 1,
            func_info_rec_size: size_of::<bpf_func_info>() as u32,
            func_info: (&raw mut function) as u64,
            ..bpf_prog_info::default()
        };
        let mut length = size_of::<bpf_prog_info>() as u32;
        // SAFETY: each pointer in `info` has room for the number of records given beside it.
        let result = unsafe {
            libbpf_sys::bpf_prog_get_info_by_fd(program.as_raw_fd(), &raw mut info, &raw mut length)
        };
        super::result::status(result)?;
        map_ids.truncate(info.nr_map_ids as usize);
        let name = info.name.iter().map(|c| c.to_ne_bytes()[0]);
        Ok(Self {
            name: name.take_while(|&byte| byte != 0).collect(),
            map_ids,
            recursion_misses: info.recursion_misses,
            function: function.type_id,
        })
    }
}

/// The ids of all loaded programs; none without `CAP_SYS_ADMIN`.
pub(crate) fn program_ids() -> impl Iterator<Item = u32> {
    let mut id = 0;
    std::iter::from_fn(move || {
        // SAFETY: the call writes one number to `id`.
        (unsafe { libbpf_sys::bpf_prog_get_next_id(id, &raw mut id) } == 0).then_some(id)
    })
}
