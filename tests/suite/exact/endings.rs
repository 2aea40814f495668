//! However a run ends, the counts are printed and nothing stays in the kernel.

use std::collections::BTreeSet;

use libbpf_rs::query::{LinkInfoIter, MapInfoIter, ProgInfoIter};
use rustix::process::Signal;

use crate::support::process::eventually;
use crate::support::{Backend, GETPPID, Need, Process, Scope, Stat, Suite, Target};

pub fn register(suite: &mut Suite) {
    suite.in_scopes(
        &[Scope::Cpus, Scope::Cgroup],
        &[],
        sigterm_prints_the_totals,
    );
    suite.on_both(&[Need::Root], the_exit_status_is_the_workloads);
    suite.on_both(
        &[Need::Root],
        the_exit_status_is_the_workloads_with_intervals_too,
    );
    let needs = &[Need::Bpf, Need::Cgroups, Need::Guest, Need::Alone];
    suite.test(needs, nothing_is_left_after_killing_a_command_run);
    suite.test(needs, nothing_is_left_after_killing_a_cgroup_run);
}

fn sigterm_prints_the_totals(target: &Target) {
    let stat = target.calls().start();
    Process::worker(&format!("{} calls 10000", target.entry));
    stat.process.signal(Signal::TERM);
    let report = stat.finish();
    report.assert_counts(&[10_000]);
    assert_eq!(report.status, 143, "{report}");
}

fn assert_status_is_passed_on(backend: Backend, options: &str) {
    for (end, status, remark) in [("exit 7", 7, ""), ("raise 11", 139, "Segmentation fault")] {
        let stat = Stat::calls(backend).with(options);
        let report = stat.workload(&format!("calls 313 {end}")).outcome();
        assert_eq!(
            (report.status, report.sum(GETPPID, "")),
            (status, 313.0),
            "{report}"
        );
        report.assert_says(&[remark]);
    }
}

fn the_exit_status_is_the_workloads(backend: Backend) {
    assert_status_is_passed_on(backend, "");
}

fn the_exit_status_is_the_workloads_with_intervals_too(backend: Backend) {
    assert_status_is_passed_on(backend, "-I 100");
}

fn bpf_objects() -> BTreeSet<(&'static str, u32)> {
    let programs = ProgInfoIter::default().map(|info| ("program", info.id));
    let maps = MapInfoIter::default().map(|info| ("map", info.id));
    let links = LinkInfoIter::default().map(|info| ("link", info.id));
    programs.chain(maps).chain(links).collect()
}

/// Demands that the BPF objects which `runs` makes all go, and with their maps the counters.
pub fn assert_nothing_is_left(runs: impl FnOnce()) {
    let before = bpf_objects();
    runs();
    let gone = eventually(|| bpf_objects().is_subset(&before));
    assert!(gone, "left behind: {:?}", &bpf_objects() - &before);
}

fn kill(scope: Scope) {
    let target = Target::new(Backend::Bpf, scope);
    assert_nothing_is_left(|| {
        let stat = target
            .calls()
            .with("--bpf-attr-map /no/such/map")
            .workload("obey")
            .start();
        assert!(!stat.process.bpf_ids("prog_id").is_empty());
        stat.process.signal(Signal::KILL);
        assert_eq!(stat.finish().status, 137);
    });
}

fn nothing_is_left_after_killing_a_command_run() {
    kill(Scope::Command);
}

fn nothing_is_left_after_killing_a_cgroup_run() {
    kill(Scope::Cgroup);
}
