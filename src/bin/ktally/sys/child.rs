//! Starting a child that waits before `exec`, and reaping it with its resource usage.

use std::ffi::c_int;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::rc::Rc;
use std::time::Duration;

use rustix::io::retry_on_intr;
use rustix::process::{Pid, Resource, Rlimit, setrlimit};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};

use super::exec::{Executable, Stack};
use super::signal;

pub(super) const NOT_EXECUTED: c_int = 127;

/// What a child is to run, and how it differs from its parent.
#[derive(Debug)]
pub(crate) struct Program {
    pub executable: Executable,
    /// Replacements for standard input, output and error.
    pub stdio: Option<[OwnedFd; 3]>,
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

/// A child that shares our memory until it executes its program.
pub(crate) struct Held {
    pub pid: Pid,
    gate: UnixStream,
    /// What the child uses.
    _memory: (Stack, Box<dyn Fn() -> c_int>),
}

impl Held {
    /// The child waits to be released, and exits if this is dropped first.
    pub fn start(program: &Rc<Program>) -> io::Result<Self> {
        let (gate, theirs) = UnixStream::pair()?;
        let (program, ends) = (Rc::clone(program), [&gate, &theirs].map(AsRawFd::as_raw_fd));
        let mut stack = Stack::new();
        let work = Box::new(move || wait_then_exec(&program, ends));
        // SAFETY: both are on the heap, and `drop` keeps them until the child is done with them.
        let mut start = |flags| unsafe { stack.start(flags, &*work) };
        let pid = match start(libc::CLONE_VM) {
            // Older kernels give a child in a new time namespace only memory of its own.
            Err(error) if error.raw_os_error() == Some(libc::EINVAL) => start(0),
            other => other,
        }?;
        Ok(Self {
            pid,
            gate,
            _memory: (stack, work),
        })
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

impl Drop for Held {
    fn drop(&mut self) {
        self.dismiss();
        // The child's end closes only once it can no longer run our code.
        while self.wait_for_exec().is_err() {}
    }
}

/// Runs in the child, which has its own copies of the descriptors. Gives its exit status.
fn wait_then_exec(program: &Program, [parents_end, gate]: [RawFd; 2]) -> c_int {
    // SAFETY: nothing in the child uses its copy.
    unsafe { rustix::io::close(parents_end) };
    // SAFETY: the child's copy stays open until `exec`.
    let gate = unsafe { BorrowedFd::borrow_raw(gate) };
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
