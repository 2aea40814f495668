//! `-r`, `--pre` and `--post`.

use rustix::process::Signal;

use super::{script, start_script, table};
use crate::support::{Backend, GETPPID, Need, Suite, machine};

pub fn register(suite: &mut Suite) {
    suite.on_both(&[Need::Root], the_mean_and_the_noise_are_those_of_the_runs);
    suite.test(&[Need::Root], each_cpu_has_its_own_noise);
    suite.test(&[], hooks_surround_each_run);
    suite.test(&[], a_hook_that_fails_ends_the_series_with_its_status);
    suite.test(&[], an_interrupted_series_prints_its_whole_runs);
    suite.test(&[], endless_repeats_print_each_run);
}

/// Runs of 1000, 2000 and 6000 calls have a standard error of 1527.5, which is 50.92 % of 3000.
fn three_runs(options: &str, steps: &str) -> Vec<Vec<String>> {
    let output = script(&format!(
        "printf '%s\\n' 'calls 1000 exit 0' 'calls 2000 exit 0' 'calls 6000 exit 0' >runs
        $K stat -x, -r 3 -e {GETPPID} {options} --pre '$W calls 77; head -n 1 runs >next; sed -i 1d runs' \\
            sh -c 'exec $W {steps} $(cat next)'"
    ));
    table(&output.stderr)
}

fn the_mean_and_the_noise_are_those_of_the_runs(backend: Backend) {
    let rows = three_runs(
        &format!("{} --filter 'comm==\"repeated\"'", backend.flag()),
        "name repeated",
    );
    assert_eq!(rows[0][..4], ["3000", "", GETPPID, "50.92%"]);
}

fn each_cpu_has_its_own_noise() {
    let (cpu, name) = (machine::cpus()[0], format!("noise{}", std::process::id()));
    let rows = three_runs(
        &format!("-A -C {cpu} --filter 'comm==\"{name}\"'"),
        &format!("pin {cpu} name {name}"),
    );
    assert_eq!(
        rows[0][..5],
        [&format!("CPU{cpu}"), "3000", "", GETPPID, "50.92%"]
    );
}

fn hooks_surround_each_run() {
    let run = |command| {
        script(&format!(
            "$K stat -r 2 --pre 'echo pre' --post 'echo post' sh -c '{command}'"
        ))
        .stdout
    };
    assert_eq!(run("echo run"), "pre\nrun\npost\n".repeat(2));
    assert_eq!(run("echo run; exit 1"), "pre\nrun\n".repeat(2));
}

fn a_hook_that_fails_ends_the_series_with_its_status() {
    let output = script("$K stat -r 5 --pre 'exit 7' echo run");
    assert_eq!((output.status, &*output.stdout), (7, ""));
    assert_eq!(
        output.stderr,
        "ktally: the --pre command failed with status 7\n"
    );
    let output = script("$K stat -r 5 --post 'exit 8' echo run");
    assert_eq!((output.status, &*output.stdout), (8, "run\n"));
    assert!(output.stderr.contains("seconds time elapsed"), "{output:?}");
}

fn an_interrupted_series_prints_its_whole_runs() {
    let (mut ktally, _dir) = start_script("exec $K stat -r 100 sh -c 'echo ready; read line'");
    for _ in 0..2 {
        ktally.expect("ready");
        ktally.send("");
    }
    ktally.expect("ready");
    ktally.signal(Signal::TERM);
    let output = ktally.finish();
    assert!(
        output.status == 143 && output.stderr.contains("(2 runs):"),
        "{output:?}"
    );
}

fn endless_repeats_print_each_run() {
    let (mut ktally, _dir) = start_script("exec $K stat -r 0 -x, -e cs:u --log-fd 1 true");
    for _ in 0..3 {
        assert!(ktally.line().starts_with("0,,cs:u,"));
    }
    ktally.signal(Signal::TERM);
    assert_eq!(ktally.finish().status, 143);
}
