//! Some sandboxes' kernels hide a few task switches from BPF. ktally then says that its counts are
//! not whole, and such a run proves nothing either way. A guest has no such excuse.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use super::machine;

const ADMISSION: &str = "switches away from init were hidden";
/// On a busy sandbox, most attempts of a test with thousands of moves are disturbed.
const ATTEMPTS: u32 = 40;

struct Disturbed;

/// Abandons the current attempt if ktally's messages hold the admission.
pub fn abandon_if_disturbed(stderr: &str) {
    if stderr.contains(ADMISSION) && !machine::is_guest() {
        resume_unwind(Box::new(Disturbed));
    }
}

/// Repeats an abandoned attempt, and nothing else: every other failure stands.
pub fn undisturbed<T>(name: &str, attempt: impl Fn() -> T) -> T {
    for _ in 0..ATTEMPTS {
        match catch_unwind(AssertUnwindSafe(&attempt)) {
            Ok(result) => return result,
            Err(cause) if cause.is::<Disturbed>() => eprintln!("{name}: {ADMISSION}; once more"),
            Err(cause) => resume_unwind(cause),
        }
    }
    panic!("{ADMISSION} in each of {ATTEMPTS} attempts");
}
