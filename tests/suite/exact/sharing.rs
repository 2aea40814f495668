//! Runs at the same time share hardware counters, and nothing else.

use rustix::process::Signal;

use super::assert_counted_loops;
use super::endings::assert_nothing_is_left;
use super::privileges::{CAPABLE, NOBODY, paranoid};
use crate::support::{Need, Process, Running, Scratch, Stat, Suite};

pub fn register(suite: &mut Suite) {
    let needs = &[
        Need::Pmu,
        Need::Bpf,
        Need::Cgroups,
        Need::Guest,
        Need::Alone,
    ];
    suite.test(
        needs,
        twelve_runs_share_two_counters_through_pause_exit_and_kill,
    );
    suite.test(needs, root_adopts_a_users_counters);
}

const LOOP: &str = "instructions 50000000";

fn watch(cgroup: &Scratch) -> Stat {
    Stat::new("--bpf-counters -e cycles:u,instructions:u").cgroups(&[cgroup])
}

#[track_caller]
fn assert_saw_loops(run: Running, loops: u32) {
    let report = run.stop();
    assert!(
        report.rows.iter().all(|row| row.running_percent == 100.0),
        "{report}"
    );
    assert!(report.rows[0].number() > 0.0, "{report}");
    assert_counted_loops(
        report.rows[1].number(),
        f64::from(loops) * 50e6,
        0.005,
        &report,
    );
    report.assert_quiet();
}

fn twelve_runs_share_two_counters_through_pause_exit_and_kill() {
    let top = Scratch::new();
    let mut worker = Process::worker(&format!("join {}", *top));
    assert_nothing_is_left(|| {
        let [first, leaving, mut pausing] = [(); 3].map(|()| watch(&top).start());
        let others = [(); 9].map(|()| watch(&top).start());
        worker.run(LOOP);
        pausing.control("disable");
        worker.run(LOOP);
        assert_saw_loops(leaving, 2);
        // The first run is the one that opened the counters.
        first.process.signal(Signal::KILL);
        assert_eq!(first.finish().status, 137);
        let newcomer = watch(&top).start();
        pausing.control("enable");
        worker.run(LOOP);
        assert_saw_loops(newcomer, 1);
        assert_saw_loops(pausing, 2);
        others.into_iter().for_each(|run| assert_saw_loops(run, 3));
    });
}

fn root_adopts_a_users_counters() {
    let (_level, top) = (paranoid(2), Scratch::new());
    let mut worker = Process::worker(&format!("join {}", *top));
    let runs = [
        watch(&top).after(CAPABLE).start(),
        watch(&top).start(),
        watch(&top).start(),
        watch(&top).after(CAPABLE).start(),
    ];
    let maps = runs.each_ref().map(|run| run.process.bpf_ids("map_id"));
    let share = |a: usize, b: usize| maps[a].iter().any(|id| maps[b].contains(id));
    assert!(share(0, 1) && share(1, 2) && !share(1, 3), "{maps:?}");
    watch(&top)
        .after(NOBODY)
        .workload("")
        .outcome()
        .assert_refused(&["CAP_BPF"]);
    worker.run(LOOP);
    runs.into_iter().for_each(|run| assert_saw_loops(run, 1));
}
