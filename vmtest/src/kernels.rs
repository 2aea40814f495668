//! The kernels that can be asked for by name.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::arch::Arch;
use crate::cache;
use crate::debian::{self, Archive};

/// Name, Debian suite and start of the package's name. Point releases leave the archive, so the
/// newest one that matches is taken.
pub const SERIES: [(&str, &str, &str); 4] = [
    ("5.10", "bullseye", "linux-image-5.10."),
    ("6.1", "bookworm", "linux-image-6.1."),
    ("6.12", "trixie", "linux-image-6.12."),
    ("7", "trixie-backports", "linux-binary-7."),
];

/// The image of a kernel given by name or by path.
pub fn image(kernel: &str, arch: Arch) -> Result<PathBuf> {
    let Some((name, suite, prefix)) = series(kernel) else {
        let names = SERIES.map(|(name, ..)| name).join(", ");
        ensure!(
            Path::new(kernel).is_file(),
            "{kernel} is neither a kernel image nor one of {names}"
        );
        return Ok(kernel.into());
    };
    let directory = cache::directory(&format!("linux-{name}-{}", arch.debian()), |into| {
        let archive = Archive::open(suite, arch)?;
        let names = archive.names(prefix)?;
        let package = newest(&names, arch).with_context(|| format!("{suite} has no {prefix}*"))?;
        archive.unpack(&[package], into)?;
        let release = package.splitn(3, '-').last().unwrap_or_default();
        let image = [
            format!("boot/vmlinuz-{release}"),
            format!("usr/lib/modules/{release}/vmlinuz"),
        ]
        .into_iter()
        .map(|path| into.join(path))
        .find(|path| path.is_file())
        .with_context(|| format!("{package} holds no vmlinuz"))?;
        Ok(fs::rename(image, into.join("vmlinuz"))?)
    })?;
    Ok(directory.join("vmlinuz"))
}

/// The two trees of headers that match the image of a kernel given by name.
pub fn headers(kernel: &str, arch: Arch) -> Result<[PathBuf; 2]> {
    let (_, suite, _) = series(kernel).context("only a kernel given by name has headers")?;
    let image = image(kernel, arch)?;
    let modules = fs::read_dir(image.with_file_name("usr/lib/modules"))?.next();
    let release = modules.context("the kernel has no modules")??.file_name();
    let flavoured = format!("linux-headers-{}", release.display());
    let packages = [flavoured.replace(&flavour(arch), "-common"), flavoured];
    let root = debian::unpacked(suite, arch, &packages).with_context(|| {
        format!(
            "no headers match {}; if Debian has replaced that kernel, remove its directory",
            image.display()
        )
    })?;
    Ok(packages.map(|package| root.join("usr/src").join(package)))
}

fn series(kernel: &str) -> Option<(&str, &str, &str)> {
    SERIES.into_iter().find(|(name, ..)| *name == kernel)
}

/// The cloud flavour is the smallest, and boots without modules.
fn flavour(arch: Arch) -> String {
    format!("-cloud-{}", arch.debian())
}

fn newest(packages: &str, arch: Arch) -> Option<&str> {
    let flavour = flavour(arch);
    packages
        .lines()
        .filter(|name| name.ends_with(&flavour))
        .max_by_key(|name| {
            let numbers = name.split(|c: char| !c.is_ascii_digit());
            numbers
                .filter_map(|number| number.parse().ok())
                .collect::<Vec<u32>>()
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn newest_compares_numbers_and_ignores_other_flavours() {
        let packages = "linux-image-6.12.9+deb13-cloud-amd64\n\
                        linux-image-6.12.117+deb13-cloud-amd64\n\
                        linux-image-6.12.118+deb13-cloud-amd64-dbg\n\
                        linux-image-6.12.118+deb13-rt-amd64\n";
        assert_eq!(
            newest(packages, Arch::X86_64),
            Some("linux-image-6.12.117+deb13-cloud-amd64")
        );
        assert_eq!(newest(packages, Arch::Arm64), None);
    }

    #[test]
    fn an_unknown_kernel_lists_the_known_ones() {
        let error = image("4.19", Arch::X86_64).unwrap_err().to_string();
        assert!(error.contains("5.10, 6.1, 6.12, 7"), "{error}");
    }
}
