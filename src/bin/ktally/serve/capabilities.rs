//! Gives up the capabilities that an exporter does not need.
//!
//! Each thread has its own and passes them on to the threads that it starts, so they are given up
//! before there is a second thread.

use anyhow::{Context, Result};
use rustix::process::Resource;
use rustix::thread::{
    CapabilitySet, CapabilitySets, capabilities, set_capabilities, set_no_new_privs,
};

use ktally::host::{paranoid_level, raise_limit};

const COUNTING: CapabilitySet = CapabilitySet::BPF.union(CapabilitySet::PERFMON);

/// Keeps what it takes to count, to open counters on a new CPU and to read names.
pub(super) fn keep_for_counting() -> Result<()> {
    // Before Linux 5.11 maps count as locked memory, and this is the last chance to allow more.
    // Where it fails and matters, loading them says so.
    raise_limit(Resource::Memlock, None);

    keep(|held| needed(held, paranoid_level()))
}

/// Leaves the calling thread with none.
pub(super) fn keep_none() -> Result<()> {
    keep(|_| CapabilitySet::empty())
}

fn needed(held: CapabilitySet, paranoia: Option<i32>) -> CapabilitySet {
    let mut needed = COUNTING | CapabilitySet::DAC_READ_SEARCH;
    // Above level 2, Debian's and Ubuntu's kernels accept nothing less.
    if !held.contains(COUNTING) || paranoia.is_none_or(|level| level > 2) {
        needed |= CapabilitySet::SYS_ADMIN;
    }
    needed & held
}

fn keep(choose: impl FnOnce(CapabilitySet) -> CapabilitySet) -> Result<()> {
    let restrict = || {
        // Without this, root would get them all back from `exec`.
        set_no_new_privs(true)?;
        let kept = choose(capabilities(None)?.permitted);
        let sets = CapabilitySets {
            effective: kept,
            permitted: kept,
            inheritable: CapabilitySet::empty(),
        };
        set_capabilities(None, sets)
    };
    restrict().context("cannot give up capabilities; allow the capset and prctl system calls")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sys_admin_is_kept_only_where_nothing_else_will_do() {
        let (all, admin) = (CapabilitySet::all(), CapabilitySet::SYS_ADMIN);
        let usual = COUNTING | CapabilitySet::DAC_READ_SEARCH;
        assert_eq!(needed(all, Some(2)), usual);
        assert_eq!(needed(all, Some(3)), usual | admin);
        assert_eq!(needed(admin | CapabilitySet::KILL, Some(2)), admin);
        assert_eq!(needed(COUNTING, Some(3)), COUNTING);
    }
}
