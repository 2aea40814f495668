//! Forking a child that waits before `exec`, and reaping it with its resource usage.

use std::ffi::{CString, c_char};
use std::io;
use std::os::fd::{FromRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use rustix::io::retry_on_intr;
use rustix::process::{Pid, Resource, Rlimit, setrlimit};
use rustix::stdio::{dup2_stderr, dup2_stdin, dup2_stdout};

use super::signal;

/// What a child is to run, and how it differs from its parent.
#[derive(Debug)]
pub(crate) struct Program {
    /// Not empty.
    pub argv: Vec<CString>,
    /// Replacements for standard input, output and error.
    pub stdio: [Option<OwnedFd>; 3],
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

/// Forks a child that executes `program` when it reads a byte from the returned stream, and exits
/// if the stream closes first. If `exec` fails it sends back the error number.
pub(crate) fn fork_held(program: &Program) -> io::Result<(Pid, UnixStream)> {
    let mut argv: Vec<_> = program.argv.iter().map(|word| word.as_ptr()).collect();
    argv.push(std::ptr::null());
    let (ours, theirs) = UnixStream::pair()?;
    // SAFETY: other threads may hold locks, so the child makes only async-signal-safe calls, and
    // it never returns.
    let pid = unsafe { libc::fork() };
    if pid < 0 {
        return Err(io::Error::last_os_error());
    }
    if let Some(pid) = Pid::from_raw(pid) {
        return Ok((pid, ours));
    }
    drop(ours);
    if let Err(error) = wait_then_exec(program, &argv, &theirs) {
        let number = error.raw_os_error().unwrap_or(libc::EINVAL);
        let _ = rustix::io::write(&theirs, &number.to_ne_bytes());
    }
    // SAFETY: it skips the parent's exit handlers, which are not this process's to run.
    unsafe { libc::_exit(127) }
}

/// Runs in the child: no allocation, no locks. Returns `Ok` if it was never released.
fn wait_then_exec(program: &Program, argv: &[*const c_char], gate: &UnixStream) -> io::Result<()> {
    if let Some(fd) = &program.stdio[0] {
        dup2_stdin(fd)?;
    }
    if let Some(fd) = &program.stdio[1] {
        dup2_stdout(fd)?;
    }
    if let Some(fd) = &program.stdio[2] {
        dup2_stderr(fd)?;
    }
    setrlimit(Resource::Nofile, program.open_files)?;
    signal::undo_inherited();
    signal::unblock_all();
    if retry_on_intr(|| rustix::io::read(gate, &mut [0]))? == 0 {
        return Ok(());
    }
    // SAFETY: `argv` is a null-terminated array of C strings that `program` keeps alive. glibc's
    // and musl's `execvp` search the path without allocating.
    unsafe { libc::execvp(argv[0], argv.as_ptr()) };
    Err(io::Error::last_os_error())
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
