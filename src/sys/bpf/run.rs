//! Making a loaded program run. Closing a link detaches its program.

use std::ffi::CStr;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::ptr;

use libbpf_rs::libbpf_sys::{self as c, bpf_test_run_opts};

use super::result::{descriptor, status};

/// Gives the link. A typed program knows its target, and takes no tracepoint.
pub(crate) fn attach(program: BorrowedFd<'_>, tracepoint: Option<&CStr>) -> io::Result<OwnedFd> {
    let name = tracepoint.map_or(ptr::null(), CStr::as_ptr);
    // SAFETY: the name is a C string or null.
    descriptor(unsafe { c::bpf_raw_tracepoint_open(name, program.as_raw_fd()) })
}

/// Gives the link of an iterator program.
pub(crate) fn attach_iterator(program: BorrowedFd<'_>) -> io::Result<OwnedFd> {
    // SAFETY: the options may be null.
    descriptor(unsafe {
        c::bpf_link_create(program.as_raw_fd(), 0, c::BPF_TRACE_ITER, ptr::null())
    })
}

/// One pass of an iterator, which advances as the file is read.
pub(crate) fn iterate(link: BorrowedFd<'_>) -> io::Result<File> {
    // SAFETY: it takes a plain number.
    descriptor(unsafe { c::bpf_iter_create(link.as_raw_fd()) }).map(File::from)
}

/// Runs a raw tracepoint program once on a CPU, and gives its result.
pub(crate) fn run_on(cpu: u32, program: BorrowedFd<'_>, arguments: &[u8]) -> io::Result<u32> {
    let mut options = bpf_test_run_opts {
        sz: size_of::<bpf_test_run_opts>() as _,
        ctx_in: arguments.as_ptr().cast(),
        ctx_size_in: arguments.len() as u32,
        flags: c::BPF_F_TEST_RUN_ON_CPU,
        cpu,
        ..Default::default()
    };
    // SAFETY: the only pointer is to `arguments`, which is read and has the size that is given.
    status(unsafe { c::bpf_prog_test_run_opts(program.as_raw_fd(), &mut options) })?;
    Ok(options.retval)
}
