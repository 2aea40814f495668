//! The bytes of the kernel's BTF.

use std::fs::File;
use std::io::{self, Read};
use std::{ptr, slice};

use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};

/// Calls `look` with the contents of a BTF file in sysfs. Since Linux 6.16 that needs no copy, and no
/// system call for each page.
pub(crate) fn with_kernel_btf<T>(path: &str, look: impl FnOnce(&[u8]) -> T) -> io::Result<T> {
    let mut file = File::open(path)?;
    let length = file.metadata()?.len() as usize;
    let (access, flags) = (ProtFlags::READ, MapFlags::PRIVATE);
    // SAFETY: the kernel chooses the address.
    let Ok(start) = (unsafe { mmap(ptr::null_mut(), length, access, flags, &file, 0) }) else {
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        return Ok(look(&bytes));
    };
    // SAFETY: the mapping has this length, and the kernel never changes its BTF.
    let result = look(unsafe { slice::from_raw_parts(start.cast(), length) });
    // SAFETY: this is the whole mapping, and `result` cannot borrow from it.
    unsafe { munmap(start, length) }?;
    Ok(result)
}
