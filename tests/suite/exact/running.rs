//! Tasks that stay on their CPU, so that no switch closes their slice.

use tempfile::TempDir;

use super::books::assert_clocks_agree;
use crate::support::{Backend, Need, Process, Scope, Scratch, Stat, Suite, Target, machine};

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
}

/// A workload with the last CPU to itself. In a guest it is a real-time task, which nothing
/// preempts; on a host that could starve other people's work.
struct Spinner {
    process: Process,
    flags: TempDir,
}

impl Spinner {
    fn cpu() -> usize {
        machine::cpus().pop().unwrap()
    }

    fn new(entry: &str) -> Self {
        let priority = if machine::is_guest() { "realtime" } else { "" };
        let process = Process::worker(&format!("{entry} pin {} {priority}", Self::cpu()));
        process.wait_until_asleep();
        let flags = tempfile::tempdir().unwrap();
        Self { process, flags }
    }

    /// Returns once `first` is done. The task then spins until `resume` lets it take `then`.
    fn begin(&mut self, first: &str, then: &str) {
        let flag = self.flags.path().join("resume");
        self.process.send(&format!(
            "{first} say spinning spin-until {} {then}",
            flag.display()
        ));
        self.process.expect("spinning");
    }

    fn resume(&mut self) {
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
    // The cut may come one wake-up of ktally after the move; the spinning leaves room for it.
    spinner.begin("calls 10000", "spin 300 calls 3000");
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
