//! What the user has chosen to see, and where that puts each cgroup. Pure.

use std::collections::HashSet;
use std::num::NonZeroUsize;

use super::model::Record;
use crate::select::{By, Key, Query};

/// The tree of cgroups shows this many levels, and each cgroup below them under its full path.
const MAX_DEPTH: usize = 12;

#[derive(Clone, Debug, Default)]
pub(super) struct View {
    pub by: By,
    pub tree: bool,
    pub cumulative: bool,
    pub sort: Sort,
    pub reversed: bool,
    pub top: Option<NonZeroUsize>,
    pub filter: String,
    /// The rows that are not as they start out: open in the tree, folded in the table.
    pub toggled: HashSet<Vec<Key>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sort {
    Name,
    Column(usize),
}

impl Default for Sort {
    fn default() -> Self {
        Self::Column(0)
    }
}

impl View {
    pub fn is_open(&self, path: &[Key]) -> bool {
        self.tree != self.toggled.contains(path)
    }

    pub fn set_open(&mut self, path: &[Key], open: bool) {
        if open == self.tree {
            self.toggled.remove(path);
        } else {
            self.toggled.insert(path.to_vec());
        }
    }

    /// The rows that `record` is counted in, outermost first.
    pub fn path(&self, record: &Record, query: &Query) -> Vec<Key> {
        let (cgroup, identity) = (&record.cgroup, &*record.identity);
        if let Some(key) = &record.key {
            return vec![key.clone()];
        }
        let key = |by: By| by.key(cgroup, identity);
        let own = query.key(self.by, cgroup, identity);
        let in_pod = !identity.pod_uid.as_bytes().is_empty() || !identity.pod.as_bytes().is_empty();
        let mut path = match (self.by, &own) {
            _ if !self.passes_filter(record, &own) => match identity.is_host() {
                true => return vec![Key::Host],
                false => return vec![Key::Other],
            },
            (_, Key::Host) => match key(By::Unit) {
                Key::Host if record.is_root() => vec![own, Key::Named("(root cgroup)".into())],
                Key::Host => vec![own, key(By::Cgroup)],
                unit => vec![own, unit],
            },
            (_, Key::Other) => vec![own],
            _ if !self.tree => vec![own],
            (By::Container | By::Namespace, _) if in_pod => {
                vec![key(By::Namespace), key(By::Pod), key(By::Container)]
            }
            (By::Cgroup, _) => {
                let path = cgroup.as_bytes();
                let ends = (1..path.len())
                    .filter(|&at| path[at] == b'/')
                    .take(MAX_DEPTH);
                let ancestors = ends.map(|end| Key::Named(path[..end].into()));
                ancestors.chain([own]).collect()
            }
            _ if identity.is_host() => vec![own],
            _ => vec![own, key(By::Container)],
        };
        path.dedup();
        path
    }

    fn passes_filter(&self, record: &Record, own: &Key) -> bool {
        if self.filter.is_empty() {
            return true;
        }
        let identity = &record.identity;
        let by = if identity.is_host() {
            By::Unit
        } else {
            By::Container
        };
        let detail = by.key(&record.cgroup, identity).label();
        let wanted = self.filter.trim().to_lowercase();
        let names = [&own.label(), &detail, &identity.image];
        (names.iter()).any(|name| name.text().to_lowercase().contains(&wanted))
    }
}
