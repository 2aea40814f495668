//! The workload's unsafe operations.

use std::arch::asm;
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use rustix::mm::{self, Advice, MapFlags, ProtFlags};
use rustix::process::Pid;

fn checked(result: impl Into<i64>) -> io::Result<i32> {
    match result.into() {
        -1 => Err(io::Error::last_os_error()),
        value => Ok(value as i32),
    }
}

pub fn getppid_calls(count: u64) {
    for _ in 0..count {
        // SAFETY: the call takes no arguments and cannot fail.
        unsafe { libc::syscall(libc::SYS_getppid) };
    }
}

pub fn execute_instructions(count: u64) {
    let turns = (count / 2).max(1);
    #[cfg(target_arch = "x86_64")]
    // SAFETY: the loop changes only its own register and the flags.
    unsafe {
        asm!("2: dec {0}", "jnz 2b", inout(reg) turns => _, options(nomem, nostack));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: the loop changes only its own register and the flags.
    unsafe {
        asm!("2: subs {0}, {0}, 1", "b.ne 2b", inout(reg) turns => _, options(nomem, nostack));
    }
}

pub fn touch_fresh_pages(pages: usize) -> io::Result<()> {
    let page = rustix::param::page_size();
    let (length, access) = (pages * page, ProtFlags::READ | ProtFlags::WRITE);
    // SAFETY: the kernel chooses an unused address.
    let start =
        unsafe { mm::mmap_anonymous(std::ptr::null_mut(), length, access, MapFlags::PRIVATE) }?;
    // A huge page would serve many touches with one fault. Kernels without them refuse.
    // SAFETY: the range is the mapping above.
    let _ = unsafe { mm::madvise(start, length, Advice::LinuxNoHugepage) };
    for offset in (0..length).step_by(page) {
        // SAFETY: the address is inside the writable mapping.
        unsafe { start.cast::<u8>().wrapping_add(offset).write_volatile(1) };
    }
    // SAFETY: nothing refers to the mapping any more.
    Ok(unsafe { mm::munmap(start, length) }?)
}

/// Gives the child's id in the parent and `None` in the child.
pub fn fork() -> io::Result<Option<Pid>> {
    // SAFETY: the workload takes no locks but the allocator's, which the C library resets.
    checked(unsafe { libc::fork() }).map(Pid::from_raw)
}

/// Like [`fork`], for a process that has one thread.
pub fn fork_into(cgroup: &File) -> io::Result<Option<Pid>> {
    const CLONE_INTO_CGROUP: u64 = 1 << 33;
    // The words of `struct clone_args`: the flags, the exit signal and the cgroup are set.
    let mut args = [0_u64; 11];
    (args[0], args[4]) = (CLONE_INTO_CGROUP, libc::SIGCHLD as u64);
    args[10] = cgroup.as_raw_fd() as u64;
    // SAFETY: the size is that of the arguments, and the child gets its own copy of memory.
    checked(unsafe { libc::syscall(libc::SYS_clone3, args.as_ptr(), size_of_val(&args)) })
        .map(Pid::from_raw)
}

pub fn exit_thread() {
    // SAFETY: no other thread borrows from this one's stack.
    unsafe { libc::syscall(libc::SYS_exit, 0) };
}

pub fn die_by(signal: i32) {
    let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
    // Rust's own handler would swallow a SIGSEGV that no fault caused.
    // SAFETY: the default action runs no code of ours.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
    // SAFETY: the call takes no pointers.
    unsafe { libc::raise(signal) };
}

pub fn become_realtime() -> io::Result<()> {
    let priority: libc::c_int = 1;
    // SAFETY: the kernel's `struct sched_param` is one integer.
    checked(unsafe { libc::syscall(libc::SYS_sched_setscheduler, 0, libc::SCHED_FIFO, &priority) })
        .map(drop)
}

pub fn unshare(namespace: libc::c_int) -> io::Result<()> {
    // SAFETY: namespaces do not affect memory or the descriptor table.
    checked(unsafe { libc::unshare(namespace) }).map(drop)
}
