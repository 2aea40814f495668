//! The three verdicts, on counts that are known in advance.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use super::{assert_refused, command, compare, compare_in, compare_workloads, document};
use super::{compare_as_nobody, measurement, number};
use crate::support::process::ktally;
use crate::support::{GETPPID, Need, Process, Suite};

pub fn register(suite: &mut Suite) {
    let root = &[Need::Root];
    suite.test(root, a_clear_case_ends_at_the_first_look);
    suite.test(root, an_undecided_limit_does_not_pass);
    suite.test(root, amounts_and_metrics_can_be_limited);
    suite.test(root, what_the_kernel_hides_from_a_user_does_not_pass);
    suite.test(&[], a_closed_pipe_does_not_pass);
    suite.test(&[], noisy_wall_time_is_explained);
    suite.test(&[], the_machines_waiting_stands_in_for_that_of_children);
    suite.test(&[], a_peak_that_cannot_be_measured_is_undecided);
    suite.test(&[], limits_that_cannot_be_checked_are_refused);
}

fn a_clear_case_ends_at_the_first_look() {
    for (options, new, status, verdict, runs) in [
        ("", "calls 1040", 0, "below", 10),
        ("", "calls 1060", 1, "above", 10),
        ("-m 14 -t 1h", "calls 1000", 0, "below", 14),
        ("-r 13", "calls 1000", 0, "below", 13),
    ] {
        let options = format!("{options} --max-regression {GETPPID}=5%");
        let output = compare_workloads(&options, ["calls 1000", new]);
        assert_eq!(output.status, status, "{output:?}");
        assert_eq!(document(&output)["runs"], runs);
        assert_eq!(
            measurement(&output, 1, GETPPID)["limits"][0]["verdict"],
            verdict
        );
    }
}

/// Runs the first of two steps in its odd runs, and the second in its even ones.
fn alternating([odd, even]: [&str; 2]) -> String {
    let (odd, even) = (command(odd), command(even));
    format!(
        "read turn <turn; if [ $turn = odd ]; then echo even >turn; exec {odd}; else echo odd >turn; exec {even}; fi"
    )
}

fn an_undecided_limit_does_not_pass() {
    let directory = tempfile::tempdir().unwrap();
    let commands = [
        command("calls 1000"),
        alternating(["calls 1000", "calls 1970"]),
    ];
    let run = |options: &str| {
        let options = format!("{options} -s 'echo odd >turn' --max-regression {GETPPID}=5%");
        compare_in(&directory, &options, &[&commands[0], &commands[1]])
    };
    let output = run("-r 2 --format json");
    assert_eq!(output.status, 3, "{output:?}");
    assert_eq!(document(&output)["outcome"], "undecided");
    let needed = &measurement(&output, 1, GETPPID)["limits"][0]["runs_needed"];
    assert!(
        output.stderr.contains(&format!("about {needed} runs")),
        "{output:?}"
    );
    assert_eq!(run(&format!("-r {needed}")).status, 1);

    let allowed = run("-r 2 --allow-undecided");
    assert!(
        allowed.status == 0 && allowed.stdout.contains("UNDECIDED"),
        "{allowed:?}"
    );
    assert_eq!(run("-t 0s").status, 3);
    assert_eq!(run("-M 4").status, 3);
    assert_eq!(run("--allow-undecided").status, 1);
    // A broken limit counts for more than an undecided one.
    assert_eq!(
        run("-r 2 --max-value memory=1KiB --min-value wall=1h").status,
        1
    );
}

fn amounts_and_metrics_can_be_limited() {
    let metric = format!("--metric 'rest=3000-{GETPPID}'");
    for (limit, status) in [
        (format!("--max-value {GETPPID}=1.5k"), 0),
        (format!("--max-value {GETPPID}=1499"), 1),
        (format!("--min-value {GETPPID}=1001"), 1),
        ("--max-drop rest=26%".into(), 0),
        ("--max-drop rest=24%".into(), 1),
        ("--max-value rest=1600".into(), 1),
        // A baseline is not held to the amounts.
        ("--max-value rest=1600 --max-regression rest=0%".into(), 0),
    ] {
        let output = compare_workloads(
            &format!("-r 5 {metric} {limit}"),
            ["calls 1000", "calls 1500"],
        );
        assert_eq!(output.status, status, "{limit}: {output:?}");
        assert_eq!(
            measurement(&output, 1, "rest")["change"]["percent"],
            json!(-25.0)
        );
    }

    let options = "-r 2 --metric 'cpu=user_time+system_time' --metric took=duration_time";
    let output = compare_workloads(options, ["spin 5", "sleep 5"]);
    for command in [0, 1] {
        let mean = |name| number(&measurement(&output, command, name)["mean"]);
        assert!((mean("cpu") - mean("user-time") - mean("system-time")).abs() < 1e-9);
        assert!((mean("took") - mean("wall-time")).abs() < 1e-9);
    }
}

fn what_the_kernel_hides_from_a_user_does_not_pass() {
    // With so many switches, a few preemptions cannot leave the limit undecided.
    let sleeper = command("repeat 100 { sleep 1 }");
    let switches = compare_as_nobody("-r 4 --max-value cs=0", &[&sleeper]);
    // Where such a user may count the kernel, the limit is broken.
    assert!([1, 2].contains(&switches.status), "{switches:?}");

    // The kernel treats a program that cannot be read like one that gains privileges.
    let directory = tempfile::tempdir().unwrap();
    let hidden = directory.path().join("sh");
    let copied = Process::start(&["cp".into(), "/bin/sh".into(), hidden.display().to_string()]);
    assert_eq!(copied.finish().status, 0);
    for path in [directory.path(), &hidden] {
        fs::set_permissions(path, Permissions::from_mode(0o711)).unwrap();
    }
    let line = format!("{} -c \"{}\"; true", hidden.display(), command("spin 250"));
    let output = compare_as_nobody("-r 2 -w 0 --max-value task-clock=1h", &[&line]);
    if output.stderr.contains("perf_event_paranoid") {
        assert_eq!(output.status, 2);
    } else {
        assert_eq!(output.status, 3, "{output:?}");
        assert!(output.stdout.contains("gains privileges"), "{output:?}");
    }
}

fn a_closed_pipe_does_not_pass() {
    let directory = tempfile::tempdir().unwrap();
    // The reader of the FIFO has gone before the first run.
    let script = format!(
        "cd {} && mkfifo out gone && {{ {{ : <out; : >gone; }} & exec {} compare -r 2 -s ': <gone' --export-json out true; }}",
        directory.path().display(),
        ktally("")[0]
    );
    let output = Process::start(&["sh".into(), "-c".into(), script]).finish();
    assert_eq!(output.status, 2, "{output:?}");
    assert!(output.stderr.contains("cannot write out"), "{output:?}");
}

fn noisy_wall_time_is_explained() {
    let directory = tempfile::tempdir().unwrap();
    let options = "-r 2 -w 0 -s 'echo odd >turn' --max-value wall-time=500ms";
    let output = compare_in(
        &directory,
        options,
        &[&alternating(["sleep 1500", "sleep 0"])],
    );
    assert_eq!(output.status, 3, "{output:?}");
    assert!(
        output.stderr.contains("task-clock leaves that out"),
        "{output:?}"
    );
    assert!(output.stdout.contains("waited for a CPU for"), "{output:?}");
}

fn the_machines_waiting_stands_in_for_that_of_children() {
    let output = compare("-N -r 2", &[&command("fork { spin 30 } wait")]);
    assert!(
        output.stdout.contains("Its first thread waited"),
        "{output:?}"
    );
    let has_pressure = fs::read("/proc/pressure/cpu").is_ok();
    assert_eq!(
        output.stdout.contains("some task on this machine"),
        has_pressure
    );
}

/// In a debug build at least, `true` is smaller than the process that starts it.
fn a_peak_that_cannot_be_measured_is_undecided() {
    let output = compare(
        "--format json --max-regression memory=500%",
        &["true", "true"],
    );
    let is_hidden = measurement(&output, 0, "peak-memory")["status"] == "upper bound";
    assert_eq!(output.status, if is_hidden { 3 } else { 0 }, "{output:?}");
    assert_eq!(output.stderr.contains("cannot be measured"), is_hidden);
    assert_eq!(document(&output)["runs"], 10);
    assert_eq!(compare("--max-value memory=1GiB", &["true"]).status, 0);
}

fn limits_that_cannot_be_checked_are_refused() {
    for (options, cause) in [
        ("--max-regression wall=5%", "second command"),
        ("--max-value wall=200", "with its unit"),
        ("--max-value memory=5%", "64MiB"),
        ("--min-value ipc=1", "--metric"),
        (
            "--metric 'odd=1/(duration_time-duration_time)' --max-value odd=1",
            "divide by zero",
        ),
        ("--max-value cs:u=0", "always 0"),
        (
            "--metric 'moves=2*migrations:u' --max-value moves=1",
            "always 0",
        ),
        ("-M 1", "from 2"),
        ("-m 5 --max-runs 4", "--max-runs"),
    ] {
        assert_refused(&compare(options, &["true"]), cause);
    }
}
