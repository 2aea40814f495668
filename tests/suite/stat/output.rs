//! Where the counts go, and how numbers are written.

use std::fs;

use super::{column, script, stat, table};
use crate::support::{Need, Suite};

pub fn register(suite: &mut Suite) {
    suite.test(&[], counts_go_to_standard_error_unless_told_otherwise);
    suite.test(&[], a_file_is_dated_and_replaced_or_appended_to);
    suite.test(&[], a_refused_run_leaves_an_earlier_file_alone);
    suite.test(&[], a_full_disk_is_an_error);
    suite.test(&[], a_closed_pipe_is_a_quiet_exit);
    suite.test(&[], quiet_prints_nothing_and_verbose_the_raw_counts);
    suite.test(&[], the_summary_is_the_sum_of_the_intervals);
    suite.test(&[], only_text_follows_the_locale);
    suite.test(&[], options_take_perfs_spellings);
    suite.test(&[Need::Root], every_aggregation_has_each_cpu_once);
}

const ROW: &str = "0,,cs:u,";

fn counts_go_to_standard_error_unless_told_otherwise() {
    for options in ["", "-o -", "--log-fd 0"] {
        let output = stat(&format!("-x, -e cs:u {options} true"));
        assert!(
            output.stdout.is_empty() && output.stderr.starts_with(ROW),
            "{output:?}"
        );
    }
    let output = script("$K stat -x, -e cs:u --log-fd 5 true 5>&1 >/dev/null");
    assert!(
        output.stderr.is_empty() && output.stdout.starts_with(ROW),
        "{output:?}"
    );
}

fn a_file_is_dated_and_replaced_or_appended_to() {
    let run = "$K stat -x, -e cs:u -o file";
    let text = script(&format!(
        "seq 1000 >file; {run} true; {run} --append true; cat file"
    ))
    .stdout;
    let starts = ["# started on ", "", ROW].repeat(2);
    assert_eq!(text.lines().count(), starts.len(), "{text}");
    assert!(
        text.lines()
            .zip(starts)
            .all(|(line, start)| line.starts_with(start)),
        "{text}"
    );
    assert!(
        script("$K stat -j -e cs -o file true; cat file")
            .stdout
            .starts_with('{')
    );
}

fn a_refused_run_leaves_an_earlier_file_alone() {
    let output = script(
        "echo precious >file; $K stat -o file -e nonsense true; $K stat -o file -p 2147483647; cat file",
    );
    assert_eq!(output.stdout, "precious\n");
}

fn a_full_disk_is_an_error() {
    for options in [
        "-o /dev/full true",
        "-j -o /dev/full true",
        "-j -I 1 -o /dev/full sleep 3600",
    ] {
        let output = stat(options);
        assert!(
            output.status == 255 && output.stderr.contains("No space left"),
            "{output:?}"
        );
    }
}

fn a_closed_pipe_is_a_quiet_exit() {
    for options in ["-I 1 -p $$", "-r 0 true"] {
        let output = script(&format!(
            "{{ $K stat -x, -e cs:u --log-fd 1 {options}; echo $? >&2; }} | head -n 1"
        ));
        assert_eq!((output.stdout.lines().count(), &*output.stderr), (1, "0\n"));
    }
}

fn quiet_prints_nothing_and_verbose_the_raw_counts() {
    assert_eq!(stat("--quiet -D 1 true").stderr, "");
    let output = stat("-v -x, -e faults:u --log-fd 1 true");
    let row = &table(&output.stdout)[0];
    assert_eq!(
        output.stderr,
        format!("faults:u: {} {} {}\n", row[0], row[3], row[3])
    );
}

fn the_summary_is_the_sum_of_the_intervals() {
    let counts =
        script("$K stat -x, -I 5 --summary -e faults $W repeat 5 { touch 100 sleep 5 }").stderr;
    assert_eq!(column(&counts, 0).last().unwrap(), "summary");
    let mut values: Vec<u64> = column(&counts, 1)
        .iter()
        .map(|value| value.parse().unwrap_or(0))
        .collect();
    let total = values.pop().unwrap();
    assert!(
        total >= 500 && total == values.iter().sum::<u64>(),
        "{counts}"
    );
}

/// glibc's compiled form of a locale that writes 1.234,5: a magic number, offsets and values.
fn german_numbers() -> Vec<u8> {
    let values: [&[u8]; 6] = [
        b",\0",
        b".\0",
        b"\x03\x03\0\0",
        &44u32.to_ne_bytes(),
        &46u32.to_ne_bytes(),
        b"UTF-8\0",
    ];
    let offsets = values.iter().scan(32, |next, value| {
        Some(std::mem::replace(next, *next + value.len() as u32))
    });
    let header = [0x2003_1114, 6]
        .into_iter()
        .chain(offsets)
        .flat_map(u32::to_ne_bytes);
    header.chain(values.concat()).collect()
}

fn only_text_follows_the_locale() {
    let locales = tempfile::tempdir().unwrap();
    fs::create_dir(locales.path().join("de")).unwrap();
    fs::write(locales.path().join("de/LC_NUMERIC"), german_numbers()).unwrap();
    let first_count = |options: &str| {
        let locale = format!("LOCPATH={} LC_ALL=de", locales.path().display());
        let text = script(&format!(
            "{locale} $K stat -e faults,task-clock {options} $W touch 1000"
        ))
        .stderr;
        let line = text.lines().find(|line| line.contains("faults"));
        line.expect(&text).trim().to_owned()
    };
    let text = first_count("");
    assert!(text.starts_with("1.") && text.contains(','), "{text}");
    let text = first_count("--no-big-num");
    assert!(!text.contains('.') && text.contains(','), "{text}");
    let row = &table(&first_count("-x,"))[0];
    assert!(
        row.len() == 7 && row[0].parse::<u64>().is_ok() && row[4] == "100.00",
        "{row:?}"
    );
    let object: serde_json::Value = serde_json::from_str(&first_count("-j")).unwrap();
    assert_eq!(object["pcnt-running"], 100.0);
}

fn options_take_perfs_spellings() {
    let spellings = [
        "-x, -ecs:u",
        "-ix , --ev=cs:u --",
        "--field-sep , --no-inh --event cs:u",
        "-x: -x, -j --no-json -e cs:u --no-scale --scale --summary --no-summary -r2 -r1 \
         --topdown --no-topdown -T --no-transaction --no-metric-no-group",
        "-x, -e cs:u -I 0 -D 0 --timeout 0 --bpf-attr-map /nowhere --bpf-counters --no-bpf-counters",
    ];
    for options in spellings {
        let output = stat(&format!("{options} true"));
        assert!(
            output.stderr.starts_with(ROW) && table(&output.stderr)[0].len() == 7,
            "{options}: {output:?}"
        );
    }
    assert!(
        stat(r"-x '\t' -e cs:u true")
            .stderr
            .starts_with("0\t\tcs:u\t")
    );
}

fn every_aggregation_has_each_cpu_once() {
    let cpus = table(&stat("-x, -e cs -a -A true").stderr).len();
    for unit in [
        "core", "cache", "cache=L1", "cluster", "die", "socket", "node",
    ] {
        let counts = stat(&format!("-x, -e cs -a --per-{unit} true")).stderr;
        let sizes = column(&counts, 1)
            .into_iter()
            .map(|size| size.parse::<usize>().unwrap());
        assert_eq!(sizes.sum::<usize>(), cpus, "{counts}");
    }
}
