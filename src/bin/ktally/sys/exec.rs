//! Starting a program from a child that shares our memory, which spares it the cost of `fork`.
//!
//! Such a child shares our `errno` too, so it must not call what sets that, such as `execvp`.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::io;
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::ptr;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use rustix::process::Pid;
use syscalls::{Errno, Sysno};

const DEFAULT_PATH: &[u8] = b"/bin:/usr/bin";
const SHELL: &CStr = c"/bin/sh";
/// Ample for the few calls of a child, in a debug build too.
const STACK_BYTES: usize = 32 << 10;

unsafe extern "C" {
    static environ: *const *const c_char;
}

/// A command, with all that `exec` needs made beforehand.
#[derive(Debug)]
pub(crate) struct Executable {
    /// The files to try, in order.
    paths: Vec<CString>,
    argv: Vec<AtomicPtr<c_char>>,
    /// For a script without `#!`: the shell, a place for the path, and the arguments.
    script_argv: Vec<AtomicPtr<c_char>>,
    /// What the pointers point to.
    _words: Vec<CString>,
}

impl Executable {
    /// `words` must not be empty.
    pub fn new(words: Vec<CString>) -> Self {
        let pointers = |first: &[&CStr]| {
            let words = first.iter().copied().chain(words[1..].iter().map(|w| &**w));
            let pointers = words.map(CStr::as_ptr).chain([ptr::null()]);
            pointers
                .map(|word| AtomicPtr::new(word.cast_mut()))
                .collect()
        };
        let search = std::env::var_os("PATH");
        let search = search.as_deref().map_or(DEFAULT_PATH, OsStrExt::as_bytes);
        Self {
            paths: paths(&words[0], search),
            argv: pointers(&[&words[0]]),
            script_argv: pointers(&[SHELL, c""]),
            _words: words,
        }
    }

    /// Does what `execvp` does, and returns the error number if that fails.
    pub fn execute(&self) -> c_int {
        let mut reason = Errno::ENOENT;
        for path in &self.paths {
            let mut error = execve(path, &self.argv);
            if error == Errno::ENOEXEC {
                self.script_argv[1].store(path.as_ptr().cast_mut(), Relaxed);
                error = execve(SHELL, &self.script_argv);
            }
            match error {
                Errno::EACCES => reason = error,
                Errno::ENOENT
                | Errno::ENOTDIR
                | Errno::ESTALE
                | Errno::ENODEV
                | Errno::ETIMEDOUT => {
                    if reason != Errno::EACCES {
                        reason = error;
                    }
                }
                _ => return error.into_raw(),
            }
        }
        reason.into_raw()
    }
}

fn paths(name: &CStr, search: &[u8]) -> Vec<CString> {
    if name.is_empty() || name.to_bytes().contains(&b'/') {
        return vec![name.to_owned()];
    }
    let path_in = |directory: &[u8]| {
        // An empty entry is the working directory.
        let slash = &b"/"[..directory.len().min(1)];
        CString::new([directory, slash, name.to_bytes()].concat()).ok()
    };
    let directories = search.split(|&b| b == b':');
    let possible = directories.filter(|directory| directory.len() < libc::PATH_MAX as usize);
    possible.filter_map(path_in).collect()
}

fn execve(path: &CStr, argv: &[AtomicPtr<c_char>]) -> Errno {
    // SAFETY: we never change the environment.
    let environment = unsafe { environ };
    // SAFETY: `argv` and the environment are null-terminated arrays of live C strings.
    let result =
        unsafe { syscalls::syscall!(Sysno::execve, path.as_ptr(), argv.as_ptr(), environment) };
    result.err().unwrap_or(Errno::EINVAL)
}

/// The stack of one child at a time.
#[derive(Debug)]
pub(super) struct Stack(Box<[MaybeUninit<u128>]>);

impl Stack {
    pub fn new() -> Self {
        Self(Box::new_uninit_slice(STACK_BYTES / size_of::<u128>()))
    }

    /// Starts a process that runs `work`, and exits with its result. `flags` are those of `clone`.
    ///
    /// # Safety
    ///
    /// `self` and `work` must stay in place until the child has executed a program or ended.
    /// `work` must not allocate, lock, panic, or use anything thread-local, `errno` included.
    pub unsafe fn start<F: Fn() -> c_int>(&mut self, flags: c_int, work: &F) -> io::Result<Pid> {
        extern "C" fn enter<F: Fn() -> c_int>(work: *mut c_void) -> c_int {
            // SAFETY: `start` passed this type, and its caller keeps it alive.
            (unsafe { &*work.cast::<F>() })()
        }
        let top = self.0.as_mut_ptr_range().end.cast();
        let flags = flags | libc::SIGCHLD;
        // SAFETY: the stack is aligned, and the caller answers for the rest. We install no signal
        // handlers that could run in the child.
        let pid = unsafe {
            libc::clone(
                enter::<F>,
                top,
                flags,
                ptr::from_ref(work).cast_mut().cast(),
            )
        };
        Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_bare_name_is_searched_for() {
        let found = [c"/a/x", c"x", c"b//x"].map(CString::from);
        assert_eq!(paths(c"x", b"/a::b/"), found);
        assert_eq!(paths(c"x", b""), [c"x".to_owned()]);
        assert_eq!(
            paths(c"x", &[&[b'a'; 5000][..], b":/a"].concat()),
            [c"/a/x".to_owned()]
        );
        assert_eq!(paths(c"./x", b"/a"), [c"./x".to_owned()]);
        assert_eq!(paths(c"", b"/a"), [c"".to_owned()]);
    }
}
