//! Loading an object in two steps: libbpf makes its maps and code, then the kernel takes each
//! program. `OpenObject::load` would parse all of the kernel's BTF, and verify one at a time.

use std::ffi::{CStr, c_int};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

use libbpf_rs::libbpf_sys::{self as c, bpf_insn, bpf_prog_load_opts};
use libbpf_rs::{AsRawLibbpf, Map, MapCore, OpenObject, OpenProgram, ProgramType};

use super::result::{descriptor, status};

const LOG_BYTES: usize = 16 << 20;

/// An object whose maps exist, and whose code refers to them.
pub(crate) struct Prepared(OpenObject);

// SAFETY: libbpf ties an object to no thread.
unsafe impl Send for Prepared {}
// SAFETY: a shared reference only reads it. libbpf does not promise that of `bpf_program__clone`,
// so the test below fails when libbpf changes.
unsafe impl Sync for Prepared {}

/// The function or tracepoint that a typed program is verified against.
#[derive(Clone, Copy, Default)]
pub(crate) struct Target<'a> {
    /// An id in the BTF of `program`, or else in the kernel's.
    pub type_id: u32,
    pub program: Option<BorrowedFd<'a>>,
}

impl Prepared {
    /// `kernel_function` gives the BTF id that a call to a helper of this number stands for.
    pub fn new(
        mut object: OpenObject,
        kernel_function: impl Fn(u32) -> Option<u32>,
    ) -> io::Result<Self> {
        // libbpf reads the kernel's BTF as soon as it sees a typed program. Setting a type also
        // drops the section's handler, which would change the program while threads load it.
        let kinds: Vec<_> = object.progs().map(|program| program.prog_type()).collect();
        for mut program in object.progs_mut() {
            program.set_prog_type(ProgramType::RawTracepoint);
        }
        // SAFETY: the object is open, and we own it.
        status(unsafe { c::bpf_object__prepare(object.as_libbpf_object().as_ptr()) })?;
        for (mut program, kind) in object.progs_mut().zip(kinds) {
            program.set_prog_type(kind);
            let mut code = program.insns().to_vec();
            for instruction in code.iter_mut().filter(|i| calls_helper(i)) {
                if let Some(id) = kernel_function(instruction.imm as u32) {
                    instruction.set_src_reg(c::BPF_PSEUDO_KFUNC_CALL as u8);
                    instruction.imm = id as i32;
                }
            }
            let program = program.as_libbpf_object().as_ptr();
            // SAFETY: libbpf copies this many instructions.
            status(unsafe {
                c::bpf_program__set_insns(program, code.as_mut_ptr(), code.len() as _)
            })?;
        }
        Ok(Self(object))
    }

    pub fn programs(&self) -> impl Iterator<Item = OpenProgram<'_>> {
        self.0.progs()
    }

    pub fn map(&self, name: &str) -> Option<Map<'_>> {
        // SAFETY: the map lives as long as the object.
        let created =
            |map: libbpf_rs::OpenMap<'_>| Map::new(unsafe { map.as_libbpf_object().as_ref() });
        self.0.maps().map(created).find(|map| map.name() == name)
    }
}

fn calls_helper(instruction: &bpf_insn) -> bool {
    u32::from(instruction.code) == c::BPF_JMP | c::BPF_CALL && instruction.src_reg() == 0
}

/// Loads a program of a [`Prepared`] object.
pub(crate) fn load(program: &OpenProgram<'_>, target: Target<'_>) -> io::Result<OwnedFd> {
    descriptor(submit(program, target, &mut []))
}

/// What the verifier says of a program that [`load`] refused.
pub(crate) fn verifier_log(program: &OpenProgram<'_>, target: Target<'_>) -> String {
    let mut log = vec![0; LOG_BYTES];
    drop(descriptor(submit(program, target, &mut log)));
    let log = CStr::from_bytes_until_nul(&log).unwrap_or_default();
    log.to_string_lossy().into_owned()
}

fn submit(program: &OpenProgram<'_>, target: Target<'_>, log: &mut [u8]) -> c_int {
    let mut options = bpf_prog_load_opts {
        sz: size_of::<bpf_prog_load_opts>() as _,
        attach_btf_id: target.type_id,
        attach_prog_fd: target.program.map_or(0, |fd| fd.as_raw_fd() as u32),
        ..Default::default()
    };
    if !log.is_empty() {
        (options.log_level, options.log_size) = (1, log.len() as u32);
        options.log_buf = log.as_mut_ptr().cast();
    }
    // SAFETY: the call only reads the program, and the log has the size that is given.
    unsafe { c::bpf_program__clone(program.as_libbpf_object().as_ptr(), &options) }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Before raising the version, check in libbpf's source that `bpf_program__clone` changes nothing
    /// in the object, neither for a raw tracepoint nor for a program whose type has been set.
    #[test]
    fn libbpf_is_a_version_that_can_load_on_several_threads() {
        // SAFETY: both only return a constant.
        let version = unsafe { (c::libbpf_major_version(), c::libbpf_minor_version()) };
        assert_eq!(version, (1, 8));
    }
}
