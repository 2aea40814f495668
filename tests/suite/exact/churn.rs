//! Cgroups that come and go, and the rarer ways into one.

use rustix::process::{Pid, Signal, setpriority_process};

use crate::support::cgroup::{self, Cgroup};
use crate::support::machine::{self, scaled};
use crate::support::process::eventually;
use crate::support::{Backend, GETPPID, Need, Process, Report, Scratch, Stat, Suite};

pub fn register(suite: &mut Suite) {
    let needs = &[Need::Cgroups];
    suite.on_both(needs, a_named_cgroup_may_be_made_after_the_start);
    suite.on_both(needs, a_pattern_matches_cgroups_that_live_for_a_moment);
    suite.on_both(needs, a_cgroup_made_again_continues_its_row);
    suite.on_both(needs, short_lived_children_all_count_in_their_parent);
    suite.on_both(needs, threads_of_one_process_count_in_their_own_cgroups);
    suite.on_both(&[Need::Cgroup2], a_child_cloned_into_a_cgroup_counts_there);
    suite.test(
        &[Need::Cgroups, Need::Bpf],
        a_cgroup_option_alone_means_bpf_on_all_cpus,
    );
    suite.test(
        &[Need::Cgroups, Need::Bpf, Need::Alone],
        a_row_ends_only_when_its_last_task_has,
    );
}

/// The kernel's cgroup events cannot follow new cgroups, so that back end has to own up.
#[track_caller]
fn assert_followed(backend: Backend, report: &Report, rows: &[(Cgroup, u64)]) {
    if backend == Backend::Descriptors {
        return report.assert_says(&["after the start", "--bpf-counters"]);
    }
    assert_eq!(report.rows.len(), rows.len(), "{report}");
    for (cgroup, calls) in rows {
        assert_eq!(
            report.sum(GETPPID, &cgroup.name),
            *calls as f64,
            "{cgroup}: {report}"
        );
    }
}

fn a_named_cgroup_may_be_made_after_the_start(backend: Backend) {
    let top = Scratch::new();
    let (old, new) = (top.child("old"), top.at("new"));
    let steps = format!("join {old} calls 7 mkdir {new} join {new} calls 10000");
    let report = Stat::calls(backend)
        .cgroups(&[&old, &new])
        .workload(&steps)
        .outcome();
    assert_eq!(report.sum(GETPPID, &old.name), 7.0, "{report}");
    assert_followed(backend, &report, &[(old, 7), (new, 10_000)]);
}

fn a_pattern_matches_cgroups_that_live_for_a_moment(backend: Backend) {
    let top = Scratch::new();
    let home = top.child("job-home");
    let jobs = (1..=40).map(|n| (top.at(&format!("job{n}")), 100 + n));
    let mut rows: Vec<_> = jobs.chain([(top.at("other"), 5)]).collect();
    let visits = rows.iter().map(|(job, calls)| {
        format!("mkdir {job} join {job} calls {calls} join {home} rmdir {job} ")
    });
    // The last job stays, for a back end that can only look at the end.
    let last = top.at("job-last");
    let steps = visits.collect::<String>() + &format!("mkdir {last} join {last} calls 10000");
    let stat = Stat::calls(backend).with(&format!("-a --for-each-cgroup ^{}/job.*", top.name));
    let report = stat.workload(&steps).outcome();
    rows.pop();
    rows.extend([(home, 0), (last, 10_000)]);
    assert_followed(backend, &report, &rows);
}

fn a_cgroup_made_again_continues_its_row(backend: Backend) {
    let top = Scratch::new();
    let again = top.child("again");
    let steps = format!(
        "join {again} calls 1000 join {} rmdir {again} mkdir {again} join {again} calls 10000",
        *top
    );
    let report = Stat::calls(backend)
        .cgroups(&[&again])
        .workload(&steps)
        .outcome();
    assert_followed(backend, &report, &[(again, 11_000)]);
}

fn short_lived_children_all_count_in_their_parent(backend: Backend) {
    let top = Scratch::new();
    let (parent, children) = (top.child("parent"), scaled(2000));
    let child = parent.at("child");
    let visit = format!("mkdir {child} join {child} calls 100 join {parent} rmdir {child}");
    let stat = Stat::calls(backend).cgroups(&[&parent]);
    stat.run(&format!("repeat {children} {{ {visit} }}"))
        .assert_counts(&[children * 100]);
}

fn threads_of_one_process_count_in_their_own_cgroups(backend: Backend) {
    let top = Scratch::new();
    let domain = top.child("domain");
    let (a, b) = (domain.child("a"), domain.child("b"));
    if !cgroup::is_v1() {
        machine::write(a.path().join("cgroup.type"), "threaded");
        machine::write(b.path().join("cgroup.type"), "threaded");
    }
    let report = Stat::calls(backend)
        .cgroups(&[&a, &b, &domain])
        .run(&format!(
            "join {domain} thread {{ calls 1 join-thread {a} calls 7000 }} \
         thread {{ join-thread {b} calls 300 join-thread {a} calls 1 }} calls 20 wait"
        ));
    report.assert_counts(&[7001, 300, 7322]);
}

fn a_child_cloned_into_a_cgroup_counts_there(backend: Backend) {
    let top = Scratch::new();
    let (a, b) = (top.child("a"), top.child("b"));
    let steps =
        format!("pin 0 join {a} repeat 10 {{ fork-into {b} {{ calls 300 }} calls 1000 }} wait");
    Stat::calls(backend)
        .cgroups(&[&a, &b])
        .run(&steps)
        .assert_counts(&[10_000, 3000]);
}

fn a_cgroup_option_alone_means_bpf_on_all_cpus() {
    let top = Scratch::new();
    let stat = Stat::new(&format!("-e {GETPPID} --for-each-cgroup ^{}/", top.name)).start();
    let (late, cpus) = (top.child("late"), machine::cpus());
    let mut worker = Process::worker(&format!("join {late}"));
    for cpu in &cpus {
        worker.run(&format!("pin {cpu} calls 100"));
    }
    assert_followed(
        Backend::Bpf,
        &stat.stop(),
        &[(late, 100 * cpus.len() as u64)],
    );
}

/// Newer kernels remove a cgroup while its killed task still frees memory. A busy neighbour keeps
/// this one from finishing for a good while.
fn a_row_ends_only_when_its_last_task_has() {
    let top = Scratch::new();
    let (pod, container) = (top.at("pod"), top.child("pod/container"));
    let cpu = machine::cpus().pop().unwrap();
    let pages = scaled(200_000);
    let task = Process::worker(&format!("pin {cpu} join {container} touch {pages}"));
    let mut neighbour = Process::worker(&format!("pin {cpu} join {}", top.child("neighbour")));
    task.wait_until_asleep();
    setpriority_process(Pid::from_raw(task.pid() as i32), 19).unwrap();
    let stat = Stat::new("--bpf-counters -e cpu-clock,cs -I 50");
    let stat = stat.cgroups(&[&container, &pod, &top, &top.at("neighbour")]);
    let stat = stat.after("pin 0").start();
    neighbour.send("spin 600");
    task.signal(Signal::KILL);
    assert!(eventually(|| std::fs::remove_dir(container.path()).is_ok()));
    std::fs::remove_dir(pod.path()).unwrap();
    neighbour.expect("ok");
    task.finish();
    let report = stat.stop();
    for event in ["cpu-clock", "cs"] {
        let [own, pod, all, neighbour] = [&container, &pod, &top, &top.at("neighbour")]
            .map(|cgroup| report.sum(event, &cgroup.name));
        // Each interval's time is rounded to a hundredth.
        let is_whole = own > 0.0 && own == pod && (all - neighbour - own).abs() < 0.5;
        assert!(is_whole, "{event}: {own}, {pod}, {all} - {neighbour}");
    }
    report.assert_quiet();
}
