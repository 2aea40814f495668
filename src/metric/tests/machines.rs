//! Metrics on CPUs that exist only as a copy of sysfs and a table.

use std::fs;

use tempfile::TempDir;

use super::*;

const LEVEL_1: &str = "{slots,topdown-retiring,topdown-bad-spec,topdown-fe-bound,topdown-be-bound}";

struct Machine(TempDir);

impl Machine {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn file(self, path: &str, content: &str) -> Self {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    /// `files` are `PATH=CONTENT`, between blanks.
    fn pmu(self, name: &str, files: &str) -> Self {
        let files = files
            .split_whitespace()
            .map(|file| file.split_once('=').unwrap());
        files.fold(self, |machine, (file, content)| {
            machine.file(&format!("bus/event_source/devices/{name}/{file}"), content)
        })
    }

    fn ice_lake(name: &str) -> Self {
        let files = "type=4 events/slots=config=0x400
            events/topdown-retiring=config=0x8000 events/topdown-bad-spec=config=0x8100
            events/topdown-fe-bound=config=0x8200 events/topdown-be-bound=config=0x8300";
        Self::new().pmu(name, files)
    }

    /// Without a table, loading one fails.
    fn catalog(&self) -> Catalog {
        let options = Options {
            events_dir: Some(self.0.path().join("table.json")),
            ..Options::default()
        };
        Catalog::with_sysfs(options, self.0.path().to_owned())
    }

    fn plan(&self, flags: &[&str]) -> Planned {
        plan_with(&self.catalog(), Vec::new(), flags).unwrap()
    }
}

#[test]
fn the_default_topdown_group_is_skippable_and_loads_no_table() {
    let machine = Machine::ice_lake("cpu");
    let catalog = machine.catalog();
    let mut events = Vec::new();
    add_default_topdown(&mut events, &catalog);
    let planned = plan_with(&catalog, events, &[]).unwrap();
    assert_eq!(planned.layout(), LEVEL_1);
    assert!(
        planned
            .events
            .iter()
            .all(|event| event.skippable && event.perf().unwrap().avoids_bpf)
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
    let planned =
        Machine::ice_lake("cpu").plan(&["-M", "stalled_cycles_per_instruction", "--metric", own]);
    assert_eq!(planned.metrics.named(&[], ELAPSED).count(), 2);
}

#[test]
fn topdown_events_keep_their_leader_even_ungrouped() {
    let machine = Machine::ice_lake("cpu").file("table.json", "[]");
    assert_eq!(
        machine.plan(&["--topdown", "--metric-no-group"]).layout(),
        format!("{LEVEL_1}:W")
    );
    let two = machine.plan(&["--metric=a=topdown-retiring", "--metric=b=topdown-be-bound"]);
    assert_eq!(two.layout(), "{slots,topdown-retiring,topdown-be-bound}:W");
    let mixed = machine.plan(&["--metric", "m=topdown-retiring/slots+cycles/instructions"]);
    assert_eq!(
        mixed.layout(),
        "{slots,topdown-retiring}:W,{cycles,instructions}:W"
    );
}

#[test]
fn each_kind_of_core_has_its_own_topdown() {
    let atom =
        "type=10 cpus=2-3 events/topdown-retiring=config=0xc2 events/topdown-bad-spec=config=0x73
        events/topdown-fe-bound=config=0x71 events/topdown-be-bound=config=0x74";
    let machine = Machine::ice_lake("cpu_core")
        .pmu("cpu_core", "cpus=0-1")
        .pmu("cpu_atom", atom);
    let planned = machine
        .file("table.json", "[]")
        .plan(&["-M", "tma_retiring"]);
    let lines = planned.lines(&[4, 1, 1, 1, 1, 5, 1, 1, 1]);
    assert_eq!(lines[1], "25 %  tma_retiring [cpu_core]");
    assert_eq!(lines[5], "62.5 %  tma_retiring [cpu_atom]");
}

#[test]
fn older_topdown_events_are_scaled_and_need_smt_off() {
    let files = "type=4 events/topdown-total-slots=config=0x3c events/topdown-total-slots.scale=4
        events/topdown-slots-retired=config=0x2c2 events/topdown-slots-issued=config=0x10e
        events/topdown-fetch-bubbles=config=0x19c events/topdown-recovery-bubbles=config=0x10d";
    let machine = Machine::new().pmu("cpu", files).file("table.json", "[]");
    assert_eq!(
        machine
            .plan(&["-M", "tma_retiring"])
            .first(&counted(&[100, 100])),
        Some(25.0)
    );
    let with_smt = machine.file("devices/system/cpu/smt/active", "1\n");
    assert!(plan_with(&with_smt.catalog(), Vec::new(), &["--topdown"]).is_err());
}

#[test]
fn constants_describe_the_machine() {
    let mut machine = (Machine::new().pmu("armv8", "caps/slots=0x0000000a"))
        .file("devices/system/cpu/online", "0-3\n")
        .file("devices/system/cpu/present", "0-7\n");
    for (cpu, core) in ["0,2", "1,3", "0,2", "1,3"].into_iter().enumerate() {
        let topology = format!("devices/system/cpu/cpu{cpu}/topology");
        machine = (machine.file(&format!("{topology}/thread_siblings_list"), core))
            .file(&format!("{topology}/core_siblings_list"), "0-3");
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
        machine
            .plan(&["--metric", &format!("m=#{name}")])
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
    let machine = (Machine::new().file("table.json", table))
        .pmu("uncore_imc_0", "type=20 cpumask=0 events/reads=config=1")
        .pmu("uncore_imc_1", "type=21 cpumask=0 events/reads=config=1");
    let planned = machine.plan(&["-M", "mem"]);
    assert_eq!(planned.layout(), "imc/reads/,imc/reads/,cs,duration_time");
    let expected = ["32 kB/s  Reads; 16000 per_channel", "", "", "- broken"];
    assert_eq!(planned.lines(&[400, 600, 9, 1]), expected);
    let half_counted = [Some(Count::scaled(400, 1, 1)), Some(Count::scaled(0, 1, 0))];
    assert_eq!(planned.first(&half_counted), None);

    let lean = machine.plan(&["-M", "reads", "--metric-no-threshold"]);
    assert_eq!(lean.layout(), "imc/reads/,imc/reads/");
    assert_eq!(
        machine
            .plan(&["--metric", "m=1/CPI"])
            .first(&counted(&[4, 2])),
        Some(0.5)
    );
    assert_eq!(machine.plan(&["-M", "cpi"]).layout(), "cycles,instructions");
    assert!(plan_with(&machine.catalog(), Vec::new(), &["-M", "broken"]).is_err());
}
