//! Intel's metrics and Arm's files. The tables here are made up.

use super::*;
use crate::model::event::VendorMetric;

const INTELS: &str = r#"{"Header": {}, "Metrics": [
    {"MetricName": "Stuck", "LegacyName": "metric_TMA_..Stuck(%)", "Category": "TMA", "Level": 2,
     "ParentCategory": "Front_End", "MetricGroup": "Slow", "UnitOfMeasure": "percent",
     "Events": [{"Name": "PERF_METRICS.FETCH_LATENCY", "Alias": "a"}, {"Name": "WAITS.ALL:c8:i1:SUP", "Alias": "a_a"}],
     "Constants": [{"Name": "HYPERTHREADING_ON", "Alias": "smt_on"}],
     "Formula": "100 * (a / a_a if smt_on > = 1 else #NA)",
     "Threshold": {"ThresholdMetrics": [{"Alias": "a", "Value": "metric_TMA_..Stuck(%)"}], "Formula": "a > 10"}},
    {"MetricName": "Info_Busy", "Category": "TMA", "Level": 1,
     "Events": [{"Name": "WAITS.ALL:retire_latency", "Alias": "e"}, {"Name": "OTHER:retire_latency", "Alias": "b"}],
     "Constants": [{"Name": "SYSTEM_TSC_FREQ", "Alias": "c"}], "Formula": "1e9 * e * b / c",
     "Threshold": {"Formula": "metric_TMA_..Stuck(%) >0.1 && 1"}},
    {"MetricName": "far_reads", "UnitOfMeasure": "MB/sec", "Category": "BW",
     "Events": [{"Name": "UNC_CHA_READS:filter1=0x4A:c1", "Alias": "a"}, {"Name": "UNC_P_TICKS", "Alias": "b"}],
     "Constants": [{"Name": "CHAS_PER_SOCKET", "Alias": "c"}], "Formula": "a / b[0] / c / DURATIONTIMEINSECONDS"}
]}"#;

#[test]
fn intels_metrics_get_perfs_names_and_units() {
    let machine = Machine::intel();
    let map = "GenuineIntel-6-8F,V1,/X/lake_metrics.json,metrics,,,";
    machine.write("tables/mapfile.csv", map);
    machine.write("tables/X/lake_metrics.json", INTELS);
    let latencies = r#"{"Data": {"WAITS.ALL": {"MEAN": 6.5}}}"#;
    machine.write("tables/X/lake_retire_latency.json", latencies);
    let metric = |name: &str, expression: &str| VendorMetric {
        name: name.into(),
        expression: expression.into(),
        constraint: Some("UNKNOWN".into()),
        ..VendorMetric::default()
    };
    let groups = ["Slow", "TopdownL2", "tma_L2_group", "tma_front_end_group"];
    let expected = [
        VendorMetric {
            groups: groups.map(String::from).into(),
            scale_unit: Some("100%".into()),
            threshold: Some("(100 * tma_stuck) > 10".into()),
            ..metric(
                "tma_stuck",
                r"(100 * (topdown\-fetch\-lat / WAITS.ALL@cmask=0x8\,inv=0x1@k if #smt_on >= 1 else NaN)) / 100",
            )
        },
        VendorMetric {
            threshold: Some("tma_stuck >0.1 & 1".into()),
            ..metric(
                "tma_info_busy",
                "1e9 * 6.5 * OTHER:R / (#system_tsc_freq * duration_time)",
            )
        },
        VendorMetric {
            scale_unit: Some("1MB/sec".into()),
            ..metric(
                "far_reads",
                r"UNC_CHA_READS@config1=0x4a00000000\,thresh=0x1@ / (UNC_P_TICKS / source_count(UNC_P_TICKS)) / source_count(UNC_CHA_READS) / duration_time",
            )
        },
    ];
    assert_eq!(
        machine.catalog().vendor_metrics(Layer::Own).unwrap(),
        expected
    );
}

fn specification(part: &str, revision: &str, code: &str) -> String {
    let (major, minor) = revision.split_once('p').unwrap();
    format!(
        r#"{{"product_configuration": {{"implementer": "0x41", "part_num": "{part}", "major_revision": "{major}", "minor_revision": "{minor}"}},
            "events": {{"LOADS": {{"code": "{code}", "title": "Loads", "accesses": []}}}},
            "metrics": {{"loading": {{"formula": "100 * LOADS / CPU_CYCLES", "units": "percent of cycles"}}}},
            "groups": {{"metrics": {{"Topdown_L1": {{"metrics": ["loading"]}}, "Other": {{"metrics": []}}}}}}}}"#
    )
}

fn arm_without_map() -> Machine {
    let machine = Machine::arm();
    std::fs::remove_file(machine.path("tables/mapfile.csv")).unwrap();
    machine
}

#[test]
fn arms_specification_is_chosen_by_part_and_revision() {
    // The machine is a part 0xd0c, r3p1.
    let machine = arm_without_map();
    let add = |name: &str, part, revision, code| {
        let path = format!("tables/data/pmu/cpu/neoverse/{name}.json");
        machine.write(&path, &specification(part, revision, code));
    };
    add("other", "0xd40", "3p1", "0x1");
    assert_refusals(
        &machine.catalog(),
        &[("loads", "none for 0x00000000413fd0c1")],
    );
    for (name, revision, code, chosen) in [
        ("later", "3p2", "0x2", "loads 108:2"),
        ("early", "0p0", "0x3", "loads 108:3"),
        ("close", "2p9", "0x8004", "loads 108:8004"),
    ] {
        add(name, "0xd0c", revision, code);
        assert_layouts(&machine.catalog(), &[("loads", chosen)]);
    }
    let metrics = machine.catalog().vendor_metrics(Layer::Own).unwrap();
    assert_eq!(metrics[0].groups, ["Topdown_L1", "TopdownL1"]);
    assert_eq!(metrics[0].expression, "100 * LOADS / CPU_CYCLES");
}

#[test]
fn arms_event_list_is_chosen_by_its_id() {
    let machine = arm_without_map();
    for (name, id, code) in [("a", "0x41d0b", 1), ("b", "0x41d0c", 112)] {
        let events = format!(
            r#"[{{"name": "LD_SPEC", "code": {code}}}, {{"code": 9}}, {{"name": "WIRE"}}]"#
        );
        let list = format!(r#"{{"cpuid": "{id}", "events": {events}}}"#);
        machine.write(&format!("tables/pmu/{name}.json"), &list);
    }
    assert_layouts(&machine.catalog(), &[("ld_spec", "ld_spec 108:70")]);
    assert_refusals(&machine.catalog(), &[("wire", "unknown event")]);
}

#[test]
fn a_table_that_yields_nothing_is_named() {
    for table in ["[]", r#"[{"id": "A.B"}]"#, r#"{"events": [{"id": 1}]}"#] {
        let machine = arm_without_map();
        machine.write("tables/odd.json", table);
        assert_refusals(&machine.catalog(), &[("a.b", "odd.json is unusable")]);
    }
}
