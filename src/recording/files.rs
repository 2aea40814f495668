//! The files in a recording's directory. They come in numbered pairs: frames, and their totals.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use crate::model::error::{Error, Result};
use crate::model::name::Name;

pub(super) const FRAMES: &str = "frames";
pub(super) const TOTALS: &str = "totals";
/// What a reader takes of one file.
const MAX_BYTES: u64 = 256 << 20;

pub(super) fn path(directory: &Path, number: u64, extension: &str) -> PathBuf {
    directory.join(format!("ktally-{number:010}.{extension}"))
}

pub(super) fn shown(path: &Path) -> Name {
    path.as_os_str().as_bytes().into()
}

/// The numbers of the pairs, oldest first. Other files are none of ours, and are left alone.
pub(super) fn numbers(directory: &Path) -> Result<Vec<u64>> {
    let fail = |cause| Error::os(format_args!("list '{}'", shown(directory)), cause);
    let mut numbers = Vec::new();
    for entry in fs::read_dir(directory).map_err(fail)? {
        let found = entry.map_err(fail)?.path();
        let stem = found.file_stem().and_then(|stem| stem.to_str());
        let number = stem.and_then(|stem| stem.strip_prefix("ktally-")?.parse::<u32>().ok());
        let is_ours = |&n: &u64| {
            [FRAMES, TOTALS]
                .iter()
                .any(|e| found == path(directory, n, e))
        };
        numbers.extend(number.map(u64::from).filter(is_ours));
    }
    numbers.sort_unstable();
    numbers.dedup();
    Ok(numbers)
}

/// Refuses what could block or never end, such as a pipe or a link to a device.
pub(super) fn open(path: &Path) -> io::Result<impl Read + use<>> {
    let flags = libc::O_NONBLOCK | libc::O_NOFOLLOW | libc::O_NOCTTY;
    let file = File::options().read(true).custom_flags(flags).open(path)?;
    match file.metadata()? {
        facts if !facts.is_file() => Err(io::Error::other("it is not a regular file")),
        facts if facts.len() > MAX_BYTES => Err(io::Error::other("it is larger than 256 MiB")),
        _ => Ok(file.take(MAX_BYTES)),
    }
}

pub(super) fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(path)?.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Options for a file that only its owner can read.
pub(super) fn private() -> fs::OpenOptions {
    let mut options = File::options();
    let flags = libc::O_NOFOLLOW | libc::O_NONBLOCK;
    options.write(true).mode(0o600).custom_flags(flags);
    options
}
