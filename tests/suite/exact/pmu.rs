//! Hardware counters, against loops of known length.

use super::assert_counted_loops;
use crate::support::retry::assert_roughly;
use crate::support::{Backend, Need, Process, Scope, Scratch, Stat, Suite, Target};

pub fn register(suite: &mut Suite) {
    let needs = &[Need::Pmu, Need::Alone];
    let followed = &[Scope::Command, Scope::Cgroup];
    suite.on_both(
        &[Need::Pmu, Need::Alone, Need::Cgroups],
        loops_that_share_a_cpu_are_told_apart,
    );
    suite.in_scopes(
        followed,
        needs,
        multiplexed_counts_are_scaled_and_a_group_stays_together,
    );
    suite.in_scopes(followed, needs, the_default_events_do_not_multiplex);
    suite.in_scopes(
        &[Scope::Cgroup],
        needs,
        pinned_events_without_a_counter_show_no_number,
    );
}

fn loops_that_share_a_cpu_are_told_apart(backend: Backend) {
    let top = Scratch::new();
    let loops = [(top.child("a"), 200_000_000), (top.child("b"), 100_000_000)];
    let mut workers = loops
        .each_ref()
        .map(|(cgroup, _)| Process::worker(&format!("join {cgroup} pin 0")));
    let stat = Stat::new(backend.flag()).with("-e instructions:u,cycles:u");
    let stat = stat.cgroups(&[&loops[0].0, &loops[1].0]).start();
    for (worker, (_, length)) in workers.iter_mut().zip(&loops) {
        worker.send(&format!("instructions {length}"));
    }
    workers.iter_mut().for_each(|worker| worker.expect("ok"));
    let report = stat.stop();
    for (cgroup, length) in &loops {
        assert_counted_loops(
            report.sum("instructions:u", &cgroup.name),
            f64::from(*length),
            0.001,
            &report,
        );
    }
    assert_eq!(report.text.matches("insn per cycle").count(), 2, "{report}");
}

/// Ten events that the kernel takes for different ones, and that all count the loop.
fn ten_events() -> String {
    let raw = if cfg!(target_arch = "aarch64") {
        "r8"
    } else {
        "rc0"
    };
    let modes = ["u", "uh", "uk", "ukh", "uGH"];
    modes
        .map(|mode| format!("instructions:{mode},{raw}:{mode}"))
        .join(",")
}

fn multiplexed_counts_are_scaled_and_a_group_stays_together(target: &Target) {
    let stat = target.stat(&format!(
        "-e {{instructions:u,instructions:uk}},{}",
        ten_events()
    ));
    let report = stat.run("pin 0 instructions 600000000");
    assert_eq!(report.rows.len(), 12, "{report}");
    for row in &report.rows {
        assert_counted_loops(row.number(), 600e6, 0.1, &report);
    }
    let shares: Vec<_> = report.rows.iter().map(|row| row.running_percent).collect();
    assert!(
        shares.iter().filter(|&&share| share < 95.0).count() >= 6,
        "{report}"
    );
    assert_eq!(shares[0], shares[1], "{report}");
}

/// The kernel times a cgroup and its events apart, so their share can fall just short of 100 %.
fn the_default_events_do_not_multiplex(target: &Target) {
    let report = target.stat("").run("instructions 50000000");
    assert_roughly!(
        report.rows.iter().all(|row| row.running_percent > 99.5),
        "{report}"
    );
    assert!(
        report.sum("instructions", &report.rows[0].cgroup) >= 50e6,
        "{report}"
    );
    assert!(report.text.contains("insn per cycle"), "{report}");
}

/// A pinned event that finds no counter is put in an error state, in which every read fails.
fn pinned_events_without_a_counter_show_no_number(target: &Target) {
    let stat = target.stat(&format!("-e {}", ten_events().replace(":u", ":Du")));
    let report = stat.run("pin 0 instructions 50000000");
    let (missing, counted): (Vec<_>, Vec<_>) = report
        .rows
        .iter()
        .partition(|row| row.value.starts_with('<'));
    assert!(!missing.is_empty() && !counted.is_empty(), "{report}");
    report.assert_says(&["counter reads failed"]);
    for row in counted {
        assert!(row.number() >= 50e6, "{report}");
    }
}
