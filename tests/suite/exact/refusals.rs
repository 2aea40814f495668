//! What cannot be counted gets one message with the remedy.

use crate::support::{Backend, GETPPID, Need, Scratch, Stat, Suite};

pub fn register(suite: &mut Suite) {
    suite.test(&[], an_unknown_event_gets_a_suggestion);
    suite.on_both(&[Need::Root], a_missing_command_is_named);
    suite.on_both(&[Need::Cgroups], a_cgroup_that_never_appears_is_an_error);
    suite.test(&[Need::Cgroups, Need::Bpf], bpf_without_btf_is_refused);
    suite.test(
        &[Need::CgroupEvents, Need::Bpf],
        cgroups_without_btf_fall_back_and_say_so,
    );
    suite.test(
        &[Need::FreshCgroup2, Need::Bpf],
        only_bpf_counts_where_no_controller_was_enabled,
    );
}

const HIDE_BTF: &str = "unshare mount mount tmpfs /sys/kernel/btf";

fn an_unknown_event_gets_a_suggestion() {
    let report = Stat::new("-e page-fualts").workload("say ran").outcome();
    report.assert_refused(&["page-fualts", "page-faults"]);
    assert_eq!(report.stdout, "");
}

fn a_missing_command_is_named(backend: Backend) {
    let report = Stat::calls(backend).with("-- /no/such/program").outcome();
    report.assert_refused(&["/no/such/program"]);
}

fn a_cgroup_that_never_appears_is_an_error(backend: Backend) {
    let top = Scratch::new();
    let missing = top.at("missing");
    let report = Stat::calls(backend)
        .cgroups(&[&missing])
        .workload("")
        .outcome();
    assert!(
        report.status != 0 && report.stderr.lines().count() <= 2,
        "{report}"
    );
    report.assert_says(&[&missing.name]);
}

fn bpf_without_btf_is_refused() {
    let top = Scratch::new();
    let stat = Stat::calls(Backend::Bpf).cgroups(&[&top]).after(HIDE_BTF);
    stat.workload("")
        .outcome()
        .assert_refused(&["BTF", "--no-bpf-counters"]);
}

fn cgroups_without_btf_fall_back_and_say_so() {
    let top = Scratch::new();
    let stat = Stat::new(&format!("-e {GETPPID}"))
        .cgroups(&[&top])
        .after(HIDE_BTF);
    let report = stat.run(&format!("join {} calls 10000", *top));
    assert_eq!(report.sum(GETPPID, &top.name), 10_000.0, "{report}");
    assert_eq!(report.stderr.lines().count(), 1, "{report}");
    report.assert_says(&["BTF"]);
}

fn only_bpf_counts_where_no_controller_was_enabled() {
    let top = Scratch::new();
    let (a, b) = (top.child("a"), top.child("b"));
    let steps = format!("join {a} calls 10000 join {b} calls 3000");
    let run = |backend| {
        Stat::calls(backend)
            .cgroups(&[&a, &b])
            .workload(&steps)
            .outcome()
    };
    run(Backend::Bpf).succeeded().assert_counts(&[10_000, 3000]);
    run(Backend::Descriptors).assert_refused(&["cgroup.subtree_control"]);
}
