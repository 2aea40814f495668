//! The names of the kubelet's log files and directories, and where its links point. No file is opened.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound;

use crate::workloads::names::{LogDirectory, Names, SANDBOX, name};
use crate::workloads::root::Root;

pub(super) const HOST_LOGS: &str = "var/log";
/// A link's name is cut at 255 bytes, which shortens the id. Fewer digits are too ambiguous.
const MIN_ID_DIGITS: usize = 6;

#[derive(Debug, Default)]
pub(super) struct Logs {
    /// By id, or by its first digits.
    containers: BTreeMap<String, Names>,
    /// By uid, the pods that have a directory.
    pods: HashMap<String, Names>,
    /// By uid, the pods into whose directory a link points. It need not be mounted.
    linked_pods: HashMap<String, Names>,
}

impl Logs {
    /// Reads a nested node's directory, or else the host's.
    pub fn read(root: &Root, nested: Option<&LogDirectory>) -> Self {
        match nested {
            None => Self::list(root, HOST_LOGS),
            Some(logs) => (root.enter(&logs.volume))
                .map(|volume| Self::list(&volume, logs.path))
                .unwrap_or_default(),
        }
    }

    fn list(root: &Root, logs: &str) -> Self {
        let list = |directory| {
            root.list(&format!("{logs}/{directory}"))
                .into_iter()
                .flatten()
        };
        let targets = root.links(&format!("{logs}/containers"));
        Self {
            linked_pods: (targets.into_iter().flatten())
                .filter_map(|target| parse_target(&target))
                .collect(),
            containers: (list("containers").filter_map(|link| parse_link(&link))).collect(),
            pods: list("pods").filter_map(|pod| parse_pod(&pod)).collect(),
        }
    }

    pub fn container(&self, id: &str) -> Option<Names> {
        let up_to_id = (Bound::Unbounded, Bound::Included(id));
        let (digits, names) = self.containers.range::<str, _>(up_to_id).next_back()?;
        id.starts_with(digits).then(|| names.clone())
    }

    pub fn pod(&self, uid: &str) -> Option<Names> {
        self.pods.get(uid).or(self.linked_pods.get(uid)).cloned()
    }

    /// The names of a container without a link, if it must be the pod's sandbox: the kubelet links
    /// every other container, and has linked all of `others`.
    pub fn sandbox(&self, uid: &str, others: &[String]) -> Option<Names> {
        let pod = self.linked_pods.get(uid)?.clone();
        (others.iter().all(|id| self.container(id).is_some())).then(|| Names {
            container: name(SANDBOX),
            ..pod
        })
    }
}

/// `POD_NAMESPACE_CONTAINER-ID.log`
fn parse_link(link: &str) -> Option<(String, Names)> {
    let (names, id) = link.strip_suffix(".log")?.rsplit_once('-')?;
    let mut names = names.splitn(3, '_').map(name);
    let (pod, namespace, container) = (names.next()?, names.next()?, names.next()?);
    let names = Names {
        pod: namespace.zip(pod),
        container,
        ..Names::default()
    };
    (id.len() >= MIN_ID_DIGITS).then(|| (id.to_owned(), names))
}

/// `/var/log/pods/NAMESPACE_POD_UID/CONTAINER/0.log`
fn parse_target(target: &str) -> Option<(String, Names)> {
    parse_pod(target.rsplit('/').nth(2)?)
}

/// `NAMESPACE_POD_UID`
fn parse_pod(directory: &str) -> Option<(String, Names)> {
    let mut parts = directory.splitn(3, '_');
    let names = Names {
        pod: Some((name(parts.next()?)?, name(parts.next()?)?)),
        ..Names::default()
    };
    Some((parts.next()?.to_owned(), names))
}
