//! A CPU that is kept for one task is not interrupted for what happens elsewhere.

use super::running::Spinner;
use crate::support::{Backend, Need, Process, Scratch, Stat, Suite, machine};

const STARTS: u64 = 60;

pub fn register(suite: &mut Suite) {
    let needs = &[
        Need::Cgroups,
        Need::Bpf,
        Need::Guest,
        Need::Alone,
        Need::TwoCpus,
    ];
    suite.test(needs, containers_that_start_elsewhere_interrupt_nobody);
    suite.test(needs, a_snapshot_interrupts_each_cpu_once);
}

/// How often other CPUs have made the spinner's CPU call a function.
fn interrupts() -> u64 {
    let table = machine::read("/proc/interrupts");
    let line = table.lines().find(|line| line.contains("Function call"));
    let mut counts = line.unwrap().split_whitespace().skip(1);
    counts.nth(Spinner::cpu()).unwrap().parse().unwrap()
}

/// The interrupts of a busy CPU during `work`, while ktally runs on another with these options.
fn interrupts_during(options: &str, work: impl FnOnce()) -> (u64, usize) {
    let stat = Stat::new(Backend::Bpf.flag()).with("-a -e cpu-clock,cs,faults");
    let stat = stat.with(options).after("pin 0").start();
    let mut spinner = Spinner::new("");
    spinner.begin("", "");
    let before = interrupts();
    work();
    let during = interrupts() - before;
    spinner.resume();
    let report = stat.stop();
    report.assert_quiet();
    (during, report.rows.len())
}

fn containers_that_start_elsewhere_interrupt_nobody() {
    let top = Scratch::new();
    let mut runtime = Process::worker("pin 0");
    let mut init = Process::worker("pin 0");
    for watched in [format!("^{}", top.name), top.name.clone()] {
        let (during, _) = interrupts_during(&format!("--for-each-cgroup {watched}"), || {
            for number in 0..STARTS {
                let container = top.at(&number.to_string());
                runtime.run(&format!(
                    "mkdir {container} admit {container} {}",
                    init.pid()
                ));
                init.run(&format!("calls 1 join {}", *top));
                runtime.run(&format!("rmdir {container} sleep 5"));
            }
        });
        // The kernel has a few reasons of its own.
        assert!(during < STARTS / 5, "{during} for {STARTS} containers");
    }
}

fn a_snapshot_interrupts_each_cpu_once() {
    let top = Scratch::new();
    let mut runtime = Process::worker("pin 0");
    let child = top.at("child");
    let options = format!("-I 20 --for-each-cgroup {}", top.name);
    let (during, rows) = interrupts_during(&options, || {
        runtime.run(&format!(
            "repeat 100 {{ mkdir {child} sleep 5 rmdir {child} }}"
        ));
    });
    let snapshots = rows as u64 / 3;
    assert!(snapshots >= 10, "only {snapshots} snapshots");
    assert!(during <= snapshots + 10, "{during} for {snapshots}");
}
