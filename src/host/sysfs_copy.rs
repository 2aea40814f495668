//! A copy of the files in sysfs that describe the PMUs and the topology.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::host::read_value;

/// Directories, each with its wanted files. Others stay out, since some identify the machine:
/// `topology/ppin` is the processor's serial number.
const FILES: [(&str, &str); 6] = [
    (
        "bus/event_source/devices/*",
        "type cpus cpumask identifier perf_event_mux_interval_ms format/* events/* caps/*",
    ),
    ("devices/system/cpu", "online possible present smt/active"),
    (
        "devices/system/cpu/cpu[0-9]*/topology",
        "physical_package_id die_id cluster_id core_id core_siblings_list die_cpus_list thread_siblings_list",
    ),
    (
        "devices/system/cpu/cpu[0-9]*/cache/index*",
        "level shared_cpu_list",
    ),
    ("devices/system/cpu/cpu[0-9]*/node[0-9]*", "cpulist"),
    (
        "devices/system/cpu/cpu[0-9]*/regs/identification",
        "midr_el1",
    ),
];

/// The text of each file that can be read, by its path below `sysfs`.
pub fn copy_sysfs(sysfs: &Path) -> BTreeMap<String, String> {
    let root = glob::Pattern::escape(&sysfs.to_string_lossy());
    let patterns = FILES.iter().flat_map(|(directory, files)| {
        let root = &root;
        (files.split(' ')).map(move |file| format!("{root}/{directory}/{file}"))
    });
    let paths = patterns.flat_map(|pattern| glob::glob(&pattern).into_iter().flatten().flatten());
    let entry = |path: PathBuf| {
        let below = path.strip_prefix(sysfs).ok()?.to_str()?.to_owned();
        Some((below, read_value(&path).ok()?))
    };
    paths.filter_map(entry).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::event::Category;
    use crate::event::fixture::Machine;

    #[test]
    fn a_copy_has_the_events_of_the_original_and_no_serial_number() {
        for original in [
            Machine::intel(),
            Machine::hybrid(),
            Machine::amd(),
            Machine::arm(),
        ] {
            original.write("sys/devices/system/cpu/cpu0/topology/ppin", "0xc0ffee");
            let cpu_id = original.catalog().cpu_id();
            let report = json!({ "cpu_id": cpu_id, "sysfs": copy_sysfs(&original.path("sys")) });
            assert!(!report.to_string().contains("c0ffee"));

            let describe = |machine: &Machine| {
                let catalog = machine.catalog();
                let listed = catalog.list(Category::Pmu).unwrap();
                format!("{listed:?} {:?}", catalog.defaults(true).unwrap())
            };
            let loaded = Machine::from_report(&report.to_string());
            assert_eq!(describe(&loaded), describe(&original));
        }
    }
}
