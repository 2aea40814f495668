//! Without BPF, a selected cgroup that was not there at the start is reported, however brief.

use rustix::process::Signal;

use crate::support::cgroup::{self, Cgroup};
use crate::support::{Backend, GETPPID, Need, Process, Report, Scratch, Stat, Suite, machine};

pub fn register(suite: &mut Suite) {
    let needs = &[Need::CgroupEvents];
    suite.test(needs, a_cgroup_made_again_and_gone_is_reported);
    suite.test(needs, a_match_below_a_new_cgroup_is_reported);
    suite.test(needs, one_in_a_subtree_is_reported);
    suite.test(needs, other_cgroups_come_and_go_in_silence);
    suite.test(needs, a_rename_is_reported_where_it_is_possible);
    suite.test(
        &[Need::CgroupEvents, Need::Alone],
        one_after_a_flood_is_reported,
    );
}

/// Takes the steps while ktally is stopped, so that it sees only what the kernel has kept.
fn unobserved(options: &str, steps: impl FnOnce()) -> Report {
    let stat = Stat::calls(Backend::Descriptors).with(options).start();
    stat.process.signal(Signal::STOP);
    steps();
    stat.process.signal(Signal::CONT);
    stat.stop()
}

fn work(steps: String) -> impl FnOnce() {
    move || drop(Process::worker(&steps))
}

fn visit(cgroup: &Cgroup, home: &Cgroup) -> String {
    format!("mkdir {cgroup} join {cgroup} calls 7001 join {home} rmdir {cgroup}")
}

#[track_caller]
fn assert_reported(report: &Report, cgroups: u32) {
    let start = format!("ktally: {cgroups} cgroups that are selected");
    report.assert_says(&[&start, "after the start"]);
}

fn a_cgroup_made_again_and_gone_is_reported() {
    let top = Scratch::new();
    let web = top.child("web");
    let (last, again) = (machine::cpus().pop().unwrap(), visit(&web, &top));
    // The CPU that makes the cgroup need not be one that is counted.
    let steps = format!(
        "pin 0 join {web} calls 100 join {} rmdir {web} pin {last} {again}",
        *top
    );
    let report = unobserved(&format!("-C 0 --for-each-cgroup {}", web.name), work(steps));
    assert_eq!(report.sum(GETPPID, &web.name), 100.0, "{report}");
    assert_reported(&report, 1);
}

fn a_match_below_a_new_cgroup_is_reported() {
    let top = Scratch::new();
    let (pod, _) = (top.at("pod"), top.child("job0"));
    let steps = format!("mkdir {pod} {} rmdir {pod}", visit(&pod.at("job1"), &top));
    let options = format!("--for-each-cgroup ^{}/.*job", top.name);
    assert_reported(&unobserved(&options, work(steps)), 1);
}

fn one_in_a_subtree_is_reported() {
    let top = Scratch::new();
    top.child("job0");
    let options = format!("--cgroup-root {} --for-each-cgroup job0,job1", *top);
    let steps = [visit(&top.at("job1"), &top), visit(&top.at("job2"), &top)].join(" ");
    assert_reported(&unobserved(&options, work(steps)), 1);
}

fn other_cgroups_come_and_go_in_silence() {
    let top = Scratch::new();
    let job = top.child("job0");
    // Version 1 can rule a new cgroup out only by the start of its path.
    let anchor = if cgroup::is_v1() { "^" } else { "" };
    let steps = format!("{} join {job} calls 5", visit(&top.at("other"), &top));
    let options = format!("--for-each-cgroup {anchor}{}/job.*", top.name);
    unobserved(&options, work(steps)).assert_counts(&[5]);
}

fn a_rename_is_reported_where_it_is_possible() {
    let top = Scratch::new();
    let (web, spare, away) = (top.child("web"), top.child("spare"), top.at("away"));
    let report = unobserved(&format!("--for-each-cgroup {}", web.name), || {
        for (from, to) in [(&web, &away), (&spare, &web), (&web, &spare), (&away, &web)] {
            let renamed = std::fs::rename(from.path(), to.path());
            assert_eq!(renamed.is_ok(), cgroup::is_v1());
        }
    });
    match cgroup::is_v1() {
        true => assert_reported(&report, 4),
        false => report.assert_quiet(),
    }
}

fn one_after_a_flood_is_reported() {
    let top = Scratch::new();
    let (web, filler) = (top.at(&"w".repeat(255)), top.at(&"x".repeat(255)));
    let flood = format!("pin 0 repeat 300 {{ mkdir {filler} rmdir {filler} }}");
    let steps = format!("{flood} {}", visit(&web, &top));
    let options = format!("--for-each-cgroup {},{}", top.name, web.name);
    assert_reported(&unobserved(&options, work(steps)), 1);
}
