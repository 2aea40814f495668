//! Checks against the tables that vendors publish, which are not part of this repository.
//!
//! `KTALLY_PMU_EVENTS` names `tools/perf/pmu-events` of the Linux sources, `KTALLY_PERF` and
//! `KTALLY_PERF_ARM64` a perf built from them, and `KTALLY_PERFMON` a copy of Intel's perfmon.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;

use super::*;
use crate::event::vendor::Tables;
use crate::host::file_names;

fn variable(name: &str) -> PathBuf {
    let value = std::env::var_os(name);
    value.unwrap_or_else(|| panic!("set {name}")).into()
}

/// The directories below `directory` that hold tables.
fn models(directory: &Path) -> Vec<PathBuf> {
    let children = file_names(directory).into_iter().map(|n| directory.join(n));
    let mut found = Vec::new();
    for child in children.filter(|child| child.is_dir()) {
        found.extend(models(&child));
        if file_names(&child)
            .iter()
            .any(|name| name.ends_with(".json"))
        {
            found.push(child);
        }
    }
    found
}

/// Encodes each event and parses each formula; counts the events, formulas and thresholds.
fn check(location: &Path, cpu_id: &str) -> [usize; 3] {
    let mut tables = Tables::default();
    tables.add(location, cpu_id, None).unwrap();
    let events = tables.events().unwrap();
    for event in &events {
        let terms = event.alias().unwrap().terms;
        assert!(
            syntax::parse_terms(&terms).is_ok(),
            "{}: {terms}",
            event.name
        );
    }
    let metrics = tables.metrics(|_, _| true).unwrap();
    let thresholds: Vec<_> = metrics.iter().flat_map(|m| &m.threshold).collect();
    for formula in metrics
        .iter()
        .map(|m| &m.expression)
        .chain(thresholds.iter().copied())
    {
        crate::metric::check_formula(formula).unwrap_or_else(|error| panic!("{error}"));
    }
    [events.len(), metrics.len(), thresholds.len()]
}

fn report(what: &str, counts: impl Iterator<Item = [usize; 3]>) {
    let counts: Vec<_> = counts.collect();
    let [events, metrics, thresholds] =
        [0, 1, 2].map(|i| counts.iter().map(|c| c[i]).sum::<usize>());
    let sets = counts.len();
    println!("{what}: {sets} sets, {events} events, {metrics} metrics, {thresholds} thresholds");
    assert!(events > 0 && metrics > 0);
}

#[test]
#[ignore = "needs KTALLY_PMU_EVENTS"]
fn every_table_of_perf_loads() {
    for arch in ["x86", "arm64"] {
        let models = models(&variable("KTALLY_PMU_EVENTS").join("arch").join(arch));
        report(arch, models.iter().map(|model| check(model, "")));
    }
}

/// The CPU ids in Intel's map that have different files.
fn perfmon_ids(perfmon: &Path) -> BTreeSet<String> {
    let map = std::fs::read_to_string(perfmon.join("mapfile.csv")).unwrap();
    let rows = map.lines().map(|row| row.split(',').collect::<Vec<_>>());
    let of_cores = rows.filter(|row| matches!(row[3], "core" | "hybridcore"));
    // `GenuineIntel-6-55-[01234]` becomes `GenuineIntel-6-55-0`.
    let id = |pattern: &str| match pattern.split_once('[') {
        Some((model, steppings)) => format!("{model}{}", &steppings[..1]),
        None => format!("{pattern}-0"),
    };
    let by_file: BTreeMap<_, _> = of_cores.map(|row| (row[2], id(row[0]))).collect();
    by_file.into_values().collect()
}

#[test]
#[ignore = "needs KTALLY_PERFMON"]
fn every_table_of_intel_loads() {
    let perfmon = variable("KTALLY_PERFMON");
    let ids = perfmon_ids(&perfmon);
    report("perfmon", ids.iter().map(|id| check(&perfmon, id)));
}

/// Sapphire Rapids with more of its uncore.
fn intel_server() -> Machine {
    let formats = "event=config:0-7 umask=config:8-15,32-63 edge=config:18 inv=config:23";
    let iio = "event=config:0-7 umask=config:8-15,32-63 ch_mask=config:36-47 fc_mask=config:48-50";
    Machine::intel()
        .uncore("uncore_cha_0", 140, formats, "")
        .uncore("uncore_upi_0", 141, formats, "")
        .uncore("uncore_iio_0", 142, iio, "")
        .uncore("uncore_iio_free_running_0", 143, formats, "")
}

fn catalog_at(machine: &Machine, tables: &str) -> Catalog {
    machine.catalog_with(Options {
        events_dir: Some(variable(tables)),
        ..Options::default()
    })
}

/// Each event's type and config words, as a set because perf tries each several times.
type Encodings = BTreeSet<(u32, [u64; 4])>;

fn our_encodings(catalog: &Catalog, name: &str) -> Encodings {
    let events = catalog
        .parse(name)
        .unwrap_or_else(|error| panic!("{error}"));
    let encodings = events
        .iter()
        .filter_map(Event::perf)
        .map(|perf| perf.encoding);
    encodings.map(|e| (e.type_, e.config)).collect()
}

/// The attributes that `perf stat -vv` prints, by the name in the warning that follows them.
fn perfs_encodings(log: &str) -> BTreeMap<String, Encodings> {
    let mut all = BTreeMap::<_, Encodings>::new();
    let mut attribute = (0, [0; 4]);
    for line in log.lines() {
        let words: Vec<_> = line.split_whitespace().collect();
        let number = |text| spec::number(text).unwrap();
        match words[..] {
            ["perf_event_attr:"] => attribute = (0, [0; 4]),
            ["type", value, ..] => attribute.0 = number(value) as u32,
            ["config", value, ..] => attribute.1[0] = number(value),
            ["{", _, "config1", "}", value] => attribute.1[1] = number(value),
            ["{", _, "config2", "}", value] => attribute.1[2] = number(value),
            [name, "event", "is", "not", "supported", ..] => {
                let name = name
                    .strip_prefix("cpu_core/")
                    .or(name.strip_prefix("cpu_atom/"))
                    .map_or(name, |name| name.trim_end_matches('/'));
                all.entry(name.to_owned()).or_default().insert(attribute);
            }
            _ => {}
        }
    }
    all
}

/// Compares every event that `perf` lists from its tables. The host must have no PMU of its own.
fn compare_with_perf(machine: &Machine, perf: &str) {
    let catalog = catalog_at(machine, "KTALLY_PMU_EVENTS");
    let cpu_id = catalog.cpu_id().unwrap();
    let run = |arguments: &[&str]| {
        let mut perf = Command::new(variable(perf));
        perf.env("SYSFS_PATH", machine.path("sys"))
            .env("PERF_CPUID", &cpu_id);
        perf.args(arguments).output().unwrap()
    };
    let listed = run(&["list", "-j", "--deprecated", "pmu"]).stdout;
    let listed: Vec<BTreeMap<String, String>> = serde_json::from_slice(&listed).unwrap();
    let is_vendors = |event: &&BTreeMap<String, String>| {
        let topic = event.get("Topic").map_or("tool", String::as_str);
        !matches!(topic, "tool" | "software") && !topic.starts_with("legacy")
    };
    let names = listed
        .iter()
        .filter(is_vendors)
        .map(|e| e["EventName"].as_str());
    let names = Vec::from_iter(names.collect::<BTreeSet<_>>());
    // perf groups events with this word in their names, and stops when a group cannot be opened.
    let (alone, together): (Vec<&str>, Vec<_>) =
        names.iter().partition(|name| name.contains("topdown"));
    for names in together.chunks(200).chain(alone.chunks(1)) {
        // What perf prints while it probes the machine gets mixed up with the first event.
        let list = format!("r1,{}", names.join(","));
        let log = run(&["stat", "-vv", "-a", "-e", &list, "true"]).stderr;
        let theirs = perfs_encodings(&String::from_utf8(log).unwrap());
        for name in names {
            assert_eq!(
                Some(&our_encodings(&catalog, name)),
                theirs.get(*name),
                "{name}"
            );
        }
    }
    println!("{cpu_id}: {} events equal perf's", names.len());
    assert!(names.len() > 100);
}

#[test]
#[ignore = "needs KTALLY_PMU_EVENTS and KTALLY_PERF"]
fn x86_encodings_equal_perfs() {
    for machine in [intel_server(), Machine::hybrid(), Machine::amd()] {
        compare_with_perf(&machine, "KTALLY_PERF");
    }
}

#[test]
#[ignore = "needs KTALLY_PMU_EVENTS and KTALLY_PERF_ARM64"]
fn arm_encodings_equal_perfs() {
    compare_with_perf(&Machine::arm(), "KTALLY_PERF_ARM64");
}

#[test]
#[ignore = "needs KTALLY_PMU_EVENTS and KTALLY_PERFMON of the same table versions"]
fn both_layouts_give_the_same_encodings() {
    for machine in [intel_server(), Machine::hybrid()] {
        let perfs = catalog_at(&machine, "KTALLY_PMU_EVENTS");
        let intels = catalog_at(&machine, "KTALLY_PERFMON");
        let mut names: Vec<_> = perfs.list(Category::Pmu).unwrap();
        names.retain(|event| !event.topic.is_empty());
        let differs = |name: &&str| our_encodings(&intels, name) != our_encodings(&perfs, name);
        let different: Vec<_> = names
            .iter()
            .map(|event| event.name.as_str())
            .filter(differs)
            .collect();
        println!(
            "{} of {} events differ: {different:?}",
            different.len(),
            names.len()
        );
        // perf's translation drops the extension of a unit mask that is otherwise zero.
        for name in different {
            let without_extension =
                |(type_, config): (u32, [u64; 4])| (type_, [config[0] & 0xff, 0, 0, 0]);
            let cut: Encodings = our_encodings(&intels, name)
                .into_iter()
                .map(without_extension)
                .collect();
            assert_eq!(cut, our_encodings(&perfs, name), "{name}");
        }
        assert!(names.len() > 100);
    }
}
