//! Whether a privileged process may rely on a file that it found by itself.
//!
//! `sudo` can leave the caller's `PATH` and `HOME` in place, and those lead to files that the caller
//! can write.

use std::env;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use rustix::process::geteuid;

/// As many symbolic links as the kernel follows in one path.
const MAX_LINKS: u32 = 40;
const WRITABLE_BY_OTHERS: u32 = 0o022;
const STICKY: u32 = 0o1000;

fn is_privileged() -> bool {
    geteuid().is_root() || super::privileges::may_load_bpf()
}

/// False if this process is privileged, and `path` is missing or could have been written, replaced
/// or redirected by anyone but root and this process's user.
pub fn is_trusted(path: &Path) -> bool {
    !is_privileged() || is_protected(path)
}

/// Keeps a program that a privileged process runs from finding other users' programs in turn, as a
/// wrapper script would.
pub fn distrust_others(command: &mut Command) -> &mut Command {
    if is_privileged() {
        let path = env::var_os("PATH").unwrap_or_default();
        let trusted = env::split_paths(&path).filter(|directory| is_trusted(directory));
        let last_resort = ["/usr/bin", "/bin"].map(Into::into);
        let path = env::join_paths(trusted.chain(last_resort)).unwrap_or_default();
        command.env("PATH", path).current_dir("/");
    }
    command
}

fn is_protected(path: &Path) -> bool {
    is_way_protected(path, path.is_dir().into(), &mut { MAX_LINKS })
}

/// `depth` is 0 for a file, 1 for the directory that holds the files in question, and so on.
fn is_way_protected(path: &Path, depth: usize, links: &mut u32) -> bool {
    let is_safe = |(step, depth): (&Path, usize)| {
        let Ok(file) = step.symlink_metadata() else {
            return false;
        };
        if file.uid() != 0 && file.uid() != geteuid().as_raw() {
            return false;
        }
        if file.is_symlink() {
            let (Ok(target), Some(left)) = (step.read_link(), links.checked_sub(1)) else {
                return false;
            };
            *links = left;
            return is_way_protected(&step.with_file_name(target), depth, links);
        }
        // Nobody can replace our directory in `/tmp`, but anybody can put a hard link there.
        let is_shared_safely = file.mode() & STICKY != 0 && depth > 1;
        file.mode() & WRITABLE_BY_OTHERS == 0 || is_shared_safely
    };
    // Without a final slash, which would hide a symbolic link.
    let whole = path.components().as_path();
    path.is_absolute() && whole.ancestors().zip(depth..).all(is_safe)
}

#[cfg(test)]
mod tests {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn every_step_on_the_way_to_a_file_counts() {
        let root = tempfile::tempdir_in("/tmp").unwrap();
        let at = |name: &str| root.path().join(name);
        let chmod = |name: &str, mode| {
            fs::set_permissions(at(name), Permissions::from_mode(mode)).unwrap();
        };
        chmod("", 0o755);
        for (directory, mode) in [("own", 0o755), ("open", 0o775), ("sticky", 0o1777)] {
            fs::create_dir(at(directory)).unwrap();
            chmod(directory, mode);
        }
        for file in ["own/file", "own/open", "open/file", "sticky/file"] {
            fs::write(at(file), "").unwrap();
            chmod(file, if file == "own/open" { 0o646 } else { 0o644 });
        }
        for (link, target) in [
            ("own/good", "../own/file"),
            ("own/out", "../open/file"),
            ("own/over", "../open"),
            ("open/in", "../own/file"),
            ("own/through", "../open/in"),
            ("own/circle", "circle"),
        ] {
            symlink(target, at(link)).unwrap();
        }
        let is_safe = |name: &str| is_protected(&at(name));
        assert!(["own", "own/file", "own/good"].into_iter().all(is_safe));
        let unsafe_ones = "own/open open/file sticky sticky/file own/out own/over/ open/in \
                           own/through own/circle own/missing";
        for name in unsafe_ones.split(' ') {
            assert!(!is_safe(name), "{name}");
        }
    }
}
