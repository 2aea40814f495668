//! Tasks that stay on their CPU, so that no switch closes their slice.

use std::path::PathBuf;

use rustix::process::Signal;
use tempfile::TempDir;

use super::books::assert_clocks_agree;
use crate::support::cgroup::Shuffler;
use crate::support::{
    Backend, GETPPID, Need, Process, Report, Scope, Scratch, Stat, Suite, Target, machine,
};

pub fn register(suite: &mut Suite) {
    // Other tests would cause the very switches that must not be relied on.
    let (alone, two) = (Need::Alone, Need::TwoCpus);
    let scopes = &[Scope::Cpus, Scope::Cgroup];
    suite.in_scopes(scopes, &[alone, two], the_last_slice_is_counted);
    suite.on_both(
        &[Need::Root, alone, two],
        the_last_slice_of_a_process_is_counted,
    );
    suite.on_both(
        &[Need::Root, alone, two],
        the_last_slice_of_one_cpu_is_counted,
    );
    suite.on_both(
        &[Need::Cgroups, alone, two],
        calls_are_split_where_another_process_moves_a_task,
    );
    suite.on_both(
        &[Need::Cgroup2, alone, two],
        time_is_split_where_another_process_moves_a_task,
    );
    let (cgroups, bpf, guest) = (Need::Cgroups, Need::Bpf, Need::Guest);
    suite.test(
        &[cgroups, bpf, alone, two],
        moves_are_exact_while_ktally_does_not_run,
    );
    suite.test(
        &[cgroups, bpf, alone, two, guest],
        moves_past_the_queue_of_a_cpu_are_reported,
    );
    suite.on_both(
        &[cgroups, alone, two, guest],
        changes_outside_our_hierarchy_move_no_counts,
    );
}

/// A workload with the last CPU to itself. In a guest it is a real-time task, which nothing
/// preempts; on a host that could starve other people's work.
pub struct Spinner {
    pub process: Process,
    flags: TempDir,
}

impl Spinner {
    pub fn cpu() -> usize {
        machine::cpus().pop().unwrap()
    }

    pub fn new(entry: &str) -> Self {
        let priority = if machine::is_guest() { "realtime" } else { "" };
        let process = Process::worker(&format!("{entry} pin {} {priority}", Self::cpu()));
        process.wait_until_asleep();
        let flags = tempfile::tempdir().unwrap();
        Self { process, flags }
    }

    /// Returns once `first` is done. The task then spins until `resume` lets it take `then`.
    pub fn begin(&mut self, first: &str, then: &str) {
        let flag = self.flags.path().join("resume");
        self.process.send(&format!(
            "{first} say spinning spin-until {} {then}",
            flag.display()
        ));
        self.process.expect("spinning");
    }

    pub fn resume(&mut self) {
        let flag = self.flags.path().join("resume");
        std::fs::write(&flag, "").unwrap();
        self.process.expect("ok");
        self.process.wait_until_asleep();
        std::fs::remove_file(flag).unwrap();
    }

    fn assert_counted_while_spinning(mut self, stat: Stat) {
        let mut stat = stat.after("pin 0").start();
        self.begin("calls 10000", "");
        // Closing a tracepoint waits for every CPU's kernel threads, so the spinner lets go first.
        stat.control("disable");
        self.resume();
        stat.stop().assert_counts(&[10_000]);
    }
}

fn the_last_slice_is_counted(target: &Target) {
    Spinner::new(&target.entry).assert_counted_while_spinning(target.calls());
}

fn the_last_slice_of_a_process_is_counted(backend: Backend) {
    let spinner = Spinner::new("");
    let stat = Stat::calls(backend).with(&format!("-p {}", spinner.process.pid()));
    spinner.assert_counted_while_spinning(stat);
}

fn the_last_slice_of_one_cpu_is_counted(backend: Backend) {
    let spinner = Spinner::new("");
    let (pid, cpu) = (spinner.process.pid(), Spinner::cpu());
    let stat = Stat::calls(backend).with(&format!("--filter common_pid=={pid} -C {cpu}"));
    spinner.assert_counted_while_spinning(stat);
}

fn calls_are_split_where_another_process_moves_a_task(backend: Backend) {
    let top = Scratch::new();
    let (a, b) = (top.child("a"), top.child("b"));
    let mut spinner = Spinner::new(&format!("join {a}"));
    let stat = Stat::calls(backend)
        .cgroups(&[&a, &b])
        .after("pin 0")
        .start();
    spinner.begin("calls 10000", "calls 3000");
    b.admit(spinner.process.pid());
    spinner.resume();
    stat.stop().assert_counts(&[10_000, 3000]);
}

fn time_is_split_where_another_process_moves_a_task(backend: Backend) {
    let top = Scratch::new();
    let (a, b) = (top.child("a"), top.child("b"));
    let mut spinner = Spinner::new("");
    assert_clocks_agree(&[&a, &b], backend, || {
        a.admit(spinner.process.pid());
        spinner.begin("spin 400", "spin 400");
        b.admit(spinner.process.pid());
        spinner.resume();
    });
}

/// Moves a task that never leaves its CPU to each of so many cgroups, where it makes 1,000 calls.
fn move_while_stopped(cgroups: usize) -> Report {
    let top = Scratch::new();
    let stops = Vec::from_iter((0..cgroups).map(|n| top.child(&n.to_string())));
    let mut spinner = Spinner::new("");
    let mut mover = Process::worker("pin 0");
    let stat = Stat::calls(Backend::Bpf).with("-e cpu-clock");
    let stat = stat.cgroups(&Vec::from_iter(&stops)).after("pin 0").start();
    stat.process.signal(Signal::STOP);
    let flag = |n: usize| spinner.flags.path().join(n.to_string());
    let flags = Vec::from_iter((0..cgroups).map(flag));
    let visit = |flag: &PathBuf| format!("say ready spin-until {} calls 1000 ", flag.display());
    (spinner.process).send(&flags.iter().map(visit).collect::<String>());
    for (stop, flag) in stops.iter().zip(&flags) {
        spinner.process.expect("ready");
        mover.run(&format!("admit {stop} {}", spinner.process.pid()));
        std::fs::write(flag, "").unwrap();
    }
    spinner.process.expect("ok");
    spinner.process.wait_until_asleep();
    stat.process.signal(Signal::CONT);
    stat.stop()
}

fn moves_are_exact_while_ktally_does_not_run() {
    let report = move_while_stopped(20);
    for row in &report.rows {
        match row.event.as_str() {
            GETPPID => assert_eq!(row.number(), 1000.0, "{report}"),
            _ => assert!(row.number() > 0.0, "{report}"),
        }
    }
    assert_eq!(report.rows.len(), 40, "{report}");
    report.assert_quiet();
}

/// A switch empties the queue, and some kernels preempt the task when they move it.
fn moves_past_the_queue_of_a_cpu_are_reported() {
    let report = move_while_stopped(80);
    let mut calls = report.rows.iter().filter(|row| row.event == GETPPID);
    if !calls.all(|row| row.number() == 1000.0) {
        report.assert_says(&["moves of running tasks"]);
    }
}

/// The kernel gives a task a new set of cgroups on these occasions too, and reuses the addresses.
fn changes_outside_our_hierarchy_move_no_counts(backend: Backend) {
    let top = Scratch::new();
    let (web, hog) = (top.child("web"), top.child("hog"));
    let (mut shuffler, cpu) = (Shuffler::new(&top), Spinner::cpu());
    let mut caller = Process::worker(&format!("join {web} pin {cpu}"));
    let mut spinner = Process::worker(&format!("join {hog} pin {cpu}"));
    let stat = Stat::calls(backend).cgroups(&[&web, &hog]);
    let stat = stat.after("pin 0").start();
    let mut mover = Process::worker("pin 0");
    spinner.send("spin 100000");
    for _ in 0..20 {
        for task in [&spinner, &caller] {
            shuffler.shuffle(task.pid());
            // Sets are freed after a grace period.
            mover.run("sleep 30");
        }
        caller.run("calls 1000");
    }
    drop(spinner);
    stat.stop().assert_counts(&[20_000, 0]);
}
