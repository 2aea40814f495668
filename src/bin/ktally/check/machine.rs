//! What the kernel says about itself and about us.

use super::finding::{Finding, Verdict};
use crate::wording::Worded;
use ktally::host::Hierarchy;
use ktally::host::{self, KERNEL_BTF};
use ktally::probe::Access;

pub(super) fn kernel() -> Finding {
    let uname = rustix::system::uname();
    let [release, machine] = [uname.release(), uname.machine()].map(|s| s.to_string_lossy());
    Verdict::Works.because(format_args!("Linux {release} on {machine}"))
}

pub(super) fn privileges() -> Finding {
    if host::paranoid_level().is_none() {
        return Verdict::Fails.because("this kernel has no perf events (CONFIG_PERF_EVENTS)");
    }
    let allowed = |access: Access| access.obstacle().is_none();
    match (Access::WholeCpus.obstacle(), host::may_load_bpf()) {
        (None, true) => {
            Verdict::Works.because("may open events on every CPU, and has the capabilities for BPF")
        }
        (None, false) => Verdict::Missing
            .because("may open events on every CPU; BPF needs root, or CAP_BPF and CAP_PERFMON"),
        (Some(obstacle), true) => Verdict::Missing.because(format_args!(
            "may count only cpu-clock and context-switches, which BPF measures itself, {obstacle}"
        )),
        (Some(obstacle), false) => {
            let what = match [Access::OwnTasks, Access::OwnTasksInUserMode].map(allowed) {
                [true, _] => "only your own processes",
                [_, true] => "only your own processes in user mode",
                _ => "nothing",
            };
            Verdict::Missing.because(format_args!(
                "may count {what} {obstacle}; BPF also needs CAP_BPF"
            ))
        }
    }
}

pub(super) fn btf() -> Finding {
    match std::fs::File::open(KERNEL_BTF) {
        Ok(_) => Verdict::Works.because(KERNEL_BTF),
        Err(cause) => Verdict::Missing.because(format_args!(
            "cannot read {KERNEL_BTF}: {cause}; BPF needs a kernel with CONFIG_DEBUG_INFO_BTF"
        )),
    }
}

pub(super) fn tracepoints() -> Finding {
    match ktally::probe::tracepoints() {
        Ok(()) => Verdict::Works.because("tracefs can be read"),
        Err(error) => Verdict::Missing.because(error.worded()),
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
        Err(error) => Verdict::Fails.because(error.worded()),
        Ok(_) if is_whole => Verdict::Works.because(layout),
        Ok(_) => Verdict::Missing.because(format_args!(
            "{layout}, which is only part of the tree; in a container, mount the host's and give --cgroup-root"
        )),
    }
}
