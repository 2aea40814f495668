//! How often hardware counters are read, and that the counts are right all the same.

use std::time::Instant;

use rustix::process::Signal;
use tempfile::TempDir;

use super::multiplexing::TOLERANCE;
use crate::exact::assert_near;
use crate::exact::running::Spinner;
use crate::serve::Exporter;
use crate::support::cgroup::Cgroup;
use crate::support::model::{self, Pace};
use crate::support::retry::assert_roughly;
use crate::support::{Backend, Need, Process, Scratch, Stat, Suite};

const PACES: [Pace; 2] = [Pace { rate: 1, ipc: 4 }, Pace { rate: 3, ipc: 1 }];
const BOTH: [&str; 2] = ["cycles", "instructions"];

pub fn register(suite: &mut Suite) {
    let needs = &[Need::UniformModel, Need::Cgroups, Need::Bpf, Need::Alone];
    suite.test(needs, user_mode_events_are_not_read_around_the_idle_task);
    suite.test(needs, a_move_splits_hardware_counts_while_ktally_is_stopped);
    suite.test(needs, below_the_cap_every_slice_is_read);
    suite.test(needs, above_the_cap_a_fair_sample_is_read);
    suite.test(needs, capped_counts_are_right_where_reads_do_not_trap);
    suite.test(needs, long_slices_after_a_burst_keep_their_own_counts);
    suite.test(needs, serve_keeps_to_its_cap_and_says_what_it_costs);
}

fn user_mode_events_are_not_read_around_the_idle_task() {
    let top = Scratch::new();
    let cgroups = [top.child("a"), top.child("b")];
    let start = |n: usize| Process::worker(&format!("pin 1 join {} name {}", cgroups[n], PACES[n]));
    let mut workers = [0, 1].map(start);
    let stat = Stat::new("--bpf-counters -C 1 -e cycles:u,instructions:u");
    let stat = stat.with(&format!("--for-each-cgroup ^{}/", top.name));
    let stat = stat.after("pin 0").start();
    let (truths, reads) = (PACES.map(Pace::watch), model::statistic("reads"));
    for worker in &mut workers {
        worker.run("repeat 100 { instructions 400000 sleep 1 }");
    }
    let reads = model::statistic("reads") - reads;
    assert!(reads < 100, "{reads} reads for 400 switches");
    let report = stat.stop();
    for (cgroup, truth) in cgroups.iter().zip(truths) {
        let count = report.sum("instructions:u", &cgroup.name);
        assert_near(count, truth.count("instructions"), 0.01, &report);
    }
}

fn a_move_splits_hardware_counts_while_ktally_is_stopped() {
    let top = Scratch::new();
    let (a, b, pace) = (top.child("a"), top.child("b"), PACES[0]);
    let mut spinner = Spinner::new(&format!("join {a} name {pace}"));
    let mut mover = Process::worker("pin 0");
    let stat = Stat::new("--bpf-counters -e cpu-clock,cycles").cgroups(&[&a, &b]);
    let stat = stat.after("pin 0").start();
    stat.process.signal(Signal::STOP);
    spinner.begin("spin 20", "spin 60");
    mover.run(&format!("admit {b} {}", spinner.process.pid()));
    spinner.resume();
    stat.process.signal(Signal::CONT);
    let report = stat.stop();
    for cgroup in [a, b] {
        let truth = report.sum("cpu-clock", &cgroup.name) * 1e6 * pace.per_ns("cycles");
        assert_near(report.sum("cycles", &cgroup.name), truth, 0.005, &report);
    }
    report.assert_quiet();
}

/// Two tasks that wake each other on one CPU.
struct Rally {
    cgroups: [Cgroup; 2],
    players: [Process; 2],
    fifos: TempDir,
}

impl Rally {
    fn new(top: &Cgroup) -> Self {
        let (cgroups, fifos) = (
            [top.child("a"), top.child("b")],
            tempfile::tempdir().unwrap(),
        );
        let start = |n: usize| {
            let (cgroup, pace, fifos) = (&cgroups[n], PACES[n], fifos.path().display());
            Process::worker(&format!(
                "pin 1 join {cgroup} name {pace} mkfifo {fifos}/{n}"
            ))
        };
        Self {
            players: [0, 1].map(start),
            cgroups,
            fifos,
        }
    }

    /// The first player takes `more` steps in each turn.
    fn play(&mut self, turns: u32, more: &str) {
        let fifos = self.fifos.path().display();
        let [first, second] = &mut self.players;
        second.send(&format!(
            "repeat {turns} {{ await {fifos}/1 signal {fifos}/0 }}"
        ));
        first.run(&format!(
            "repeat {turns} {{ {more} signal {fifos}/1 await {fifos}/0 }}"
        ));
        second.expect("ok");
    }

    fn stat(&self) -> Stat {
        let stat =
            Stat::new(Backend::Bpf.flag()).with("--max-overhead 1 -e cs,cycles,instructions");
        stat.cgroups(&self.cgroups.each_ref()).after("pin 0")
    }
}

fn below_the_cap_every_slice_is_read() {
    let (top, _price) = (Scratch::new(), model::set("read_ns", 485));
    let mut rally = Rally::new(&top);
    let stat = rally.stat().start();
    rally.play(100, "spin 2");
    let report = stat.stop();
    assert!(
        report.rows.iter().all(|row| row.running_percent == 100.0),
        "{report}"
    );
}

/// The first cgroup has two phases. Its long slices are all read, and its short ones are not.
fn above_the_cap_a_fair_sample_is_read() {
    let (top, _price) = (Scratch::new(), model::set("read_ns", 485));
    let (mut rally, calm) = (Rally::new(&top), Pace { rate: 5, ipc: 2 });
    let stat = rally.stat().start();
    let truths = [PACES[0], calm, PACES[1]].map(Pace::watch);
    rally.play(4000, "");
    rally.players[0].run(&format!("name {calm} spin 100"));
    let report = stat.stop();
    for event in BOTH {
        let counts = truths.each_ref().map(|truth| truth.count(event));
        for (cgroup, truth) in rally.cgroups.iter().zip([counts[0] + counts[1], counts[2]]) {
            assert_near(report.sum(event, &cgroup.name), truth, TOLERANCE, &report);
        }
    }
    for row in &report.rows {
        assert_eq!(row.running_percent == 100.0, row.event == "cs", "{report}");
    }
}

fn serve_keeps_to_its_cap_and_says_what_it_costs() {
    let (top, _price) = (Scratch::new(), model::set("read_ns", 485));
    let mut rally = Rally::new(&top);
    let exporter = Exporter::launch("pin 0", "--by cgroup -C 1");
    // The first burst is free.
    rally.play(2000, "");
    // The pause for these scrapes earns reads too, which the next rally spends.
    let start = Instant::now();
    exporter.scrape();
    let before = exporter.scrape();
    rally.play(4000, "");
    let (after, elapsed) = (exporter.scrape(), start.elapsed().as_secs_f64());
    let cost = |part| {
        let series = format!("ktally_hook_seconds_total{{part=\"{part}\"}}");
        (after.0[&series] - before.0[&series]) / elapsed
    };
    let reads = cost("hardware_reads");
    assert_roughly!((0.005..=0.01).contains(&reads), "{reads}");
    assert!(cost("switches") > 0.0);
    for (cgroup, pace) in rally.cgroups.iter().zip(PACES) {
        let [cycles, instructions] = BOTH.map(|event| after.sum(event, &cgroup.name));
        let ratio = instructions / cycles / f64::from(pace.ipc);
        assert_roughly!((ratio - 1.0).abs() <= TOLERANCE, "{ratio} of the true IPC");
    }
}

/// The hooks themselves then count, at the pace of the task that leaves, so only the sum is known.
fn capped_counts_are_right_where_reads_do_not_trap() {
    let top = Scratch::new();
    let mut rally = Rally::new(&top);
    let (stat, truths) = (rally.stat().start(), PACES.map(Pace::watch));
    rally.play(4000, "");
    let report = stat.stop();
    assert!(report.rows[1].running_percent < 50.0, "{report}");
    for event in BOTH {
        let counts = rally
            .cgroups
            .iter()
            .map(|cgroup| report.sum(event, &cgroup.name));
        let truth = truths.iter().map(|truth| truth.count(event)).sum();
        assert_near(counts.sum(), truth, TOLERANCE, &report);
    }
}

fn long_slices_after_a_burst_keep_their_own_counts() {
    let (top, _price) = (Scratch::new(), model::set("read_ns", 485));
    let mut rally = Rally::new(&top);
    let jobs = [
        ("c", Pace { rate: 5, ipc: 1 }, 8),
        ("d", Pace { rate: 1, ipc: 3 }, 25),
    ];
    let cgroups = jobs.map(|(name, ..)| top.child(name));
    let start =
        |n: usize| Process::worker(&format!("pin 1 join {} name {}", cgroups[n], jobs[n].1));
    let mut workers = [0, 1].map(start);
    let stat = Stat::new("--bpf-counters --max-overhead 1 -e cycles,instructions");
    let stat = stat.cgroups(&cgroups.each_ref()).after("pin 0").start();
    let truths = jobs.map(|(_, pace, _)| pace.watch());
    for _ in 0..8 {
        rally.play(300, "");
        (0..2).for_each(|n| workers[n].run(&format!("spin {}", jobs[n].2)));
    }
    let report = stat.stop();
    for (cgroup, truth) in cgroups.iter().zip(truths) {
        for event in BOTH {
            assert_near(
                report.sum(event, &cgroup.name),
                truth.count(event),
                TOLERANCE,
                &report,
            );
        }
    }
}
