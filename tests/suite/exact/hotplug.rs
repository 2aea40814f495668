//! CPUs that go offline and come back.

use rustix::process::Signal;

use crate::support::machine::{self, Setting};
use crate::support::process::eventually;
use crate::support::{Backend, Need, Process, Running, Scope, Stat, Suite, Target};

pub fn register(suite: &mut Suite) {
    let needs = &[Need::Guest, Need::Alone, Need::TwoCpus];
    suite.in_scopes(
        &Scope::ALL,
        needs,
        a_cpu_may_be_offline_at_the_start_and_join_later,
    );
    suite.in_scopes(
        &Scope::ALL,
        needs,
        a_cpu_that_returns_is_counted_again_and_may_then_stay_off,
    );
    suite.on_both(
        &[needs.as_slice(), &[Need::Cgroups]].concat(),
        the_root_keeps_what_a_cpu_counted_before_it_left,
    );
    suite.in_scopes(
        &[Scope::Cpus, Scope::Cgroup],
        needs,
        a_return_that_is_not_heard_of_is_noticed_at_a_snapshot,
    );
}

/// Takes CPU 1 offline, which leaves a gap where there are three.
fn unplug() -> Setting {
    Setting::change("/sys/devices/system/cpu/cpu1/online", 0)
}

/// Keeps the workload running on CPU 1 until ktally has new counters there, and then takes the steps.
fn on_the_returned_cpu(stat: &mut Running, is_counted: fn(&Process) -> bool, steps: &str) {
    let dir = tempfile::tempdir().unwrap();
    let flag = dir.path().join("counted");
    let spin = format!("pin 1 say spinning spin-until {}", flag.display());
    stat.process.send(&format!("{spin} {steps}"));
    stat.process.expect("spinning");
    assert!(eventually(|| is_counted(&stat.process)));
    std::fs::write(flag, "").unwrap();
    stat.process.expect("ok");
}

/// The kernel wakes ktally with its announcement before the write that brings a CPU back returns.
/// So once all of ktally's threads sleep in `ppoll` again, it has acted on it.
fn has_heard(ktally: &Process) -> bool {
    let poll = format!("{} ", libc::SYS_ppoll);
    let threads = std::fs::read_dir(format!("/proc/{}/task", ktally.pid())).unwrap();
    threads.flatten().all(|thread| {
        let file = |name| std::fs::read_to_string(thread.path().join(name)).unwrap_or_default();
        // The state comes first: `syscall` still shows the old call while a thread is being woken.
        file("stat").contains(") S ") && file("syscall").starts_with(&poll)
    })
}

fn a_cpu_may_be_offline_at_the_start_and_join_later(target: &Target) {
    let offline = unplug();
    let mut stat = target.calls().workload("obey").start();
    stat.process.run(&format!(
        "pin {} calls 10000",
        machine::cpus().pop().unwrap()
    ));
    drop(offline);
    on_the_returned_cpu(&mut stat, has_heard, "calls 313");
    let report = stat.leave();
    assert_eq!(report.counts(), [10_313], "{report}");
}

fn a_cpu_that_returns_is_counted_again_and_may_then_stay_off(target: &Target) {
    let mut stat = target.calls().workload("obey").start();
    stat.process.run("pin 1 calls 1000 pin 0");
    drop(unplug());
    on_the_returned_cpu(&mut stat, has_heard, "calls 10000 pin 0");
    let _offline = unplug();
    stat.process.run("calls 313");
    let report = stat.leave();
    assert_eq!(report.counts(), [11_313], "{report}");
}

/// With the root alone watched, a CPU's owner never changes, so no switch closes its slice.
fn the_root_keeps_what_a_cpu_counted_before_it_left(backend: Backend) {
    let mut worker = Process::worker("pin 1");
    let options = format!(
        "--filter common_pid=={} -a --for-each-cgroup /",
        worker.pid()
    );
    let stat = Stat::calls(backend).with(&options).start();
    worker.run("calls 1000 pin 0 calls 313");
    let _offline = unplug();
    stat.stop().assert_counts(&[1313]);
}

/// Other announcements fill the socket of the stopped ktally, so that the CPU's are dropped.
fn a_return_that_is_not_heard_of_is_noticed_at_a_snapshot(target: &Target) {
    let mut stat = target.calls().with("-I 20").workload("obey").start();
    stat.process.run("pin 0 calls 1000");
    stat.process.signal(Signal::STOP);
    for _ in 0..1500 {
        machine::write("/sys/devices/system/cpu/cpu0/uevent", "change");
    }
    drop(unplug());
    stat.process.signal(Signal::CONT);
    let has_noticed = |ktally: &Process| ktally.stderr().contains("CPUs came online");
    on_the_returned_cpu(&mut stat, has_noticed, "calls 313");
    let report = stat.leave();
    assert_eq!(report.counts().iter().sum::<u64>(), 1313, "{report}");
    report.assert_says(&["1 CPUs came online"]);
}
