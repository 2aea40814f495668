//! Finds the shared libraries that a program needs in the guest.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};

use crate::arch::Arch;
use crate::{debian, host};

/// Host files by their path in the guest.
pub type Libraries = BTreeMap<PathBuf, PathBuf>;

/// What a cross build links besides the cross compiler's C library, and `setpriv` for the guest.
pub fn sysroot(arch: Arch) -> Result<PathBuf> {
    let packages = [
        "libelf-dev",
        "libelf1",
        "zlib1g-dev",
        "zlib1g",
        "util-linux",
        "libcap-ng0",
    ];
    debian::unpacked(debian::BASE_SUITE, arch, &packages)
}

/// Everything that `program` loads at start. Scripts and static programs load nothing.
pub fn of(program: &Path, arch: Arch) -> Result<Libraries> {
    if arch == Arch::HOST {
        let listing = Command::new("ldd")
            .arg(program)
            .env("LC_ALL", "C")
            .output()
            .context("cannot run ldd")?;
        return parse_ldd(&String::from_utf8_lossy(&listing.stdout))
            .with_context(|| format!("{} cannot start", program.display()));
    }
    let (sysroot, triple) = (sysroot(arch)?, format!("{}-linux-gnu", arch.gnu()));
    let directories = [
        sysroot.join("usr/lib").join(&triple),
        sysroot.join("lib").join(&triple),
        Path::new("/usr").join(&triple).join("lib"),
    ];
    let mut libraries = Libraries::new();
    let mut unread = vec![program.to_owned()];
    while let Some(file) = unread.pop() {
        for name in needed(&file)? {
            let library = directories
                .iter()
                .map(|directory| directory.join(&name))
                .find(|path| path.is_file())
                .with_context(|| {
                    format!("{} needs {name}, which is not in {directories:?}; was it built for {triple}?", file.display())
                })?;
            if libraries
                .insert(Path::new("/lib").join(name), library.clone())
                .is_none()
            {
                unread.push(library);
            }
        }
    }
    Ok(libraries)
}

/// The libraries that an ELF file of any architecture names. The C library names the loader.
fn needed(file: &Path) -> Result<Vec<String>> {
    if !std::fs::read(file)?.starts_with(b"\x7fELF") {
        return Ok(Vec::new());
    }
    let section = host::output(Command::new("readelf").arg("--dynamic").arg(file))?;
    let names = section
        .lines()
        .filter_map(|line| line.split_once("Shared library: [")?.1.strip_suffix(']'));
    Ok(names.map(str::to_owned).collect())
}

/// The libraries in the listing of `ldd`, or of a loader's `--list`.
pub fn parse_ldd(listing: &str) -> Result<Libraries> {
    let mut libraries = Libraries::new();
    for line in listing.lines().map(str::trim) {
        if let Some(name) = line.strip_suffix(" => not found") {
            bail!("its library {name} is missing");
        }
        let target = line.rsplit(" => ").next().unwrap_or(line);
        if let Some((path, _address)) = target.rsplit_once(" (").filter(|_| target.starts_with('/'))
        {
            libraries.insert(path.into(), path.into());
        }
    }
    Ok(libraries)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ldd_gives_libraries_and_the_loader() {
        let listing = "\tlinux-vdso.so.1 (0x7ffd)\n\tlibc.so.6 => /my lib/libc.so.6 (0x7f01)\n\t/lib64/ld.so.2 (0x7f02)\n";
        let paths: Vec<_> = parse_ldd(listing).unwrap().into_keys().collect();
        assert_eq!(
            paths,
            [Path::new("/lib64/ld.so.2"), Path::new("/my lib/libc.so.6")]
        );
        assert!(parse_ldd("\tstatically linked\n").unwrap().is_empty());
    }

    #[test]
    fn a_missing_library_is_named() {
        let error = parse_ldd("\tlibelf.so.1 => not found\n").unwrap_err();
        assert_eq!(error.to_string(), "its library libelf.so.1 is missing");
    }
}
