//! Signals as data to read, and their dispositions.

use std::ffi::{CStr, c_int};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

/// A signal that has arrived.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Received {
    pub number: c_int,
    /// Sent by the kernel, as a terminal's Ctrl-C is, and not by a process.
    pub from_kernel: bool,
}

/// A descriptor that is readable while one of its signals is pending.
#[derive(Debug)]
pub(crate) struct SignalFd(OwnedFd);

impl SignalFd {
    /// Blocks the signals for good, in this thread and in those that it starts from now on.
    pub fn new(signals: &[c_int]) -> io::Result<Self> {
        let set = set_of(signals);
        set_mask(libc::SIG_BLOCK, &set);
        // SAFETY: `set` is initialised and outlives the call.
        let fd = unsafe { libc::signalfd(-1, &set, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK) };
        if fd < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is new, so nothing else owns it.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(fd) }))
    }

    /// Takes one pending signal, without waiting.
    pub fn take(&self) -> Option<Received> {
        // SAFETY: the struct holds only integers.
        let mut info: libc::signalfd_siginfo = unsafe { std::mem::zeroed() };
        let size = size_of_val(&info);
        // SAFETY: `info` is `size` writable bytes.
        let read = unsafe { libc::read(self.0.as_raw_fd(), (&raw mut info).cast(), size) };
        (read == size as isize).then_some(Received {
            number: info.ssi_signo as c_int,
            from_kernel: info.ssi_code == libc::SI_KERNEL,
        })
    }
}

impl AsFd for SignalFd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn set_of(signals: &[c_int]) -> libc::sigset_t {
    let mut set = MaybeUninit::zeroed();
    // SAFETY: the pointer is valid for writing a set.
    unsafe { libc::sigemptyset(set.as_mut_ptr()) };
    // SAFETY: it was zeroed and then emptied.
    let mut set = unsafe { set.assume_init() };
    for &signal in signals {
        // SAFETY: `set` is initialised; a bad number is refused.
        unsafe { libc::sigaddset(&mut set, signal) };
    }
    set
}

fn set_mask(how: c_int, set: &libc::sigset_t) {
    // SAFETY: `set` is initialised, and the old mask is not asked for.
    unsafe { libc::pthread_sigmask(how, set, std::ptr::null_mut()) };
}

pub(super) fn unblock(signal: c_int) {
    set_mask(libc::SIG_UNBLOCK, &set_of(&[signal]));
}

/// True if the signal is blocked, has arrived, and has not been taken yet.
pub(crate) fn is_pending(signal: c_int) -> bool {
    let mut pending = set_of(&[]);
    // SAFETY: the pointer is valid for writing a set.
    unsafe { libc::sigpending(&mut pending) };
    // SAFETY: the set is initialised.
    unsafe { libc::sigismember(&pending, signal) == 1 }
}

/// Async-signal-safe.
pub(crate) fn unblock_all() {
    set_mask(libc::SIG_SETMASK, &set_of(&[]));
}

/// Async-signal-safe.
pub(crate) fn restore_default(signal: c_int) {
    // SAFETY: the default disposition runs none of our code.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
}

/// Gives a command the dispositions that it expects. An ignored SIGHUP is `nohup` at work, and
/// stays. Async-signal-safe.
pub(crate) fn undo_inherited() {
    for number in [libc::SIGINT, libc::SIGQUIT, libc::SIGTERM, libc::SIGPIPE] {
        restore_default(number);
    }
}

pub(crate) fn is_ignored(signal: c_int) -> bool {
    // SAFETY: all zeros is a valid `sigaction`.
    let mut action: libc::sigaction = unsafe { std::mem::zeroed() };
    // SAFETY: without a new action the call only writes to `action`.
    unsafe { libc::sigaction(signal, std::ptr::null(), &mut action) };
    action.sa_sigaction == libc::SIG_IGN
}

/// Ends this process by `signal`, if that is what the signal does by default.
pub(crate) fn die_by(signal: c_int) {
    restore_default(signal);
    unblock(signal);
    // SAFETY: no handler is installed.
    unsafe { libc::raise(signal) };
}

/// The C library's text for a signal, such as "Segmentation fault".
pub(crate) fn describe(signal: c_int) -> String {
    // SAFETY: any number is accepted.
    let text = unsafe { libc::strsignal(signal) };
    if text.is_null() {
        return format!("signal {signal}");
    }
    // SAFETY: it is a C string that lasts until this thread's next call.
    let text = unsafe { CStr::from_ptr(text) };
    text.to_string_lossy().into_owned()
}
