//! What a running process costs, from procfs.

use std::collections::BTreeSet;
use std::fs;
use std::os::fd::{AsFd, AsRawFd};
use std::time::Duration;

use libbpf_rs::MapHandle;
use libbpf_rs::query::{ProgInfoIter, ProgInfoQueryOptions};

const KIB: f64 = 1024.0;

/// The nanoseconds for which the living threads of a process have run.
pub fn cpu_time(pid: u32) -> f64 {
    let threads = entries(&format!("/proc/{pid}/task"), "/schedstat");
    threads.filter_map(|text| number_after(&text, "")).sum()
}

/// False for a child that has ended and is not yet reaped, too.
pub fn is_alive(pid: u32) -> bool {
    status(pid, "VmRSS:").is_some()
}

/// The bytes that are resident or in BPF maps.
pub fn memory(pid: u32) -> f64 {
    status(pid, "VmRSS:").expect("a living process") + unmapped_maps(pid)
}

/// The same at its peak, from the start of the process until `finish`, which ends it, returns.
pub fn peak_memory(pid: u32, finish: impl FnOnce()) -> f64 {
    let maps = unmapped_maps(pid);
    let mut peak = status(pid, "VmHWM:").expect("a living process");
    // The high-water mark goes with the process, which makes its report last.
    let watcher = std::thread::spawn(move || {
        while let Some(so_far) = status(pid, "VmHWM:") {
            peak = peak.max(so_far);
            std::thread::sleep(Duration::from_micros(200));
        }
        peak
    });
    finish();
    watcher.join().unwrap() + maps
}

/// The memory of the BPF maps that the process holds, less what is in its resident set already.
fn unmapped_maps(pid: u32) -> f64 {
    let descriptors: Vec<_> = entries(&format!("/proc/{pid}/fdinfo"), "").collect();
    let ids = |field| -> BTreeSet<_> {
        let ids = descriptors.iter().filter_map(|d| number_after(d, field));
        ids.map(|id| id as u32).collect()
    };
    let (mut maps, programs) = (ids("map_id:"), ids("prog_id:"));
    let query = ProgInfoQueryOptions::default().include_map_ids(true);
    let ours = ProgInfoIter::with_query_opts(query).filter(|p| programs.contains(&p.id));
    maps.extend(ours.flat_map(|program| program.map_ids));
    let size = |id| {
        let map = MapHandle::from_map_id(id).ok()?;
        let path = format!("/proc/self/fdinfo/{}", map.as_fd().as_raw_fd());
        number_after(&fs::read_to_string(path).ok()?, "memlock:")
    };

    let mappings = fs::read_to_string(format!("/proc/{pid}/smaps")).unwrap();
    let mapped = mappings.split("anon_inode:bpf-map").skip(1);
    let resident: f64 = mapped.filter_map(|m| number_after(m, "Rss:")).sum();
    maps.into_iter().filter_map(size).sum::<f64>() - resident * KIB
}

fn status(pid: u32, field: &str) -> Option<f64> {
    let text = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    Some(number_after(&text, field)? * KIB)
}

/// The contents of each entry of a directory, or of a file below each.
fn entries(directory: &str, below: &'static str) -> impl Iterator<Item = String> + use<> {
    let entries = fs::read_dir(directory).expect("a living process").flatten();
    entries.filter_map(move |e| fs::read_to_string(format!("{}{below}", e.path().display())).ok())
}

/// The number on the first line that starts with `field`.
pub fn number_after(text: &str, field: &str) -> Option<f64> {
    let rest = text.lines().find_map(|line| line.strip_prefix(field))?;
    rest.split_whitespace().next()?.parse().ok()
}
