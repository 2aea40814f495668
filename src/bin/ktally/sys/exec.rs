//! A command in the form that `execvp` takes.

use std::ffi::{CString, c_char, c_int};
use std::{io, ptr};

/// A command, prepared beforehand because a child must not allocate before `exec`.
#[derive(Debug)]
pub(crate) struct Executable {
    argv: Vec<*const c_char>,
    /// What the pointers point to.
    words: Vec<CString>,
}

impl Executable {
    /// `words` must not be empty.
    pub fn new(words: Vec<CString>) -> Self {
        let pointers = words.iter().map(|word| word.as_ptr());
        Self {
            argv: pointers.chain([ptr::null()]).collect(),
            words,
        }
    }

    /// Replaces this process, and returns the error number if that fails.
    pub fn execute(&self) -> c_int {
        // SAFETY: `argv` is a null-terminated array of live C strings.
        unsafe { libc::execvp(self.words[0].as_ptr(), self.argv.as_ptr()) };
        let error = io::Error::last_os_error();
        error.raw_os_error().unwrap_or(libc::EINVAL)
    }

    /// Ample stack for a child that calls `execute`. For a script without `#!`, `execvp` copies the
    /// list of arguments onto it.
    pub fn stack_bytes(&self) -> usize {
        (64 << 10) + size_of_val(&self.argv[..])
    }
}
