//! A small process that starts programs on request, as cheaply as the kernel allows.
//!
//! A program's peak memory includes that of the address space from which it was started, and
//! `fork` costs as much as a short program. So a helper, which touches little memory, lends each
//! child its address space until `exec`.

use std::cell::Cell;
use std::ffi::{CStr, CString, c_int, c_void};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags, open};
use rustix::io::retry_on_intr;
use rustix::process::{Pid, Signal, getpid, kill_process_group, set_child_subreaper, setpgid};
use rustix::stdio::{dup2_stdin, dup2_stdout};

use super::child::{Exit, NOT_EXECUTED, close_parents, fork, reap, send, use_as_stdio};
use super::exec::Executable;
use super::signal::{self, SignalFd};

/// What to start, and where its streams differ from the helper's.
#[derive(Debug, Default)]
pub(crate) struct Launch<'a> {
    /// Not empty.
    pub argv: &'a [CString],
    /// A file, which is opened anew for each run.
    pub input: Option<&'a CStr>,
    pub output: Option<Sink<'a>>,
}

#[derive(Debug)]
pub(crate) enum Sink<'a> {
    /// It must exist.
    File(&'a CStr),
    Descriptor(BorrowedFd<'a>),
}

impl Launch<'_> {
    fn redirect(&self) -> rustix::io::Result<()> {
        let open = |path, access| open(path, access | OFlags::CLOEXEC, Mode::empty());
        if let Some(path) = self.input {
            dup2_stdin(open(path, OFlags::RDONLY)?)?;
        }
        match self.output {
            Some(Sink::File(path)) => dup2_stdout(open(path, OFlags::WRONLY)?),
            Some(Sink::Descriptor(descriptor)) => dup2_stdout(descriptor),
            None => Ok(()),
        }
    }
}

/// The scheduler's figures for a program's first thread.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct FirstThread {
    /// Zero if the kernel does not say.
    pub ran: Duration,
    /// For a CPU.
    pub waited: Duration,
}

impl FirstThread {
    /// Reads them from a child that has not been reaped, without allocating.
    fn of(pid: Pid) -> Option<Self> {
        let (mut path, mut text) = ([0; 32], [0; 64]);
        write!(&mut path[..], "/proc/{}/schedstat", pid.as_raw_pid()).ok()?;
        let path = CStr::from_bytes_until_nul(&path).ok()?;
        let file = open(path, OFlags::RDONLY | OFlags::CLOEXEC, Mode::empty()).ok()?;
        let length = rustix::io::read(file, &mut text).ok()?;
        let mut fields = str::from_utf8(&text[..length]).ok()?.split(' ');
        let mut next = || Some(Duration::from_nanos(fields.next()?.parse().ok()?));
        Some(Self {
            ran: next()?,
            waited: next()?,
        })
    }
}

/// One run of a program.
#[derive(Debug)]
pub(crate) struct Run {
    pub exit: Exit,
    pub wall: Duration,
    /// Why it could not be started.
    pub failure: Option<io::Error>,
    /// A process that this run or an earlier one started is still alive.
    pub has_strays: bool,
    /// It was killed for taking too long.
    pub timed_out: bool,
    pub first_thread: FirstThread,
}

/// A [`Run`] as numbers.
type Reply = [u64; 10];

/// What the helper works with.
struct Job<'a> {
    programs: Vec<(&'a Launch<'a>, Executable)>,
    stdio: &'a [OwnedFd; 3],
    /// With one, each run has a process group of its own, so that all of it can be killed.
    timeout: Option<Duration>,
    /// False if `/proc` is missing, or belongs to another pid namespace.
    has_proc: bool,
}

#[derive(Debug)]
pub(crate) struct Spawner {
    pid: Pid,
    requests: PipeWriter,
    replies: PipeReader,
}

impl Spawner {
    /// The programs inherit the limits that we have now.
    pub fn start(
        programs: &[Launch],
        stdio: &[OwnedFd; 3],
        timeout: Option<Duration>,
    ) -> io::Result<Self> {
        let programs = (programs.iter()).map(|l| (l, Executable::new(l.argv.to_vec())));
        let own_pid = std::process::id().to_string();
        let job = Job {
            programs: programs.collect(),
            stdio,
            timeout,
            has_proc: std::fs::read_link("/proc/self")
                .is_ok_and(|pid| pid.as_os_str() == &*own_pid),
        };
        let stack_bytes = job.programs.iter().map(|(_, e)| e.stack_bytes()).max();
        let mut stack = Stack::new(stack_bytes.unwrap_or(0));
        let ((their_requests, requests), (replies, their_replies)) = (io::pipe()?, io::pipe()?);
        let work = || {
            // SAFETY: the helper ends in `_exit`, which drops nothing.
            unsafe { close_parents(&requests) };
            // SAFETY: as above.
            unsafe { close_parents(&replies) };
            let served = serve(&job, &mut stack, &their_requests, &their_replies);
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
        let mut bytes = [[0; 8]; 10];
        self.replies.read_exact(bytes.as_flattened_mut())?;
        let [
            error,
            status,
            user,
            system,
            wall,
            peak,
            strays,
            timed_out,
            ran,
            waited,
        ]: Reply = bytes.map(u64::from_ne_bytes);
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
            timed_out: timed_out != 0,
            first_thread: FirstThread {
                ran: Duration::from_nanos(ran),
                waited: Duration::from_nanos(waited),
            },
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
    job: &Job,
    stack: &mut Stack,
    mut requests: &PipeReader,
    mut replies: &PipeWriter,
) -> io::Result<()> {
    use libc::{SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGTERM};
    use_as_stdio(job.stdio)?;
    let signals = SignalFd::new(&[SIGCHLD, SIGINT, SIGTERM, SIGALRM, SIGHUP])?;
    signal::undo_inherited();
    // What a program leaves running becomes our child, so that we can tell.
    set_child_subreaper(Some(getpid()))?;
    loop {
        let mut index = [0; size_of::<usize>()];
        requests.read_exact(&mut index)?;
        let ((streams, program), error) =
            (&job.programs[usize::from_ne_bytes(index)], Cell::new(0));
        let launch = || {
            signal::unblock_all();
            let grouped = job.timeout.map_or(Ok(()), |_| setpgid(None, None));
            error.set(match grouped.and_then(|()| streams.redirect()) {
                Ok(()) => program.execute(),
                Err(cause) => cause.raw_os_error(),
            });
            NOT_EXECUTED
        };
        let start = Instant::now();
        // SAFETY: `launch` makes only system calls, and this process has one thread.
        let pid = unsafe { stack.vfork(&launch) }?;
        let deadline = job.timeout.and_then(|timeout| start.checked_add(timeout));
        let timed_out = !wait(pid, &signals, deadline)?;
        if timed_out {
            send_to_group(pid, libc::SIGKILL);
            // It may have left its group.
            send(pid, libc::SIGKILL);
        }
        let wall = start.elapsed();
        let thread = job.has_proc.then(|| FirstThread::of(pid));
        let FirstThread { ran, waited } = thread.flatten().unwrap_or_default();
        let exit = reap(pid, true)?.ok_or(io::ErrorKind::NotFound)?;
        let times = [exit.user, exit.system, wall, ran, waited];
        let [user, system, wall, ran, waited] = times.map(|time| time.as_nanos() as u64);
        let reply: Reply = [
            error.get() as u64,
            exit.status.into_raw() as u64,
            user,
            system,
            wall,
            exit.max_rss_bytes,
            reap_strays()?.into(),
            timed_out.into(),
            ran,
            waited,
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

/// Waits until the program has ended, and leaves it to be reaped. False if the deadline came first.
fn wait(pid: Pid, signals: &SignalFd, deadline: Option<Instant>) -> io::Result<bool> {
    loop {
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let left = left.and_then(|left| Timespec::try_from(left).ok());
        if retry_on_intr(|| poll(&mut [PollFd::new(signals, PollFlags::IN)], left.as_ref()))? == 0 {
            return Ok(false);
        }
        match signals.take() {
            Some(signal) if signal.number == libc::SIGCHLD => {
                while let Some(ended) = ended_child()? {
                    if ended == pid {
                        return Ok(true);
                    }
                    // Orphans too, at once: the program may be waiting for one to disappear.
                    reap(ended, true)?;
                }
            }
            // A terminal's signal has reached the program already, unless that has its own group.
            Some(signal) if deadline.is_some() => send_to_group(pid, signal.number),
            Some(signal) if !signal.from_kernel => send(pid, signal.number),
            _ => {}
        }
    }
}

fn send_to_group(leader: Pid, number: c_int) {
    if let Some(signal) = Signal::from_named_raw(number) {
        let _ = kill_process_group(leader, signal);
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
