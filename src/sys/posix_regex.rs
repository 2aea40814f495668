//! POSIX basic regular expressions from the C library: the dialect of perf's cgroup patterns.

use std::ffi::{CStr, CString};
use std::mem::MaybeUninit;
use std::ptr;

pub(crate) struct BasicRegex(Box<MaybeUninit<libc::regex_t>>);

// SAFETY: a compiled expression owns its heap memory and is tied to no thread.
unsafe impl Send for BasicRegex {}

impl BasicRegex {
    /// The error is the C library's description of what is wrong.
    pub fn new(pattern: &[u8]) -> Result<Self, String> {
        let pattern = CString::new(pattern).map_err(|_| "it holds a NUL byte")?;
        let mut regex = Box::<libc::regex_t>::new_uninit();
        // SAFETY: `regcomp` initialises `regex` and reads a terminated string.
        let code = unsafe { libc::regcomp(regex.as_mut_ptr(), pattern.as_ptr(), libc::REG_NOSUB) };
        if code == 0 {
            return Ok(Self(regex));
        }
        let mut text = [0_u8; 128];
        // SAFETY: `code` came from `regcomp` on `regex`, and the length is the buffer's.
        unsafe { libc::regerror(code, regex.as_ptr(), text.as_mut_ptr().cast(), text.len()) };
        let text = CStr::from_bytes_until_nul(&text).unwrap_or_default();
        Err(text.to_string_lossy().into_owned())
    }

    pub fn is_match(&self, text: &CStr) -> bool {
        // SAFETY: the expression is compiled, and `REG_NOSUB` needs no room for matches.
        unsafe { libc::regexec(self.0.as_ptr(), text.as_ptr(), 0, ptr::null_mut(), 0) == 0 }
    }
}

impl Drop for BasicRegex {
    fn drop(&mut self) {
        // SAFETY: the expression is compiled and is not used again.
        unsafe { libc::regfree(self.0.as_mut_ptr()) }
    }
}
