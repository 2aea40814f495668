//! The two reasons for which a test starts again. Every other failure stands at once.
//!
//! Some sandboxes' kernels hide a few task switches from BPF. ktally then says that its counts are
//! not whole, and such a run proves nothing either way. A guest has no such excuse.
//!
//! A time or an estimate can miss its margin by chance, as when the host stalls a guest between the
//! readings of ktally and of the oracle. A wrong value misses it in every attempt.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use super::machine;

const ADMISSION: &str = "switches away from init were hidden";
/// On a busy sandbox, most attempts of a test with thousands of moves are disturbed.
const ATTEMPTS: u32 = 40;
const MISSES: u32 = 3;

struct Disturbed;
struct Missed(String);

/// Abandons the current attempt if ktally's messages hold the admission.
pub fn abandon_if_disturbed(stderr: &str) {
    if stderr.contains(ADMISSION) && !machine::is_guest() {
        resume_unwind(Box::new(Disturbed));
    }
}

/// The same for the losses that the library reports.
pub fn abandon_if_hidden(losses: &ktally::Losses) {
    if losses.hidden_switches > 0 {
        abandon_if_disturbed(ADMISSION);
    }
}

/// Like `assert!`, for a time or an estimate with a margin. Never use it for an exact count.
macro_rules! assert_roughly {
    ($holds:expr, $($message:tt)+) => {
        let holds: bool = $holds;
        if !holds {
            $crate::support::retry::miss(format!($($message)+));
        }
    };
}
pub(crate) use assert_roughly;

#[track_caller]
pub fn miss(message: String) -> ! {
    let place = std::panic::Location::caller();
    resume_unwind(Box::new(Missed(format!("{place}: {message}"))))
}

pub fn undisturbed<T>(name: &str, attempt: impl Fn() -> T) -> T {
    let mut misses = 0;
    for _ in 0..ATTEMPTS {
        let cause = match catch_unwind(AssertUnwindSafe(&attempt)) {
            Ok(result) => return result,
            Err(cause) => cause,
        };
        let reason = match cause.downcast_ref() {
            Some(Missed(message)) => {
                misses += 1;
                assert!(misses < MISSES, "{message}");
                message
            }
            None if cause.is::<Disturbed>() => ADMISSION,
            None => resume_unwind(cause),
        };
        eprintln!("{name} starts again: {reason}");
    }
    panic!("{ADMISSION} in each of {ATTEMPTS} attempts");
}
