//! A BPF program that does a known thing, for ktally to watch.

use std::io;
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};

use libbpf_rs::libbpf_sys as bpf;

/// A socket filter that fires the tracepoint `bpf_trace:bpf_trace_printk` once in each run.
#[derive(Debug)]
pub struct TracingFilter(OwnedFd);

/// Opcode, registers (the source in the high half), offset and immediate value.
const INSTRUCTIONS: [(u8, u8, i16, i32); 7] = [
    (0x7a, 0x0a, -8, b'x' as i32), // *(u64 *)(r10 - 8) = "x"
    (0xbf, 0xa1, 0, 0),            // r1 = r10
    (0x07, 0x01, 0, -8),           // r1 += -8
    (0xb7, 0x02, 0, 2),            // r2 = 2
    (0x85, 0x00, 0, 6),            // call bpf_trace_printk
    (0xb7, 0x00, 0, 0),            // r0 = 0
    (0x95, 0x00, 0, 0),            // exit
];

const NAMES: &[u8] = b"\0int\0filter\0";
/// `int`; `int (void)`; and the function `filter` of that type.
const TYPES: [u32; 10] = [1, 1 << 24, 4, 32, 0, 13 << 24, 1, 5, 12 << 24, 2];
const FUNCTION_TYPE: u32 = 3;

fn owned(fd: i32) -> OwnedFd {
    assert!(fd >= 0, "BPF: {}", io::Error::from_raw_os_error(-fd));
    // SAFETY: the descriptor is new and has no other owner.
    unsafe { OwnedFd::from_raw_fd(fd) }
}

/// The kernel lets a program be traced only if its function has a type.
fn load_types() -> OwnedFd {
    let length = size_of_val(&TYPES) as u32;
    let header = [0x0001_eb9f, 24, 0, length, length, NAMES.len() as u32];
    let words = header.into_iter().chain(TYPES).flat_map(u32::to_le_bytes);
    let blob: Vec<u8> = words.chain(NAMES.iter().copied()).collect();
    // SAFETY: the length is the blob's, and the options may be null.
    owned(unsafe { bpf::bpf_btf_load(blob.as_ptr().cast(), blob.len() as _, std::ptr::null_mut()) })
}

impl TracingFilter {
    pub fn load() -> Self {
        let code = INSTRUCTIONS.map(|(opcode, registers, offset, value)| {
            let head = u64::from(opcode) | u64::from(registers) << 8;
            head | u64::from(offset as u16) << 16 | u64::from(value as u32) << 32
        });
        let (types, function) = (load_types(), [0, FUNCTION_TYPE]);
        let mut options = bpf::bpf_prog_load_opts {
            sz: size_of::<bpf::bpf_prog_load_opts>() as _,
            prog_btf_fd: types.as_raw_fd() as u32,
            func_info: function.as_ptr().cast(),
            func_info_cnt: 1,
            func_info_rec_size: size_of_val(&function) as u32,
            ..Default::default()
        };
        let (kind, name, licence) = (bpf::BPF_PROG_TYPE_SOCKET_FILTER, c"filter", c"Dual MIT/GPL");
        let (start, length) = (code.as_ptr().cast(), code.len() as _);
        // SAFETY: every pointer is to a local that outlives the call, with its true length.
        Self(owned(unsafe {
            bpf::bpf_prog_load(
                kind,
                name.as_ptr(),
                licence.as_ptr(),
                start,
                length,
                &mut options,
            )
        }))
    }

    pub fn id(&self) -> u32 {
        libbpf_rs::Program::id_from_fd(self.0.as_fd()).unwrap()
    }

    pub fn run(&self, times: i32) {
        let packet = [0_u8; 64];
        let mut options = bpf::bpf_test_run_opts {
            sz: size_of::<bpf::bpf_test_run_opts>() as _,
            data_in: packet.as_ptr().cast(),
            data_size_in: packet.len() as u32,
            repeat: times,
            ..Default::default()
        };
        // SAFETY: the packet outlives the call, and the options give its true length.
        let status = unsafe { bpf::bpf_prog_test_run_opts(self.0.as_raw_fd(), &mut options) };
        assert_eq!(status, 0);
    }
}
