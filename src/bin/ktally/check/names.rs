//! Where names can be read, and how many of the running containers have one.

use std::io;
use std::time::Duration;

use anyhow::Result;

use super::finding::{Finding, Verdict};
use crate::args::NameFlags;
use crate::wording::Worded;
use ktally::Name;
use ktally::host::Hierarchy;
use ktally::workloads::Resolver;

/// On a large or busy node, a name that has not been looked up yet must not count as missing.
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) fn sources(args: &NameFlags, survey: Vec<(&str, String, io::Result<()>)>) -> Finding {
    let (mut readable, mut refused) = (Vec::new(), Vec::new());
    for (keeper, path, outcome) in survey {
        let path = Name::from(path.trim_start_matches('/'));
        match outcome {
            Ok(()) => readable.push(keeper.to_owned()),
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
            Err(cause) => refused.push(format!("cannot read /{path} of {keeper}: {cause}")),
        }
    }
    readable.dedup();
    match (readable.is_empty(), refused.is_empty()) {
        (true, true) => Verdict::Missing.because(format_args!(
            "no container runtime has files below {:?}; in a container, mount the host's and give --host-root",
            args.host_root
        )),
        (false, true) => Verdict::Works.because(format_args!("the files of {}", readable.join(", "))),
        (_, false) => Verdict::Missing.because(refused.join("; ")),
    }
}

pub(super) fn coverage(hierarchy: &Hierarchy, args: &NameFlags) -> Finding {
    match count(hierarchy, args) {
        Ok((0, _)) => Verdict::Works.because("no container is running"),
        Ok((all, None)) => Verdict::Works.because(format_args!("{all} of {all} containers have a name")),
        Ok((all, Some((named, example)))) => Verdict::Missing.because(format_args!(
            "{named} of {all} containers have a name; the others, such as {example}, are shown by id"
        )),
        Err(error) => Verdict::Fails.because(error.worded()),
    }
}

/// The number of containers. If some have no name, also how many do have one, and an example of one
/// that does not.
fn count(hierarchy: &Hierarchy, args: &NameFlags) -> Result<(usize, Option<(usize, Name)>)> {
    let resolver = Resolver::start(&args.host_root)?;
    let (announce, mut cgroups) = (resolver.listener(), Vec::new());
    hierarchy.walk(|found| {
        let cgroup = Name::from(found.path);
        announce(&cgroup);
        cgroups.push(cgroup);
        Ok(true)
    })?;
    resolver.wait_for_due(PATIENCE);
    let containers = cgroups.iter().filter_map(|cgroup| {
        let identity = resolver.identify(cgroup);
        (identity.is_container() && identity.cgroup == *cgroup).then_some(identity)
    });
    let (named, nameless): (Vec<_>, Vec<_>) = containers.partition(|identity| identity.is_named());
    let example = nameless.first().map(|identity| identity.container.clone());
    Ok((
        named.len() + nameless.len(),
        example.map(|example| (named.len(), example)),
    ))
}
