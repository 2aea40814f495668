//! The cgroups that are known, with their rows and lines. Pure.

use rustc_hash::FxHashMap;

use crate::count::bpf::row_sums::LineChain;
use crate::count::totals::LineId;

pub(super) struct KnownCgroup {
    /// `None` if it cannot be selected, and neither can anything below it.
    pub path: Option<Box<[u8]>>,
    pub parent: Option<u64>,
    pub row: Option<u32>,
    /// Its own lines; none if it is not selected.
    pub lines: Vec<LineId>,
    /// What includes its descendants.
    pub inherited: LineChain,
}

#[derive(Default)]
pub(super) struct CgroupRegistry {
    cgroups: FxHashMap<u64, KnownCgroup>,
    /// How many of them, the root aside, have lines and so need a row.
    selected: usize,
}

impl KnownCgroup {
    pub fn is_root(&self) -> bool {
        self.path.as_deref() == Some(b"")
    }

    fn needs_row(&self) -> bool {
        !self.lines.is_empty() && !self.is_root()
    }
}

impl CgroupRegistry {
    pub fn get(&self, id: u64) -> Option<&KnownCgroup> {
        self.cgroups.get(&id)
    }

    pub fn row_mut(&mut self, id: u64) -> Option<&mut Option<u32>> {
        Some(&mut self.cgroups.get_mut(&id)?.row)
    }

    pub fn path(&self, id: u64) -> Option<&[u8]> {
        self.get(id)?.path.as_deref()
    }

    pub fn selected(&self) -> usize {
        self.selected
    }

    pub fn insert(&mut self, id: u64, cgroup: KnownCgroup) {
        self.selected += usize::from(cgroup.needs_row());
        let replaced = self.cgroups.insert(id, cgroup);
        self.selected -= usize::from(replaced.is_some_and(|old| old.needs_row()));
    }

    pub fn remove(&mut self, id: u64) -> Option<KnownCgroup> {
        let cgroup = self.cgroups.remove(&id)?;
        self.selected -= usize::from(cgroup.needs_row());
        if self.cgroups.capacity() > 8 * self.cgroups.len().max(128) {
            self.cgroups.shrink_to_fit();
        }
        Some(cgroup)
    }

    /// The cgroups whose path `is_wanted`, children before their parents.
    pub fn find(&self, is_wanted: impl Fn(u64, &[u8]) -> bool) -> Vec<u64> {
        let wanted = |(&id, cgroup): (&u64, &KnownCgroup)| {
            let path = cgroup.path.as_deref().filter(|path| is_wanted(id, path))?;
            Some((std::cmp::Reverse(path.len()), id))
        };
        let mut found: Vec<_> = self.cgroups.iter().filter_map(wanted).collect();
        found.sort_unstable();
        found.into_iter().map(|(_, id)| id).collect()
    }

    /// The cgroups that are below `top`, or may be because an ancestor of theirs is not known.
    pub fn possible_descendants(&self, top: u64) -> Vec<u64> {
        let may_be_below = |id: u64| {
            let mut cgroup = self.get(id);
            while let Some(known) = cgroup {
                match known.parent {
                    None => return false,
                    Some(parent) if parent == top => return true,
                    Some(parent) => cgroup = self.get(parent),
                }
            }
            true
        };
        let others = self.cgroups.keys().copied().filter(|&id| id != top);
        others.filter(|&id| may_be_below(id)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each cgroup's id is its position.
    fn registry(cgroups: &[(Option<&str>, Option<u64>)]) -> CgroupRegistry {
        let mut registry = CgroupRegistry::default();
        for (id, &(path, parent)) in (0..).zip(cgroups) {
            let cgroup = KnownCgroup {
                path: path.map(|path| path.as_bytes().into()),
                parent,
                row: None,
                lines: Vec::new(),
                inherited: LineChain::default(),
            };
            registry.insert(id, cgroup);
        }
        registry
    }

    #[test]
    fn children_are_found_before_their_parents() {
        let registry = registry(&[(Some("a"), None), (Some("a/b"), Some(0)), (Some("c"), None)]);
        assert_eq!(registry.find(|id, _| id != 2), [1, 0]);
    }

    #[test]
    fn a_cgroup_of_unknown_descent_may_be_below_any() {
        let registry = registry(&[
            (Some(""), None),
            (Some("a"), Some(0)),
            (Some("a/b"), Some(1)),
            (None, Some(2)),
            (Some("c"), Some(0)),
            (None, Some(99)),
        ]);
        let mut below = registry.possible_descendants(1);
        below.sort_unstable();
        assert_eq!(below, [2, 3, 5]);
    }
}
