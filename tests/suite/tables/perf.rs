//! Tables from `perf list -j`. The perf is a script that notes its calls.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};

use super::Home;
use crate::support::{Need, Process, Suite};

pub fn register(suite: &mut Suite) {
    suite.test(&[], perf_is_asked_once_and_only_for_a_vendors_name);
    suite.test(&[], a_metric_is_one_in_all_its_groups);
    suite.test(&[], a_stale_or_damaged_cache_is_replaced);
    suite.test(&[], an_unknown_name_ends_with_the_command_that_helps);
    suite.test(&[], only_a_perf_that_is_too_old_is_not_asked_again);
    suite.test(&[], perf_is_kept_from_mounting_tracefs);
    suite.test(&[], metrics_are_listed_with_perfs_keys);
    suite.test(&[], a_hybrid_cpus_metrics_are_left_to_perf);
    suite.test(&[Need::Root], root_runs_no_perf_of_another_user);
    suite.test(&[Need::Root], root_reads_no_cache_of_another_user);
}

// The CPU ids are of no real family, so that tables installed on this machine do not apply.

const LIST: &str = r#"[
{"Unit": "cpu", "Topic": "core", "EventName": "made_up.loads", "Encoding": "cpu/event=0xa1b,period=99/"},
{"Unit": "uncore", "Topic": "memory", "EventName": "uncore_0/bare.reads/", "Encoding": "uncore/event=1/"},
{"Unit": "tool", "Topic": "tool", "EventName": "made_up.tool", "Encoding": "tool/config=1/"},
{"MetricGroup": "First", "MetricName": "seven", "MetricExpr": "3 + four"},
{"MetricGroup": "Second", "MetricName": "seven", "MetricExpr": "3 + four"},
{"MetricGroup": "four", "MetricName": "four", "MetricExpr": "4 + 0 * faults",
 "MetricThreshold": "four > 3", "ScaleUnit": "1things"}
]"#;
const FIX: &str = "; run `sudo ktally tables install`";
const NOBODY: u32 = 65534;

fn with_perf(list: &str) -> Home {
    let home = Home::new("AuthenticAMD-99-2-1");
    put_perf(&home, list);
    home
}

fn put_perf(home: &Home, list: &str) {
    put_script(home, &format!("echo '{list}'"));
}

/// A perf that runs `code` for `perf list`.
fn put_script(home: &Home, code: &str) {
    let calls = home.path("calls");
    let script = format!(
        "#!/bin/sh\necho \"$1\" >>{calls:?}\ncase $1 in list) {code};; *) echo perf version 6.12;; esac\n"
    );
    home.write("script", &script);
    // A file that this process has written can still be open in a child that another test is starting.
    let copy = format!(
        "cd {:?} && rm -f bin/perf && cp script bin/perf && chmod 755 bin/perf",
        home.path("")
    );
    let copied = Process::start(&["sh", "-c", &copy].map(String::from)).finish();
    assert_eq!(copied.status, 0, "{copied:?}");
}

fn calls(home: &Home) -> String {
    fs::read_to_string(home.path("calls")).unwrap_or_default()
}

fn times_listed(home: &Home) -> usize {
    calls(home).matches("list").count()
}

fn cache(home: &Home) -> std::path::PathBuf {
    let mut files = fs::read_dir(home.path(".cache/ktally")).unwrap();
    let only = files.next().unwrap().unwrap().path();
    assert!(files.next().is_none());
    only
}

fn perf_is_asked_once_and_only_for_a_vendors_name() {
    let home = with_perf(LIST);
    for options in ["", "-e cycles:u,cpu/event=1/u -M page_faults_per_second"] {
        assert_eq!(home.run(&format!("stat {options} /bin/sh -c :")).status, 0);
    }
    assert!(calls(&home).is_empty() && !home.path(".cache").exists());
    home.assert_encodes("made_up.loads", "a1b");
    let first = calls(&home);
    home.assert_encodes("MADE_UP.LOADS", "a1b");
    assert_eq!(home.run("stat -e bare.reads /bin/sh -c :").status, 0);
    assert_eq!(
        home.run("list --raw-dump made_up").stdout,
        "made_up.loads \n"
    );
    assert_eq!((times_listed(&home), calls(&home)), (1, first));
}

fn a_metric_is_one_in_all_its_groups() {
    let home = with_perf(LIST);
    for name in ["first", "Second,seven"] {
        let text = home.run(&format!("stat -x, -M {name} /bin/sh -c :")).stderr;
        let values: Vec<f64> = (text.lines())
            .filter_map(|line| {
                line.strip_suffix(",seven")?
                    .rsplit(',')
                    .next()?
                    .parse()
                    .ok()
            })
            .collect();
        assert_eq!(values, [7.0], "{text}");
    }
}

fn a_stale_or_damaged_cache_is_replaced() {
    let mut home = with_perf(LIST);
    home.assert_encodes("made_up.loads", "a1b");
    let whole = fs::read(cache(&home)).unwrap();
    let mut changed = whole.clone();
    let code = whole.windows(3).rposition(|bytes| bytes == b"a1b").unwrap();
    changed[code] = b'f';
    for (times, damaged) in (2..).zip([&changed[..], &whole[..code], &[0xff; 9], &[]]) {
        fs::write(cache(&home), damaged).unwrap();
        home.assert_encodes("made_up.loads", "a1b");
        assert_eq!(times_listed(&home), times);
        assert_eq!(fs::read(cache(&home)).unwrap(), whole);
    }
    put_perf(&home, &LIST.replace("0xa1b", "0x0c2d"));
    home.assert_encodes("made_up.loads", "c2d");
    // perf would list other events for another PMU or CPU.
    home.write("sys/bus/event_source/devices/amd_l3/type", "99");
    home.assert_encodes("made_up.loads", "c2d");
    home.cpu_id = "AuthenticAMD-98-1-1";
    home.assert_encodes("made_up.loads", "c2d");
    assert_eq!(times_listed(&home), 8);
}

fn an_unknown_name_ends_with_the_command_that_helps() {
    let old = with_perf("Usage: perf list");
    let homes = [
        (Home::new("AuthenticAMD-99-2-1"), "no tables are installed"),
        (with_perf(LIST), "the installed perf lack it"),
        (old, "gives no answer to `list -j`"),
    ];
    for (home, cause) in homes {
        for options in [
            "-e not_in.any_table",
            "-M TopdownL3",
            "--topdown --td-level 3",
        ] {
            let message = home.refusal(&format!("stat {options} true"));
            assert!(
                message.contains(cause) && message.ends_with(FIX),
                "{message}"
            );
        }
        let message = home.refusal("stat -M IPC true");
        assert!(
            message.ends_with("did you mean 'insn_per_cycle'?"),
            "{message}"
        );
    }
    let message = Home::new("Other-1-2-3").refusal("stat -e not_in.any_table true");
    assert!(
        message.contains("perf or libpfm4") && message.contains("--events-dir"),
        "{message}"
    );
}

fn only_a_perf_that_is_too_old_is_not_asked_again() {
    for (code, times) in [("exit 129", 1), ("exit 1", 2), ("kill -9 $$", 2)] {
        let home = with_perf(LIST);
        put_script(&home, code);
        for _ in 0..2 {
            let message = home.refusal("stat -e made_up.loads true");
            assert!(message.contains("gives no answer"), "{message}");
        }
        assert_eq!(times_listed(&home), times, "{code}");
        put_perf(&home, LIST);
        home.assert_encodes("made_up.loads", "a1b");
    }
}

/// perf looks for tracefs, and mounts it, unless this variable says where it is.
fn perf_is_kept_from_mounting_tracefs() {
    let home = with_perf("");
    put_script(&home, &format!("[ \"$TRACEFS_PATH\" ] && echo '{LIST}'"));
    home.assert_encodes("made_up.loads", "a1b");
}

fn metrics_are_listed_with_perfs_keys() {
    let json = with_perf(LIST).run("list -j four seven").stdout;
    let json: Vec<serde_json::Value> = serde_json::from_str(&json).unwrap();
    let groups = Vec::from_iter(json.iter().map(|metric| &metric["MetricGroup"]));
    assert_eq!(groups, ["First", "four", "Second"]);
    assert_eq!(json[1]["ScaleUnit"], "1things");
    assert_eq!(json[1]["MetricThreshold"], "four > 3");
}

fn a_hybrid_cpus_metrics_are_left_to_perf() {
    let home = with_perf(LIST);
    assert_eq!(home.run_as("perf", "stat -M nowhere true").status, 234);
    let devices = "sys/bus/event_source/devices";
    fs::remove_dir_all(home.path(devices)).unwrap();
    for (kind, type_) in [("core", "4"), ("atom", "10")] {
        home.write(&format!("{devices}/cpu_{kind}/type"), type_);
        home.write(&format!("{devices}/cpu_{kind}/cpus"), "0");
    }
    let message = home.refusal("stat -M seven true");
    let names_the_cause = message.contains("metrics of a hybrid CPU");
    assert!(names_the_cause && message.ends_with(FIX), "{message}");
    assert!(!calls(&home).contains("stat"));
    assert_eq!(home.run_as("perf", "stat -M seven true").status, 0);
    assert!(calls(&home).ends_with("stat\n"));
}

fn root_runs_no_perf_of_another_user() {
    for path in ["bin/perf", "bin"] {
        let (owned, open) = (with_perf(LIST), with_perf(LIST));
        chown(owned.path(path), Some(NOBODY), None).unwrap();
        fs::set_permissions(open.path(path), Permissions::from_mode(0o775)).unwrap();
        for home in [owned, open] {
            let message = home.refusal("stat -e made_up.loads true");
            assert!(
                message.contains("another user could have written"),
                "{message}"
            );
            assert_eq!(calls(&home), "");
        }
    }
}

fn root_reads_no_cache_of_another_user() {
    let home = with_perf(LIST);
    home.assert_encodes("made_up.loads", "a1b");
    chown(cache(&home), Some(NOBODY), None).unwrap();
    home.assert_encodes("made_up.loads", "a1b");
    assert_eq!(times_listed(&home), 2);
}
