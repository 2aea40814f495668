//! Machines that refuse something: what can still be counted is, and the remedy is the least that works.

use super::privileges::{CAPABLE, NOBODY, paranoid};
use crate::support::machine::{self, Setting};
use crate::support::process::{Output, ktally, workload};
use crate::support::{Backend, Need, Process, Report, Scratch, Stat, Suite};

pub fn register(suite: &mut Suite) {
    let guest = &[Need::Cgroups, Need::Bpf, Need::Guest, Need::Alone];
    suite.test(guest, paranoid_three_leaves_default_events_out);
    suite.test(guest, the_advised_paranoid_level_is_two_and_works);
    suite.test(guest, bpf_counts_without_the_jit_compiler);
    suite.test(guest, a_covered_cgroup_mount_is_not_chosen);
    let locked_down = &[Need::Cgroups, Need::Bpf, Need::Lockdown];
    suite.test(locked_down, lockdown_is_named_and_descriptors_count);
    let bpf = &[Need::Cgroups, Need::Bpf];
    suite.test(bpf, any_limit_on_descriptors_counts_or_is_named);
    suite.on_both(&[Need::Cgroups], a_missing_cgroup_names_the_tree);
}

/// Runs ktally after these steps of a workload.
fn run_after(steps: &str, arguments: &str) -> Output {
    let line = [workload(&format!("{steps} command")), ktally(arguments)];
    Process::start(&line.concat()).finish()
}

#[track_caller]
fn assert_one_line(stderr: &str, phrases: &[&str]) {
    let has_all = phrases.iter().all(|phrase| stderr.contains(phrase));
    assert!(has_all && stderr.lines().count() == 1, "{stderr}");
}

/// The guests' kernels are Debian's, which at level 3 open no event without `CAP_SYS_ADMIN`.
fn paranoid_three_leaves_default_events_out() {
    let (_level, top) = (paranoid(3), Scratch::new());
    let warning = ["left out", "page-faults,", "perf_event_paranoid=2"];

    let stat = Stat::new("").cgroups(&[&top]).after(CAPABLE).start();
    let mut worker = Process::worker(&format!("join {}", *top));
    // A short timed sleep makes no switch if the CPU stalls until it is over.
    for _ in 0..5 {
        worker.run("calls 1");
        worker.wait_until_asleep();
    }
    let report = stat.stop();
    assert!(report.sum("context-switches", &top.name) >= 5.0, "{report}");
    assert_one_line(&report.stderr, &warning);

    let output = run_after(CAPABLE, "top -b -n 1 -I 50");
    let table = &output.stdout;
    assert!(
        table.contains("CS/s") && !table.contains("FLT"),
        "{output:?}"
    );
    assert_one_line(&output.stderr, &warning);

    let exporter = crate::serve::Exporter::launch(CAPABLE, "");
    let series = exporter.scrape().0;
    let supported = |event| series[&format!("ktally_event_supported{{event=\"{event}\"}}")];
    assert_eq!(["cpu-clock", "page-faults"].map(supported), [1.0, 0.0]);
    assert_one_line(
        exporter
            .process
            .stderr()
            .split("ktally: serving")
            .next()
            .unwrap(),
        &warning,
    );

    let output = run_after(CAPABLE, "check");
    let line = "no    privileges    may count only cpu-clock and context-switches";
    assert!(
        output.status == 0 && output.stdout.contains(line),
        "{output:?}"
    );
}

fn the_advised_paranoid_level_is_two_and_works() {
    let attempt = |level, user, options| {
        let _level = paranoid(level);
        Stat::new(options).after(user).workload("").outcome()
    };
    let sysctl = "perf_event_paranoid=2`";
    for (user, options, remedy, user_afterwards) in [
        (NOBODY, "-e faults", "=2`, or run as root", NOBODY),
        (CAPABLE, "-e faults -a", "=2`, or run as root", CAPABLE),
        (NOBODY, "-a", "=2` and grant CAP_PERFMON", CAPABLE),
    ] {
        attempt(3, user, options).assert_refused(&[sysctl, remedy]);
        attempt(2, user_afterwards, options)
            .succeeded()
            .assert_quiet();
    }
    let report = attempt(2, NOBODY, "-a");
    report.assert_refused(&["CAP_PERFMON"]);
    assert!(!report.stderr.contains("sysctl"), "{report}");
}

fn bpf_counts_without_the_jit_compiler() {
    let _jit = Setting::change("/proc/sys/net/core/bpf_jit_enable", 0);
    let top = Scratch::new();
    let (stat, steps) = (
        || Stat::calls(Backend::Bpf),
        format!("join {} calls 701", *top),
    );
    stat().cgroups(&[&top]).run(&steps).assert_counts(&[701]);
    stat().run(&steps).assert_counts(&[701]);
}

fn a_covered_cgroup_mount_is_not_chosen() {
    let root = "/sys/fs/cgroup";
    let cover = format!(
        "unshare mount mount tmpfs {root} mkdir {root}/unified mount cgroup2 {root}/unified mount cgroup2 {root}"
    );
    let own = format!("{root}/uncovered");
    let steps = format!("mkdir {own} join {own} calls 701 join {root} rmdir {own}");
    let stat = Stat::calls(Backend::Bpf).with("-a --for-each-cgroup uncovered");
    let report = stat.after(&cover).run(&steps);
    assert_eq!(report.counts(), [701], "{report}");
}

fn lockdown_is_named_and_descriptors_count() {
    let (top, remedy) = (Scratch::new(), "lockdown=integrity");
    let output = run_after("", "top -b -n 1");
    assert_one_line(&output.stderr, &[remedy]);
    assert!(!output.stderr.contains("--no-bpf-counters"), "{output:?}");
    let tracepoint = Stat::calls(Backend::Descriptors).workload("").outcome();
    tracepoint.assert_refused(&[remedy]);

    let stat = Stat::new("-e minor-faults").cgroups(&[&top]);
    let report = stat.run(&format!("join {} touch 5000", *top));
    assert!((5000..5600).contains(&report.counts()[0]), "{report}");
    assert_one_line(&report.stderr, &[remedy]);
}

fn any_limit_on_descriptors_counts_or_is_named() {
    let top = Scratch::new();
    let attempt = |limit| -> Report {
        let stat = Stat::calls(Backend::Bpf).cgroups(&[&top]);
        let stat = stat.after(&format!("open-files {limit}"));
        stat.workload(&format!("join {} calls 701", *top)).outcome()
    };
    // Each limit runs out at another step.
    let step = if machine::is_guest() { 20 } else { 1 };
    let mut reports = (0..=128)
        .step_by(step)
        .skip_while(|&limit| limit < 8)
        .map(attempt);
    let counted = reports.find(|report| {
        if report.status != 0 {
            report.assert_refused(&["raise `ulimit -n`"]);
        }
        report.status == 0
    });
    counted.unwrap().assert_counts(&[701]);
}

fn a_missing_cgroup_names_the_tree(backend: Backend) {
    let tree = crate::support::cgroup::hierarchy()
        .unwrap()
        .display()
        .to_string();
    for option in ["-G", "--for-each-cgroup"] {
        let stat = Stat::calls(backend).with(&format!("-a {option} no-such-cgroup"));
        let report = stat.workload("").outcome();
        report.assert_says(&[&format!("'no-such-cgroup' in {tree};")]);
    }
}
