//! Why the kernel refused a BPF operation, and the least that would make it work.

use std::io;

use libbpf_rs::{ProgramType, libbpf_sys};
use rustix::process::{Resource, getrlimit};

use crate::host::KERNEL_BTF;
use crate::host::{self, privileges};
use crate::model::error::{Error, ErrorKind, Result, Source};
use crate::model::explanation::Remedy;

/// The kernel's own `ENOTSUPP`, its answer to a program that needs the JIT compiler while that is off.
const NEEDS_JIT: i32 = 524;

/// A failure of libbpf or of a system call.
pub(super) struct Cause {
    text: String,
    source: Source,
    is_denial: bool,
    is_out_of_memory: bool,
    /// libbpf-rs does not give it away.
    number: Option<i32>,
}

impl From<io::Error> for Cause {
    fn from(cause: io::Error) -> Self {
        Self {
            text: cause.to_string(),
            is_denial: cause.kind() == io::ErrorKind::PermissionDenied,
            is_out_of_memory: cause.kind() == io::ErrorKind::OutOfMemory,
            number: cause.raw_os_error(),
            source: cause.into(),
        }
    }
}

impl From<libbpf_rs::Error> for Cause {
    fn from(cause: libbpf_rs::Error) -> Self {
        Self {
            text: format!("{cause:#}"),
            is_denial: cause.kind() == libbpf_rs::ErrorKind::PermissionDenied,
            is_out_of_memory: cause.kind() == libbpf_rs::ErrorKind::OutOfMemory,
            number: None,
            source: cause.into(),
        }
    }
}

impl Cause {
    /// From loading a program, where `EACCES` is the verifier's verdict and no lack of a privilege.
    pub fn of_verifier(cause: io::Error) -> Self {
        let mut cause = Self::from(cause);
        cause.is_denial &= cause.number != Some(libc::EACCES);
        cause
    }

    pub fn needs_jit(&self) -> bool {
        self.number == Some(NEEDS_JIT)
    }
}

/// Catches the usual reasons for failure before libbpf spends time on them.
pub(super) fn check_requirements() -> Result<()> {
    if !privileges::may_load_bpf() {
        let message =
            "no permission to load BPF programs; run as root, or with CAP_BPF and CAP_PERFMON";
        return Err(Error::new(ErrorKind::PermissionDenied, message));
    }
    if !std::fs::metadata(KERNEL_BTF).is_ok_and(|file| file.is_file()) {
        let message = format!("this kernel has no BTF at {KERNEL_BTF}");
        let error = Error::of_bpf(ErrorKind::Unsupported, message);
        return Err(error.advise("use one built with CONFIG_DEBUG_INFO_BTF"));
    }
    Ok(())
}

/// `action` completes "the kernel does not let ktally ...".
pub(super) fn refusal(action: &str, cause: impl Into<Cause>) -> Error {
    let cause = cause.into();
    let message = format!("the kernel does not let ktally {action}: {}", cause.text);
    diagnose(&cause, |kind| Error::of_bpf(kind, message)).caused_by(cause.source)
}

/// Many causes share one error number, so this also looks at the state of the machine.
fn diagnose(cause: &Cause, error: impl FnOnce(ErrorKind) -> Error) -> Error {
    use ErrorKind::{LimitExceeded, PermissionDenied, Unsupported};
    let is_older_than = |version| host::kernel_version().is_some_and(|ours| ours < version);
    if is_older_than([5, 10]) {
        error(Unsupported).advise("BPF counting needs Linux 5.10 or later")
    } else if cause.is_denial {
        let is_limited = is_older_than([5, 11]) && getrlimit(Resource::Memlock).current.is_some();
        let remedy = match is_limited {
            true => "this kernel counts BPF maps as locked memory, so raise `ulimit -l`",
            false => "run outside the user namespace or sandbox that forbids bpf()",
        };
        error(PermissionDenied).advise(remedy)
    } else if cause.is_out_of_memory {
        error(LimitExceeded)
            .advise("count fewer events")
            .advise("allow it more memory")
            .remedy(Remedy::LowerMaxCgroups)
    } else if cause.number == Some(libc::EMFILE) || privileges::is_short_of_descriptors() {
        // libbpf takes a lack of descriptors for a lack of features, and fails in many ways.
        error(LimitExceeded).remedy(Remedy::RaiseProcessFileLimit)
    } else if is_locked_down() {
        let remedy =
            "lockdown keeps BPF from reading the kernel's memory, so boot with lockdown=integrity";
        error(Unsupported).advise(remedy)
    } else if cause.needs_jit() || is_jit_off() {
        error(Unsupported).advise("run `sysctl net.core.bpf_jit_enable=1`")
    } else {
        error(Unsupported).remedy(Remedy::ReportBpfFault)
    }
}

/// The file that shows the lockdown mode is rarely mounted in a container, so this asks the verifier.
fn is_locked_down() -> bool {
    let helper = libbpf_sys::BPF_FUNC_probe_read_kernel;
    matches!(
        ProgramType::RawTracepoint.is_helper_supported(helper),
        Ok(false)
    )
}

fn is_jit_off() -> bool {
    host::read_value("/proc/sys/net/core/bpf_jit_enable").is_ok_and(|on| on == "0")
}
