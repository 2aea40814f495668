//! `ktally check`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::Node;
use crate::exact::privileges::CAPABLE;
use crate::support::process::{Output, ktally, workload};
use crate::support::{Need, Process, Scratch, Suite};

pub fn register(suite: &mut Suite) {
    // Other tests make LXC containers and Slurm jobs, which have names under any --host-root.
    suite.test(
        &[Need::Bpf, Need::Cgroup2, Need::Alone],
        root_is_told_what_works,
    );
    suite.test(&[Need::Bpf, Need::Cgroups], a_user_is_told_what_is_missing);
    suite.test(
        &[Need::Bpf, Need::Cgroup2, Need::Guest, Need::Alone],
        a_loss_in_another_cgroup_is_no_inaccuracy,
    );
    suite.test(&[Need::Pmu, Need::Root], a_working_pmu_is_seen_to_count);
}

pub(super) fn check(steps: &str, options: &str) -> Output {
    let line = [
        workload(&format!("{steps} command")),
        ktally(&format!("check {options}")),
    ];
    Process::start(&line.concat()).finish()
}

#[track_caller]
fn assert_finding(output: &Output, verdict: &str, topic: &str, words: &str) {
    let start = format!("{verdict:4}  {topic:12}  ");
    let is_it = |line: &str| line.starts_with(&start) && line.contains(words);
    assert!(
        output.stdout.lines().any(is_it),
        "{start}{words}\n{}{}",
        output.stdout,
        output.stderr
    );
}

fn root_is_told_what_works() {
    let node = Node::new();
    let own = node.container("shop/web/app");
    node.cgroups.child(&"e".repeat(64));
    let output = check(&format!("join {own}"), &node.flag());
    assert_finding(&output, "ok", "BPF", "");
    assert_finding(&output, "ok", "accuracy", &own.name);
    assert_finding(&output, "ok", "name sources", "the files of kubelet");
    assert_finding(&output, "no", "names", "1 of ");
    assert_eq!(output.status, 0, "{}", output.stdout);
}

fn a_user_is_told_what_is_missing() {
    let output = check("user 65534 0", "");
    assert_finding(&output, "no", "privileges", "CAP_BPF");
    assert_finding(&output, "FAIL", "BPF", "CAP_BPF");
    assert_eq!(output.status, 1);
}

fn a_loss_in_another_cgroup_is_no_inaccuracy() {
    let top = Scratch::new();
    let (own, locked) = (top.child("own"), top.child("locked"));
    locked.child("inner");
    fs::set_permissions(locked.path(), PermissionsExt::from_mode(0o700)).unwrap();
    let output = check(&format!("join {own} {CAPABLE}"), "");
    assert_finding(&output, "ok", "accuracy", &own.name);
    assert_finding(&output, "no", "losses", "1 cgroups cannot be listed");
    assert_eq!(output.status, 0, "{}", output.stdout);
}

fn a_working_pmu_is_seen_to_count() {
    assert_finding(&check("", ""), "ok", "PMU", "cycles and instructions count");
}
