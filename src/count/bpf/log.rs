//! libbpf's log, which is one for the whole process.

use std::sync::{Mutex, PoisonError};

use libbpf_rs::{PrintCallback, PrintLevel};

/// How many silences are in force, and the application's logger meanwhile.
static STATE: Mutex<(usize, Option<(PrintLevel, PrintCallback)>)> = Mutex::new((0, None));

/// Keeps the log silent. The logger comes back when the last of these is dropped, on any thread.
pub(crate) struct Silence(());

impl Silence {
    pub fn begin() -> Self {
        let (silences, logger) = &mut *STATE.lock().unwrap_or_else(PoisonError::into_inner);
        *silences += 1;
        *logger = libbpf_rs::set_print(None).or(*logger);
        Self(())
    }
}

impl Drop for Silence {
    fn drop(&mut self) {
        let (silences, logger) = &mut *STATE.lock().unwrap_or_else(PoisonError::into_inner);
        *silences -= 1;
        if *silences == 0 {
            // The application may have set another meanwhile.
            libbpf_rs::set_print(libbpf_rs::get_print().or(logger.take()));
        }
    }
}
