//! The small files of sysfs and procfs.

use std::path::{Path, PathBuf};

use crate::model::error::{Error, Result};

/// Where PMUs and the CPU topology are described. `KTALLY_SYSFS` points it at a copy.
pub fn sysfs() -> PathBuf {
    std::env::var_os("KTALLY_SYSFS").map_or_else(|| "/sys".into(), PathBuf::from)
}

/// Reads a one-value file of sysfs or procfs.
pub(crate) fn read_value(path: impl AsRef<Path>) -> Result<String> {
    let path = path.as_ref();
    let text = std::fs::read_to_string(path)
        .map_err(|cause| Error::os(format_args!("read {}", path.display()), cause))?;
    Ok(text.trim().to_owned())
}

/// The sorted names in a directory; none if it cannot be read.
pub(crate) fn file_names(directory: impl AsRef<Path>) -> Vec<String> {
    let entries = std::fs::read_dir(directory).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect();
    names.sort_unstable();
    names
}
