//! What the C library knows about the user's numbers and time zone.

use std::ffi::{CStr, c_char};

/// How the user's locale writes numbers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Numeric {
    pub decimal_point: String,
    pub thousands_separator: String,
    /// The sizes of the groups of digits, from the right; the last one repeats.
    pub grouping: Vec<u8>,
}

impl Default for Numeric {
    fn default() -> Self {
        Self {
            decimal_point: ".".into(),
            thousands_separator: String::new(),
            grouping: Vec::new(),
        }
    }
}

impl Numeric {
    /// Follows `LC_ALL`, `LC_NUMERIC` and `LANG`, and leaves the process in the C locale.
    pub fn from_environment() -> Self {
        let no_base = std::ptr::null_mut();
        // SAFETY: the name is a C string, and no base locale is given.
        let locale = unsafe { libc::newlocale(libc::LC_NUMERIC_MASK, c"".as_ptr(), no_base) };
        if locale.is_null() {
            return Self::default();
        }
        // SAFETY: `locale` is valid, and is freed only after the old one is back.
        let previous = unsafe { libc::uselocale(locale) };
        // SAFETY: nothing else in this program calls it.
        let conventions = unsafe { libc::localeconv() };
        // SAFETY: `localeconv` never returns null.
        let conventions = unsafe { &*conventions };
        // SAFETY: it is used only on fields of `conventions`: C strings that live with `locale`.
        let bytes = |field: *mut c_char| unsafe { CStr::from_ptr(field) }.to_bytes().to_vec();
        let text = |field| String::from_utf8(bytes(field));
        let numeric = Self {
            decimal_point: text(conventions.decimal_point).unwrap_or_else(|_| ".".into()),
            // Outside UTF-8, the separators that are not ASCII are no-break spaces.
            thousands_separator: text(conventions.thousands_sep).unwrap_or_else(|_| " ".into()),
            grouping: bytes(conventions.grouping),
        };
        // SAFETY: `previous` came from `uselocale`.
        unsafe { libc::uselocale(previous) };
        // SAFETY: `locale` is no longer in use.
        unsafe { libc::freelocale(locale) };
        numeric
    }
}

/// The local time as `ctime` writes it, without the newline.
pub(crate) fn local_time() -> String {
    // SAFETY: a null pointer asks only for the return value.
    let now = unsafe { libc::time(std::ptr::null_mut()) };
    let mut text = [0u8; 64];
    // SAFETY: the buffer is longer than the 26 bytes that the call may write.
    unsafe { libc::ctime_r(&now, text.as_mut_ptr().cast()) };
    String::from_utf8_lossy(&text)
        .trim_end_matches(['\0', '\n'])
        .to_owned()
}
