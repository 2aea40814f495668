//! What people are used to from hyperfine.

use std::fs;

use serde_json::{Value, json};

use super::{assert_refused, command, compare, compare_in, document, measurement, number};
use crate::support::process::ktally;
use crate::support::{GETPPID, Need, Process, Suite};

pub fn register(suite: &mut Suite) {
    suite.test(&[], hooks_run_around_their_own_command);
    suite.test(&[], each_command_runs_under_its_own_setup);
    suite.test(&[], a_failure_is_still_cleaned_up);
    suite.test(&[], every_run_reads_the_whole_input);
    suite.test(&[], output_goes_where_it_is_sent);
    suite.test(&[], parameters_multiply_the_commands);
    suite.test(&[], the_small_options_work);
    suite.test(&[], what_would_be_measured_wrongly_is_refused);
    suite.test(&[Need::Root], exports_hold_the_counts);
}

/// The words that the commands and hooks print.
fn said(options: &str, commands: &[&str]) -> String {
    let output = compare(&format!("--show-output {options}"), commands);
    assert_eq!(output.status, 0, "{output:?}");
    output.stderr
}

fn hooks_run_around_their_own_command() {
    let hooks = "-s 'printf [' -p 'printf 1' -p 'printf 2' -C 'printf .' -C '' -c 'printf ]'";
    let said = said(&format!("-r 2 {hooks}"), &["printf a", "printf b"]);
    assert!(
        ["[1a.2b1a.2b2b1a.]", "[1a.2b2b1a.1a.2b]"].contains(&&*said),
        "{said}"
    );
}

/// As when each setup builds another version of one file.
fn each_command_runs_under_its_own_setup() {
    let options = "-r 2 -L v a,b -s 'printf [{v}' -c 'printf {v}]'";
    let said = said(options, &["printf ."]);
    // Each setup is followed by the warm-up.
    assert!(
        ["[a..a][b...b][a..a]", "[b..b][a...a][b..b]"].contains(&&*said),
        "{said}"
    );
}

fn a_failure_is_still_cleaned_up() {
    let hooks = "--show-output -r 2 -C 'printf concluded,' -c 'printf cleaned'";
    assert_refused(&compare(hooks, &["false"]), "concluded,cleaned");
    let unset = compare(&format!("{hooks} -s false"), &["true"]);
    assert!(
        unset.status == 2 && !unset.stderr.contains("cleaned"),
        "{unset:?}"
    );
    let unclean = compare("-r 2 -c 'exit 9'", &["true"]);
    assert!(
        unclean.status == 2 && unclean.stdout.contains("wall-time"),
        "{unclean:?}"
    );
    assert!(unclean.stderr.contains("status 9"), "{unclean:?}");
}

fn every_run_reads_the_whole_input() {
    let directory = tempfile::tempdir().unwrap();
    let options = "-r 2 --show-output -s 'printf abc >in' --input in";
    assert_eq!(
        compare_in(&directory, options, &["cat"]).stderr,
        "abcabcabc"
    );

    let script = format!(
        "exec {} compare -r 2 cat <{}/in",
        ktally("")[0],
        directory.path().display()
    );
    let output = Process::start(&["sh".into(), "-c".into(), script]).finish();
    assert!(output.stdout.contains("input was empty"), "{output:?}");
}

fn output_goes_where_it_is_sent() {
    let directory = tempfile::tempdir().unwrap();
    let commands = [
        "test -p /dev/stdout && head -c 1000000 /dev/zero",
        "echo once",
        "test -c /dev/stdout",
    ];
    let output = compare_in(
        &directory,
        "-r 2 --output pipe --output ./out --output null",
        &commands,
    );
    assert_eq!(output.status, 0, "{output:?}");
    assert_eq!(
        fs::read_to_string(directory.path().join("out")).unwrap(),
        "once\n"
    );
}

fn parameters_multiply_the_commands() {
    let commands = |options: &str, templates: &[&str]| {
        let output = compare(&format!("-r 2 --format json {options}"), templates);
        let all = document(&output)["commands"].as_array().unwrap().clone();
        json!(
            all.iter()
                .map(|c| [&c["name"], &c["baseline"]])
                .collect::<Vec<_>>()
        )
    };
    assert_eq!(
        commands("-P n 0.5 1 -D 0.5", &["true {n}"]),
        json!([["true 0.5", null], ["true 1.0", 0]])
    );
    assert_eq!(
        commands("-L n -1,2 -n 'old {n}' -n new", &["true {n}", "echo {n}"]),
        json!([
            ["old -1", null],
            ["new (n = -1)", 0],
            ["old 2", null],
            ["new (n = 2)", 2]
        ])
    );
    assert_eq!(
        commands(
            "-L a x,y -L b 1,2 --reference true --reference-name first",
            &["echo {a}{b}"]
        ),
        json!([
            ["first", null],
            ["echo x1", 0],
            ["echo y1", 0],
            ["echo x2", 0],
            ["echo y2", 0]
        ])
    );
}

fn the_small_options_work() {
    let json =
        |options: &str, line| document(&compare(&format!("--export-json - {options}"), &[line]));
    assert!(json("-r 2 --shell=none", "true 'a|b'")["shell"].is_null());
    assert_eq!(json("-r 2 -S default", "true")["shell"], "/bin/sh");
    assert_eq!(json("-M 3 -t 1h", "true")["runs"], 3);
    assert_eq!(json("-m 1 -t 0s", "true")["runs"], 2);
    assert_eq!(json("-m 4 -t 0s", "true")["runs"], 4);
    let ignored = json("-r 2 --ignore-failure=1,3", "exit 3");
    assert!(
        ignored["warnings"]
            .to_string()
            .contains("failed in 3 of its 3 runs")
    );
    assert_eq!(compare("-r 2 -iN", &["false"]).status, 0);
    assert_eq!(compare("-r 2 --style none", &["true"]).stdout, "");
    let sorted = compare(
        "-r 2 -w 0 -u microsecond --sort mean-time",
        &["sleep 1", "true"],
    )
    .stdout;
    assert!(
        sorted.starts_with("Command 2") && sorted.contains(" µs"),
        "{sorted}"
    );
}

fn what_would_be_measured_wrongly_is_refused() {
    for (options, line, cause) in [
        ("-N", "cat < /dev/null", "--input FILE"),
        ("--shell none", "echo a >/dev/null", "--output FILE"),
        ("-N", "echo a | cat", "allow a shell"),
        ("", "echo $HYPERFINE_ITERATION", "does not set"),
        ("--input /dev/stdin", "cat", "only once"),
        ("--input /", "cat", "every run"),
        ("--input /no/such/file", "cat", "/no/such/file"),
        ("--output pipes", "true", "./out"),
        ("--ignore-failure=1", "exit 2", "status 2 in its run 1"),
        ("-p a -p b", "true", "once for each"),
        ("-L a 1 -L a 2", "true", "twice"),
        ("-P n 1 99999999999", "true", "1000"),
        (
            "-L n 1 -p 'true {n}' --reference true",
            "true",
            "first for the reference",
        ),
    ] {
        assert_refused(&compare(&format!("-r 2 {options}"), &[line]), cause);
    }
}

fn exports_hold_the_counts() {
    let directory = tempfile::tempdir().unwrap();
    let files = "--export-csv csv --export-github-benchmark github --export-bencher v1 --export-bencher-v0 v0";
    let options = format!("-N -r 3 --format json -e {GETPPID} -L n 100,150 -n a,b -n a,b {files}");
    let output = compare_in(
        &directory,
        &options,
        &[&command("calls N").replace("calls N", "calls {n}")],
    );
    let wall = number(&measurement(&output, 1, "wall-time")["mean"]);
    let read = |name| fs::read_to_string(directory.path().join(name)).unwrap();
    let json = |name| serde_json::from_str::<Value>(&read(name)).unwrap();
    let is_wall =
        |value: &Value, per_second: f64| (number(value) / per_second / wall - 1.0).abs() < 1e-9;

    let text = read("csv");
    assert!(text.starts_with("command,mean,stddev,median,user,system,min,max,parameter_n,"));
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    let (titles, last) = (
        reader.headers().unwrap().clone(),
        reader.records().last().unwrap().unwrap(),
    );
    let cell = |title: &str| &last[titles.iter().position(|other| other == title).unwrap()];
    let cells = [
        "command",
        "parameter_n",
        GETPPID,
        &format!("{GETPPID}_change"),
    ]
    .map(cell);
    assert_eq!(cells, ["a,b", "150", "150", "50"]);
    assert!(is_wall(&cell("mean").parse().unwrap(), 1.0));

    let github = json("github");
    let entry = |name: &str| {
        (github.as_array().unwrap().iter())
            .find(|e| e["name"] == name)
            .unwrap()
    };
    assert_eq!(entry(&format!("a,b: {GETPPID}"))["value"], 100.0);
    let time = entry("a,b (2): wall-time");
    assert!(time["unit"] == "ms" && is_wall(&time["value"], 1e3));

    let measures = &json("v0")["a,b (2)"];
    assert_eq!(
        measures[GETPPID],
        json!({"value": 150.0, "lower_value": 150.0, "upper_value": 150.0})
    );
    assert!(is_wall(&measures["latency"]["value"], 1e9));
    assert_eq!(json("v1")["a,b (2)"], json!([{ "measures": measures }]));
}
