//! Finding and reading the kernel's files of a cgroup.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::model::name::Name;

/// The directory of `cgroup` in the hierarchy at `mount`.
pub fn path_of(mount: &Path, cgroup: &Name) -> PathBuf {
    let below = Path::new(OsStr::from_bytes(cgroup.as_bytes()));
    mount.join(below.strip_prefix("/").unwrap_or(below))
}

/// The number between the first `key` and the end of its line.
pub fn number_after(text: &str, key: &str) -> Option<u64> {
    text.split_once(key)?.1.lines().next()?.parse().ok()
}
