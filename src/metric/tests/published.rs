//! Checks against the tables that vendors publish. `src/event/tests/published.rs` names the variables.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use super::*;
use crate::event::fixture::Machine;

fn catalog_at(machine: &Machine, variable: &str) -> Catalog {
    let place = std::env::var_os(variable).unwrap_or_else(|| panic!("set {variable}"));
    machine.catalog_with(Options {
        events_dir: Some(place.into()),
        ..Options::default()
    })
}

/// The metric's value where each encoding has a count of its own.
fn value(catalog: &Catalog, name: &str, seed: u64) -> Result<Option<f64>> {
    let planned = plan_with(catalog, Vec::new(), &["-M", name])?;
    let count = |event: &Event| {
        let config = event.perf().map(|perf| perf.encoding.config);
        1_000_000 + BuildHasherDefault::<DefaultHasher>::new().hash_one((config, seed)) % 9_000_000
    };
    let counts: Vec<_> = planned.events.iter().map(count).collect();
    Ok(planned.first(&counted(&counts)))
}

#[test]
#[ignore = "needs KTALLY_PERFMON and KTALLY_PMU_EVENTS"]
fn intels_top_down_equals_perfs() {
    let mut machine = Machine::intel();
    for (name, umask) in ["heavy-ops", "br-mispredict", "fetch-lat", "mem-bound"]
        .iter()
        .zip(0x84..)
    {
        let terms = format!("event=0,umask={umask}");
        machine = machine.pmu_file("cpu", &format!("events/topdown-{name}"), &terms);
    }
    for cpu in 0..4 {
        for list in ["core_siblings_list", "thread_siblings_list"] {
            machine.write(
                &format!("sys/devices/system/cpu/cpu{cpu}/topology/{list}"),
                "0-3",
            );
        }
    }
    let catalogs = ["KTALLY_PERFMON", "KTALLY_PMU_EVENTS"].map(|it| catalog_at(&machine, it));
    let [intels, perfs] = &catalogs;
    for level in 1..=6 {
        let group = format!("TopdownL{level}");
        let [names, perfs_names] = [intels, perfs].map(|catalog| {
            let all = list(catalog).unwrap().into_iter();
            let members = all.filter(|metric| metric.groups.contains(&group));
            members.map(|metric| metric.name).collect::<BTreeSet<_>>()
        });
        // Version 5.2 of Intel's method has renamed one node.
        let in_perf = |name: &str| match name {
            "tma_l3_miss_bound" if !perfs_names.contains(name) => "tma_dram_bound".to_owned(),
            name => name.to_owned(),
        };
        let differs = |name: &&String| {
            (0..20).any(|seed| {
                machine.write("sys/devices/system/cpu/smt/active", &(seed % 2).to_string());
                match (
                    value(intels, name, seed),
                    value(perfs, &in_perf(name), seed),
                ) {
                    (Ok(Some(a)), Ok(Some(b))) => (a - b).abs() > 1e-9 * b.abs().max(1.0),
                    _ => true,
                }
            })
        };
        let different: Vec<_> = names.iter().filter(differs).collect();
        let lacking: Vec<_> = perfs_names.difference(&names).collect();
        let count = names.len();
        println!("{group}: {count} metrics; different: {different:?}; only in perf: {lacking:?}");
        assert!(level > 3 || count > 0 && different.is_empty());
    }
}
