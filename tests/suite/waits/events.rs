//! `wait_time` and `throttled_time` in `stat`.

use super::scene::{NEEDS, Scene};
use crate::exact::assert_near;
use crate::support::retry::assert_roughly;
use crate::support::{Need, Process, Stat, Suite, machine};

pub fn register(suite: &mut Suite) {
    suite.test(&NEEDS, the_wait_of_a_busy_process_agrees_with_schedstat);
    suite.test(&NEEDS, a_command_and_its_short_children_wait_too);
    suite.test(&[Need::Bpf], waits_need_bpf_and_an_owner);
}

/// The kernel's figure is right for a task that is pinned and never sleeps.
fn the_wait_of_a_busy_process_agrees_with_schedstat() {
    let mut scene = Scene::new();
    let (cgroup, _hog) = (scene.start("victim", ""), scene.busy("hog"));
    let task = &mut scene.tasks[0];
    task.expect("ok");
    let file = format!("/proc/{}/schedstat", task.pid());
    let waited = || -> f64 {
        machine::read(&file)
            .split(' ')
            .nth(1)
            .unwrap()
            .parse()
            .unwrap()
    };
    let events = "-e wait_time,throttled_time --metric ms=wait_time/1e6";
    let runs = [
        Stat::new(events)
            .with(&format!("-p {}", task.pid()))
            .start(),
        Stat::new(events).cgroups(&[&cgroup]).start(),
    ];
    let before = waited();
    task.run("spin 300");
    task.wait_until_asleep();
    let truth = waited() - before;
    for report in runs.map(|run| run.stop()) {
        assert_near(report.rows[0].number(), truth, 0.05, &report);
        assert_eq!(report.rows[1].value, "0", "{report}");
        assert!(report.text.contains(",ms"), "{report}");
        report.assert_quiet();
    }
}

/// Four children that each need 20 ms of one CPU wait at least 0 + 20 + 40 + 60 ms.
fn a_command_and_its_short_children_wait_too() {
    let steps = format!(
        "pin {} repeat 4 {{ fork {{ spin 20 }} }} wait",
        Scene::cpus()[0]
    );
    let report = Stat::new("-e wait_time,duration_time").run(&steps);
    let (waited, elapsed) = (report.rows[0].number(), report.rows[1].number());
    assert_roughly!((120e6..4.0 * elapsed).contains(&waited), "{report}");
}

fn waits_need_bpf_and_an_owner() {
    let report = Stat::new("--no-bpf-counters -e wait_time")
        .workload("")
        .outcome();
    report.assert_refused(&["needs BPF"]);
    let report = Stat::new("-a -e wait_time").run("");
    assert_eq!(report.rows[0].value, "<not supported>", "{report}");
    // Without them, no hook runs at wake-ups.
    let programs = |events: &str| {
        let task = Process::worker("");
        let stat = Stat::new(&format!("--bpf-counters -e {events} -p {}", task.pid())).start();
        stat.process.bpf_ids("link_id").len()
    };
    assert!(programs("cs") < programs("cs,wait_time"));
}
