//! Which counts are added up, and in which order the lines stand.

use super::*;
use crate::export::{CgroupColumn, Split};
use ktally::event::{Group, Scope};
use ktally::host::Level;

/// The CSV lines without their last four fields: run time, share and metric.
fn lines(case: &Case) -> Vec<String> {
    let start = |line: &str| line.rsplitn(5, ',').last().unwrap().to_owned();
    case.totals(csv(",")).lines().map(start).collect()
}

/// CPU n counts 2 to the n, so a sum tells which CPUs are in it.
fn by(level: Level, events: Vec<Event>, sysfs: &TempDir) -> Case {
    let rows = (0..8).map(|cpu| {
        row(
            Subject::Target,
            Some(cpu),
            &vec![whole(1 << cpu); events.len()],
        )
    });
    let mut case = Case::new(events.clone(), rows.collect());
    case.layout.split = Split::Cpus(level);
    case.sysfs = sysfs.path().into();
    case
}

fn changed(name: &str, change: impl FnOnce(&mut PerfEvent)) -> Event {
    let mut perf = event(name, 20, 1).perf().unwrap().clone();
    change(&mut perf);
    Event::new(name, Source::Perf(perf))
}

fn instance(name: &str, pmu: &str, scope: fn(ktally::host::CpuSet) -> Scope) -> Event {
    changed(name, |perf| {
        (perf.pmu, perf.scope) = (pmu.into(), scope("0".parse().unwrap()))
    })
}

#[test]
fn cpus_are_summed_by_each_level_of_the_topology() {
    let sysfs = machine();
    let expected: [(Level, &[&str]); 7] = [
        (Level::Socket, &["S0,4,51", "S1,4,204"]),
        (Level::Die, &["S0-D0,4,51", "S1-D0,4,204"]),
        (Level::Node, &["N0,4,204", "N1,4,51"]),
        (
            Level::Core,
            &[
                "S0-D0-C2,2,17",
                "S0-D0-C10,2,34",
                "S1-D0-C2,2,68",
                "S1-D0-C10,2,136",
            ],
        ),
        (
            Level::Cluster,
            &[
                "S0-D0-CLS0,2,17",
                "S0-D0-CLS1,2,34",
                "S1-D0-CLS2,2,68",
                "S1-D0-CLS3,2,136",
            ],
        ),
        (
            Level::Cache(None),
            &["S0-D0-L3-ID0,4,51", "S1-D0-L3-ID2,4,204"],
        ),
        (
            Level::Cache(Some(2)),
            &[
                "S0-D0-L2-ID0,2,17",
                "S0-D0-L2-ID1,2,34",
                "S1-D0-L2-ID2,2,68",
                "S1-D0-L2-ID3,2,136",
            ],
        ),
    ];
    for (level, units) in expected {
        let units: Vec<_> = units.iter().map(|unit| format!("{unit},,e")).collect();
        assert_eq!(lines(&by(level, vec![event("e", 1, 3)], &sysfs)), units);
    }
}

#[test]
fn a_percore_event_is_summed_by_core_among_cpus() {
    let sysfs = machine();
    let mut case = by(
        Level::Cpu,
        vec![changed("e", |perf| perf.per_core = true)],
        &sysfs,
    );
    assert_eq!(
        lines(&case),
        [
            "S0-D0-C2,17,,e",
            "S0-D0-C10,34,,e",
            "S1-D0-C2,68,,e",
            "S1-D0-C10,136,,e"
        ]
    );
    case.layout.core_sum_on_each_cpu = true;
    assert_eq!(
        lines(&case)[3..6],
        ["CPU3,136,,e", "CPU4,17,,e", "CPU5,34,,e"]
    );
}

#[test]
fn instances_of_a_pmu_are_one_line_except_by_cpu() {
    let imc = |name, number| instance(name, &format!("uncore_imc_{number}"), Scope::Uncore);
    let events = vec![
        imc("imc/a/", 0),
        imc("b", 0),
        imc("imc/a/", 1),
        imc("b", 1),
        imc("b", 0),
        imc("b", 1),
    ];
    let counts = [1, 2, 4, 8, 16, 32].map(whole);
    let mut case = Case::new(
        events,
        vec![
            row(Subject::Target, Some(0), &counts),
            row(Subject::Target, Some(1), &[None; 6]),
        ],
    );
    assert_eq!(lines(&case), ["5,,imc/a/", "10,,b", "48,,b"]);
    case.layout.split = Split::Cpus(Level::Cpu);
    assert_eq!(
        lines(&case)[..3],
        [
            "CPU0,1,,uncore_imc_0/a/",
            "CPU0,2,,b [uncore_imc_0]",
            "CPU0,4,,uncore_imc_1/a/"
        ]
    );
    assert_eq!(lines(&case).len(), 6);
    case.events
        .iter_mut()
        .for_each(|event| event.is_labelled = true);
    assert_eq!(
        lines(&case)[1..4],
        ["CPU0,2,,b", "CPU0,4,,imc/a/", "CPU0,8,,b"]
    );
}

#[test]
fn kinds_of_core_have_a_line_each() {
    let events =
        ["cpu_atom", "cpu_core"].map(|pmu| instance(&format!("{pmu}/cycles/u"), pmu, Scope::Cores));
    let case = Case::new(
        events.into(),
        vec![row(Subject::Target, None, &[whole(1), whole(2)])],
    );
    assert_eq!(
        lines(&case),
        ["1,,cpu_atom/cycles/u", "2,,cpu_core/cycles/u"]
    );
}

#[test]
fn cgroups_bound_to_events_keep_the_order_of_the_events() {
    let rows = vec![
        row(cgroup("x"), None, &[whole(1), None, whole(3)]),
        row(Subject::Target, None, &[None, whole(2), None]),
    ];
    let mut case = Case::new(["a", "b", "c"].map(|name| event(name, 1, 3)).into(), rows);
    case.layout.cgroups = CgroupColumn::PerEvent;
    assert_eq!(lines(&case), ["1,,a,x", "2,,b,", "3,,c,x"]);
}

#[test]
fn a_default_group_that_did_not_open_is_hidden_but_a_default_event_is_not() {
    let absent = |name, group| Event {
        skippable: true,
        group,
        ..Event::new(name, Source::Absent)
    };
    let group = Some(Group { id: 1, weak: false });
    let events = vec![
        absent("cycles", None),
        absent("slots", group),
        absent("topdown-retiring", group),
    ];
    let case = Case::new(
        events,
        vec![row(Subject::Target, None, &[Some(Count::default()); 3])],
    );
    assert_eq!(lines(&case), ["<not supported>,,cycles"]);
}

#[test]
fn scaling_can_be_left_out() {
    let half = Some(Count::scaled(100, 10, 5));
    let mut case = Case::new(
        vec![event("e", 1, 3)],
        vec![row(Subject::Target, None, &[half])],
    );
    assert_eq!(case.totals(csv(",")), "200,,e,5,50.00,,\n");
    case.layout.unscaled = true;
    assert_eq!(case.totals(csv(",")), "100,,e,5,50.00,,\n");
}

#[test]
fn a_cgroup_that_a_run_lacked_counts_as_zero_in_the_mean_and_the_noise() {
    let counted = |name, value| row(cgroup(name), None, &[whole(value)]);
    let mut case = Case::new(vec![event("e", 1, 3)], vec![counted("old", 0)]);
    case.runs
        .extend([30, 60].map(|value| vec![counted("old", value), counted("new", value)]));
    case.layout.cgroups = CgroupColumn::Outermost;
    case.layout.repeated = true;
    // 0, 30 and 60 have a deviation of 30, and 30 / sqrt(3) is 57.74 % of their mean.
    assert_eq!(lines(&case), ["30,,e,old,57.74%", "30,,e,new,57.74%"]);
}

#[test]
fn a_cgroup_that_was_named_twice_has_its_lines_twice() {
    let events = vec![event("a", 1, 3), event("b", 1, 3)];
    let on = |cpu| row(cgroup("x"), cpu, &[whole(1), whole(2)]);
    let mut case = Case::new(events, vec![on(None), on(None)]);
    case.layout.cgroups = CgroupColumn::Outermost;
    assert_eq!(lines(&case), ["1,,a,x", "2,,b,x"].repeat(2));
    case.runs[0] = [0, 1, 0, 1].map(|cpu| on(Some(cpu))).into();
    case.layout.split = Split::Cpus(Level::Cpu);
    assert_eq!(
        lines(&case),
        ["CPU0,1,,a,x", "CPU1,1,,a,x", "CPU0,2,,b,x", "CPU1,2,,b,x"].repeat(2)
    );
}
