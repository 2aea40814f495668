//! The start and end of the process, in place of Rust's, which spends a tenth of a short run on
//! preparing a message for stack overflows.

use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, fcntl_getfd};

/// Rust's status after a panic.
pub(crate) const PANICKED: u8 = 101;

pub(crate) fn run(main: fn() -> u8) -> ! {
    use rustix::stdio::{stderr, stdin, stdout};
    // A counter or an output file must not take the number of a closed standard stream.
    for stream in [stdin(), stdout(), stderr()] {
        if fcntl_getfd(stream) == Err(Errno::BADF) {
            match rustix::fs::open("/dev/null", OFlags::RDWR, Mode::empty()) {
                Ok(null) => std::mem::forget(null),
                Err(_) => std::process::abort(),
            }
        }
    }
    // SAFETY: ignoring a signal runs none of our code.
    unsafe { libc::signal(libc::SIGPIPE, libc::SIG_IGN) };
    std::process::exit(std::panic::catch_unwind(main).unwrap_or(PANICKED).into())
}
