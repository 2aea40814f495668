//! Some tests run as another user, who cannot reach the programs in a private home directory.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use super::process::ktally;

fn is_reachable(path: &Path) -> bool {
    let mut facts = path.ancestors().flat_map(fs::metadata);
    facts.all(|facts| facts.permissions().mode() & 1 == 1)
}

/// Runs the suite from public copies of itself and of ktally, if other users cannot reach them.
pub fn run_copy_if_private() -> Option<ExitCode> {
    let programs = [
        std::env::current_exe().unwrap(),
        ktally("").remove(0).into(),
    ];
    let programs = programs.map(|path| path.canonicalize().unwrap_or(path));
    if !rustix::process::geteuid().is_root() || programs.iter().all(|path| is_reachable(path)) {
        return None;
    }
    let public = || fs::Permissions::from_mode(0o755);
    let directory = tempfile::Builder::new()
        .permissions(public())
        .tempdir()
        .unwrap();
    assert!(
        is_reachable(directory.path()),
        "set TMPDIR to a directory that all users can reach"
    );
    let [suite, ktally] = programs.map(|path| -> PathBuf {
        let copy = directory.path().join(path.file_name().unwrap());
        fs::copy(&path, &copy).unwrap_or_else(|cause| panic!("{}: {cause}", path.display()));
        fs::set_permissions(&copy, public()).unwrap();
        copy
    });
    let mut command = Command::new(suite);
    let status = command
        .args(std::env::args_os().skip(1))
        .env("KTALLY", ktally)
        .status();
    Some(ExitCode::from(status.unwrap().code().unwrap_or(1) as u8))
}
