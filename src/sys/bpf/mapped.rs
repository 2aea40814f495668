//! A BPF array, or a perf ring buffer, in our address space.

use std::io;
use std::os::fd::BorrowedFd;
use std::ptr::{self, NonNull};
use std::sync::atomic::AtomicU64;

use libbpf_rs::MapCore;
use rustix::mm::{MapFlags, ProtFlags};

/// The words of a mapped array. They are atomics because the kernel changes them while we read.
pub(crate) struct MappedWords(NonNull<[AtomicU64]>);

// SAFETY: the mapping is owned, and is reached only through atomics.
unsafe impl Send for MappedWords {}

impl MappedWords {
    /// The array must be mappable, with values of whole words.
    pub fn new(map: &impl MapCore) -> io::Result<Self> {
        let words = map.value_size() as usize / 8 * map.max_entries() as usize;
        Self::of(map.as_fd(), words)
    }

    /// The first `words` of a BPF array or of a perf event's buffer.
    pub fn of(fd: BorrowedFd<'_>, words: usize) -> io::Result<Self> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel chooses the address, and refuses a length beyond the array.
        let start = unsafe {
            rustix::mm::mmap(ptr::null_mut(), words * 8, access, MapFlags::SHARED, fd, 0)
        }?;
        let start = NonNull::new(start.cast()).ok_or(io::ErrorKind::AddrNotAvailable)?;
        Ok(Self(NonNull::slice_from_raw_parts(start, words)))
    }
}

impl std::ops::Deref for MappedWords {
    type Target = [AtomicU64];

    fn deref(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is page-aligned, initialised, and lives as long as `self`.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for MappedWords {
    fn drop(&mut self) {
        // SAFETY: this is the whole mapping, and no reference to it outlives `self`.
        let _ = unsafe { rustix::mm::munmap(self.0.as_ptr().cast(), self.0.len() * 8) };
    }
}
