//! On a CPU with two kinds of core, an event is the sum of what each kind counted.

use serde_json::Value;

use crate::compare::{compare_workloads, measurement};
use crate::exact::assert_near;
use crate::serve::Exporter;
use crate::support::model::Pace;
use crate::support::process::{ktally, workload};
use crate::support::retry::assert_roughly;
use crate::support::{Backend, Need, Process, Report, Scratch, Stat, Suite, machine};

pub fn register(suite: &mut Suite) {
    let needs = &[Need::HybridModel, Need::Cgroups, Need::Alone];
    suite.on_both(needs, a_command_is_not_scaled_for_the_other_kind);
    suite.on_both(needs, a_cgroup_has_the_sum_also_on_some_cpus);
    suite.test(needs, a_sum_that_is_multiplexed_is_still_scaled);
    suite.test(needs, a_metric_reads_the_sum);
    suite.test(needs, a_region_finds_the_sum_by_its_name);
    suite.test(needs, rows_are_sorted_by_the_sum);
    suite.test(needs, top_shows_the_sum);
    suite.test(needs, serve_exports_the_sum);
    suite.test(needs, compare_can_limit_the_sum);
    suite.test(needs, the_other_kind_is_no_reason_for_the_watchdog_hint);
}

/// The first CPU is a performance core, and the last an efficiency core.
fn kinds() -> [usize; 2] {
    [0, machine::cpus().pop().unwrap()]
}

const ON_BIG: Pace = Pace { rate: 2, ipc: 4 };
const ON_SMALL: Pace = Pace { rate: 1, ipc: 1 };

/// 180 million cycles and 540 million instructions: three in a cycle, which neither kind has.
fn uneven_work() -> String {
    let [big, small] = kinds();
    format!(
        "pin {big} name {ON_BIG} spin 20 name usual pin {small} name {ON_SMALL} spin 20 name usual"
    )
}

#[track_caller]
fn assert_unscaled(report: &Report) {
    assert_roughly!(
        report.rows.iter().all(|row| row.running_percent > 99.9),
        "{report}"
    );
}

fn a_command_is_not_scaled_for_the_other_kind(backend: Backend) {
    let [big, small] = kinds();
    for (first, second) in [(big, big), (small, small), (big, small)] {
        let events = "--hybrid-merge -e task-clock,cycles,{instructions,branches,cs}";
        let stat = Stat::new(backend.flag()).with(events);
        let steps = format!("spin 30 pin {second} fork {{ spin 10 }} wait");
        let report = stat.after(&format!("pin {first}")).run(&steps);
        let ns = report.sum("task-clock", "") * 1e6;
        for event in ["cycles", "instructions", "branches"] {
            let truth = ns * Pace::USUAL.per_ns(event);
            assert_near(report.sum(event, ""), truth, 0.01, &report);
        }
        assert_unscaled(&report);
    }
}

fn a_region_finds_the_sum_by_its_name() {
    let builder = ktally::Session::builder().events("task-clock,{cycles,instructions}");
    let mut session = builder.this_thread().open().unwrap();
    let on_both_kinds = || {
        let [big, small] = kinds();
        let steps = format!("pin {big} spin 20 pin {small} spin 20");
        Process::start(&workload(&steps)).finish()
    };
    let (_, counted) = session.measure(on_both_kinds).unwrap();
    let value = |name| counted.count(name).unwrap().value as f64;
    for event in ["cycles", "instructions"] {
        let truth = value("task-clock") * Pace::USUAL.per_ns(event);
        assert_roughly!((value(event) / truth - 1.0).abs() < 0.01, "{counted:?}");
    }
}

fn a_cgroup_has_the_sum_also_on_some_cpus(backend: Backend) {
    let top = Scratch::new();
    let mut worker = Process::worker(&format!("join {}", *top));
    for (cpus, paces) in [("", &[ON_BIG, ON_SMALL][..]), ("-C 0", &[ON_BIG])] {
        let stat = Stat::new(backend.flag()).with("--hybrid-merge -e cycles,instructions");
        let stat = stat.with(cpus).cgroups(&[&top]).start();
        let truths: Vec<_> = paces.iter().map(|pace| pace.watch()).collect();
        worker.run(&uneven_work());
        let report = stat.stop();
        for event in ["cycles", "instructions"] {
            let truth = truths.iter().map(|truth| truth.count(event)).sum();
            assert_near(report.sum(event, &top.name), truth, 0.02, &report);
        }
        assert_unscaled(&report);
    }
}

fn a_sum_that_is_multiplexed_is_still_scaled() {
    let [big, small] = kinds();
    let stat = Stat::new("--hybrid-merge -e task-clock").with(&"-e branches ".repeat(16));
    let report = stat.run(&format!("pin {big} spin 150 pin {small} spin 150"));
    let truth = report.rows[0].number() * 1e6 * Pace::USUAL.per_ns("branches");
    for row in &report.rows[1..] {
        assert_near(row.number(), truth, 0.03, &report);
        assert_near(row.running_percent, 50.0, 0.3, &report);
    }
}

fn a_metric_reads_the_sum() {
    let [big, small] = kinds();
    let stat = Stat::new("-j -M cycles_frequency");
    let report = stat.run(&format!("pin {big} spin 20 pin {small} spin 20"));
    let lines = report
        .text
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap());
    let mut metrics = lines.filter(|line| line["metric-unit"] == "GHz  cycles_frequency");
    let gigahertz = metrics.next().unwrap_or_else(|| panic!("{report}"))["metric-value"].clone();
    assert_near(
        gigahertz.as_str().unwrap().parse().unwrap(),
        3.0,
        0.01,
        &report,
    );
}

fn rows_are_sorted_by_the_sum() {
    let (top, [big, small]) = (Scratch::new(), kinds());
    let [both, on_big, on_small] = ["both", "big", "small"].map(|name| top.child(name));
    let report = Stat::new("--by cgroup -e cycles --sort cycles").run(&format!(
        "pin {big} join {on_big} spin 50 join {both} name rate-2 spin 20 pin {small} spin 20 \
         name usual join {on_small} spin 65"
    ));
    let mut order: Vec<_> = report.rows.iter().map(|row| &row.cgroup).collect();
    order.retain(|name| name.starts_with(&top.name));
    order.dedup();
    assert_eq!(
        order,
        [&both.name, &on_small.name, &on_big.name],
        "{report}"
    );
}

fn top_shows_the_sum() {
    let job = Scratch::new();
    let mut worker = Process::worker(&format!("join {}", *job));
    let mut top = Process::start(&ktally("top -b -I 100 --cumulative --by cgroup -e cycles"));
    let heading = [top.line(), top.line()].map(|line| line.trim().to_owned());
    let column = |title| heading[1].split_whitespace().position(|word| word == title);
    let truths = [ON_BIG, ON_SMALL].map(Pace::watch);
    worker.run(&uneven_work());
    let cycles: f64 = truths.iter().map(|truth| truth.count("cycles")).sum();
    let mut rows = std::iter::repeat_with(|| top.line()).filter(|row| row.ends_with(&job.name));
    let mut seen = Vec::new();
    let shows_it = (0..10).any(|_| {
        seen.push(rows.next().unwrap());
        let cells: Vec<_> = seen.last().unwrap().split_whitespace().collect();
        let is_near = |title, truth: f64| {
            let value = column(title).and_then(|at| cells[at].parse::<f64>().ok());
            value.is_some_and(|value| (value / truth - 1.0).abs() < 0.02)
        };
        is_near("IPC", 3.0) && is_near("cycles", cycles)
    });
    assert_roughly!(shows_it, "{heading:#?}\n{seen:#?}");
}

fn serve_exports_the_sum() {
    let job = Scratch::new();
    let mut worker = Process::worker(&format!("join {}", *job));
    let exporter = Exporter::launch("", "");
    let truths = [ON_BIG, ON_SMALL].map(Pace::watch);
    worker.run(&uneven_work());
    let series = exporter.scrape().0;
    assert!(
        !series.keys().any(|name| name.contains("cpu_core")),
        "{series:#?}"
    );
    for event in ["cycles", "instructions"] {
        let labels = [
            "container_perf_events_total{",
            &format!("event=\"{event}\""),
            &job.name,
        ];
        let is_wanted = |name: &&String| labels.iter().all(|label| name.contains(label));
        let name = series.keys().find(is_wanted);
        let value = series[name.unwrap_or_else(|| panic!("{series:#?}"))];
        let truth: f64 = truths.iter().map(|truth| truth.count(event)).sum();
        assert_roughly!(
            (value / truth - 1.0).abs() < 0.02,
            "{event}: {value} for {truth}"
        );
    }
}

fn compare_can_limit_the_sum() {
    let [big, small] = kinds();
    let old = format!("pin {big} spin 40");
    for (new, status) in [
        (format!("pin {small} spin 40"), 0),
        (format!("pin {small} spin 44"), 1),
    ] {
        let output = compare_workloads("-r 4 --max-regression instructions=3%", [&old, &new]);
        assert_eq!(output.status, status, "{output:?}");
        assert!(!output.stdout.contains("extrapolated"), "{output:?}");
        let mean = |name| measurement(&output, 1, name)["mean"].as_f64().unwrap();
        let per_ns = mean("instructions") / mean("task-clock") / 1e9;
        assert_roughly!((per_ns - 6.0).abs() < 0.06, "{output:?}");
    }
}

fn the_other_kind_is_no_reason_for_the_watchdog_hint() {
    let run = |events: &str| {
        let fake = "pin 0 unshare mount mount tmpfs /proc/sys/kernel";
        let script =
            format!("echo 1 >/proc/sys/kernel/nmi_watchdog; exec \"$0\" stat {events} true");
        let line = [
            workload(&format!("{fake} command sh -c '{script}'")),
            ktally(""),
        ];
        Process::start(&line.concat()).finish().stderr
    };
    let pinned = run("-e cycles,instructions");
    assert!(
        pinned.contains("<not counted>") && !pinned.contains("watchdog"),
        "{pinned}"
    );
    let starved = run(&("-e branches:D ".repeat(8) + "-e branch-misses"));
    assert!(starved.contains("watchdog"), "{starved}");
}
