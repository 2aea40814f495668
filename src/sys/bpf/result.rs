//! The results of libbpf's calls.

use std::ffi::c_int;
use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

/// libbpf returns an error as its negated number.
pub(super) fn status(result: c_int) -> io::Result<c_int> {
    match result {
        0.. => Ok(result),
        _ => Err(io::Error::from_raw_os_error(-result)),
    }
}

/// Takes the result of a call that makes a descriptor.
pub(super) fn descriptor(result: c_int) -> io::Result<OwnedFd> {
    // SAFETY: the descriptor is new, so nothing else owns it.
    status(result).map(|fd| unsafe { OwnedFd::from_raw_fd(fd) })
}
