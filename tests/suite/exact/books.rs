//! Counts that no workload can fix in advance agree with the kernel's own books.

use crate::support::cgroup::Cgroup;
use crate::support::{Backend, GETPPID, Need, Process, Scratch, Stat, Suite, machine};

pub fn register(suite: &mut Suite) {
    suite.on_both(&[Need::Cgroup2], cpu_time_agrees_with_cpu_stat);
    suite.on_both(
        &[Need::Cgroups],
        switches_and_faults_of_a_cgroup_agree_with_proc,
    );
    suite.on_both(
        &[Need::Root],
        switches_and_faults_of_a_process_agree_with_proc,
    );
    suite.on_both(
        &[Need::Cgroups, Need::TwoCpus],
        each_cpu_has_the_calls_made_on_it,
    );
    suite.test(
        &[Need::Cgroups, Need::Bpf],
        all_rows_add_up_to_the_cpus_own_total,
    );
}

fn cpu_time_agrees_with_cpu_stat(backend: Backend) {
    let top = Scratch::new();
    let (a, b) = (top.child("a"), top.child("b"));
    let mut workers = [&a, &b].map(|cgroup| Process::worker(&format!("join {cgroup} pin 0")));
    assert_clocks_agree(&[&a, &b, &top], backend, || {
        workers[0].send("spin 300");
        workers[1].run("repeat 5 { spin 30 sleep 5 }");
        workers[0].expect("ok");
        workers.iter().for_each(Process::wait_until_asleep);
    });
}

/// Demands that the CPU time of `work` in each cgroup is within a tenth of the scheduler's figure.
///
/// The two clocks are read moments apart, and a virtual CPU can stall in between. Such noise
/// spoils a measurement now and then, where a wrong count would spoil them all.
pub fn assert_clocks_agree(cgroups: &[&Cgroup], backend: Backend, mut work: impl FnMut()) {
    let mut failures = String::new();
    for _ in 0..5 {
        let stat = Stat::new(backend.flag()).with("-e cpu-clock,task-clock");
        let stat = stat.cgroups(cgroups).after("pin 0").start();
        let before: Vec<_> = cgroups.iter().map(|cgroup| cgroup.cpu_ms()).collect();
        work();
        let report = stat.stop();
        let truths: Vec<_> = cgroups
            .iter()
            .zip(before)
            .map(|(c, ms)| c.cpu_ms() - ms)
            .collect();
        let agrees = |(cgroup, truth): (&&Cgroup, &f64)| {
            let clocks = ["cpu-clock", "task-clock"].map(|clock| report.sum(clock, &cgroup.name));
            clocks.iter().all(|ms| (ms - truth).abs() <= truth / 10.0)
        };
        if cgroups.iter().zip(&truths).all(agrees) {
            return;
        }
        failures += &format!("cpu.stat has {truths:?} ms: {report}");
    }
    panic!("{failures}");
}

fn switches_and_faults(worker: &Process) -> [u64; 2] {
    worker.wait_until_asleep();
    let status = machine::read(format!("/proc/{}/status", worker.pid()));
    let kinds = ["voluntary_ctxt_switches", "nonvoluntary_ctxt_switches"];
    let switches = kinds
        .into_iter()
        .flat_map(|kind| machine::values(&status, kind));
    [switches.sum(), worker.minor_faults()]
}

fn assert_agrees_with_proc(mut worker: Process, stat: Stat) {
    let before = switches_and_faults(&worker);
    let stat = stat.with("-e cs,minor-faults").start();
    worker.run("repeat 20 { touch 50 sleep 1 }");
    let after = switches_and_faults(&worker);
    assert!(after[1] - before[1] >= 1000);
    stat.stop()
        .assert_counts(&[after[0] - before[0], after[1] - before[1]]);
}

fn switches_and_faults_of_a_cgroup_agree_with_proc(backend: Backend) {
    let top = Scratch::new();
    let worker = Process::worker(&format!("join {}", *top));
    assert_agrees_with_proc(worker, Stat::new(backend.flag()).cgroups(&[&top]));
}

fn switches_and_faults_of_a_process_agree_with_proc(backend: Backend) {
    let worker = Process::worker("");
    let stat = Stat::new(backend.flag()).with(&format!("-p {}", worker.pid()));
    assert_agrees_with_proc(worker, stat);
}

fn each_cpu_has_the_calls_made_on_it(backend: Backend) {
    let top = Scratch::new();
    let cpus = machine::cpus();
    let (first, second) = (cpus[0], cpus[1]);
    let stat = Stat::calls(backend).with(&format!("-A -C {first},{second}"));
    let stat = stat.with(&format!("--for-each-cgroup {}", top.name));
    let steps = format!(
        "join {} pin {first} calls 7001 pin {second} calls 313",
        *top
    );
    stat.run(&steps).assert_counts(&[7001, 313]);
}

/// The root's row is the sum of all rows. Plain per-CPU counters that are enabled for a little
/// less and a little longer bound it from both sides.
fn all_rows_add_up_to_the_cpus_own_total() {
    let top = Scratch::new();
    let (watched, unwatched) = (top.child("watched"), top.child("unwatched"));
    let events = ["cpu-clock", "cs", "migrations", "faults", GETPPID];
    let stat =
        |backend: Backend| Stat::new(backend.flag()).with(&format!("-a -e {}", events.join(",")));
    let mut outer = stat(Backend::Descriptors).with("-D -1").start();
    let rows = format!("-D -1 --for-each-cgroup /,{}", watched.name);
    let mut inner = stat(Backend::Descriptors).with("-D -1").start();
    let mut bpf = stat(Backend::Bpf).with(&rows).start();
    for run in [&mut outer, &mut bpf, &mut inner] {
        run.control("enable");
    }
    let work = "repeat 20 { calls 100 touch 20 sleep 1 }";
    Process::worker(&format!(
        "fork {{ join {watched} {work} }} fork {{ join {unwatched} {work} }} {work} wait"
    ));
    for run in [&mut inner, &mut bpf, &mut outer] {
        run.control("disable");
    }
    let [inner, bpf, outer] = [inner, bpf, outer].map(|run| run.stop());
    for event in events {
        let bounds = inner.sum(event, "")..=outer.sum(event, "");
        assert!(
            bounds.contains(&bpf.sum(event, "/")),
            "{event}\n{inner}{bpf}{outer}"
        );
    }
    assert_eq!(bpf.sum(GETPPID, &watched.name), 2000.0, "{bpf}");
    bpf.assert_quiet();
}
