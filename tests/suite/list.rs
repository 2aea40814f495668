//! `ktally list`, and names that only the running system can resolve.

use std::collections::BTreeMap;
use std::process::{Command, Stdio};

use crate::support::process::{self, Output};
use crate::support::{Need, Process, Suite, machine};

pub fn register(suite: &mut Suite) {
    suite.test(&[], software_events_have_perfs_layout);
    suite.test(&[], every_tool_event_is_listed);
    suite.test(&[], a_filter_is_a_glob_or_a_part_of_a_name);
    suite.test(&[], a_tables_events_are_described_and_stay_text);
    suite.test(&[], a_closed_pipe_is_a_quiet_exit);
    suite.test(&[Need::Root], tracepoints_need_no_mount_and_leave_none);
    if has_libpfm() && cfg!(target_arch = "x86_64") {
        suite.test(&[], libpfm_names_resolve_without_tables);
    }
}

fn has_libpfm() -> bool {
    let places = [
        "/usr/lib*/libpfm.so.4",
        "/usr/lib/*/libpfm.so.4",
        "/usr/local/lib/libpfm.so.4",
    ];
    places
        .iter()
        .any(|place| glob::glob(place).unwrap().next().is_some())
}

fn run(variables: &[(&str, &str)], arguments: &str) -> Output {
    let words = process::ktally(arguments);
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).envs(variables.iter().copied());
    Process::spawn(&mut command).finish()
}

fn list(arguments: &str) -> String {
    let output = run(&[], &format!("list {arguments}"));
    assert_eq!(output.status, 0, "{output:?}");
    output.stdout
}

fn software_events_have_perfs_layout() {
    let line = "  context-switches OR cs                             [Software event]";
    assert!(list("sw").lines().any(|listed| listed == line));
}

fn every_tool_event_is_listed() {
    let names = "duration_time user_time rusage_user_time ru_utime system_time rusage_system_time ru_stime \
         wait_time throttled_time core_wide has_pmem num_cores num_cpus num_cpus_online num_dies \
         num_packages tool/slots/ smt_on system_tsc_freq target_cpu";
    assert_eq!(list("--raw-dump tool").trim(), names);
    let everything = list("");
    assert!(names.split(' ').all(|name| everything.contains(name)));
}

fn a_filter_is_a_glob_or_a_part_of_a_name() {
    assert_eq!(
        list("--raw-dump 'M??or-faults'"),
        "major-faults minor-faults \n"
    );
    assert_eq!(list("--raw-dump gnment-f"), "alignment-faults \n");
    assert_eq!(list("-j no-such-event"), "[\n\n]\n");
}

/// A directory that is both a sysfs with one core PMU and a table.
fn machine_with_table(table: &str) -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    let cpu = root.path().join("bus/event_source/devices/cpu");
    std::fs::create_dir_all(cpu.join("format")).unwrap();
    std::fs::write(cpu.join("type"), "4").unwrap();
    std::fs::write(cpu.join("format/event"), "config:0-7").unwrap();
    std::fs::write(root.path().join("cache.json"), table).unwrap();
    root
}

fn a_tables_events_are_described_and_stay_text() {
    let root = machine_with_table(
        r#"[{"EventName": "L9.HIT", "EventCode": "0x24", "BriefDescription": "Hits \u001b[2J \"L9\"."},
            {"EventName": "L9.OLD", "EventCode": "0x25", "Deprecated": "1"}]"#,
    );
    let root = root.path().to_str().unwrap();
    let variables = [("KTALLY_SYSFS", root), ("KTALLY_EVENTS_DIR", root)];
    let text =
        "\ncache:\n  l9.hit\n       [Hits \\x1b[2J \"L9\". Unit: cpu]\n        cpu/event=0x24/\n";
    assert_eq!(run(&variables, "list --details pmu").stdout, text);
    let json = run(&variables, "list -j --deprecated pmu").stdout;
    let json: Vec<BTreeMap<String, String>> = serde_json::from_str(&json).unwrap();
    assert_eq!(json[0]["BriefDescription"], "Hits \x1b[2J \"L9\".");
    assert_eq!(json[1]["EventName"], "l9.old");
}

fn a_closed_pipe_is_a_quiet_exit() {
    for arguments in ["list sw", "list -j sw"] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let words = process::ktally(arguments);
        let mut command = Command::new(&words[0]);
        command
            .args(&words[1..])
            .stdout(writer)
            .stderr(Stdio::piped());
        let output = command.output().unwrap();
        assert!(
            output.status.success() && output.stderr.is_empty(),
            "{output:?}"
        );
    }
}

fn tracepoints_need_no_mount_and_leave_none() {
    let mut script = String::new();
    for mount in machine::mounts("tracefs", None)
        .iter()
        .chain(&machine::mounts("debugfs", None))
    {
        script += &format!("umount -l '{}'; ", mount.display());
    }
    script += r#""$@"; grep -c tracefs /proc/self/mounts"#;
    let shell = ["unshare", "-m", "sh", "-c", &script, "sh"].map(String::from);
    let ktally = process::ktally("list --raw-dump 'sched:sched_switc?'");
    let output = Process::start(&[&shell[..], &ktally].concat()).finish();
    assert_eq!(output.stdout, "sched:sched_switch \n0\n", "{output:?}");
}

/// Skylake's encoding of this event is in Intel's manual: event 0xd1, unit mask 0x20.
fn libpfm_names_resolve_without_tables() {
    let root = machine_with_table("[]");
    let root = root.path().to_str().unwrap();
    let variables = [
        ("KTALLY_SYSFS", root),
        ("KTALLY_EVENTS_DIR", root),
        ("LIBPFM_FORCE_PMU", "skl"),
    ];
    std::fs::write(format!("{root}/mapfile.csv"), "").unwrap();
    let listed = run(&variables, "list --raw-dump 'mem_load_retired.l3_mis?'");
    assert_eq!(listed.stdout, "mem_load_retired.l3_miss \n");
    for events in [
        "-e mem_load_retired.l3_miss:u",
        "--pfm-events MEM_LOAD_RETIRED:L3_MISS:u",
    ] {
        let output = run(&variables, &format!("stat -vv {events} true"));
        assert!(
            output.status == 0 && output.stderr.contains("20d1"),
            "{output:?}"
        );
    }
    let refused = run(&variables, "stat --pfm-events MEM_LOAD_RETIRED:L9 true");
    assert!(refused.stderr.contains("libpfm4 refuses"), "{refused:?}");
}
