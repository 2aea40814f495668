//! Counts that are not multiplexed equal the model's own books.

use crate::exact::assert_near;
use crate::support::model::{self, Pace};
use crate::support::retry::assert_roughly;
use crate::support::{Backend, Need, Process, Scratch, Stat, Suite};

pub fn register(suite: &mut Suite) {
    let needs = &[Need::UniformModel, Need::Cgroups, Need::Alone];
    suite.on_both(needs, cgroups_on_one_cpu_keep_their_own_rates);
    suite.test(
        needs,
        a_tasks_count_on_one_cpu_is_scaled_only_to_its_time_there,
    );
    suite.test(needs, an_idle_cpu_counts_little_and_only_in_kernel_mode);
    suite.test(
        &[Need::Model, Need::Alone],
        every_counter_is_closed_at_the_end,
    );
}

fn cgroups_on_one_cpu_keep_their_own_rates(backend: Backend) {
    let top = Scratch::new();
    let jobs = [
        (top.child("a"), Pace { rate: 1, ipc: 4 }),
        (top.child("b"), Pace { rate: 3, ipc: 1 }),
    ];
    let mut workers = jobs
        .each_ref()
        .map(|(cgroup, pace)| Process::worker(&format!("join {cgroup} pin 0 name {pace}")));
    let stat = Stat::new(backend.flag()).with("-e cycles,instructions");
    let stat = stat.cgroups(&[&jobs[0].0, &jobs[1].0]).start();
    let truths = jobs.each_ref().map(|(_, pace)| pace.watch());
    workers.iter_mut().for_each(|worker| worker.send("spin 40"));
    workers.iter_mut().for_each(|worker| worker.expect("ok"));
    let report = stat.stop();
    for ((cgroup, _), truth) in jobs.iter().zip(truths) {
        assert_near(truth.ns(), 40e6, 0.05, &report);
        for event in ["cycles", "instructions"] {
            let count = report.sum(event, &cgroup.name);
            assert_near(count, truth.count(event), 0.005, &report);
        }
    }
}

fn a_tasks_count_on_one_cpu_is_scaled_only_to_its_time_there() {
    // The second list has more events than any profile has counters.
    for copies in [1, 10] {
        let events = vec!["instructions/cpu=1/"; copies].join(",");
        let stat = Stat::new(&format!("-e {events}")).after("pin 0");
        let report = stat.run("spin 100 pin 1 spin 100 pin 0");
        for row in &report.rows {
            assert_near(
                row.number(),
                100e6 * Pace::USUAL.per_ns("instructions"),
                0.1,
                &report,
            );
        }
        assert_eq!(report.rows.len(), copies);
    }
}

fn an_idle_cpu_counts_little_and_only_in_kernel_mode() {
    let stat = Stat::new("-C 1 -e cycles:u,cycles:k --timeout 500").after("pin 0");
    let report = stat.outcome().succeeded();
    let idle = 500e6 * Pace::USUAL.per_ns("cycles") / 100.0;
    assert_roughly!(report.rows[0].number() < idle / 10.0, "{report}");
    assert_near(report.rows[1].number(), idle, 0.5, &report);
}

fn every_counter_is_closed_at_the_end() {
    model::wait_until_unused();
    let [adds, reads] = ["adds", "reads"].map(model::statistic);
    let stat = Stat::new("-a -e cycles").start();
    assert!(model::statistic("live") >= 2);
    stat.stop();
    assert!(model::statistic("adds") > adds && model::statistic("reads") > reads);
    assert_eq!(["live", "guest_excluded"].map(model::statistic), [0, 0]);
}
