//! Under the name `perf`, ktally answers perf's probes and hands the rest to a real perf.

use super::{column, script};
use crate::support::process::Output;
use crate::support::{Need, Suite};

pub fn register(suite: &mut Suite) {
    suite.test(&[], it_gives_perfs_version_and_takes_its_global_options);
    suite.test(&[], what_it_lacks_goes_to_the_real_perf_unchanged);
    suite.test(&[], without_a_real_perf_it_refuses_by_name);
    suite.test(&[], no_other_form_of_ktally_passes_for_perf);
    suite.test(&[], a_distributions_script_is_followed_only_to_a_real_perf);
    suite.test(&[], a_script_that_hands_the_command_back_ends_in_a_refusal);
    suite.test(&[], a_command_under_the_real_perf_can_use_the_link);
    suite.test(
        &[Need::Perf, Need::Root],
        perf_records_and_reports_through_the_link,
    );
}

/// `link/perf` is ktally. `real/perf` stands for perf: it prints its arguments and exits with 7, or
/// runs the command after `record --`. `perf_in DIRECTORY CODE` makes another script of that name.
const SETUP: &str = r#"
perf_in() { mkdir -p $1; printf '#!/bin/sh\n%s\n' "$2" >$1/perf; chmod +x $1/perf; }
mkdir link; ln -s $K link/perf
perf_in real 'case "$*" in
    --version) echo perf version 6.1.0;;
    "record -- "*) shift 2; "$@";;
    *) printf "[%s]" "$@"; exit 7;;
esac'
"#;

const VERSION: &str = concat!(
    "perf version 6.12.0.ktally-",
    env!("CARGO_PKG_VERSION"),
    "\n"
);

/// Runs `command` after `setup`, with only these directories in `PATH`.
fn with_path(setup: &str, directories: &str, command: &str) -> Output {
    let path = Vec::from_iter(directories.split(' ').map(|name| format!("$PWD/{name}")));
    script(&format!(
        "{SETUP}{setup}\nPATH={}\n{command}",
        path.join(":")
    ))
}

#[track_caller]
fn assert_handed_over(output: Output, arguments: &str) {
    let found = (output.status, &*output.stdout, &*output.stderr);
    assert_eq!(found, (7, arguments, ""));
}

#[track_caller]
fn assert_refused(output: Output, words: &str) {
    let is_refused = output.status == 129 && output.stderr.contains(words);
    assert!(is_refused && output.stdout.is_empty(), "{output:?}");
}

fn it_gives_perfs_version_and_takes_its_global_options() {
    let perf = |arguments: &str| with_path("", "link real", &format!("perf {arguments}"));
    for arguments in ["--version", "-v", "version", "--no-pager version"] {
        let output = perf(arguments);
        assert_eq!((output.status, &*output.stdout), (0, VERSION));
    }
    for options in [
        "",
        "--no-pager",
        "-p --debug verbose=0 --buildid-dir stat --exec-path=/x",
    ] {
        let output = perf(&format!("{options} stat -x, -e cs:u $K --version"));
        assert_eq!(column(&output.stderr, 2), ["cs:u"], "{output:?}");
        assert!(output.stdout.starts_with("ktally "), "{output:?}");
        assert!(
            perf(&format!("{options} list sw"))
                .stdout
                .contains("task-clock")
        );
    }
}

/// Each command line, and words of its refusal.
const LACKING: [(&str, &str); 12] = [
    ("record -g -- ls", "no `perf record`"),
    ("--no-pager report --stdio", "no `perf report`"),
    ("top", "no `perf top`"),
    ("check feature bpf", "no `perf check`"),
    ("--list-cmds", "no `perf --list-cmds`"),
    ("stat record -o file ls", "`stat record`"),
    ("stat -x, rep -i file", "`stat report`"),
    ("stat --iostat=list", "--iostat"),
    ("stat --smi-cost ls", "--smi-cost"),
    (
        "stat --option-of-a-later-perf ls",
        "--option-of-a-later-perf",
    ),
    ("stat -e cs --filter address ls", "--filter"),
    ("list sdt", "SDT"),
];

fn what_it_lacks_goes_to_the_real_perf_unchanged() {
    let others = ["help record", "version --build-options", "-vv"];
    for arguments in LACKING.map(|(line, _)| line).into_iter().chain(others) {
        let output = with_path("", "link real", &format!("perf {arguments}"));
        assert_handed_over(output, &format!("[{}]", arguments.replace(' ', "][")));
    }
    // It need not be in `PATH` itself.
    assert_handed_over(with_path("", "real", "link/perf a '' 'b c'"), "[a][][b c]");
    assert_refused(with_path("", "real", "$K stat --iostat"), "--iostat");
    assert_refused(
        with_path("", "link real", "perf stat -e cylces ls"),
        "did you mean",
    );
}

fn without_a_real_perf_it_refuses_by_name() {
    for (arguments, words) in LACKING {
        let output = with_path("", "link", &format!("perf {arguments}"));
        assert!(
            output.status != 0 && output.stderr.contains(words),
            "{output:?}"
        );
    }
    assert_eq!(with_path("", "link", "perf -vv").stdout, VERSION);
    assert!(with_path("", "link", "perf --help").stdout.contains("stat"));
    assert_refused(
        with_path("", "link", "PATH=$PATH:real perf top"),
        "no `perf top`",
    );
}

fn no_other_form_of_ktally_passes_for_perf() {
    let setup = r#"
        mkdir second copy directory directory/perf; ln -s $K second/perf; cp $K copy/perf
        perf_in by_name 'exec $K "$@"'
        perf_in by_path 'perf --no-pager "$@"'
        perf_in unusable ''; chmod -x unusable/perf"#;
    let all = "link second copy directory by_name by_path unusable link";
    let both = "copy/perf record; perf record";
    assert_handed_over(
        with_path(setup, &format!("{all} real"), both),
        "[record][record]",
    );
    assert_refused(with_path(setup, all, both), "no `perf record`");
}

/// Debian 11 and Ubuntu install a script that runs the perf of the running kernel.
fn a_distributions_script_is_followed_only_to_a_real_perf() {
    let wrapper = |target: &str| {
        let code = format!(r#"[ -x {target} ] && exec {target} "$@"; echo not found >&2; exit 2"#);
        format!("perf_in usr '{code}'")
    };
    assert_handed_over(
        with_path(&wrapper("real/perf"), "link usr", "perf top"),
        "[top]",
    );
    for target in ["missing/perf", "link/perf"] {
        let setup = wrapper(target);
        assert_handed_over(with_path(&setup, "link usr real", "perf top"), "[top]");
        assert_refused(with_path(&setup, "link usr", "perf top"), "no `perf top`");
    }
}

fn a_script_that_hands_the_command_back_ends_in_a_refusal() {
    let setup = r#"perf_in either 'case $1 in stat) link/perf "$@";; *) real/perf "$@";; esac'"#;
    let output = with_path(setup, "either", "perf stat record ls");
    assert_refused(output, "`stat record`");
}

fn a_command_under_the_real_perf_can_use_the_link() {
    let output = with_path("", "link real", "perf record -- perf report");
    assert_handed_over(output, "[report]");
}

fn perf_records_and_reports_through_the_link() {
    let output = with_path(
        r#"perf_in debian 'exec "$KTALLY_PERF" "$@"'; export PERF_CONFIG=/dev/null HOME=$PWD"#,
        "link debian",
        "perf stat record -o perf.data --quiet -e faults /bin/sh -c : && perf stat -x, report -i perf.data",
    );
    assert!(
        output.status == 0 && output.stderr.contains("faults"),
        "{output:?}"
    );
}
