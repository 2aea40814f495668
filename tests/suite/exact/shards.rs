//! Neighbouring CPUs share one copy of the rows where a copy for each would take too much memory.

use crate::support::{Backend, GETPPID, Need, Process, Scratch, Stat, Suite, machine};

pub fn register(suite: &mut Suite) {
    suite.test(
        &[Need::Cgroups, Need::Bpf, Need::TwoCpus],
        cpus_that_share_rows_lose_no_count,
    );
}

/// From this many CPUs on, the default number of rows is enough to make them share.
const MANY_CPUS: u64 = 32;
const DEFAULT_ROWS: u64 = 32_768;
const MOST_ROWS: u64 = 1_048_576;
const TURNS: u64 = 10;

fn cpus_that_share_rows_lose_no_count() {
    let cpus = machine::cpus();
    let count = cpus.len() as u64;
    let (rows, option) = match count {
        MANY_CPUS.. => (DEFAULT_ROWS, String::new()),
        _ => (MOST_ROWS, format!("--max-cgroups {MOST_ROWS}")),
    };
    let top = Scratch::new();
    let (a, b) = (top.child("a"), top.child("b"));
    let stat = Stat::calls(Backend::Bpf).with(&format!("-e cs,migrations,faults {option}"));
    let stat = stat.with(&format!("-a --for-each-cgroup '^{}/.*'", top.name));
    let stat = stat.start();

    let slots = stat.process.bpf_ids("max_entries").into_iter().max();
    let is_shared = slots.is_some_and(|slots| (rows..rows * count).contains(&slots));
    assert!(is_shared, "{slots:?} slots for {rows} rows on {count} CPUs");

    // Every CPU makes a different number of calls, so that no two mistakes cancel out.
    let on_each_cpu = cpus.iter().zip(1..).map(|(cpu, calls)| {
        let work = |calls| format!("pin {cpu} repeat {TURNS} {{ calls {calls} sleep 1 }}");
        let [in_a, in_b] = [calls, 3 * calls].map(work);
        format!("fork {{ join {a} {in_a} }} fork {{ join {b} {in_b} }} ")
    });
    Process::worker(&(on_each_cpu.collect::<String>() + "wait"));

    let report = stat.stop();
    let calls = (TURNS * count * (count + 1) / 2) as f64;
    let counted = [&a, &b].map(|cgroup| report.sum(GETPPID, &cgroup.name));
    assert_eq!(counted, [calls, 3.0 * calls], "{report}");
    report.assert_quiet();
}
