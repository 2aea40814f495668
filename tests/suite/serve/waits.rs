//! Waits for a CPU, as `serve` exports them.

use super::exporter::{Exporter, Scrape, container_id};
use crate::exact::assert_near;
use crate::support::Suite;
use crate::support::process::eventually;
use crate::waits::scene::{LENGTH, NEEDS, Scene};

pub fn register(suite: &mut Suite) {
    suite.test(&NEEDS, a_victim_and_its_culprit_are_named);
}

/// A task that always wants its CPU waits behind another for as long as that one runs.
fn a_victim_and_its_culprit_are_named() {
    let exporter = Exporter::launch("", "-e cpu-clock --scrape-interval 1 --waits interference");
    let mut scene = Scene::new();
    let bystander = format!("pin {} say moved", Scene::cpus()[1]);
    for (serial, names, steps) in [
        (1, "calm_other_app", &*bystander),
        (2, "db_shop_redis", ""),
        (3, "agent_logs_tail", ""),
    ] {
        exporter.name(serial, names);
        let name = format!("cri-containerd-{}.scope", container_id(serial));
        scene.start(&name, &format!("{steps} spin 1000000"));
    }
    scene.tasks[0].expect("moved");

    let [db, agent, calm] =
        ["shop/db", "logs/agent", "other/calm"].map(|name| format!("workload=\"{name}\""));
    let sum =
        |scrape: &Scrape, family: &str, texts: &[&str]| scrape.values(family, texts).sum::<f64>();
    let mut before = Scrape::default();
    eventually(|| {
        std::thread::sleep(LENGTH / 4);
        before = exporter.scrape();
        let is_shown = |who: &&String| sum(&before, "ktally_workload_events_total", &[who]) > 0.0;
        [&db, &agent, &calm].iter().all(is_shown)
    });
    std::thread::sleep(LENGTH);
    let after = exporter.scrape();
    let grew = |family, texts: &[&str]| sum(&after, family, texts) - sum(&before, family, texts);
    let ran = |who| grew("container_perf_events_total", &[who]) / 1e9;

    let blame = |culprit| {
        grew(
            "ktally_cpu_wait_pair_seconds_total",
            &["victim=\"shop/db\"", culprit],
        )
    };
    near(blame("culprit=\"logs/agent\""), ran(&agent));
    assert_eq!(blame("culprit=\"other/calm\""), 0.0);

    let machine = grew("container_perf_events_total", &[]) / 1e9;
    let elapsed = machine / crate::support::machine::cpus().len() as f64;
    for family in [
        "ktally_cpu_wait_seconds_total",
        "ktally_workload_cpu_wait_seconds_total",
    ] {
        near(grew(family, &[&db, "neighbour"]), elapsed - ran(&db));
        assert_eq!(grew(family, &[&db, "self"]), 0.0);
    }
    near(
        grew("ktally_workload_cpu_latency_seconds_sum", &[&db]),
        elapsed - ran(&db),
    );
    assert!(grew("ktally_workload_cpu_latency_seconds_count", &[&db]) > 5.0);
    assert!(grew("ktally_cpu_wait_caused_seconds_total", &[&agent]) > 0.95 * ran(&agent));
    near(
        grew("ktally_cpu_wait_caused_seconds_total", &[]),
        grew("ktally_cpu_wait_seconds_total", &["neighbour"]),
    );
    assert!(grew("ktally_softirq_seconds_total", &[]) > 0.0);
}

#[track_caller]
fn near(seconds: f64, truth: f64) {
    assert_near(seconds, truth, 0.05, &"in seconds");
}
