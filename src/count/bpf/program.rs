//! Another BPF program as the thing that is counted.

use std::os::fd::{AsFd, OwnedFd};

use libbpf_rs::Program;

use super::load_spec::LoadSpec;
use super::refusal::refusal;
use crate::model::error::{Error, ErrorKind, Result};
use crate::sys::bpf::ProgramFacts;
use crate::sys::bpf::types::owner_kind;

/// The exit first: an entry that is seen must be followed by an exit that is.
pub(super) const HOOKS: [&str; 2] = ["ktally_leave", "ktally_enter"];

pub(super) struct Watched {
    program: OwnedFd,
    function: u32,
}

impl Watched {
    pub fn find(id: u32) -> Result<Self> {
        let program = Program::fd_from_id(id).map_err(|cause| match cause.kind() {
            libbpf_rs::ErrorKind::PermissionDenied => Error::new(
                ErrorKind::PermissionDenied,
                "no permission to look at BPF programs; run as root or with CAP_SYS_ADMIN",
            ),
            libbpf_rs::ErrorKind::NotFound => Error::new(
                ErrorKind::NotFound,
                format!("no BPF program has the id {id}; `bpftool prog` lists them"),
            ),
            _ => refusal("look at BPF programs", cause),
        })?;
        let function = ProgramFacts::of(program.as_fd()).map_or(0, |facts| facts.function);
        let function = Some(function).filter(|&id| id != 0).ok_or_else(|| {
            let message = format!(
                "BPF program {id} has no BTF, so nothing can attach to it; compile it with -g"
            );
            Error::new(ErrorKind::Unsupported, message)
        })?;
        Ok(Self { program, function })
    }

    pub fn spec(self) -> LoadSpec {
        let mut spec = LoadSpec::new(owner_kind::OWNER_PROGRAM);
        spec.programs.extend(HOOKS);
        spec.vital.extend(HOOKS);
        spec.watched = Some((self.program, self.function));
        spec
    }
}
