//! Uncore and energy events, which belong to a package and to no task.

use crate::exact::assert_near;
use crate::support::{Backend, Need, Report, Scratch, Stat, Suite, machine};

pub fn register(suite: &mut Suite) {
    let needs = &[Need::Model, Need::Alone];
    suite.on_both(needs, each_package_and_instance_counts_once);
    suite.test(needs, any_cpu_stands_for_its_package);
    suite.test(needs, each_instance_has_a_row_under_no_aggr);
    suite.on_both(
        &[Need::Model, Need::Alone, Need::Cgroups],
        energy_is_counted_once_beside_cgroups,
    );
    suite.test(needs, a_metric_sees_the_count_without_its_scale);
}

const MIB_IN_A_LINE: f64 = 64.0 / 1_048_576.0;
const READS: &str = "uncore_imc/cas_count_read/";
const ENERGY: &str = "power/energy-pkg/";
/// Opening and closing the counters takes a little longer than this sleep.
const ONE_SECOND: &str = "sleep 1000";

fn packages() -> f64 {
    let first_cpus = machine::read("/sys/devices/power/cpumask");
    first_cpus.split(',').count() as f64
}

#[track_caller]
fn assert_each_package_has(report: &Report, event: &str, in_one_second: f64) {
    let truth = in_one_second * packages();
    assert_near(report.sum(event, ""), truth, 0.02, report);
}

fn each_package_and_instance_counts_once(backend: Backend) {
    let writes = "uncore_imc_1/cas_count_write/";
    let events = format!("-a -e {READS},{writes},{ENERGY},power/energy-ram/,cs");
    let report = Stat::new(backend.flag()).with(&events).run(ONE_SECOND);
    assert_each_package_has(&report, READS, 300e6 * MIB_IN_A_LINE);
    assert_each_package_has(&report, writes, 20e6 * MIB_IN_A_LINE);
    assert_each_package_has(&report, ENERGY, 20.0);
    assert_each_package_has(&report, "power/energy-ram/", 5.0);
    for unit in [format!(",MiB,{READS}"), format!(",Joules,{ENERGY}")] {
        assert!(report.text.contains(&unit), "{report}");
    }
}

fn any_cpu_stands_for_its_package() {
    for cpus in ["1", "0-1"] {
        let report = Stat::new(&format!("-C {cpus} -e {ENERGY},{READS}")).run(ONE_SECOND);
        assert_near(report.sum(ENERGY, ""), 20.0, 0.02, &report);
        assert_near(report.sum(READS, ""), 300e6 * MIB_IN_A_LINE, 0.02, &report);
    }
}

fn each_instance_has_a_row_under_no_aggr() {
    let report = Stat::new(&format!("-a -A -e {READS}")).run(ONE_SECOND);
    assert_eq!(report.rows.len() as f64, 2.0 * packages(), "{report}");
    for (instance, lines) in [(0, 100e6), (1, 200e6)] {
        let event = format!("uncore_imc_{instance}/cas_count_read/");
        assert_each_package_has(&report, &event, lines * MIB_IN_A_LINE);
    }
}

fn energy_is_counted_once_beside_cgroups(backend: Backend) {
    let top = Scratch::new();
    let stat = Stat::new(backend.flag()).with(&format!("-e cs,{ENERGY}"));
    let stat = stat.cgroups(&[&top.child("a"), &top.child("b")]);
    assert_each_package_has(&stat.run(ONE_SECOND), ENERGY, 20.0);
}

fn a_metric_sees_the_count_without_its_scale() {
    // A joule is 2^32 counts.
    let metric = r"--metric 'watts=power@energy\-pkg@/4294967296/duration_time'";
    let report = Stat::new("-a").with(metric).run("sleep 500");
    let watts = crate::metrics::values(&report, "watts")[0].unwrap();
    assert_near(watts, 20.0 * packages(), 0.02, &report);
}
