//! Finding programs in `PATH`.

use std::env;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// The executable files called `name` in the absolute directories of `PATH`, in order, without this
/// program and without repeats. Nothing is run, so a caller can first check who owns them.
pub fn programs_in_path(name: &str) -> Vec<PathBuf> {
    let identity = |path: &Path| {
        let file = path.metadata().ok()?;
        (file.is_file() && file.mode() & 0o111 != 0).then(|| (file.dev(), file.ino()))
    };
    let mut seen = Vec::from_iter(identity(Path::new("/proc/self/exe")));
    let mut found = Vec::new();
    for directory in env::split_paths(&env::var_os("PATH").unwrap_or_default()) {
        let path = directory.join(name);
        if let Some(file) =
            identity(&path).filter(|file| path.is_absolute() && !seen.contains(file))
        {
            seen.push(file);
            found.push(path);
        }
    }
    found
}
