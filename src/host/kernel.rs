//! The kernel's version and settings.

use super::files::read_value;
use crate::model::error::Result;

/// The file in which the kernel describes its types, which BPF counting needs.
pub const KERNEL_BTF: &str = "/sys/kernel/btf/vmlinux";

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

/// A random id that the kernel chooses anew each time that the machine starts.
pub fn boot_id() -> Result<String> {
    read_value("/proc/sys/kernel/random/boot_id")
}
