//! A small process that starts programs on request, as cheaply as the kernel allows.
//!
//! A program's peak memory includes that of the address space from which it was started, and
//! `fork` costs as much as a short program. So a helper, which touches little memory, lends each
//! child its address space until `exec`.

use std::cell::Cell;
use std::ffi::{CString, c_int, c_void};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, getpid, set_child_subreaper};

use super::child::{Exit, NOT_EXECUTED, close_parents, fork, reap, send, use_as_stdio};
use super::exec::Executable;
use super::signal::{self, SignalFd};

/// One run of a program.
#[derive(Debug)]
pub(crate) struct Run {
    pub exit: Exit,
    pub wall: Duration,
    /// Why it could not be started.
    pub failure: Option<io::Error>,
    /// A process that this run or an earlier one started is still alive.
    pub has_strays: bool,
}

/// The error number, wait status, user, system and wall nanoseconds, peak bytes, and strays.
type Reply = [u64; 7];

#[derive(Debug)]
pub(crate) struct Spawner {
    pid: Pid,
    requests: PipeWriter,
    replies: PipeReader,
}

impl Spawner {
    /// Each program is a non-empty argument list. They inherit the limits that we have now.
    pub fn start(programs: &[&[CString]], stdio: &[OwnedFd; 3]) -> io::Result<Self> {
        let executable = |words: &&[CString]| Executable::new(words.to_vec());
        let programs: Vec<_> = programs.iter().map(executable).collect();
        let stack_bytes = programs.iter().map(Executable::stack_bytes).max();
        let mut stack = Stack::new(stack_bytes.unwrap_or(0));
        let ((their_requests, requests), (replies, their_replies)) = (io::pipe()?, io::pipe()?);
        let work = || {
            // SAFETY: the helper ends in `_exit`, which drops nothing.
            unsafe { close_parents(&requests) };
            // SAFETY: as above.
            unsafe { close_parents(&replies) };
            let served = serve(
                &programs,
                stdio,
                &mut stack,
                &their_requests,
                &their_replies,
            );
            served.is_err().into()
        };
        // SAFETY: `serve` makes only system calls.
        let pid = unsafe { fork(work) }?;
        Ok(Self {
            pid,
            requests,
            replies,
        })
    }

    /// The parent of every program.
    pub fn pid(&self) -> u32 {
        self.pid.as_raw_pid() as u32
    }

    /// Starts a program. The descriptor becomes readable when it has ended.
    pub fn request(&mut self, program: usize) -> io::Result<()> {
        self.requests.write_all(&program.to_ne_bytes())
    }

    pub fn reply(&mut self) -> io::Result<Run> {
        let mut bytes = [[0; 8]; 7];
        self.replies.read_exact(bytes.as_flattened_mut())?;
        let [error, status, user, system, wall, peak, strays]: Reply =
            bytes.map(u64::from_ne_bytes);
        Ok(Run {
            exit: Exit {
                status: ExitStatus::from_raw(status as i32),
                user: Duration::from_nanos(user),
                system: Duration::from_nanos(system),
                max_rss_bytes: peak,
            },
            wall: Duration::from_nanos(wall),
            failure: (error != 0).then(|| io::Error::from_raw_os_error(error as i32)),
            has_strays: strays != 0,
        })
    }

    /// Has SIGINT, SIGTERM, SIGALRM or SIGHUP passed on to the program that is running.
    pub fn forward(&self, number: c_int) {
        send(self.pid, number);
    }
}

impl AsFd for Spawner {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.replies.as_fd()
    }
}

impl Drop for Spawner {
    fn drop(&mut self) {
        send(self.pid, libc::SIGKILL);
        let _ = reap(self.pid, true);
    }
}

/// Runs in the helper, until the requests end: no allocation, no locks.
fn serve(
    programs: &[Executable],
    stdio: &[OwnedFd; 3],
    stack: &mut Stack,
    mut requests: &PipeReader,
    mut replies: &PipeWriter,
) -> io::Result<()> {
    use libc::{SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGTERM};
    use_as_stdio(stdio)?;
    let signals = SignalFd::new(&[SIGCHLD, SIGINT, SIGTERM, SIGALRM, SIGHUP])?;
    signal::undo_inherited();
    // What a program leaves running becomes our child, so that we can tell.
    set_child_subreaper(Some(getpid()))?;
    loop {
        let mut index = [0; size_of::<usize>()];
        requests.read_exact(&mut index)?;
        let (program, error) = (&programs[usize::from_ne_bytes(index)], Cell::new(0));
        let launch = || {
            signal::unblock_all();
            error.set(program.execute());
            NOT_EXECUTED
        };
        let start = Instant::now();
        // SAFETY: `launch` makes only system calls, and this process has one thread.
        let pid = unsafe { stack.vfork(&launch) }?;
        let exit = wait(pid, &signals)?;
        let times = [exit.user, exit.system, start.elapsed()];
        let [user, system, wall] = times.map(|time| time.as_nanos() as u64);
        let (error, status) = (error.get() as u64, exit.status.into_raw() as u64);
        let strays = reap_strays()?.into();
        let reply: Reply = [
            error,
            status,
            user,
            system,
            wall,
            exit.max_rss_bytes,
            strays,
        ];
        replies.write_all(reply.map(u64::to_ne_bytes).as_flattened())?;
    }
}

/// The stack of one child at a time.
struct Stack(Box<[MaybeUninit<u128>]>);

impl Stack {
    fn new(bytes: usize) -> Self {
        Self(Box::new_uninit_slice(bytes.div_ceil(size_of::<u128>())))
    }

    /// Runs `work` in a child that borrows our memory, and sleeps until the child has executed a
    /// program or ended. This is how `posix_spawn` works, but that gives no usage of a failed child.
    ///
    /// # Safety
    ///
    /// `work` must fit the stack, and must not allocate, lock or panic.
    unsafe fn vfork<F: Fn() -> c_int>(&mut self, work: &F) -> io::Result<Pid> {
        extern "C" fn enter<F: Fn() -> c_int>(work: *mut c_void) -> c_int {
            // SAFETY: `vfork` passed this type, and keeps it alive.
            (unsafe { &*work.cast::<F>() })()
        }
        let top = self.0.as_mut_ptr_range().end.cast();
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
        let work = std::ptr::from_ref(work).cast_mut().cast();
        // SAFETY: the stack is aligned, and the caller answers for the rest.
        let pid = unsafe { libc::clone(enter::<F>, top, flags, work) };
        Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error)
    }
}

fn wait(pid: Pid, signals: &SignalFd) -> io::Result<Exit> {
    loop {
        retry_on_intr(|| poll(&mut [PollFd::new(signals, PollFlags::IN)], None))?;
        match signals.take() {
            Some(signal) if signal.number == libc::SIGCHLD => {
                // Orphans too, at once: the program may be waiting for one to disappear.
                while let Some(ended) = ended_child()? {
                    if let Some(exit) = reap(ended, true)?.filter(|_| ended == pid) {
                        return Ok(exit);
                    }
                }
            }
            // A terminal's signal has reached the program already.
            Some(signal) if !signal.from_kernel => send(pid, signal.number),
            _ => {}
        }
    }
}

/// Reaps the children that have ended, and tells whether others remain.
fn reap_strays() -> io::Result<bool> {
    loop {
        match ended_child() {
            Ok(Some(ended)) => drop(reap(ended, true)?),
            Ok(None) => return Ok(true),
            Err(error) if error.raw_os_error() == Some(libc::ECHILD) => return Ok(false),
            Err(error) => return Err(error),
        }
    }
}

/// A child that is ready to be reaped. It is an error to have no children.
fn ended_child() -> io::Result<Option<Pid>> {
    let flags = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT;
    // SAFETY: the struct holds only integers.
    let mut info: libc::siginfo_t = unsafe { std::mem::zeroed() };
    // SAFETY: the pointer is valid for writing.
    if unsafe { libc::waitid(libc::P_ALL, 0, &mut info, flags) } < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: `waitid` has set the field, to zero if no child has ended.
    Ok(Pid::from_raw(unsafe { info.si_pid() }))
}
