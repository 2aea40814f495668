//! Sets of CPUs, in the kernel's list format.

use std::collections::BTreeSet;
use std::str::FromStr;

use crate::model::error::{Error, ErrorKind, Result};

/// One more than the highest CPU number that Linux supports.
pub const MAX_CPUS: u32 = 8192;

/// A set of CPU numbers. It parses from a list such as `0,2-5`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct CpuSet(BTreeSet<u32>);

impl CpuSet {
    /// Whether this CPU is in the set.
    pub fn contains(&self, cpu: u32) -> bool {
        self.0.contains(&cpu)
    }

    pub(crate) fn insert(&mut self, cpu: u32) {
        self.0.insert(cpu);
    }

    /// The CPUs in ascending order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = u32> + ExactSizeIterator + Clone {
        self.0.iter().copied()
    }
}

/// A way of grouping CPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// Each CPU alone.
    Cpu,
    /// The hardware threads of one core.
    Core,
    /// The cache of this level; `None` is the last level.
    Cache(Option<u32>),
    /// A cluster of cores, which usually share a cache.
    Cluster,
    /// One die of a package.
    Die,
    /// One package.
    Socket,
    /// One NUMA node.
    Node,
}

impl FromIterator<u32> for CpuSet {
    fn from_iter<I: IntoIterator<Item = u32>>(cpus: I) -> Self {
        Self(cpus.into_iter().collect())
    }
}

impl FromStr for CpuSet {
    type Err = Error;

    /// Parses `0,2-5`.
    fn from_str(list: &str) -> Result<Self> {
        let mut ranges = Vec::new();
        for item in list.split(',').map(str::trim).filter(|s| !s.is_empty()) {
            let (first, last) = item.split_once('-').unwrap_or((item, item));
            match (first.trim().parse::<u32>(), last.trim().parse::<u32>()) {
                (Ok(first), Ok(last)) if first <= last && last < MAX_CPUS => {
                    ranges.push(first..=last);
                }
                _ => {
                    let item: String = item.escape_debug().take(40).collect();
                    let message = format!(
                        "'{item}' is not a CPU or a rising range of CPUs below {MAX_CPUS}; write a list such as 0,2-5"
                    );
                    return Err(Error::new(ErrorKind::InvalidInput, message));
                }
            }
        }
        // Sorting the ranges first means that overlapping ones cost no extra time.
        ranges.sort_by_key(|range| *range.start());
        let mut cpus = BTreeSet::new();
        for range in ranges {
            let next = cpus.last().map_or(0, |last| last + 1);
            cpus.extend(next.max(*range.start())..=*range.end());
        }
        Ok(Self(cpus))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_parse_as_people_type_them() {
        let cpus: CpuSet = " 5 - 7, 0,,2-6\r\n".parse().unwrap();
        assert!(cpus.iter().eq([0, 2, 3, 4, 5, 6, 7]));
    }

    #[test]
    fn a_long_bad_item_makes_a_short_message() {
        let error = "\u{1}".repeat(1000).parse::<CpuSet>().unwrap_err();
        assert!(error.to_string().len() < 200, "{error}");
    }

    #[test]
    fn bad_lists_are_refused() {
        for list in ["x", "3-1", "-1", "0-4000000000", "8192", "1-2-3"] {
            let kind = list.parse::<CpuSet>().unwrap_err().kind();
            assert_eq!(kind, ErrorKind::InvalidInput, "{list}");
        }
    }
}
