//! Metrics on CPUs that exist only as a copy of sysfs and a table.

use super::*;
use crate::event::fixture::Machine;

const LEVEL_1: &str = "{slots,topdown-retiring,topdown-bad-spec,topdown-fe-bound,topdown-be-bound}";

/// Loading a table fails, unless it has been written.
fn catalog(machine: &Machine) -> Catalog {
    machine.catalog_with(Options {
        events_dir: Some(machine.path("table.json")),
        ..Options::default()
    })
}

fn plan(machine: &Machine, flags: &[&str]) -> Planned {
    plan_with(&catalog(machine), Vec::new(), flags).unwrap()
}

fn with_table(machine: Machine, table: &str) -> Machine {
    machine.write("table.json", table);
    machine
}

#[test]
fn the_default_topdown_group_is_skippable_and_loads_no_table() {
    let machine = Machine::intel();
    let catalog = catalog(&machine);
    let mut events = Vec::new();
    add_default_topdown(&mut events, &catalog);
    let planned = plan_with(&catalog, events, &[]).unwrap();
    assert_eq!(planned.layout(), LEVEL_1);
    assert!(
        planned
            .events
            .iter()
            .all(|event| event.skippable && event.perf().unwrap().is_topdown)
    );
    assert_eq!(
        planned.lines(&[1600, 200, 400, 600, 400]),
        [
            "",
            "12.5 %  tma_retiring",
            "25 %  tma_bad_speculation",
            "37.5 %  tma_frontend_bound",
            "25 %  tma_backend_bound"
        ]
    );
}

#[test]
fn generic_and_own_metrics_load_no_table() {
    let own = "m=page-faults + user_time-system_time";
    let planned = plan(
        &Machine::intel(),
        &["-M", "stalled_cycles_per_instruction", "--metric", own],
    );
    assert_eq!(planned.metrics.named(&[], ELAPSED).count(), 2);
}

#[test]
fn topdown_events_keep_their_leader_even_ungrouped() {
    let machine = with_table(Machine::intel(), "[]");
    assert_eq!(
        plan(&machine, &["--topdown", "--metric-no-group"]).layout(),
        format!("{LEVEL_1}:W")
    );
    let two = plan(
        &machine,
        &["--metric=a=topdown-retiring", "--metric=b=topdown-be-bound"],
    );
    assert_eq!(two.layout(), "{slots,topdown-retiring,topdown-be-bound}:W");
    let mixed = plan(
        &machine,
        &["--metric", "m=topdown-retiring/slots+cycles/instructions"],
    );
    assert_eq!(
        mixed.layout(),
        "{slots,topdown-retiring}:W,{cycles,instructions}:W"
    );
}

#[test]
fn each_kind_of_core_has_its_own_topdown() {
    let atom =
        "topdown-bad-spec=event=0x73 topdown-fe-bound=event=0x71 topdown-be-bound=event=0x74";
    let machine = with_table(Machine::hybrid().pmu("cpu_atom", 108, "", atom), "[]");
    let planned = plan(&machine, &["-M", "tma_retiring"]);
    let lines = planned.lines(&[4, 1, 1, 1, 1, 5, 1, 1, 1]);
    assert_eq!(lines[1], "25 %  tma_retiring [cpu_core]");
    assert_eq!(lines[5], "62.5 %  tma_retiring [cpu_atom]");
}

#[test]
fn older_topdown_events_are_scaled_and_need_smt_off() {
    let files = "topdown-total-slots=config=0x3c topdown-total-slots.scale=4
        topdown-slots-retired=config=0x2c2 topdown-slots-issued=config=0x10e
        topdown-fetch-bubbles=config=0x19c topdown-recovery-bubbles=config=0x10d";
    let machine = with_table(Machine::new("Intel").pmu("cpu", 4, "", files), "[]");
    assert_eq!(
        plan(&machine, &["-M", "tma_retiring"]).first(&counted(&[100, 100])),
        Some(25.0)
    );
    machine.write("sys/devices/system/cpu/smt/active", "1\n");
    assert!(plan_with(&catalog(&machine), Vec::new(), &["--topdown"]).is_err());
}

#[test]
fn constants_describe_the_machine() {
    let machine = Machine::new("Arm").pmu_file("armv8", "caps/slots", "0x0000000a");
    machine.write("sys/devices/system/cpu/present", "0-7\n");
    for (cpu, core) in ["0,2", "1,3", "0,2", "1,3"].into_iter().enumerate() {
        let topology = format!("sys/devices/system/cpu/cpu{cpu}/topology");
        machine.write(&format!("{topology}/thread_siblings_list"), core);
        machine.write(&format!("{topology}/core_siblings_list"), "0-3");
    }
    let names = [
        "num_cpus",
        "num_cpus_online",
        "num_cores",
        "num_dies",
        "num_packages",
        "slots",
        "SMT_on",
        "core_wide",
    ];
    let values = names.map(|name| {
        plan(&machine, &["--metric", &format!("m=#{name}")])
            .first(&[])
            .unwrap()
    });
    assert_eq!(values, [8.0, 4.0, 2.0, 1.0, 1.0, 10.0, 0.0, 1.0]);
}

#[test]
fn vendor_metrics_sum_instances_and_obey_their_fields() {
    let table = r#"[
        {"MetricName": "Reads", "MetricExpr": "imc@reads@ * 64 / duration_time", "MetricGroup": "Mem;Bw",
         "ScaleUnit": "1e-3kB/s", "MetricThreshold": "Reads > 1 & cs > 5"},
        {"MetricName": "per_channel", "MetricExpr": "Reads / source_count(reads)", "MetricGroup": "Mem"},
        {"MetricName": "broken", "MetricExpr": "no_such_event", "MetricGroup": "Mem"},
        {"MetricName": "cpi", "MetricExpr": "cycles / instructions", "MetricConstraint": "NO_GROUP_EVENTS"}
    ]"#;
    let machine = with_table(Machine::new("Intel"), table)
        .uncore("uncore_imc_0", 20, "", "reads=config=1")
        .uncore("uncore_imc_1", 21, "", "reads=config=1");
    let planned = plan(&machine, &["-M", "mem"]);
    assert_eq!(planned.layout(), "imc/reads/,imc/reads/,cs,duration_time");
    let expected = ["32 kB/s  Reads; 16000 per_channel", "", "", "- broken"];
    assert_eq!(planned.lines(&[400, 600, 9, 1]), expected);
    let half_counted = [Some(Count::scaled(400, 1, 1)), Some(Count::scaled(0, 1, 0))];
    assert_eq!(planned.first(&half_counted), None);

    let lean = plan(&machine, &["-M", "reads", "--metric-no-threshold"]);
    assert_eq!(lean.layout(), "imc/reads/,imc/reads/");
    assert_eq!(
        plan(&machine, &["--metric", "m=1/CPI"]).first(&counted(&[4, 2])),
        Some(0.5)
    );
    assert_eq!(
        plan(&machine, &["-M", "cpi"]).layout(),
        "cycles,instructions"
    );
    assert!(plan_with(&catalog(&machine), Vec::new(), &["-M", "broken"]).is_err());
}

#[test]
fn a_kind_of_core_without_a_vendors_metrics_keeps_those_of_sysfs() {
    let table = r#"[{"EventName": "LOADS", "EventCode": "1", "Unit": "cpu_core"},
        {"EventName": "LOADS", "EventCode": "2", "Unit": "cpu_atom"},
        {"MetricName": "tma_loads", "MetricExpr": "LOADS@cmask=1@", "MetricGroup": "TopdownL1", "Unit": "cpu_core"}]"#;
    let mut machine = with_table(Machine::hybrid(), table);
    for (name, code) in [("bad-spec", 0x73), ("fe-bound", 0x71), ("be-bound", 0x74)] {
        let file = format!("events/topdown-{name}");
        machine = machine.pmu_file("cpu_atom", &file, &format!("event={code}"));
    }
    let planned = plan(&machine, &["-M", "TopdownL1"]);
    let names = planned.events.iter().map(|event| event.name.as_str());
    let (of_core, of_atom): (Vec<_>, Vec<_>) = names.partition(|name| name.starts_with("cpu_core"));
    assert_eq!(of_core, ["cpu_core/LOADS,cmask=1/"]);
    assert!(of_atom.len() == 4 && of_atom.iter().all(|name| name.contains("topdown-")));
}
