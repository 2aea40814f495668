//! A timer that interrupts this thread's system calls.

use std::ffi::c_int;
use std::ptr;
use std::time::Duration;

use super::signal;

/// It is ignored by default, so a handler that does nothing changes nothing else.
const SIGNAL: c_int = libc::SIGURG;

/// While it lives, a call that blocks this thread returns after at most one period.
pub(crate) struct Interrupter(libc::timer_t);

extern "C" fn do_nothing(_: c_int) {}

impl Interrupter {
    /// `None` if the process may have no timer.
    pub fn start(period: Duration) -> Option<Self> {
        // SAFETY: all zeros is a valid `sigaction`, and one without `SA_RESTART`.
        let mut action: libc::sigaction = unsafe { std::mem::zeroed() };
        action.sa_sigaction = do_nothing as extern "C" fn(c_int) as usize;
        // SAFETY: the handler touches nothing.
        unsafe { libc::sigaction(SIGNAL, &action, ptr::null_mut()) };
        signal::unblock(SIGNAL);

        // SAFETY: all zeros is a valid `sigevent`.
        let mut event: libc::sigevent = unsafe { std::mem::zeroed() };
        event.sigev_notify = libc::SIGEV_THREAD_ID;
        event.sigev_signo = SIGNAL;
        event.sigev_notify_thread_id = rustix::thread::gettid().as_raw_pid();
        let mut timer = ptr::null_mut();
        // SAFETY: both pointers are valid for the call.
        if unsafe { libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer) } != 0 {
            return None;
        }
        let period = libc::timespec {
            tv_sec: period.as_secs() as _,
            tv_nsec: period.subsec_nanos().into(),
        };
        let times = libc::itimerspec {
            it_interval: period,
            it_value: period,
        };
        // SAFETY: the timer exists, and its old setting is not asked for.
        unsafe { libc::timer_settime(timer, 0, &times, ptr::null_mut()) };
        Some(Self(timer))
    }
}

impl Drop for Interrupter {
    fn drop(&mut self) {
        // SAFETY: the timer exists, and is deleted only here.
        unsafe { libc::timer_delete(self.0) };
    }
}
