//! What ktally counts unasked fits the PMU, and leaves room for other tools.

use crate::containers::top::next_table;
use crate::exact::assert_near;
use crate::serve::Exporter;
use crate::support::model::{self, Pace, Profile};
use crate::support::process::ktally;
use crate::support::{Backend, Need, Process, Scratch, Stat, Suite};

pub fn register(suite: &mut Suite) {
    let top_down = &[Need::TopDownModel, Need::Cgroups, Need::Alone];
    suite.test(top_down, top_down_is_a_default_only_where_it_is_cheap);
    suite.on_both(top_down, top_down_counts_a_cgroup_when_asked_for);
    suite.test(top_down, top_down_for_many_cgroups_needs_few_descriptors);
    let any = &[Need::Model, Need::Cgroups, Need::Bpf, Need::Alone];
    suite.test(any, top_shows_exact_ratios_for_the_events_that_fit);
    suite.test(any, serve_never_multiplexes_by_default);
    suite.test(any, rows_that_add_up_to_the_machine_count_guests);
    let uniform = &[Need::UniformModel, Need::Cgroups, Need::Bpf, Need::Alone];
    suite.test(uniform, top_says_when_it_estimates);
    suite.test(uniform, check_counts_the_free_counters);
    suite.test(uniform, a_group_that_falls_apart_still_excludes_guests);
}

fn is_small() -> bool {
    model::profile() == Some(Profile::Small)
}

fn top_down_is_a_default_only_where_it_is_cheap() {
    let top = Scratch::new();
    let of_cgroup = format!("--for-each-cgroup {}", top.name);
    for (options, expected) in [
        ("", true),
        ("-a", true),
        ("--bpf-counters", false),
        ("--by cgroup", false),
        (&of_cgroup, false),
        (&format!("{of_cgroup} --no-bpf-counters"), false),
    ] {
        let report = Stat::new(options).run("");
        assert_eq!(report.text.contains("topdown-"), expected, "{report}");
    }
}

fn top_down_counts_a_cgroup_when_asked_for(backend: Backend) {
    let (top, pace) = (Scratch::new(), Pace { rate: 3, ipc: 1 });
    let mut worker = Process::worker(&format!("join {} name {pace}", *top));
    let stat = Stat::new(backend.flag()).with("-e slots,topdown-retiring");
    let (stat, truth) = (stat.cgroups(&[&top]).start(), pace.watch());
    worker.run("spin 20");
    let (report, slots) = (stat.stop(), truth.count("slots"));
    assert_near(report.sum("slots", &top.name), slots, 0.005, &report);
    let retiring = report.sum("topdown-retiring", &top.name);
    assert_near(retiring, 0.4 * slots, 0.005, &report);
}

fn top_down_for_many_cgroups_needs_few_descriptors() {
    let top = Scratch::new();
    (0..50).for_each(|number| drop(top.child(&number.to_string())));
    let options = format!("-M TopdownL1 --for-each-cgroup ^{}/", top.name);
    let late = top.at("late");
    let stat = Stat::new(&options).after("open-files 128");
    let report = stat.run(&format!("mkdir {late} join {late} spin 20"));
    let is_retiring = |line: &&str| line.contains(&late.name) && line.contains("tma_retiring");
    let line = report.text.lines().find(is_retiring);
    assert!(line.is_some_and(|line| line.contains(",40.0,")), "{report}");
    report.assert_quiet();
}

fn top_shows_exact_ratios_for_the_events_that_fit() {
    let (cgroup, pace) = (Scratch::new(), Pace { rate: 1, ipc: 3 });
    let mut worker = Process::worker(&format!("join {} name {pace}", *cgroup));
    let mut top = Process::start(&ktally("top -I 100 --cumulative --by cgroup"));
    next_table(&mut top);
    if !is_small() {
        let other = Stat::new("-a -e cycles").run("sleep 20");
        let is_whole = other.rows.iter().all(|row| row.running_percent == 100.0);
        assert!(is_whole, "{other}");
    }
    worker.run("spin 50");
    let mut tables = std::iter::repeat_with(|| next_table(&mut top));
    let is_its_row = |line: &&String| line.ends_with(&cgroup.name);
    tables.find(|table| table.iter().any(|line| is_its_row(&line)));
    let table = tables.next().unwrap();
    assert!(!table[0].contains("estimated"), "{table:#?}");

    let row = table.iter().find(is_its_row).unwrap();
    let cell = |title| {
        let mut cells = table[1].split_whitespace().zip(row.split_whitespace());
        Some(
            cells
                .find(|cell| cell.0 == title)?
                .1
                .parse::<f64>()
                .unwrap(),
        )
    };
    let misses = |event| 1000.0 * pace.per_ns(event) / pace.per_ns("instructions");
    for (title, truth) in [
        ("IPC", Some(3.0)),
        ("CMPKI", (!is_small()).then(|| misses("cache-misses"))),
        ("BMPKI", (!is_small()).then(|| misses("branch-misses"))),
    ] {
        let is_right = match (cell(title), truth) {
            (Some(shown), Some(truth)) => (shown / truth - 1.0).abs() < 0.01,
            (shown, truth) => shown == truth,
        };
        assert!(is_right, "{title} is not {truth:?}: {table:#?}");
    }
}

fn serve_never_multiplexes_by_default() {
    let expected_on_each_cpu = |counters: u64| {
        let exporter = Exporter::launch("", "");
        drop(Process::worker("spin 20"));
        let series = exporter.scrape().0;
        let mut ratios = series
            .iter()
            .filter(|(name, _)| name.contains("scaling_ratio"));
        assert_eq!(ratios.clone().count() > 0, counters > 0);
        assert!(ratios.all(|(_, &ratio)| ratio == 1.0), "{series:#?}");
        let cpus = crate::support::machine::cpus().len() as u64;
        assert_eq!(model::statistic("live"), counters * cpus);
        assert_eq!(exporter.process.stderr().contains("left out"), counters < 4);
        drop(exporter);
        model::wait_until_unused();
    };
    model::wait_until_unused();
    expected_on_each_cpu(if is_small() { 2 } else { 4 });
    if model::profile() == Some(Profile::Zen) {
        // The watchdog holds one of them.
        let _fewer = model::set("general", 4);
        expected_on_each_cpu(3);
    }
}

fn rows_that_add_up_to_the_machine_count_guests() {
    let assert_excluded = |expected: bool| {
        let [live, excluded] = ["live", "guest_excluded"].map(model::statistic);
        assert!(live > 0);
        assert_eq!(excluded, if expected { live } else { 0 });
    };
    for (flag, expected) in [("", false), ("--exclude-guests", true)] {
        model::wait_until_unused();
        let mut top = Process::start(&ktally(&format!("top -I 50 {flag}")));
        next_table(&mut top);
        let _exporter = Exporter::launch("", flag);
        let _stat = Stat::new("--by cgroup -e cycles,instructions:u")
            .with(flag)
            .start();
        assert_excluded(expected);
    }
    model::wait_until_unused();
    let _stats = ["--for-each-cgroup / -e cycles", "--by cgroup -e cycles:H"]
        .map(|options| Stat::new(options).start());
    assert_excluded(true);
}

fn top_says_when_it_estimates() {
    let _one = model::set(
        "general",
        1 + u32::from(model::profile() == Some(Profile::Zen)),
    );
    let output = Process::start(&ktally("top -I 200 -n 1 -e branches")).finish();
    let first = output.stdout.lines().next().unwrap_or_default();
    assert!(first.contains("branches/s estimated from"), "{output:?}");
}

fn check_counts_the_free_counters() {
    model::wait_until_unused();
    let (all, free) = match model::profile().unwrap() {
        Profile::Zen => (6, 5),
        Profile::Small => (2, 2),
        Profile::Intel | Profile::Hybrid => (8, 8),
    };
    let other = Stat::new("-a -e branches").start();
    let output = Process::start(&ktally("check")).finish();
    let words = format!("{} of {all} general counters are free on cpu", free - 1);
    assert!(output.stdout.contains(&words), "{}", output.stdout);
    let is_told = output
        .stdout
        .contains("leave out cache-misses and branch-misses");
    assert_eq!(is_told, is_small(), "{}", output.stdout);
    other.stop();
}

fn a_group_that_falls_apart_still_excludes_guests() {
    model::wait_until_unused();
    let members: Vec<_> = (1..=9).map(|code| format!("r{code}")).collect();
    let stat = Stat::new(&format!("-C 0 -e {{{}}}:W", members.join(":u,") + ":u")).start();
    assert_eq!(["live", "guest_excluded"].map(model::statistic), [9, 9]);
    stat.stop();
}
