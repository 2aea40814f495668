//! Command lines that are refused.

use super::stat;
use crate::support::Suite;

pub fn register(suite: &mut Suite) {
    suite.test(&[], a_fifo_without_a_writer_is_no_event_table);
    suite.test(
        &[],
        each_refusal_has_perfs_status_names_the_cause_and_runs_nothing,
    );
}

/// Options, the exit status, and words of the message.
const REFUSALS: &[(&str, i32, &str)] = &[
    ("--nonsense", 129, "--nonsense"),
    (
        "--interval 5",
        129,
        "--interval is ambiguous; write --interval-print or",
    ),
    ("-I soon", 129, "soon"),
    ("-r 99999999999", 129, "99999999999"),
    ("-e nonsense", 129, "nonsense"),
    ("-G a -e cs", 129, "must define events before cgroups"),
    ("-e cs -G a,b", 129, "2 cgroups for 1 events"),
    ("--filter x", 129, "must follow"),
    ("-e cs --filter x", 129, "'cs' is not one"),
    ("-a --per-cache=L9", 129, "L1 to"),
    ("--control ctl", 129, "fd:CTL"),
    ("--control fd:99", 129, "not an open descriptor"),
    ("--control fifo:/no/such/fifo", 129, "mkfifo"),
    ("--control fifo:/dev/null", 129, "not a FIFO"),
    ("--iostat", 129, "perf's --iostat"),
    ("--iostat=list", 129, "perf's --iostat"),
    ("--smi-cost", 129, "perf's --smi-cost"),
    ("--record-tpebs", 129, "perf's --record-tpebs"),
    ("record", 129, "`stat record`"),
    ("rep", 129, "`stat report`"),
    ("-x, -j", 234, "-x and -j"),
    ("-x=", 234, "write -x ="),
    ("-x, -B", 234, "-x and -B"),
    ("-o /dev/null --log-fd 1", 234, "-o and --log-fd"),
    ("--metric-only -r 2", 234, "--metric-only and -r"),
    ("--table", 234, "needs -r"),
    ("--interval-count 1", 234, "needs -I"),
    ("-I 100 --interval-clear", 234, "terminal"),
    ("-I 100 --timeout 100", 234, "--interval-count"),
    ("--timeout 9", 234, "at least 10"),
    ("--all-user --all-kernel", 129, "together"),
    ("-A", 234, "system-wide"),
    ("--per-thread", 234, "needs -p"),
    ("--per-thread -C 0", 234, "needs -p"),
    ("-e cs -G a --for-each-cgroup a", 234, "choose one"),
    ("--for-each-cgroup a --by pod", 234, "leave out"),
    ("--for-each-cgroup a -p 2147483647", 234, "not with -p"),
    ("-p 2147483647", 234, "2147483647"),
    ("-p x", 234, "'x' is not an id"),
    ("-C 3-1", 234, "3-1"),
    ("-C ''", 234, "at least one CPU"),
    ("-M nonsense", 234, "nonsense"),
    ("-o /no/such/file", 255, "/no/such/file"),
    ("--log-fd 99", 255, "descriptor 99"),
    ("/no/such/program", 255, "/no/such/program"),
    ("-D 3600000 /no/such/program", 255, "/no/such/program"),
];

fn each_refusal_has_perfs_status_names_the_cause_and_runs_nothing() {
    for &(options, status, words) in REFUSALS {
        let output = stat(&format!("{options} echo ran"));
        let is_right = output.status == status && output.stderr.contains(words);
        assert!(
            is_right && output.stdout.is_empty() && !output.stderr.contains("elapsed"),
            "{options}: {output:?}"
        );
    }
}

fn a_fifo_without_a_writer_is_no_event_table() {
    let output = super::script("$W mkfifo t.json; $K stat --events-dir t.json -e from.table true");
    let is_named = output
        .stderr
        .contains("t.json is a FIFO that nothing writes to");
    assert!(output.status == 129 && is_named, "{output:?}");
}
