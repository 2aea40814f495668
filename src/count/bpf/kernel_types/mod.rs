//! What the programs need to know from the kernel's BTF.
//!
//! libbpf would check all of that file and then search it anew for each structure, which takes
//! longer than the verifier. One pass here finds everything, and libbpf is shown only an excerpt.

mod btf;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use libbpf_rs::libbpf_sys::{BTF_KIND_FUNC, BTF_KIND_STRUCT, BTF_KIND_TYPEDEF};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Resource, getrlimit};

use self::btf::{Btf, Found};
use super::refusal::refusal;
use crate::host::KERNEL_BTF;
use crate::model::error::{Error, ErrorKind, Result};
use crate::sys::bpf::types::kernel_function;
use crate::sys::bpf::with_kernel_btf;

const PERF_EVENT: &str = "perf_event";
/// Those of `bpf/kernel.h`.
const STRUCTURES: [&str; 16] = [
    "kernfs_node",
    "cgroup_subsys_state",
    "cgroup",
    "css_set",
    "upid",
    "pid",
    "rq",
    "cfs_rq",
    "sched_entity",
    "thread_info",
    "signal_struct",
    "task_struct",
    PERF_EVENT,
    "bpf_subprog_info",
    "bpf_event_entry",
    "bpf_array",
];
const FUNCTIONS: [(kernel_function, &str); 3] = [
    (kernel_function::CALL_PREEMPT_DISABLE, "bpf_preempt_disable"),
    (kernel_function::CALL_PREEMPT_ENABLE, "bpf_preempt_enable"),
    (kernel_function::CALL_RDONLY_CAST, "bpf_rdonly_cast"),
];
/// The sections of the typed programs, each with the kind and name of its target.
const TARGETS: [(&str, u32, &str); 3] = [
    (
        "tp_btf/sched_wakeup",
        BTF_KIND_TYPEDEF,
        "btf_trace_sched_wakeup",
    ),
    (
        "tp_btf/sched_switch",
        BTF_KIND_TYPEDEF,
        "btf_trace_sched_switch",
    ),
    ("iter/task", BTF_KIND_FUNC, "bpf_iter_task"),
];

pub(super) struct KernelTypes {
    found: Vec<Found>,
    excerpt: Option<File>,
}

impl KernelTypes {
    pub fn read() -> Result<Self> {
        let selected = with_kernel_btf(KERNEL_BTF, select);
        let selected = selected.map_err(|cause| refusal(&format!("read {KERNEL_BTF}"), cause))?;
        let (found, excerpt) = selected.ok_or_else(|| {
            let message = format!(
                "{KERNEL_BTF} is in a format that this ktally does not know; upgrade ktally"
            );
            Error::of_bpf(ErrorKind::Unsupported, message)
        })?;
        let excerpt = in_memory(&excerpt).ok();
        Ok(Self { found, excerpt })
    }

    /// `None` in a sandbox that gives such a file no room or no name; libbpf then searches the whole.
    pub fn excerpt(&self) -> Option<PathBuf> {
        let path = format!(
            "/proc/thread-self/fd/{}",
            self.excerpt.as_ref()?.as_raw_fd()
        );
        File::open(&path).is_ok().then(|| path.into())
    }

    /// The id of `struct perf_event`, if the kernel has all of the functions.
    pub fn perf_event(&self) -> Option<u32> {
        let has_functions = FUNCTIONS.iter().all(|(_, name)| self.id(name).is_some());
        self.id(PERF_EVENT).filter(|_| has_functions)
    }

    /// Makes the programs do without the functions, as on an older kernel.
    pub fn forget_functions(&mut self) {
        let is_function = |found: &Found| FUNCTIONS.iter().any(|(_, name)| *name == found.name);
        self.found.retain(|found| !is_function(found));
    }

    /// The id of the function that a helper's number stands for, if it stands for one.
    pub fn function(&self, helper: u32) -> Option<u32> {
        let (_, name) = FUNCTIONS.iter().find(|(call, _)| call.0 == helper)?;
        self.id(name)
    }

    /// The id of what the programs in a section attach to, if they are typed.
    pub fn target(&self, section: &str) -> Option<u32> {
        let (_, _, name) = TARGETS.iter().find(|(known, ..)| *known == section)?;
        self.id(name)
    }

    fn id(&self, name: &str) -> Option<u32> {
        Some(self.found.iter().find(|found| found.name == name)?.id)
    }
}

fn wanted() -> Vec<(u32, &'static str)> {
    let structures = STRUCTURES.map(|name| (BTF_KIND_STRUCT, name));
    let functions = FUNCTIONS.map(|(_, name)| (BTF_KIND_FUNC, name));
    let targets = TARGETS.map(|(_, kind, name)| (kind, name));
    [&structures[..], &functions, &targets].concat()
}

fn select(whole: &[u8]) -> Option<(Vec<Found>, Vec<u8>)> {
    let whole = Btf::parse(whole)?;
    let found = whole.find(&wanted());
    let structures = found
        .iter()
        .filter(|found| STRUCTURES.contains(&found.name));
    let excerpt = whole.excerpt(structures.map(|found| found.id))?;
    Some((found, excerpt))
}

fn in_memory(bytes: &[u8]) -> io::Result<File> {
    // The limit holds for such files too, and writing past it kills the process.
    if getrlimit(Resource::Fsize)
        .current
        .is_some_and(|most| most < bytes.len() as u64)
    {
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    let mut file = File::from(memfd_create("ktally-types", MemfdFlags::CLOEXEC)?);
    file.write_all(bytes)?;
    Ok(file)
}
