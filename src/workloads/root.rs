//! Reading files that others control, without leaving a directory, blocking or filling memory.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::fs::{Dir, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use serde::de::DeserializeOwned;

use crate::model::error::{Error, Result};
use crate::model::explanation::Remedy;

/// Podman lists all containers in one file, at about 1 kB each.
pub(super) const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_DIRECTORY_ENTRIES: usize = 100_000;

/// A directory that stands for `/`: no path or symbolic link leads out of it.
#[derive(Debug)]
pub(super) struct Root {
    directory: OwnedFd,
    /// Nothing leads out of the real `/`, so there every link may be followed.
    confine: bool,
}

impl Root {
    pub fn new(path: &Path) -> Result<Self> {
        let open = || {
            let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
            let root = Self {
                directory: rustix::fs::open(path, flags, Mode::empty())?,
                confine: path != Path::new("/"),
            };
            root.open(".", flags)?;
            io::Result::Ok(root)
        };
        open().map_err(|cause| {
            Error::os(format_args!("open the host's root {path:?}"), cause)
                .remedy(Remedy::NameHostRoot)
        })
    }

    /// A directory below this one, as a root of its own.
    pub fn enter(&self, path: &str) -> io::Result<Self> {
        Ok(Self {
            directory: self.open(path, OFlags::PATH | OFlags::DIRECTORY)?,
            confine: true,
        })
    }

    /// The names in a directory. Its entries are neither opened nor followed.
    pub fn list(&self, path: &str) -> io::Result<impl Iterator<Item = String> + use<>> {
        let entries = Dir::new(self.open(path, OFlags::RDONLY | OFlags::DIRECTORY)?)?;
        Ok(entries
            .map_while(Result::ok)
            .take(MAX_DIRECTORY_ENTRIES)
            .map(|entry| entry.file_name().to_string_lossy().into_owned())
            .filter(|name| name != "." && name != ".."))
    }

    /// The paths that the links in a directory hold. None is followed.
    pub fn links(&self, path: &str) -> io::Result<impl Iterator<Item = String> + use<>> {
        let directory = self.open(path, OFlags::PATH | OFlags::DIRECTORY)?;
        Ok(self.list(path)?.filter_map(move |name| {
            let target = rustix::fs::readlinkat(&directory, name, Vec::new()).ok()?;
            target.into_string().ok()
        }))
    }

    /// The contents of a regular file.
    pub fn read(&self, path: &str) -> io::Result<Vec<u8>> {
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY;
        let file = File::from(self.open(path, flags)?);
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::other("not a regular file"));
        }
        if metadata.len() > MAX_FILE_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let mut bytes = Vec::with_capacity(metadata.len() as usize);
        file.take(metadata.len()).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    /// Keeps only the fields that `T` has: these files also hold containers' secrets.
    pub fn json<T: DeserializeOwned>(&self, path: &str) -> Option<T> {
        serde_json::from_slice(&self.read(path).ok()?).ok()
    }

    fn open(&self, path: &str, flags: OFlags) -> io::Result<OwnedFd> {
        let (flags, mode) = (flags | OFlags::CLOEXEC, Mode::empty());
        Ok(if self.confine {
            let resolve = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
            match rustix::fs::openat2(&self.directory, path, flags, mode, resolve) {
                // systemd's sandbox answers so, because it cannot inspect the call's arguments.
                Err(Errno::NOSYS) => self.open_without_links(path, flags)?,
                opened => opened?,
            }
        } else {
            rustix::fs::openat(&self.directory, path, flags, mode)?
        })
    }

    /// Stays inside the root by following no link, and no `..`.
    fn open_without_links(&self, path: &str, flags: OFlags) -> io::Result<OwnedFd> {
        let step = |from: OwnedFd, name: &str, flags: OFlags| match name {
            ".." => Err(Errno::XDEV),
            _ => rustix::fs::openat(from, name, flags | OFlags::NOFOLLOW, Mode::empty()),
        };
        let mut names = path.split('/').filter(|name| !name.is_empty());
        let last = names.next_back().unwrap_or(".");
        let on_the_way = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let start = self.directory.try_clone()?;
        let parent = names.try_fold(start, |at, name| step(at, name, on_the_way))?;
        Ok(step(parent, last, flags)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_openat2_no_path_leads_out() {
        let outer = tempfile::tempdir().unwrap();
        let inner = outer.path().join("root");
        std::fs::create_dir_all(inner.join("a")).unwrap();
        for file in ["secret", "root/a/file"] {
            std::fs::write(outer.path().join(file), "").unwrap();
        }
        std::os::unix::fs::symlink(outer.path(), inner.join("link")).unwrap();
        let root = Root::new(&inner).unwrap();
        let opens = |path| root.open_without_links(path, OFlags::RDONLY).is_ok();
        assert!(["a/file", "/a//file", "a/", "."].into_iter().all(opens));
        assert!(
            !["../secret", "link/secret", "link", "a/../.."]
                .into_iter()
                .any(opens)
        );
    }
}
