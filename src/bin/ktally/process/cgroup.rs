//! The cgroup that we run in.

use std::fs;

use anyhow::Result;
use ktally::Name;
use ktally::host::{Hierarchy, path_of};

/// Looks for our pid, since `/proc/self/cgroup` is relative to a namespace and not to the mount.
pub(crate) fn own_cgroup(hierarchy: &Hierarchy) -> Result<Option<Name>> {
    let (pid, mut own) = (std::process::id().to_string(), None);
    hierarchy.walk(|found| {
        let cgroup = Name::from(if found.path.is_empty() {
            b"/"
        } else {
            found.path
        });
        let members =
            || fs::read_to_string(path_of(hierarchy.mount(), &cgroup).join("cgroup.procs"));
        if own.is_none() && members().is_ok_and(|members| members.lines().any(|m| m == pid)) {
            own = Some(cgroup);
        }
        Ok(own.is_none())
    })?;
    Ok(own)
}
