//! What the kernel says about itself and about us.

use rustix::thread::CapabilitySet;

use super::{Finding, Verdict};
use crate::host::cgroup::Hierarchy;
use crate::host::privileges;
use crate::host::tracefs::Tracefs;

const BTF: &str = "/sys/kernel/btf/vmlinux";

pub(super) fn kernel() -> Finding {
    let uname = rustix::system::uname();
    let [release, machine] = [uname.release(), uname.machine()].map(|s| s.to_string_lossy());
    Verdict::Works.because(format_args!("Linux {release} on {machine}"))
}

pub(super) fn privileges() -> Finding {
    let Some(level) = privileges::paranoid_level() else {
        return Verdict::Fails.because("this kernel has no perf events (CONFIG_PERF_EVENTS)");
    };
    if privileges::may_load_bpf() {
        return Verdict::Works.because("may count everything and load BPF programs");
    }
    let may_count = match level {
        _ if privileges::has(CapabilitySet::PERFMON) => "everything",
        ..=0 => "every CPU",
        1 => "your own processes",
        2 => "your own processes in user mode",
        _ => "at most your own processes in user mode",
    };
    Verdict::Missing.because(format_args!(
        "may count {may_count} (kernel.perf_event_paranoid is {level}), without BPF; that needs root, or CAP_BPF and CAP_PERFMON"
    ))
}

pub(super) fn btf() -> Finding {
    match std::fs::File::open(BTF) {
        Ok(_) => Verdict::Works.because(BTF),
        Err(cause) => Verdict::Missing.because(format_args!(
            "cannot read {BTF}: {cause}; BPF needs a kernel with CONFIG_DEBUG_INFO_BTF"
        )),
    }
}

pub(super) fn tracepoints() -> Finding {
    match Tracefs::open() {
        Ok(_) => Verdict::Works.because("tracefs can be read"),
        Err(error) => Verdict::Missing.because(error),
    }
}

pub(super) fn cgroups(hierarchy: &Hierarchy) -> Finding {
    let mut count = 0;
    let walked = hierarchy.walk(|_| {
        count += 1;
        Ok(true)
    });
    let mount = hierarchy.mount();
    let version = if hierarchy.is_v1() {
        "1 (perf_event)"
    } else {
        "2"
    };
    let layout = format!("{count} in version {version} at {}", mount.display());
    let is_whole = hierarchy.is_whole();
    match walked {
        Err(error) => Verdict::Fails.because(error),
        Ok(_) if is_whole => Verdict::Works.because(layout),
        Ok(_) => Verdict::Missing.because(format_args!(
            "{layout}, which is only part of the tree; in a container, mount the host's and give --cgroup-root"
        )),
    }
}
