//! `--baseline` reads every file that `--export-json` has ever written.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{assert_refused, command, compare_in, document, measurement};
use crate::support::process::Output;
use crate::support::{GETPPID, Need, Suite};

/// Written by the first release, and by the first ktally with version 1. Never change them. Both ran
/// workloads: `small` makes 1,000 calls, and `large` makes 2,000.
const STORED: [&str; 2] = [
    include_str!("../../fixtures/compare/version-0.json"),
    include_str!("../../fixtures/compare/version-1.json"),
];

pub fn register(suite: &mut Suite) {
    let root = &[Need::Root];
    suite.test(root, files_of_every_version_gate_exact_counts);
    suite.test(root, times_are_limited_only_on_the_same_machine);
    suite.test(root, a_file_that_does_not_fit_is_refused);
    suite.test(root, a_comparison_with_a_file_can_be_the_next_file);
    suite.test(root, a_regression_does_not_become_the_baseline);
    suite.test(root, commands_of_one_name_are_matched_in_order);
}

fn against(directory: &TempDir, file: &str, options: &str, steps: &str) -> Output {
    fs::write(directory.path().join("old.json"), file).unwrap();
    let options = format!("-N -r 4 --format json --baseline old.json {options}");
    compare_in(directory, &options, &[&command(steps)])
}

fn files_of_every_version_gate_exact_counts() {
    let directory = tempfile::tempdir().unwrap();
    // As an editor on Windows saves it.
    let saved = format!("\u{feff}{}", STORED[1].replace('\n', "\r\n"));
    for file in [STORED[0], STORED[1], &saved] {
        let file = file.replace("x86_64", std::env::consts::ARCH);
        for (name, steps, percent, status) in [
            ("small", "calls 1000", 0.0, 0),
            ("small", "calls 1100", 10.0, 1),
            ("large", "calls 1100", -45.0, 0),
        ] {
            let options = format!("-n {name} --max-regression {GETPPID}=0%");
            let output = against(&directory, &file, &options, steps);
            assert_eq!(output.status, status, "{output:?}");
            assert_eq!(
                measurement(&output, 0, GETPPID)["change"]["percent"],
                percent
            );
        }
    }
    let timed = |options| {
        against(
            &directory,
            STORED[0],
            &format!("-n small {options}"),
            "spin 100",
        )
    };
    assert_refused(&timed("--max-regression task-clock=5%"), "--same-machine");
    let change = |output| measurement(&output, 0, "task-clock")["change"].clone();
    assert!(change(timed("")).is_null());
    assert!(change(timed("--same-machine"))["percent"].as_f64().unwrap() > 100.0);
}

fn written(directory: &TempDir) -> Value {
    let metrics = format!("--metric twice=2*{GETPPID} --metric rate={GETPPID}/duration_time");
    let options = format!("-N -r 4 --format json -e task-clock,{GETPPID} {metrics}");
    document(&compare_in(directory, &options, &[&command("calls 1000")]))
}

fn times_are_limited_only_on_the_same_machine() {
    let directory = tempfile::tempdir().unwrap();
    let here = written(&directory);
    let run = |key: &str, value: Value, options: &str| {
        let mut file = here.clone();
        file["machine"][key] = value;
        against(&directory, &file.to_string(), options, "calls 1000")
    };
    let time = "--allow-undecided --max-regression task-clock=100000%";
    let vouched = &format!("{time} --same-machine");
    assert_eq!(run("kernel", json!("0.1"), time).status, 0);
    assert_refused(&run("boot", json!("other"), time), "another machine");
    assert_eq!(run("boot", json!("other"), vouched).status, 0);
    assert_refused(&run("cpu", json!("Z80"), vouched), "another CPU (Z80");
    assert_refused(&run("cpus", json!(9999), vouched), "number of CPUs");

    let limit = |formula: String| {
        format!(
            "--metric {formula} --max-regression {}=0%",
            formula.split_once('=').unwrap().0
        )
    };
    let twice = limit(format!("twice=2*{GETPPID}"));
    assert_eq!(run("cpu", json!("Z80"), &twice).status, 0);
    assert_refused(&run("architecture", json!("vax"), &twice), "vax");
    let rate = limit(format!("rate={GETPPID}/duration_time"));
    assert_refused(&run("cpu", json!("Z80"), &rate), "another CPU");
}

fn a_file_that_does_not_fit_is_refused() {
    let directory = tempfile::tempdir().unwrap();
    let here = written(&directory);
    let with = |key: &str, value: Value| {
        let mut file = here.clone();
        file[key] = value;
        file.to_string()
    };
    for (file, cause) in [
        (String::new(), "not a whole file"),
        (STORED[1][..500].into(), "not a whole file"),
        (r#"{"results": []}"#.into(), "not a whole file"),
        (r#"{"version": 2}"#.into(), "upgrade ktally"),
        (STORED[1].into(), "only 'small', 'large'"),
        (with("shell", json!("bash")), "the start of bash"),
        (here.to_string(), "has no page-faults"),
    ] {
        let output = against(
            &directory,
            &file,
            "--max-regression page-faults=5%",
            "calls 1",
        );
        assert_refused(&output, cause);
    }
    let incomplete = (here.to_string()).replace(r#""incomplete":false"#, r#""incomplete":true"#);
    let limit = format!("--max-regression {GETPPID}=5%");
    let output = against(&directory, &incomplete, &limit, "calls 1");
    assert_refused(&output, "not all of it was counted");
    assert_refused(
        &compare_in(&directory, "--baseline missing", &["true"]),
        "missing",
    );
}

fn a_regression_does_not_become_the_baseline() {
    let directory = tempfile::tempdir().unwrap();
    let file = written(&directory).to_string();
    let options = format!("--max-regression {GETPPID}=5% --export-json ./old.json");
    for (steps, status) in [("calls 2000", 1), ("calls 900", 0)] {
        let output = against(&directory, &file, &options, steps);
        assert_eq!(output.status, status, "{output:?}");
        let now = fs::read_to_string(directory.path().join("old.json")).unwrap();
        assert_eq!(now == file, status == 1);
    }
}

fn commands_of_one_name_are_matched_in_order() {
    let directory = tempfile::tempdir().unwrap();
    let run = |options: &str, second: &str| {
        let options = format!("-N -r 4 -n a -n a -e {GETPPID} {options}");
        compare_in(
            &directory,
            &options,
            &[&command("calls 2000"), &command(second)],
        )
        .status
    };
    assert_eq!(run("--export-json old.json", "calls 1000"), 0);
    let gate = format!("--baseline old.json --max-regression {GETPPID}=5%");
    assert_eq!([run(&gate, "calls 1000"), run(&gate, "calls 1500")], [0, 1]);
}

fn a_comparison_with_a_file_can_be_the_next_file() {
    let directory = tempfile::tempdir().unwrap();
    let mut file = written(&directory).to_string();
    for (steps, percent) in [("calls 500", -50.0), ("calls 1000", 100.0)] {
        let options = format!("-e {GETPPID} --export-json old.json");
        let output = against(&directory, &file, &options, steps);
        assert_eq!(
            measurement(&output, 0, GETPPID)["change"]["percent"],
            percent
        );
        file = fs::read_to_string(directory.path().join("old.json")).unwrap();
    }
}
