//! QEMU's command line.

use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::arch::Arch;
use crate::host;
use crate::options::Guest;

/// A crash ends the guest at once. The clock and lockup checks are off because a busy host trips
/// them; a real lockup still meets the time-out. Programs start at fixed addresses, which lets
/// QEMU reuse its translations of them.
const KERNEL_ARGUMENTS: &str = "quiet panic=-1 oops=panic nosoftlockup no_timer_check tsc=reliable cryptomgr.notests norandmaps";

/// The command that boots `guest`, from `root`, a disk or an initramfs, with its console on
/// standard output.
pub fn command(guest: &Guest, kernel: &Path, root: &Path) -> Result<Command> {
    let (online, possible) = (guest.cpus, guest.possible_cpus.unwrap_or(guest.cpus));
    ensure!(
        possible >= online,
        "--possible-cpus must be at least --cpus ({online})"
    );
    let (machine, emulated_cpu, smp, console) = match guest.arch {
        Arch::X86_64 => (
            "pc",
            // Before 8.0, QEMU can corrupt the flags in cmpxchg16b, which now and then panics the kernel.
            "max,-cx16",
            format!("{online},maxcpus={possible}"),
            "console=ttyS0".to_owned(),
        ),
        // This machine has no empty sockets, so the kernel is told to leave some CPUs off.
        Arch::Arm64 => (
            "virt",
            "cortex-a72",
            possible.to_string(),
            format!("console=ttyAMA0 maxcpus={online}"),
        ),
    };
    let kvm = guest.kvm && guest.arch == Arch::HOST && !guest.icount;
    // With a thread for each CPU, QEMU can run code that the kernel has just patched away, as it
    // does for every tracepoint, and the guest dies of a stale breakpoint.
    let (accelerator, cpu) = if kvm {
        ("kvm", "host")
    } else {
        ("tcg,thread=single", emulated_cpu)
    };

    // However vmtest ends, it leaves no guest running.
    let mut qemu = Command::new(host::program("setpriv".as_ref())?);
    qemu.args(["--pdeathsig", "KILL"])
        .arg(host::program(
            format!("qemu-system-{}", guest.arch.gnu()).as_ref(),
        )?)
        .args([
            "-nodefaults",
            "-display",
            "none",
            "-serial",
            "stdio",
            "-nic",
            "none",
            "-no-reboot",
        ])
        .args([
            "-machine",
            machine,
            "-accel",
            accelerator,
            "-cpu",
            cpu,
            "-smp",
            &smp,
        ])
        .args(["-m", &guest.memory.to_string()])
        .arg("-kernel")
        .arg(kernel);
    let mut arguments = format!("{console} {KERNEL_ARGUMENTS} {}", guest.append.join(" "));
    if guest.root.is_some() {
        // NVMe is the one disk driver that Debian's cloud kernels have built in.
        let drive = format!(
            "file={},if=none,id=root,format=raw,cache=unsafe",
            root.display()
        );
        qemu.args(["-drive", &drive, "-device", "nvme,drive=root,serial=root"]);
        arguments += &format!(
            " root=/dev/nvme0n1 rw rootwait init={} -- {}",
            guest.command[0],
            guest.command[1..].join(" ")
        );
    } else {
        qemu.arg("-initrd").arg(root);
    }
    qemu.args(["-append", &arguments]);
    if guest.icount {
        qemu.args(["-icount", "shift=0,sleep=off"]);
    }
    for words in &guest.qemu {
        qemu.args(
            shlex::split(words)
                .with_context(|| format!("--qemu {words}: a quote is not closed"))?,
        );
    }
    Ok(qemu)
}
