//! Vendors' tables, in both layouts. The tables here are made up.

use super::*;
use crate::model::event::VendorMetric;

const CORE: &str = r#"[
    {"EventName": "LOADS.SLOW", "EventCode": "0xcd", "UMask": "0x1", "MSRIndex": "0x3F6", "MSRValue": "0x80"},
    {"EventName": "FAR.READ", "EventCode": "0x2A,0x2B", "UMask": "0x1", "MSRIndex": "0x1a6,0x1a7", "MSRValue": "0x10001"},
    {"EventName": "STALL.STARTS", "EventCode": "0xa3", "CounterMask": "10", "Invert": "1", "EdgeDetect": "1"},
    {"EventName": "INST_RETIRED.ANY", "UMask": "0x1"},
    {"EventName": "BROKEN.CODE", "EventCode": "zz"},
    {"MetricName": "slow", "MetricExpr": "LOADS.SLOW / 2", "MetricGroup": "A;B", "ScaleUnit": "100%"}
]"#;
const UNCORE: &str = r#"[
    {"EventName": "UNC_M_READS", "EventCode": "0x5", "UMask": "0x1cf", "Unit": "iMC", "PerPkg": "1", "ScaleUnit": "6.4e1Bytes"},
    {"EventName": "UNC_LINK.FLITS", "EventCode": "0x2", "Unit": "UPI"}
]"#;

fn with_perfs_layout() -> Machine {
    let machine = Machine::intel();
    let map = "Family-model,Version,Filename,EventType\n\
               GenuineIntel-6-8,v1,other,core\nGenuineIntel-6-(8F|CF),v1,lake,core\n";
    machine.write("tables/mapfile.csv", map);
    machine.write("tables/lake/pipeline.json", CORE);
    machine.write("tables/lake/uncore-memory.json", UNCORE);
    machine.write("tables/lake/metricgroups.json", r#"{"A": "A group"}"#);
    machine
}

#[test]
fn fields_become_terms() {
    let machine = with_perfs_layout();
    let catalog = machine.catalog();
    let cases = [
        ("loads.slow", "loads.slow 4:1cd:80"),
        ("FAR.READ:u", "FAR.READ:u 4:12a:10001"),
        ("stall.starts", "stall.starts 4:a8400a3"),
        (
            "cpu/stall.starts,cmask=1/",
            "cpu/stall.starts,cmask=1/ 4:18400a3",
        ),
        ("inst_retired.any", "inst_retired.any 4:c0"),
        ("imc_1/unc_m_reads/", "imc_1/unc_m_reads/ 111:10000cf05"),
        ("unc_link.flits", "unc_link.flits Absent"),
    ];
    assert_layouts(&catalog, &cases);
    let reads = catalog.parse("unc_m_reads").unwrap();
    assert_eq!(
        (reads.len(), reads[0].scale, &*reads[0].unit),
        (3, 64.0, "Bytes")
    );
    assert!(reads[0].perf().unwrap().per_package);
    let refusals = [
        ("loads.slwo", "did you mean 'loads.slow'?"),
        (
            "broken.code",
            "pipeline.json: the event broken.code has 'zz' as its EventCode",
        ),
    ];
    assert_refusals(&catalog, &refusals);
}

#[test]
fn metrics_are_plain_data() {
    let expected = VendorMetric {
        name: "slow".into(),
        expression: "LOADS.SLOW / 2".into(),
        groups: vec!["A".into(), "B".into()],
        scale_unit: Some("100%".into()),
        ..VendorMetric::default()
    };
    let metrics = with_perfs_layout().catalog().vendor_metrics(Layer::Own);
    assert_eq!(metrics.unwrap(), [expected]);
}

#[test]
fn only_a_vendors_name_reads_the_tables() {
    let machine = with_perfs_layout();
    machine.write("tables/lake/pipeline.json", "[\n{]");
    let catalog = machine.catalog();
    catalog.defaults(true).unwrap();
    catalog
        .parse("cycles,slots,cpu/event=1,inv/,imc/cas_count_read/,sched:*")
        .unwrap();
    assert!(catalog.tables.iter().all(|layer| layer.get().is_none()));
    let refusal = "pipeline.json is not an event table: key must be a string at line 2";
    assert_refusals(&catalog, &[("loads.slow", refusal)]);
}

#[test]
fn a_table_saved_another_way_reads_the_same() {
    let machine = with_perfs_layout();
    let map = "\u{feff}# CPUs\r\n\r\n \"genuineintel-6-8f\" , v1 , lake , core \r\n";
    machine.write("tables/mapfile.csv", map);
    let table = "\u{feff}[\r\n{\"event_name\": \" Loads.Slow \", \"eventcode\": 205, \"UMASK\": \"0X1\", \"Invert\": true, \"Unit\": null}]";
    machine.write("tables/lake/pipeline.json", table);
    assert_layouts(&machine.catalog(), &[("loads.slow", "loads.slow 4:8001cd")]);
}

#[test]
fn the_location_may_be_a_tree_a_model_or_a_file() {
    let machine = with_perfs_layout();
    machine.write(
        "linux/tools/perf/pmu-events/arch/x86/mapfile.csv",
        "GenuineIntel-6-8F,v1,a,core",
    );
    machine.write("linux/tools/perf/pmu-events/arch/x86/a/cache.json", CORE);
    let at = |location| {
        machine.catalog_with(Options {
            events_dir: Some(machine.path(location)),
            ..Options::default()
        })
    };
    for location in [
        "linux",
        "linux/tools/perf/pmu-events",
        "tables/lake",
        "tables/lake/pipeline.json",
    ] {
        assert_layouts(&at(location), &[("loads.slow", "loads.slow 4:1cd:80")]);
    }
    assert_refusals(&at("nowhere"), &[("loads.slow", "cannot read tables in")]);
    assert_refusals(&at("sys"), &[("loads.slow", "neither a mapfile.csv")]);
}

#[test]
fn tables_for_other_cpus_are_pointed_out() {
    let machine = with_perfs_layout();
    assert_eq!(machine.catalog().tables_gap(), None);
    machine.write("tables/mapfile.csv", "GenuineIntel-6-55,v1,lake,core");
    let refusal = "which have none for GenuineIntel-6-8F-8";
    assert_refusals(&machine.catalog(), &[("loads.slow", refusal)]);
}

#[test]
fn a_huge_table_is_refused() {
    let machine = with_perfs_layout();
    let file = std::fs::File::create(machine.path("tables/lake/huge.json")).unwrap();
    file.set_len(1 << 32).unwrap();
    assert_refusals(&machine.catalog(), &[("loads.slow", "larger than 16 MiB")]);
    let many = format!("[{}{{}}]", "{},".repeat(100_000));
    machine.write("tables/lake/huge.json", &many);
    assert_refusals(
        &machine.catalog(),
        &[("loads.slow", "more than 100000 entries")],
    );
}

#[test]
fn intels_layout_has_a_file_for_each_kind_of_core() {
    let formats = "event=config:0-7 umask=config:8-15,32-55";
    let machine = Machine::hybrid()
        .uncore("uncore_cbox_0", 120, formats, "")
        .uncore("uncore_imc_free_running_1", 121, formats, "");
    let map = "GenuineIntel-6-97,V1,/X/small.json,hybridcore,0x20,0x1,Atom\n\
               GenuineIntel-6-97,V1,/X/big.json,hybridcore,0x40,0x1,Core\n\
               GenuineIntel-6-97,V1,/X/uncore.json,uncore,,,\n\
               GenuineIntel-6-97,V1,/X/sums.json,metrics,0x40,0x1,Core\n";
    machine.write("tables/mapfile.csv", map);
    let table = |events: &str| format!(r#"{{"Header": {{}}, "Events": [{events}]}}"#);
    let loads =
        |code| format!(r#"{{"EventName": "LOADS", "EventCode": "{code}", "MSRIndex": "0x00"}}"#);
    machine.write("tables/X/small.json", &table(&loads(1)));
    machine.write("tables/X/big.json", &table(&loads(2)));
    let uncore = r#"
        {"EventName": "UNC_HITS", "Unit": "CBO", "EventCode": "0x35", "UMask": "0x01", "UMaskExt": "0xC8", "Filter": "na"},
        {"EventName": "UNC_MC1_WRCAS_FREERUN", "Unit": "iMC", "EventCode": "0", "CounterType": "FREERUN"}"#;
    machine.write("tables/X/uncore.json", &table(uncore));
    machine.write(
        "tables/X/perf/sums_perf.json",
        r#"[{"MetricName": "m", "MetricExpr": "LOADS"}]"#,
    );
    let catalog = machine.catalog();
    let cases = [
        ("loads", "cpu_atom/loads/ 108:1, cpu_core/loads/ 4:2"),
        ("unc_hits", "unc_hits 120:c800000135"),
        ("unc_mc1_wrcas_freerun", "unc_mc1_wrcas_freerun 121:30ff"),
    ];
    assert_layouts(&catalog, &cases);
    assert_eq!(
        catalog.vendor_metrics(Layer::Own).unwrap()[0]
            .pmu
            .as_deref(),
        Some("cpu_core")
    );
}

/// Writes tables without a map file, in which `LOADS` has the codes 1, 2 and so on.
fn with_loose_tables(machine: Machine, names: &[&str]) -> Machine {
    std::fs::remove_file(machine.path("tables/mapfile.csv")).unwrap();
    for (code, name) in (1..).zip(names) {
        let table = format!(r#"[{{"EventName": "LOADS", "EventCode": "{code}"}}]"#);
        machine.write(&format!("tables/{name}.json"), &table);
    }
    machine
}

#[test]
fn a_table_is_used_only_for_the_kind_of_core_in_its_name() {
    let both = ["alderlake_goldencove_core", "alderlake_gracemont_core"];
    let three = [
        "arrowlake_crestmont_core",
        "arrowlake_lioncove_core",
        "arrowlake_skymont_core",
    ];
    let small_cores = || Machine::intel().pmu_file("cpu", "caps/pmu_name", "gracemont");
    for (machine, names, expected) in [
        (
            Machine::hybrid(),
            &both[..],
            "cpu_atom/loads/ 108:2, cpu_core/loads/ 4:1",
        ),
        (
            Machine::hybrid(),
            &three,
            "cpu_atom/loads/ 108:3, cpu_core/loads/ 4:2",
        ),
        (Machine::hybrid(), &both[..1], "cpu_core/loads/ 4:1"),
        (Machine::intel(), &three, "loads 4:2"),
        (small_cores(), &both, "loads 4:2"),
        (Machine::intel(), &both[1..], "loads 4:1"),
    ] {
        let machine = with_loose_tables(machine, names);
        assert_layouts(&machine.catalog(), &[("loads", expected)]);
    }
}

#[test]
fn a_table_for_an_unknown_kind_of_core_is_refused() {
    let machine = with_loose_tables(Machine::hybrid(), &["events"]);
    let refusal = "events.json: the event loads does not say which kind of core";
    let lists = [("loads", refusal), ("cpu_atom/loads/", refusal)];
    assert_refusals(&machine.catalog(), &lists);
    let table = r#"[{"EventName": "LOADS", "EventCode": "7", "Unit": "cpu_atom"}]"#;
    machine.write("tables/events.json", table);
    assert_layouts(&machine.catalog(), &[("loads", "cpu_atom/loads/ 108:7")]);
}

#[test]
fn each_kind_of_arm_core_has_its_own_table() {
    let machine = Machine::arm()
        .pmu_file("armv8_pmuv3_0", "cpus", "0-1")
        .pmu("armv8_pmuv3_1", 109, "event=config:0-15", "")
        .pmu_file("armv8_pmuv3_1", "cpus", "2-3")
        .uncore("hisi_sccl3_ddrc1", 110, "", "")
        .pmu_file("hisi_sccl3_ddrc1", "identifier", "0x30");
    for (cpu, midr) in [(0, "0x00000000411fd050"), (2, "0x00000000410fd0b1")] {
        machine.write(
            &format!("sys/devices/system/cpu/cpu{cpu}/regs/identification/midr_el1"),
            midr,
        );
    }
    let map = "0x00000000410fd050,v1,arm/little,core\n0x00000000410fd0b0,v1,arm/big,core\n";
    machine.write("tables/mapfile.csv", map);
    machine.write(
        "tables/common.json",
        r#"[{"EventName": "LD_SPEC", "EventCode": "0x70"}]"#,
    );
    machine.write(
        "tables/arm/little/a.json",
        r#"[{"ArchStdEvent": "LD_SPEC"}]"#,
    );
    let big = r#"[{"ArchStdEvent": "ld_spec"}, {"EventName": "BIG_ONLY", "EventCode": "0x108"}]"#;
    machine.write("tables/arm/big/a.json", big);
    let soc = r#"[
        {"EventName": "flux", "ConfigCode": "0x83", "Unit": "hisi_sccl,ddrc", "Compat": "0x3."},
        {"EventName": "newer", "ConfigCode": "0x84", "Unit": "hisi_sccl,ddrc", "Compat": "0x40"}]"#;
    machine.write("tables/maker/chip/sys/ddr.json", soc);
    let mut catalog = machine.catalog();
    catalog.forced_cpu_id = None;
    let cases = [
        (
            "ld_spec",
            "armv8_pmuv3_0/ld_spec/ 108:70, armv8_pmuv3_1/ld_spec/ 109:70",
        ),
        ("big_only", "armv8_pmuv3_1/big_only/ 109:108"),
        ("flux,newer", "flux 110:83, newer Absent"),
    ];
    assert_layouts(&catalog, &cases);

    let mut catalog = machine.catalog();
    catalog.forced_cpu_id = None;
    catalog.options.events_dir = Some(machine.path("tables/arm/big"));
    assert_layouts(&catalog, &cases[1..2]);
}
