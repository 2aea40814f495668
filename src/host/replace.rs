//! Writing a file so that readers see all of the old one or all of the new one.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// Writes `bytes` to a new file `draft` with the permissions `mode`, and renames that to `path`.
/// Nothing is synced to the disk.
pub fn replace_file(path: &Path, draft: &Path, mode: u32, bytes: &[u8]) -> io::Result<()> {
    // A process that was killed may have left one.
    let _ = fs::remove_file(draft);
    let mut options = File::options();
    let mut file = (options.write(true).create_new(true).mode(mode)).open(draft)?;
    let outcome = file.write_all(bytes).and_then(|()| fs::rename(draft, path));
    outcome.inspect_err(|_| drop(fs::remove_file(draft)))
}
