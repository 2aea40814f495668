//! Facts about the machine that the suite runs on.

use std::path::{Path, PathBuf};

use rustix::thread::{CpuSet, sched_getaffinity};

pub fn read(path: impl AsRef<Path>) -> String {
    let path = path.as_ref();
    let text = std::fs::read(path).unwrap_or_else(|e| panic!("read {}: {e}", path.display()));
    String::from_utf8_lossy(&text).trim().to_owned()
}

pub fn write(path: impl AsRef<Path>, value: impl ToString) {
    let path = path.as_ref();
    std::fs::write(path, value.to_string())
        .unwrap_or_else(|e| panic!("write {}: {e}", path.display()));
}

pub fn is_guest() -> bool {
    std::env::var_os("KTALLY_TEST_GUEST").is_some_and(|value| value == "1")
}

/// The online CPUs that a workload may be pinned to.
pub fn cpus() -> Vec<usize> {
    let allowed = sched_getaffinity(None).unwrap();
    let all = 0..CpuSet::MAX_CPU;
    all.filter(|&cpu| allowed.is_set(cpu)).collect()
}

/// Where file systems of this type, and with this option if one is given, are mounted.
pub fn mounts(kind: &str, option: Option<&str>) -> Vec<PathBuf> {
    let table = read("/proc/self/mounts");
    let matching = table.lines().filter_map(|line| {
        let fields: Vec<_> = line.split(' ').collect();
        let has_option = option.is_none_or(|wanted| fields[3].split(',').any(|o| o == wanted));
        (fields[2] == kind && has_option).then(|| fields[1].into())
    });
    matching.collect()
}
