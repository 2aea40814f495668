//! A loop whose length is the same whatever the compiler does.

use std::num::NonZeroU64;

pub(crate) const INSTRUCTIONS_IN_A_TURN: u64 = 2;
pub(crate) const BRANCHES_IN_A_TURN: u64 = 1;

pub(crate) fn run(turns: NonZeroU64) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it changes only the flags and the register that it is given.
    unsafe {
        std::arch::asm!("2: sub {0}, 1", "jnz 2b", inout(reg) turns.get() => _, options(nomem, nostack));
    }
    #[cfg(target_arch = "aarch64")]
    // SAFETY: as above.
    unsafe {
        std::arch::asm!("2: subs {0}, {0}, 1", "b.ne 2b", inout(reg) turns.get() => _, options(nomem, nostack));
    }
}
