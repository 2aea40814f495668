//! Starting a child that waits before `exec`, and reaping it with its resource usage.

use std::ffi::c_int;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::Arc;
use std::time::Duration;

use rustix::io::retry_on_intr;
use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, setrlimit};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};

use super::exec::Executable;
use super::signal;

pub(super) const NOT_EXECUTED: c_int = 127;

/// What a child is to run, and how it differs from its parent.
#[derive(Debug)]
pub(crate) struct Program {
    pub executable: Executable,
    /// Replacements for standard input, output and error.
    pub stdio: Option<Arc<[OwnedFd; 3]>>,
    pub open_files: Rlimit,
}

/// How a child ended, and what it and the children that it waited for used.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Exit {
    pub status: ExitStatus,
    pub user: Duration,
    pub system: Duration,
    pub max_rss_bytes: u64,
}

/// Starts a copy of this process that runs `work` and exits with its result.
///
/// # Safety
///
/// Other threads may hold locks that the copy never sees released, so `work` must neither allocate
/// nor lock.
pub(super) unsafe fn fork(work: impl FnOnce() -> c_int) -> io::Result<Pid> {
    // If SIGCHLD was inherited as ignored, the kernel would discard the exit status.
    signal::restore_default(libc::SIGCHLD);
    // SAFETY: the caller answers for what the child does, and the child never returns.
    let pid = unsafe { libc::fork() };
    if pid == 0 {
        let status = work();
        // SAFETY: it skips the parent's exit handlers, which are not this process's to run.
        unsafe { libc::_exit(status) }
    }
    Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error)
}

/// Closes a forked child's copy of a descriptor that is only for the parent.
///
/// # Safety
///
/// The child must never use or drop what owns the descriptor.
pub(super) unsafe fn close_parents(descriptor: &impl AsRawFd) {
    // SAFETY: the caller answers for it.
    unsafe { rustix::io::close(descriptor.as_raw_fd()) };
}

/// A child that waits before it executes its program.
pub(crate) struct Held {
    pub pid: Pid,
    gate: UnixStream,
}

impl Held {
    /// The child waits to be released, and exits if this is dropped first.
    pub fn start(program: &Program) -> io::Result<Self> {
        let (gate, theirs) = UnixStream::pair()?;
        let work = || {
            // SAFETY: the child ends in `exec` or `_exit`, which drop nothing.
            unsafe { close_parents(&gate) };
            wait_then_exec(program, theirs.as_fd())
        };
        // SAFETY: the child makes only system calls.
        let pid = unsafe { fork(work) }?;
        Ok(Self { pid, gate })
    }

    pub fn release(&mut self) {
        // This fails only if the child is dead already, which a wait then tells.
        let _ = self.gate.write_all(&[1]);
    }

    /// Waits until the child has executed the program or ended. The first call tells of a failure.
    pub fn wait_for_exec(&mut self) -> io::Result<()> {
        let mut number = [0; 4];
        match self.gate.read_exact(&mut number) {
            Ok(()) => Err(io::Error::from_raw_os_error(i32::from_ne_bytes(number))),
            Err(_) => Ok(()),
        }
    }

    /// Ends a child that has not been released. It is left to be reaped.
    pub fn dismiss(&mut self) {
        let _ = self.gate.shutdown(Shutdown::Write);
    }
}

/// Runs in the child, and gives its exit status.
fn wait_then_exec(program: &Program, gate: BorrowedFd<'_>) -> c_int {
    let failure = match wait_for_release(program, gate) {
        Ok(false) => return NOT_EXECUTED,
        Ok(true) => program.executable.execute(),
        Err(error) => error.raw_os_error(),
    };
    let _ = rustix::io::write(gate, &failure.to_ne_bytes());
    NOT_EXECUTED
}

fn wait_for_release(program: &Program, gate: BorrowedFd<'_>) -> rustix::io::Result<bool> {
    if let Some(stdio) = &program.stdio {
        use_as_stdio(stdio)?;
    }
    setrlimit(Resource::Nofile, program.open_files)?;
    signal::undo_inherited();
    signal::unblock_all();
    Ok(retry_on_intr(|| rustix::io::read(gate, &mut [0]))? > 0)
}

pub(super) fn use_as_stdio([input, output, error]: &[OwnedFd; 3]) -> rustix::io::Result<()> {
    dup2_stdin(input)?;
    dup2_stdout(output)?;
    dup2_stderr(error)
}

/// Sends a signal to a child that has not been reaped.
pub(crate) fn send(pid: Pid, number: c_int) {
    if let Some(signal) = Signal::from_named_raw(number) {
        // This fails if the process has changed its user, and then there is nothing more to do.
        let _ = kill_process(pid, signal);
    }
}

/// Reaps the child. Without `block`, returns `None` while it runs.
pub(crate) fn reap(pid: Pid, block: bool) -> io::Result<Option<Exit>> {
    let flags = if block { 0 } else { libc::WNOHANG };
    let mut status = 0;
    // SAFETY: the struct holds only integers.
    let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
    loop {
        // SAFETY: both pointers are valid for writing.
        match unsafe { libc::wait4(pid.as_raw_pid(), &mut status, flags, &mut usage) } {
            0 => return Ok(None),
            1.. => break,
            _ => match io::Error::last_os_error() {
                error if error.kind() == io::ErrorKind::Interrupted => {}
                error => return Err(error),
            },
        }
    }
    let duration =
        |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    Ok(Some(Exit {
        status: ExitStatus::from_raw(status),
        user: duration(usage.ru_utime),
        system: duration(usage.ru_stime),
        max_rss_bytes: usage.ru_maxrss as u64 * 1024,
    }))
}

/// Our own copy of a descriptor that the parent process left open for us.
pub(crate) fn inherited(number: RawFd) -> io::Result<OwnedFd> {
    // SAFETY: reading the flags of any number is harmless.
    let flags = unsafe { libc::fcntl(number, libc::F_GETFD) };
    // All of our own descriptors are close-on-exec, and no inherited one can be.
    if flags < 0 || flags & libc::FD_CLOEXEC != 0 {
        return Err(io::Error::from_raw_os_error(libc::EBADF));
    }
    // SAFETY: duplicating leaves the original as it is.
    let copy = unsafe { libc::fcntl(number, libc::F_DUPFD_CLOEXEC, 3) };
    if copy < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { OwnedFd::from_raw_fd(copy) })
}
