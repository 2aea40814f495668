//! A vendor's metric must have the same value in a replay as it had live.

use super::*;
use crate::event::fixture::Machine;
use crate::event::{Options, sum_kinds_of_core};
use crate::metric::Metrics;

/// Each event of the live plan gets another count, so a replay must find the very same ones.
fn assert_same_values(machine: &Machine, table: &str, names: &str) {
    machine.write("table.json", table);
    let options = || Options {
        events_dir: Some(machine.path("table.json")),
        ..Options::default()
    };
    let bind = |events, catalog: &Catalog| {
        let (mut request, mut plan) = (Request::default(), Plan::default());
        (request.names, plan.events) = (vec![names.into()], events);
        (request.plan(&mut plan, catalog).unwrap(), plan)
    };
    let values = |metrics: &Metrics, frame: &Frame| {
        let values = metrics.named(&frame.rows[0].usage.counts, SECOND);
        Vec::from_iter(values.map(|value| (value.name.to_owned(), value.number)))
    };
    let catalog = machine.catalog_with(options());
    let defaults = catalog.parse("cpu-clock,cycles,instructions").unwrap();
    let (metrics, plan) = bind(sum_kinds_of_core(defaults), &catalog);
    let mut frame = scene(1, 0..1).remove(0);
    let counts = (2..).map(|n| Some(Count::scaled(n * n * n + 1, 1, 1)));
    frame.rows[0].usage.counts = counts.take(plan.events.len()).collect();
    let live = values(&metrics, &frame);
    assert!(live.iter().all(|value| value.1.is_some()), "{live:?}");

    let (directory, setup) = (tempdir().unwrap(), Setup::new(&plan, &metrics));
    let header = describe(&plan.events);
    let mut writer = Writer::open(directory.path(), Retention::default(), setup, &header).unwrap();
    writer.add(frame).unwrap();
    writer.finish().unwrap();
    let recording = Recording::open(directory.path()).unwrap();
    // As `top` and as `stat` begin.
    for events in [recording.events(), Vec::new()] {
        let (metrics, plan) = bind(events, &recording.catalog(options()));
        let frame = Replay::new(recording.clone(), &plan.events).frame();
        assert_eq!(values(&metrics, &frame.unwrap()), live);
    }
}

#[test]
fn events_under_two_names_and_in_two_groups_are_found() {
    let table = r#"[
        {"EventName": "A.ANY", "EventCode": "0x11"}, {"EventName": "A.SAME", "EventCode": "0x11"},
        {"EventName": "B.ANY", "EventCode": "0x12"}, {"EventName": "C.ANY", "EventCode": "0x13"},
        {"MetricName": "ab", "MetricExpr": "A.ANY / B.ANY / instructions", "MetricGroup": "All3"},
        {"MetricName": "ac", "MetricExpr": "A.ANY / C.ANY:k / cycles", "MetricGroup": "All3"},
        {"MetricName": "same", "MetricExpr": "A.SAME / B.ANY", "MetricGroup": "All3"},
        {"MetricName": "terms", "MetricExpr": "cpu@B.ANY\\,cmask\\=2@ / cycles", "MetricGroup": "All3"}
    ]"#;
    assert_same_values(&Machine::intel(), table, "All3,TopdownL1");
}

#[test]
fn each_kind_of_core_keeps_its_own_counts() {
    let table = r#"[
        {"EventName": "A.ANY", "EventCode": "0x11", "Unit": "cpu_core"},
        {"EventName": "A.ANY", "EventCode": "0x12", "Unit": "cpu_atom"},
        {"MetricName": "m", "MetricExpr": "A.ANY / cycles:k / instructions", "Unit": "cpu_core"},
        {"MetricName": "m", "MetricExpr": "A.ANY / instructions * cs", "Unit": "cpu_atom"}
    ]"#;
    let atom =
        "topdown-bad-spec=event=0x73 topdown-fe-bound=event=0x71 topdown-be-bound=event=0x74";
    let machine = Machine::hybrid().pmu("cpu_atom", 108, "", atom);
    assert_same_values(&machine, table, "m,tma_retiring");
}
