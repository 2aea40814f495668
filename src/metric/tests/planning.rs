//! Which events are counted, and on whose lines the values stand.

use super::*;

#[test]
fn hardware_events_are_grouped_and_shared() {
    let flags = [
        "-M",
        "insn_per_cycle",
        "--metric",
        "m=cs+branches+cycles+instructions",
    ];
    let layout = |events, more: &[&str]| plan(events, &[&flags, more].concat()).layout();
    assert_eq!(layout("", &[]), "cs,{branches,cycles,instructions}:W");
    assert_eq!(
        layout("", &["--metric-no-group"]),
        "cs,branches,cycles,instructions"
    );
    assert_eq!(
        layout("", &["--metric-no-merge"]),
        "cs,{branches,cycles,instructions}:W,{instructions,cycles}:W"
    );
    let given = "context-switches,instructions,cpu-cycles,branches";
    assert_eq!(layout(given, &[]), given);
    assert_eq!(
        layout("cycles,cs:u", &[]),
        "cycles,cs:u,cs,{branches,cycles,instructions}:W"
    );
}

#[test]
fn scale_and_threshold_apply() {
    let planned = plan("", &["-M", " Branch_Miss_Rate,"]);
    assert_eq!(planned.lines(&[1, 4]), ["25 %  branch_miss_rate", ""]);
    for (misses, level) in [(4, Level::Green), (6, Level::Red)] {
        let counts = counted(&[misses, 100]);
        let value = planned.metrics.named(&counts, ELAPSED).next().unwrap();
        assert_eq!(value.level, level);
    }
}

#[test]
fn every_listed_metric_can_be_planned() {
    for metric in list(&Catalog::new(Options::default())).unwrap() {
        check_formula(&metric.formula).unwrap();
        let planned = plan("", &["-M", &metric.name]);
        assert!(
            planned.first(&counted(&[7; 64])).is_some(),
            "{}",
            metric.name
        );
    }
}

#[test]
fn built_in_ratios_match_perf() {
    let events = "task-clock,cs,cycles,instructions,stalled-cycles-backend,branches,branch-misses,LLC-loads,LLC-load-misses";
    let counts = [
        1_000_000_000,
        1500,
        2_000_000_000,
        500_000_000,
        1_000_000_000,
        2_000_000,
        500_000,
        1000,
        0,
    ];
    assert_eq!(
        plan(events, &[]).lines(&counts),
        [
            "0.5 CPUs utilized",
            "1.5 K/sec",
            "2 GHz",
            "0.25 insn per cycle; 2 stalled cycles per insn",
            "50% backend cycles idle",
            "2 M/sec",
            "25% of all branches",
            "1000 /sec",
            "- of all LL-cache accesses",
        ]
    );
}

#[test]
fn a_partner_shares_levels_and_group() {
    let has_ratio = |events| !plan(events, &[]).lines(&[])[0].is_empty();
    assert!(!has_ratio("cs"));
    assert!(!has_ratio("faults:u,task-clock"));
    assert!(has_ratio("faults:u,task-clock,task-clock:u"));
    assert!(has_ratio("cs:k,task-clock:k"));
    assert!(!has_ratio("{instructions,cs},cycles"));
    assert!(has_ratio("instructions,{cs,cycles}"));
}

#[test]
fn each_cgroup_of_dash_g_gets_the_metric() {
    let catalog = Catalog::new(Options::default());
    let mut events = Vec::new();
    for cgroup in ["a", "b"] {
        let mut cs = catalog.parse("cs").unwrap().remove(0);
        cs.cgroup = Some(cgroup.into());
        events.push(cs);
    }
    let planned = plan_with(&catalog, events, &["--metric", "m=cs/faults"]).unwrap();
    assert_eq!(planned.lines(&[6, 8, 2, 1]), ["3 m", "8 m", "", ""]);
}

#[test]
fn too_many_metrics_are_refused() {
    let flags: Vec<_> = (0..2049).map(|n| format!("--metric=m{n}=cs")).collect();
    let flags: Vec<_> = flags.iter().map(String::as_str).collect();
    let refusal = try_plan("", &flags).unwrap_err();
    assert_eq!(refusal.kind(), ErrorKind::LimitExceeded);
    assert_eq!(
        plan("", &flags[1..]).metrics.named(&[], ELAPSED).count(),
        2048
    );
}
