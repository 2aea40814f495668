//! The cgroup hierarchy in which tasks are counted, and a walk over it.

use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, RawDir, StatxFlags};

use crate::model::error::{Error, ErrorKind, Result};
use crate::model::explanation::Remedy;
use crate::model::loss::Losses;

/// The longest path that can be opened, and so the longest that can be selected.
pub(crate) const MAX_PATH: usize = libc::PATH_MAX as usize - 1;

/// The v1 hierarchy that has the `perf_event` controller, or else the v2 hierarchy.
#[derive(Debug)]
pub struct Hierarchy {
    mount: PathBuf,
    root: OwnedFd,
    is_v1: bool,
}

/// A cgroup met in a walk. Its id is its directory's inode number.
#[derive(Debug)]
pub struct Found<'a> {
    /// The kernel's id of the cgroup.
    pub id: u64,
    /// `None` for the root.
    pub parent: Option<u64>,
    /// Relative to the root, whose own path is empty.
    pub path: &'a [u8],
}

/// The cgroups below which, or to which, a walk could not get.
#[derive(Clone, Copy, Debug, Default)]
pub struct Unreached {
    /// Those whose owner does not let us list them.
    pub unreadable: u64,
    /// Those whose path is longer than [`MAX_PATH`].
    pub overlong: u64,
}

impl Unreached {
    /// Another walk may have met the same ones.
    pub(crate) fn report(self, losses: &mut Losses) {
        losses.unreadable_cgroups = losses.unreadable_cgroups.max(self.unreadable);
        losses.overlong_cgroups = losses.overlong_cgroups.max(self.overlong);
    }
}

impl Hierarchy {
    /// Opens the hierarchy at `mount`, or at the place that the mount table gives.
    pub fn open(mount: Option<&Path>) -> Result<Self> {
        let mount = match mount {
            Some(mount) => mount.to_owned(),
            None => find_mount()?,
        };
        let shown = mount.display();
        let refuse = |cause| Error::os(format_args!("open the cgroup tree at {shown}"), cause);
        let root = rustix::fs::open(&mount, DIRECTORY, Mode::empty()).map_err(refuse)?;
        let is_v1 = match rustix::fs::fstatfs(&root).map_err(refuse)?.f_type {
            libc::CGROUP2_SUPER_MAGIC => false,
            libc::CGROUP_SUPER_MAGIC if is_in_perf_event_mount(&mount)? => true,
            _ => {
                let message = format!(
                    "{shown} is not a cgroup tree; give the directory where cgroup2, or the v1 perf_event controller, is mounted"
                );
                return Err(Error::new(ErrorKind::InvalidInput, message));
            }
        };
        Ok(Self { mount, root, is_v1 })
    }

    /// The directory of its root.
    pub fn mount(&self) -> &Path {
        &self.mount
    }

    /// True for version 1 of cgroups.
    pub fn is_v1(&self) -> bool {
        self.is_v1
    }

    /// False if this is only a subtree, as inside a cgroup namespace.
    pub fn is_whole(&self) -> bool {
        rustix::fs::fstat(&self.root).is_ok_and(|root| root.st_ino == 1)
    }

    pub(crate) fn open_cgroup(&self, path: &[u8]) -> rustix::io::Result<OwnedFd> {
        let path = if path.is_empty() { b"." } else { path };
        rustix::fs::openat(&self.root, path, DIRECTORY, Mode::empty())
    }

    /// Visits cgroups, parents first. `visit` says whether to look below the one it is given.
    pub fn walk(&self, mut visit: impl FnMut(&Found<'_>) -> Result<bool>) -> Result<Unreached> {
        let mut unreached = Unreached::default();
        let refuse = |path: &[u8], cause| {
            let path = self.mount.join(OsStr::from_bytes(path));
            Error::os(format_args!("list the cgroups in {path:?}"), cause)
        };
        let root = rustix::fs::fstat(&self.root).map_err(|cause| refuse(b"", cause))?;
        let mut buffer = vec![MaybeUninit::uninit(); 32 * 1024];
        let mut pending = vec![(root.st_ino, None, Vec::new())];
        while let Some((id, parent, path)) = pending.pop() {
            if !visit(&Found {
                id,
                parent,
                path: &path,
            })? {
                continue;
            }
            match self.children(&path, &mut buffer, &mut unreached) {
                Ok(children) => {
                    let children = children.into_iter().rev();
                    pending.extend(children.map(|(child, path)| (child, Some(id), path)));
                }
                // It was removed meanwhile.
                Err(rustix::io::Errno::NOENT | rustix::io::Errno::NODEV) => {}
                Err(rustix::io::Errno::ACCESS) if parent.is_some() => unreached.unreadable += 1,
                Err(cause) => return Err(refuse(&path, cause)),
            }
        }
        Ok(unreached)
    }

    /// True only if it is certain that this cgroup no longer exists.
    pub(crate) fn has_lost(&self, path: &[u8], id: u64) -> bool {
        match rustix::fs::statat(&self.root, path, AtFlags::EMPTY_PATH) {
            Ok(status) => status.st_ino != id,
            Err(cause) => cause != rustix::io::Errno::ACCESS,
        }
    }

    fn children(
        &self,
        path: &[u8],
        buffer: &mut [MaybeUninit<u8>],
        unreached: &mut Unreached,
    ) -> rustix::io::Result<Vec<(u64, Vec<u8>)>> {
        let mut children = Vec::new();
        // Most cgroups are leaves, and the link count shows that far more cheaply than a listing.
        if rustix::fs::statat(&self.root, path, AtFlags::EMPTY_PATH)?.st_nlink <= 2 {
            return Ok(children);
        }
        let mut entries = RawDir::new(self.open_cgroup(path)?, buffer);
        while let Some(entry) = entries.next() {
            let entry = entry?;
            let name = entry.file_name().to_bytes();
            if entry.file_type() == FileType::Directory && name != b"." && name != b".." {
                match child_path(path, name) {
                    Some(path) => children.push((entry.ino(), path)),
                    None => unreached.overlong += 1,
                }
            }
        }
        children.sort_unstable_by(|a, b| a.1.cmp(&b.1));
        Ok(children)
    }
}

const DIRECTORY: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC);

/// `None` if the path would be longer than [`MAX_PATH`].
pub(crate) fn child_path(parent: &[u8], name: &[u8]) -> Option<Vec<u8>> {
    let slash: &[u8] = if parent.is_empty() { b"" } else { b"/" };
    (parent.len() + slash.len() + name.len() <= MAX_PATH).then(|| [parent, slash, name].concat())
}

fn has_perf_event(list: &[u8]) -> bool {
    list.split(|&b| b == b',').any(|item| item == b"perf_event")
}

fn find_mount() -> Result<PathBuf> {
    let mut candidates = mounts(true)?;
    if candidates.is_empty() {
        candidates = mounts(false)?;
    }
    // Prefer the usual mount point, which has the whole tree. Container runtimes bind-mount parts of it
    // elsewhere.
    let usual = candidates
        .iter()
        .position(|path| path.starts_with("/sys/fs/cgroup"));
    candidates
        .into_iter()
        .nth(usual.unwrap_or(0))
        .ok_or_else(|| {
            Error::new(ErrorKind::NotFound, "no cgroup tree is mounted")
                .advise("run `mount -t cgroup2 none /sys/fs/cgroup`")
                .remedy(Remedy::NameCgroupRoot)
        })
}

fn is_in_perf_event_mount(path: &Path) -> Result<bool> {
    let device = |path: &Path| rustix::fs::stat(path).ok().map(|status| status.st_dev);
    Ok(mounts(true)?
        .iter()
        .any(|mount| device(mount) == device(path)))
}

/// The visible mount points of the v1 `perf_event` hierarchy, or of the v2 hierarchy.
fn mounts(v1: bool) -> Result<Vec<PathBuf>> {
    let table =
        std::fs::read("/proc/self/mountinfo").map_err(|e| Error::os("read the mount table", e))?;
    let wanted = |line: &[u8]| {
        let fields: Vec<_> = line.split(|&b| b == b' ').collect();
        let [id, _, _, _, path, .., kind, _, options] = fields[..] else {
            return None;
        };
        let is_wanted = match v1 {
            true => kind == b"cgroup" && has_perf_event(options),
            false => kind == b"cgroup2",
        };
        (is_wanted.then(|| unescape(path))).filter(|path| !is_hidden(path, id))
    };
    Ok(table.split(|&b| b == b'\n').filter_map(wanted).collect())
}

/// The table also lists mounts that later ones cover. Their path leads nowhere, or to another mount.
fn is_hidden(path: &Path, mount_id: &[u8]) -> bool {
    match rustix::fs::statx(CWD, path, AtFlags::empty(), StatxFlags::MNT_ID) {
        Ok(status) => {
            status.stx_mask & StatxFlags::MNT_ID.bits() != 0
                && status.stx_mnt_id.to_string().as_bytes() != mount_id
        }
        Err(cause) => matches!(cause, rustix::io::Errno::NOENT | rustix::io::Errno::NOTDIR),
    }
}

/// True if the `perf_event` controller belongs to a v1 hierarchy, visible or not.
pub(crate) fn perf_event_is_v1() -> bool {
    let table = std::fs::read("/proc/self/cgroup").unwrap_or_default();
    let mut lines = table.split(|&b| b == b'\n');
    lines.any(|line| (line.split(|&b| b == b':').nth(1)).is_some_and(has_perf_event))
}

/// The mount table writes white space and backslashes as `\ooo`.
fn unescape(field: &[u8]) -> PathBuf {
    let mut parts = field.split(|&b| b == b'\\');
    let mut path = parts.next().unwrap_or_default().to_vec();
    for part in parts {
        let (digits, rest) = part.split_at(part.len().min(3));
        path.push(digits.iter().fold(0, |byte, digit| byte << 3 | digit & 7));
        path.extend(rest);
    }
    OsStr::from_bytes(&path).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mount_points_are_unescaped() {
        assert_eq!(unescape(br"/a\040b\134"), Path::new("/a b\\"));
    }

    #[test]
    fn paths_stop_at_the_limit() {
        assert_eq!(child_path(b"", b"a").unwrap(), b"a");
        assert_eq!(child_path(b"a", b"b").unwrap(), b"a/b");
        assert!(child_path(&[b'a'; MAX_PATH - 2], b"b").is_some());
        assert!(child_path(&[b'a'; MAX_PATH - 1], b"b").is_none());
    }
}
