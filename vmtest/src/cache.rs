//! Downloads and builds, kept in the user's cache directory and safe to share between processes.

use std::env;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// The path of `name` in the cache.
pub fn path(name: &str) -> Result<PathBuf> {
    let base = env::var_os("XDG_CACHE_HOME")
        .filter(|directory| !directory.is_empty())
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cache")))
        .context("there is no cache directory; set HOME or XDG_CACHE_HOME")?;
    let root = base.join("ktally/vmtest");
    fs::create_dir_all(&root).with_context(|| format!("cannot create {}", root.display()))?;
    Ok(root.join(name))
}

/// A name that starts with `stem` and changes with `contents`.
pub fn name(stem: &str, contents: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    contents.hash(&mut hasher);
    format!("{stem}-{:08x}", hasher.finish() as u32)
}

/// Waits until no one else works on `name`. The lock lasts as long as the file.
pub fn lock(name: &str) -> Result<File> {
    let file = File::create(path(&format!(".{name}.lock"))?)?;
    file.lock()?;
    Ok(file)
}

/// The directory `name`, made by `fill` the first time. It appears whole or not at all.
pub fn directory(name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let directory = path(name)?;
    let _lock = lock(name)?;
    if !directory.exists() {
        eprintln!("vmtest: preparing {name}");
        let partial = tempfile::tempdir_in(path("")?)?;
        fill(partial.path()).with_context(|| format!("cannot prepare {name}"))?;
        fs::rename(partial.path(), &directory)?;
    }
    Ok(directory)
}
