//! Vendors' events and metrics, counted. The model gives the code C a rate of 1 + C % 97, where
//! cycles have 300 and instructions 600.

use std::fs;
use std::path::Path;

use crate::exact::assert_near;
use crate::metrics::values;
use crate::support::{Need, Stat, Suite};

pub fn register(suite: &mut Suite) {
    suite.test(
        &[Need::TopDownModel, Need::Alone],
        intels_top_down_equals_perfs,
    );
    suite.test(
        &[Need::UniformModel, Need::Alone],
        a_large_metric_counts_beside_the_watchdog,
    );
    let needs = [Need::UniformModel, Need::Perf, Need::Alone];
    suite.test(&needs, differential_names_come_from_an_installed_perf);
}

const EVENTS: &str =
    r#"{"EventName": "CLOCKS", "EventCode": "0x3c"}, {"EventName": "STALLS", "EventCode": "0x1d"}"#;
const PERFS: &str = r#"
    {"MetricName": "tma_front", "MetricGroup": "TopdownL1", "ScaleUnit": "100%", "MetricExpr": "topdown\\-fe\\-bound / slots"},
    {"MetricName": "tma_late", "MetricGroup": "TopdownL2", "ScaleUnit": "100%", "MetricExpr": "tma_front * STALLS / CLOCKS"},
    {"MetricName": "tma_cold", "MetricGroup": "TopdownL3", "ScaleUnit": "100%", "MetricExpr": "cpu@STALLS\\,umask\\=2@ / CLOCKS"}"#;
const INTELS: &str = r#"{"Metrics": [
    {"MetricName": "Front", "Category": "TMA", "Level": 1, "UnitOfMeasure": "percent", "Formula": "100 * ( a / b )",
     "Events": [{"Name": "PERF_METRICS.FRONTEND_BOUND", "Alias": "a"}, {"Name": "slots:perf_metrics", "Alias": "b"}]},
    {"MetricName": "Late", "Category": "TMA", "Level": 2, "UnitOfMeasure": "percent", "Formula": "100 * ( a / b * c / d )",
     "Events": [{"Name": "PERF_METRICS.FRONTEND_BOUND", "Alias": "a"}, {"Name": "slots:perf_metrics", "Alias": "b"},
                {"Name": "STALLS", "Alias": "c"}, {"Name": "CLOCKS", "Alias": "d"}]},
    {"MetricName": "Cold", "Category": "TMA", "Level": 3, "UnitOfMeasure": "percent", "Formula": "100 * ( a / b )",
     "Events": [{"Name": "STALLS:u0x2", "Alias": "a"}, {"Name": "CLOCKS", "Alias": "b"}]}]}"#;

fn intels_top_down_equals_perfs() {
    let (intels, perfs) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    fs::write(
        intels.path().join("core.json"),
        format!(r#"{{"Events": [{EVENTS}]}}"#),
    )
    .unwrap();
    fs::write(intels.path().join("metrics.json"), INTELS).unwrap();
    fs::write(perfs.path().join("all.json"), format!("[{EVENTS},{PERFS}]")).unwrap();
    for tables in [intels, perfs] {
        let options = format!(
            "--events-dir {:?} -M TopdownL1,TopdownL2,TopdownL3",
            tables.path()
        );
        let report = Stat::new(&options).run("spin 20");
        for (name, percent) in [("front", 20.0), ("late", 2.0), ("cold", 19.0)] {
            let shown = values(&report, &format!("%  tma_{name}"))[0].unwrap();
            assert_near(shown, percent, 0.03, &report);
        }
    }
}

/// AMD's manual gives this event the code 0xc3.
fn differential_names_come_from_an_installed_perf() {
    let (perf, cache) = (
        std::env::var("KTALLY_PERF").unwrap(),
        tempfile::tempdir().unwrap(),
    );
    let path = Path::new(&perf).parent().unwrap().display();
    let variables = format!(
        "PATH={path} XDG_CACHE_HOME={:?} PERF_CPUID=AuthenticAMD-26-2-1",
        cache.path()
    );
    let stat = Stat::new("-e {ex_ret_brn_misp,instructions}").with_variables(&variables);
    let report = stat.run("spin 20");
    let truth = report.sum("instructions", "") * 2.0 / 600.0;
    assert_near(report.sum("ex_ret_brn_misp", ""), truth, 0.01, &report);
}

/// On `zen`, a group of these six events would open, and never run.
fn a_large_metric_counts_beside_the_watchdog() {
    let tables = tempfile::tempdir().unwrap();
    let formula = "(r1 + r2 + r3 + r4 + r5) / r6";
    let table = format!(r#"{{"Metrics": [{{"MetricName": "large", "Formula": "{formula}"}}]}}"#);
    fs::write(tables.path().join("metrics.json"), table).unwrap();
    let watchdog = "unshare mount mount tmpfs /proc/sys/kernel command \
                    sh -c 'echo 1 >/proc/sys/kernel/nmi_watchdog; exec \"$@\"'";
    let stat = Stat::new(&format!("--events-dir {:?} -M large", tables.path()));
    // `after` adds the word `command`, which the shell takes as its name.
    let report = stat.after(watchdog).run("spin 100");
    assert_near(
        values(&report, "large")[0].unwrap(),
        20.0 / 7.0,
        0.1,
        &report,
    );
}
