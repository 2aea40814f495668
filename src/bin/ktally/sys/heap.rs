//! Giving freed memory back, which the GNU allocator does not do by itself after a burst.

/// Makes all threads use the one heap that can be trimmed whole. Call it before starting any.
pub(crate) fn use_one_heap() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it takes plain numbers.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}

pub(crate) fn trim() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it releases only free pages.
    unsafe {
        libc::malloc_trim(0);
    }
}
