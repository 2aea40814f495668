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

/// The numbers on the lines `KEY NUMBER` or `KEY: NUMBER` of a kernel file.
pub fn values(text: &str, key: &str) -> impl Iterator<Item = u64> {
    let rests = text.lines().filter_map(move |line| line.strip_prefix(key));
    rests.filter_map(|rest| rest.trim_start_matches(':').trim().parse().ok())
}

pub fn is_guest() -> bool {
    std::env::var_os("KTALLY_TEST_GUEST").is_some_and(|value| value == "1")
}

/// The size of a repetitive job: a tenth in a guest, which is emulated, unless the full size is asked for.
pub fn scaled(size: u64) -> u64 {
    let is_cut = is_guest() && std::env::var_os("KTALLY_FULL_SIZE").is_none();
    if is_cut { size / 10 } else { size }
}

/// A setting of the kernel, changed until this is dropped. For guests.
#[derive(Debug)]
pub struct Setting {
    file: String,
    before: String,
}

impl Setting {
    pub fn change(file: &str, value: impl ToString) -> Self {
        assert!(is_guest(), "only a guest may have {file} changed");
        let (file, before) = (file.to_owned(), read(file));
        write(&file, value);
        Self { file, before }
    }
}

impl Drop for Setting {
    fn drop(&mut self) {
        write(&self.file, &self.before);
    }
}

/// Where in the kernel the threads of a process and of its descendants are.
pub fn stacks(pid: u32) -> String {
    let threads = std::fs::read_dir(format!("/proc/{pid}/task"))
        .into_iter()
        .flatten()
        .flatten();
    let each = threads.map(|thread| {
        let file = |name| std::fs::read_to_string(thread.path().join(name)).unwrap_or_default();
        let children = file("children");
        let below = children.split(' ').flat_map(str::parse).map(stacks);
        format!(
            "{pid} {}{}{}",
            file("comm"),
            file("stack"),
            below.collect::<String>()
        )
    });
    each.collect()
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

/// The other hyperthread of a CPU's core, if it has exactly two.
pub fn sibling_of(cpu: usize) -> Option<usize> {
    let list = read(format!(
        "/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"
    ));
    let (first, second) = list.split_once(['-', ','])?;
    let threads: [usize; 2] = [first.parse().ok()?, second.parse().ok()?];
    threads
        .contains(&cpu)
        .then(|| threads[0] + threads[1] - cpu)
}
