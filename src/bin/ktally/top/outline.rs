//! How groups nest inside one another, which of them are open, and the filter that was typed.

use std::collections::HashSet;

use ktally::view::{Query, Record};
use ktally::{By, GroupKey};

/// The tree of cgroups shows this many levels, and each cgroup below them under its full path.
const MAX_DEPTH: usize = 12;

#[derive(Clone, Debug, Default)]
pub(super) struct Outline {
    pub tree: bool,
    pub filter: String,
    /// The rows that are not as they start out: open in the tree, folded in the table.
    pub toggled: HashSet<Vec<GroupKey>>,
    /// The path of the selected row, which the selection follows when rows change places.
    pub selected: Option<Vec<GroupKey>>,
    /// The innermost rows that have been opened into their processes.
    pub with_processes: HashSet<Vec<GroupKey>>,
}

impl Outline {
    pub fn is_open(&self, path: &[GroupKey]) -> bool {
        self.with_processes.contains(path) || self.tree != self.toggled.contains(path)
    }

    pub fn set_open(&mut self, path: &[GroupKey], open: bool) {
        if self.with_processes.contains(path) {
            self.with_processes.retain(|own| open || own != path);
        } else if open == self.tree {
            self.toggled.remove(path);
        } else {
            self.toggled.insert(path.to_vec());
        }
    }

    /// The rows that `record` is counted in, outermost first.
    pub fn path(&self, record: &Record, query: &Query) -> Vec<GroupKey> {
        let mut path = self.path_of_group(record, query);
        if record.fixed_key.is_none() && self.with_processes.contains(&path) {
            let (by, identity) = (By::Process, &record.identity);
            path.extend(match &record.process {
                Some(process) => Some(by.key_of_process(process, identity)),
                None => (record.has_been_active()).then(|| by.key(&record.cgroup, identity)),
            });
        }
        path
    }

    fn path_of_group(&self, record: &Record, query: &Query) -> Vec<GroupKey> {
        let (cgroup, identity) = (&record.cgroup, &*record.identity);
        if let Some(key) = &record.fixed_key {
            return vec![key.clone()];
        }
        let key = |by: By| by.key(cgroup, identity);
        let own = query.key_of(record);
        let in_pod = !identity.pod_uid.as_bytes().is_empty() || !identity.pod.as_bytes().is_empty();
        let mut path = match (query.by, &own) {
            _ if !self.passes_filter(record, &own) => return vec![GroupKey::unselected(identity)],
            (_, GroupKey::Host) => match key(By::Unit) {
                GroupKey::Host if record.is_root() => {
                    vec![own, GroupKey::Named("(root cgroup)".into())]
                }
                GroupKey::Host => vec![own, key(By::Cgroup)],
                unit => vec![own, unit],
            },
            (_, GroupKey::Other) => vec![own],
            _ if !self.tree => vec![own],
            (By::Command | By::Process, _) => vec![key(By::naming(identity)), own],
            (By::Container | By::Namespace, _) if in_pod => {
                vec![key(By::Namespace), key(By::Pod), key(By::Container)]
            }
            (By::Cgroup, _) => {
                let path = cgroup.as_bytes();
                let ends = (1..path.len())
                    .filter(|&at| path[at] == b'/')
                    .take(MAX_DEPTH);
                let ancestors = ends.map(|end| GroupKey::Named(path[..end].into()));
                ancestors.chain([own]).collect()
            }
            _ if identity.is_host() => vec![own],
            _ => vec![own, key(By::Container)],
        };
        path.dedup();
        path
    }

    fn passes_filter(&self, record: &Record, own: &GroupKey) -> bool {
        if self.filter.is_empty() {
            return true;
        }
        let identity = &record.identity;
        let detail = By::naming(identity).key(&record.cgroup, identity).label();
        let wanted = self.filter.trim().to_lowercase();
        let names = [&own.label(), &detail, &identity.image];
        (names.iter()).any(|name| name.text().to_lowercase().contains(&wanted))
    }
}
