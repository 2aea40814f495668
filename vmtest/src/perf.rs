//! Debian's perf 6.12, whose output ktally's is compared with, made to run on any host or guest.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::arch::Arch;
use crate::debian::Archive;
use crate::{cache, host, libraries};

const SUITE: &str = "trixie";
const PACKAGE: &str = "linux-perf";
/// The launcher's name in the directory.
pub const PROGRAM: &str = "perf";
/// perf needs a newer C library than a host may have, so it starts through a loader of its own.
const LAUNCHER: &str = r#"#!/bin/sh
here=${0%/*}
exec "$here/loader" --library-path "$here" "$here/perf.elf" "$@"
"#;

/// A cached directory with perf and all that it loads.
pub fn directory(arch: Arch) -> Result<PathBuf> {
    ensure!(
        arch == Arch::HOST,
        "--perf needs a guest of the host's architecture"
    );
    cache::directory(&format!("perf-{SUITE}-{}", arch.debian()), |into| {
        let root = tempfile::tempdir_in(into)?;
        let archive = Archive::open(SUITE, arch)?;
        archive.unpack(&archive.with_dependencies(PACKAGE)?, root.path())?;
        gather(root.path(), arch, into)
    })
}

fn gather(root: &Path, arch: Arch, into: &Path) -> Result<()> {
    let directory = root.join(format!("usr/lib/{}-linux-gnu", arch.gnu()));
    let (loader, perf) = (directory.join(arch.loader()), root.join("usr/bin/perf"));
    let mut list = Command::new(&loader);
    list.arg("--library-path").arg(&directory);
    let listing = host::output(list.arg("--list").arg(&perf))?;
    for library in libraries::parse_ldd(&listing)?.into_keys() {
        ensure!(
            library.starts_with(root),
            "{PACKAGE} does not bring {}",
            library.display()
        );
        if library != loader {
            fs::copy(&library, into.join(library.file_name().unwrap_or_default()))?;
        }
    }
    fs::copy(loader, into.join("loader"))?;
    fs::copy(perf, into.join("perf.elf"))?;
    fs::write(into.join(PROGRAM), LAUNCHER)?;
    Ok(fs::set_permissions(
        into.join(PROGRAM),
        Permissions::from_mode(0o755),
    )?)
}
