//! `ktally check --report`.

use std::fs;

use serde_json::Value;

use super::Node;
use super::check::check;
use crate::support::model::{self, Profile};
use crate::support::process::{ktally, workload};
use crate::support::retry::assert_roughly;
use crate::support::{Need, Process, Suite, machine};

pub fn register(suite: &mut Suite) {
    suite.test(
        &[Need::Bpf, Need::Cgroup2],
        it_names_no_host_user_or_container,
    );
    suite.test(&[Need::Root], its_sysfs_stands_in_for_the_machines);
    suite.test(&[], a_file_that_cannot_be_written_is_named);
    suite.test(
        &[Need::Pmu, Need::Root, Need::Alone],
        the_self_test_counts_its_loop,
    );
    suite.test(
        &[Need::Model, Need::Alone],
        the_price_of_a_read_is_the_models,
    );
}

/// What `check` printed, and the report.
fn report(steps: &str, options: &str) -> (String, Value) {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("private-name.json");
    let output = check(steps, &format!("{options} --report {}", file.display()));
    let wrote = format!("wrote {}", file.display());
    assert!(output.stdout.contains(&wrote), "{output:?}");
    (output.stdout, machine::read(file).parse().unwrap())
}

fn it_names_no_host_user_or_container() {
    let node = Node::new();
    let own = node.container("private-shop/private-pod/private-app");
    let identity = "echo private-host >/proc/sys/kernel/hostname; \
                    USER=private-user LOGNAME=private-user HOME=/home/private-user exec \"$@\"";
    let steps = format!(
        "join {own} unshare uts command sh -c '{identity}' sh {}",
        workload("").join(" ")
    );
    let (printed, report) = report(&steps, &node.flag());
    assert!(printed.contains(&own.name), "{printed}");
    assert_eq!(report["verdicts"]["accuracy"], "ok");

    let text = report.to_string();
    let release = machine::read("/proc/sys/kernel/osrelease");
    let temporary = std::env::temp_dir().display().to_string();
    let names = ["private", "\"root\"", &release, &temporary];
    for name in names.into_iter().chain(own.name.split('/')) {
        assert!(!text.contains(name), "{name} is in {text}");
    }
}

fn its_sysfs_stands_in_for_the_machines() {
    let (_, report) = report("", "");
    let copy = tempfile::tempdir().unwrap();
    for (path, text) in report["sysfs"].as_object().unwrap() {
        let path = copy.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        machine::write(path, text.as_str().unwrap());
    }
    let levels = ["core", "cache", "cluster", "die", "socket", "node"];
    let by_level = levels.map(|level| format!("stat -a --per-{level} -x, -e cs true"));
    for arguments in by_level
        .iter()
        .map(String::as_str)
        .chain(["list --details pmu"])
    {
        let [real, copied] = ["/sys", copy.path().to_str().unwrap()].map(|sysfs| {
            let variable = vec!["env".into(), format!("KTALLY_SYSFS={sysfs}")];
            let output = Process::start(&[variable, ktally(arguments)].concat()).finish();
            assert_eq!(output.status, 0, "{output:?}");
            let labels = output.stderr.lines().flat_map(|row| row.split(',').take(2));
            (Vec::from_iter(labels.map(str::to_owned)), output.stdout)
        });
        assert_eq!(copied, real, "{arguments}");
    }
}

fn a_file_that_cannot_be_written_is_named() {
    let output = check("", "--report /no/such/report.json");
    assert!(
        output.status != 0 && output.stderr.lines().count() == 1,
        "{output:?}"
    );
    assert!(
        output.stderr.contains("cannot write /no/such/report.json"),
        "{output:?}"
    );
}

/// A figure of the self-test's `instructions:u`, for each kind of core.
fn of_instructions(report: &Value, field: &str) -> Vec<f64> {
    let trials = report["self_test"].as_array().unwrap().iter();
    let trials = trials.filter(|trial| trial["event"] == "instructions:u");
    let figure = |trial: &Value| trial[field].as_f64().unwrap_or_else(|| panic!("{trial}"));
    let figures = Vec::from_iter(trials.map(figure));
    let least = 1 + usize::from(model::profile() == Some(Profile::Hybrid));
    assert!(figures.len() >= least, "{report}");
    figures
}

fn the_self_test_counts_its_loop() {
    let (_, report) = report("", "");
    let [expected, counted] = ["expected", "counted"].map(|field| of_instructions(&report, field));
    // The model counts by time, which also passes while other CPUs work.
    let most = model::profile().map_or(1.01, |_| 1.25);
    for (expected, counted) in expected.into_iter().zip(counted) {
        let ratio = counted / (expected * model::counted_per_instruction());
        assert_roughly!((0.99..most).contains(&ratio), "{}", report["self_test"]);
    }
}

fn the_price_of_a_read_is_the_models() {
    let _price = model::set("read_ns", 2000);
    let (_, report) = report("", "");
    for price in of_instructions(&report, "read_ns") {
        assert_roughly!((2000.0..2200.0).contains(&price), "{}", report["self_test"]);
    }
}
