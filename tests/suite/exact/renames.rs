//! Cgroup v1 can rename a cgroup. Each call belongs to the name that the cgroup had at the time.

use rustix::process::Signal;

use super::running::Spinner;
use crate::support::cgroup::Cgroup;
use crate::support::{Backend, GETPPID, Need, Process, Scratch, Stat, Suite};

pub fn register(suite: &mut Suite) {
    let needs = &[Need::Cgroup1, Need::Bpf, Need::Alone];
    suite.test(needs, a_renamed_cgroup_counts_under_its_new_name);
    suite.test(needs, descendants_follow_a_rename_and_say_that_it_was_late);
    suite.test(
        &[Need::Cgroup1, Need::Bpf, Need::Alone, Need::TwoCpus],
        a_running_task_is_split_at_a_rename,
    );
}

fn rename(from: &Cgroup, to: &Cgroup) {
    std::fs::rename(from.path(), to.path()).unwrap();
}

fn a_renamed_cgroup_counts_under_its_new_name() {
    for is_stopped in [false, true] {
        let top = Scratch::new();
        let (old, new) = (top.child("old"), top.at("new"));
        let stat = Stat::calls(Backend::Bpf).cgroups(&[&old, &new, &top]);
        let stat = stat.start();
        let mut first = Process::worker(&format!("join {old} calls 100"));
        if is_stopped {
            stat.process.signal(Signal::STOP);
        }
        rename(&old, &new);
        first.run("calls 7000");
        let _second = Process::worker(&format!("mkdir {old} join {old} calls 1"));
        stat.process.signal(Signal::CONT);
        let report = stat.stop();
        let counts = [&old, &new, &top].map(|cgroup| report.sum(GETPPID, &cgroup.name));
        assert_eq!(counts, [101.0, 7000.0, 7101.0], "{report}");
    }
}

fn descendants_follow_a_rename_and_say_that_it_was_late() {
    let top = Scratch::new();
    let (old, new, child) = (top.at("old"), top.at("new"), top.child("old/child"));
    let stat = Stat::calls(Backend::Bpf).with(&format!("-a --for-each-cgroup ^{}", top.name));
    let mut stat = stat.start();
    let mut worker = Process::worker(&format!("join {child} calls 100"));
    rename(&old, &new);
    // Either command makes ktally catch up with the kernel's messages.
    stat.control("disable");
    stat.control("enable");
    worker.run("calls 7000");
    let report = stat.stop();
    let counts = [&old, &child, &new, &new.at("child"), &top];
    let counts = counts.map(|cgroup| report.sum(GETPPID, &cgroup.name));
    assert_eq!(counts, [100.0, 100.0, 7000.0, 7000.0, 7100.0], "{report}");
    report.assert_says(&["under their old names"]);
}

fn a_running_task_is_split_at_a_rename() {
    let top = Scratch::new();
    let (old, new) = (top.child("old"), top.at("new"));
    let mut spinner = Spinner::new(&format!("join {old}"));
    let stat = Stat::calls(Backend::Bpf).cgroups(&[&old, &new]);
    let stat = stat.after("pin 0").start();
    stat.process.signal(Signal::STOP);
    spinner.begin("calls 10000", "calls 3000");
    rename(&old, &new);
    spinner.resume();
    stat.process.signal(Signal::CONT);
    assert_eq!(stat.stop().counts(), [10_000, 3000]);
}
