//! What the machine says about itself.

pub mod cgroup;
pub mod cgroup_files;
pub mod cpus;
pub mod hotplug;
pub mod privileges;
pub mod process;
pub mod sysfs_copy;
pub mod topology;
pub mod tracefs;

use std::path::{Path, PathBuf};

use crate::model::error::{Error, Result};

/// The file in which the kernel describes its types, which BPF counting needs.
pub const KERNEL_BTF: &str = "/sys/kernel/btf/vmlinux";

/// Where PMUs and the CPU topology are described. `KTALLY_SYSFS` points it at a copy.
pub fn sysfs() -> PathBuf {
    std::env::var_os("KTALLY_SYSFS").map_or_else(|| "/sys".into(), PathBuf::from)
}

/// Reads a one-value file of sysfs or procfs.
pub fn read_value(path: impl AsRef<Path>) -> Result<String> {
    let path = path.as_ref();
    let text = std::fs::read_to_string(path)
        .map_err(|cause| Error::os(format_args!("read {}", path.display()), cause))?;
    Ok(text.trim().to_owned())
}

/// The sorted names in a directory; none if it cannot be read.
pub fn file_names(directory: impl AsRef<Path>) -> Vec<String> {
    let entries = std::fs::read_dir(directory).into_iter().flatten().flatten();
    let mut names: Vec<_> = entries
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect();
    names.sort_unstable();
    names
}

/// While the NMI watchdog is on, it holds one hardware counter on each CPU.
pub fn nmi_watchdog_is_on() -> bool {
    read_value("/proc/sys/kernel/nmi_watchdog").is_ok_and(|on| on == "1")
}

/// The first two numbers of the kernel's release.
pub fn kernel_version() -> Option<[u32; 2]> {
    let uname = rustix::system::uname();
    let release = uname.release().to_str().ok()?;
    let mut numbers = release.split(|c: char| !c.is_ascii_digit());
    Some([numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?])
}
