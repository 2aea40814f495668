//! The engine from flags to values, on plain counts.

use std::time::Duration;

use clap::Parser;
use proptest::prelude::*;

use super::*;
use crate::error::{ErrorKind, Result};
use crate::event::{Catalog, Event, Options};
use crate::plan::Plan;
use crate::snapshot::Count;

const ELAPSED: Duration = Duration::from_secs(2);

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    metrics: Args,
}

#[derive(Debug)]
struct Planned {
    events: Vec<Event>,
    metrics: Metrics,
}

fn try_plan(events: &str, flags: &[&str]) -> Result<Planned> {
    let catalog = Catalog::new(Options::default());
    let mut plan = Plan::default();
    if !events.is_empty() {
        plan.events = catalog.parse(events)?;
    }
    let flags = Flags::parse_from([&["stat"], flags].concat());
    let metrics = flags.metrics.plan(&mut plan, &catalog)?;
    let events = plan.events;
    Ok(Planned { events, metrics })
}

fn plan(events: &str, flags: &[&str]) -> Planned {
    try_plan(events, flags).unwrap()
}

fn counted(values: &[u64]) -> Vec<Option<Count>> {
    let count = |&value| Some(Count::scaled(value, 1, 1));
    values.iter().map(count).collect()
}

impl Planned {
    /// The events, with groups in braces.
    fn layout(&self) -> String {
        let batches = (self.events).chunk_by(|a, b| a.group.is_some() && a.group == b.group);
        let batches = batches.map(|batch| {
            let names: Vec<_> = batch.iter().map(|event| event.name.as_str()).collect();
            match batch[0].group {
                Some(group) => format!(
                    "{{{}}}{}",
                    names.join(","),
                    if group.weak { ":W" } else { "" }
                ),
                None => names.join(","),
            }
        });
        batches.collect::<Vec<_>>().join(",")
    }

    /// Each event's metrics, as text.
    fn lines(&self, values: &[u64]) -> Vec<String> {
        let counts = counted(values);
        let show = |value: Value| match value.number {
            Some(number) => format!("{number}{} {}", value.format.suffix.trim(), value.unit),
            None => format!("- {}", value.unit),
        };
        let line = |event| {
            self.metrics
                .of(event, &counts, ELAPSED)
                .map(show)
                .collect::<Vec<_>>()
        };
        (0..self.events.len())
            .map(|event| line(event).join("; "))
            .collect()
    }

    fn first(&self, counts: &[Option<Count>]) -> Option<f64> {
        self.metrics.named(counts, ELAPSED).next().unwrap().number
    }
}

/// The value of `formula` where `cs` is 6, `faults` is 0 and `migrations` was not counted.
fn value(formula: &str) -> Option<f64> {
    let planned = plan(
        "cs,faults,migrations",
        &["--metric", &format!("m={formula}")],
    );
    planned.first(&counted(&[6, 0]))
}

fn refusal(flags: &[&str]) -> String {
    try_plan("", flags).unwrap_err().to_string()
}

#[test]
fn operators_follow_perf() {
    for (formula, expected) in [
        ("1 + cs * 2", 13.0),
        ("cs - 1 - 2", 3.0),
        ("cs / 2 * 3", 9.0),
        ("-cs + 1", -5.0),
        ("2 - -cs", 8.0),
        ("cs % 4.9", 2.0),
        ("1 + 1 < cs", 1.0),
        ("cs >= 6 & cs <= 6", 1.0),
        ("1 | cs & faults", 1.0),
        ("cs ^ 2 & faults", 1.0),
        ("cs ^ 2", 0.0),
        ("min(cs, 2) + max(cs, 2)", 8.0),
        ("d_ratio(cs, faults) + d_ratio(cs, 3)", 2.0),
        ("1 if faults else 2 if cs else 3", 2.0),
        ("cs if cs else migrations", 6.0),
        ("migrations | cs", 1.0),
        ("1e3 + 5e-1 + .25 + 2. + 1E+1", 1012.75),
        ("cs / duration_time", 3.0),
        ("source_count(cs) + has_event(cs) + has_event(no_such)", 2.0),
        (" \t( cs\r\n)\n", 6.0),
        (r"context\-switches + context-switches - 1", 11.0),
        (r"software@config\=3@", 6.0),
    ] {
        assert_eq!(value(formula), Some(expected), "{formula}");
    }
}

#[test]
fn what_cannot_be_computed_is_blank() {
    for formula in [
        "cs / faults",
        "faults / faults",
        "cs % faults",
        "1e308 * cs",
        "NaN",
        "migrations",
        "max(migrations, 0)",
        "min(0, migrations)",
        "migrations > 1",
        "d_ratio(migrations, faults)",
        "1 if migrations else 2",
    ] {
        assert_eq!(value(formula), None, "{formula}");
    }
    let never_ran = [Some(Count::scaled(0, 5, 0))];
    assert_eq!(plan("", &["--metric", "m=cs"]).first(&never_ran), None);
}

#[test]
fn tool_events_are_seconds_even_when_zero() {
    let planned = plan(
        "",
        &["--metric", "busy=(user_time+system_time)/duration_time"],
    );
    assert_eq!(planned.layout(), "user_time,system_time");
    let counts = [
        Some(Count::scaled(500_000_000, 1, 1)),
        Some(Count::default()),
    ];
    assert_eq!(planned.first(&counts), Some(0.25));
}

#[test]
fn a_branch_that_is_never_taken_opens_nothing() {
    let formula = "m=cs if #num_cpus_online > 0 else faults + no_such_event";
    assert_eq!(plan("", &["--metric", formula]).layout(), "cs");
    assert_eq!(
        plan("", &["--metric", "m=0 & cs"]).layout(),
        "duration_time"
    );
}

#[test]
fn metrics_use_each_other_in_any_order() {
    let planned = plan("", &["--metric", "a=b*CS_PER_SECOND", "--metric", "b=cs+1"]);
    assert_eq!(planned.layout(), "cs,cpu-clock");
    assert_eq!(planned.lines(&[4, 2_000_000_000]), ["10 a; 5 b", ""]);
}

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
    assert!(!has_ratio("{instructions,cs},cycles"));
    assert!(has_ratio("instructions,{cs,cycles}"));
}

#[test]
fn each_cgroup_of_dash_g_gets_the_metric() {
    let catalog = Catalog::new(Options::default());
    let mut plan = Plan::default();
    for cgroup in ["a", "b"] {
        let mut cs = catalog.parse("cs").unwrap().remove(0);
        cs.cgroup = Some(cgroup.into());
        plan.events.push(cs);
    }
    let flags = Flags::parse_from(["stat", "--metric", "m=cs/faults"]);
    let metrics = flags.metrics.plan(&mut plan, &catalog).unwrap();
    let events = plan.events;
    assert_eq!(
        Planned { events, metrics }.lines(&[6, 8, 2, 1]),
        ["3 m", "8 m", "", ""]
    );
}

#[test]
fn mistakes_are_named() {
    for (definition, expected) in [
        ("m=", "expected a number, a name or '(' at the end"),
        ("m=(cs", "expected ')' at the end"),
        ("m=cs cs", "expected an operator at 'cs'"),
        ("m=1 if cs", "expected 'else'"),
        ("m=max(cs)", "expected ',' at ')'"),
        ("m=log(cs)", "unknown function"),
        ("m=#nope", "no constant #nope"),
        ("m=cylces", "cylces"),
        ("m=m+1", "depends on itself: m -> m"),
        ("cs/2", "NAME=FORMULA"),
        ("=cs", "NAME=FORMULA"),
    ] {
        let message = refusal(&["--metric", definition]);
        assert!(message.contains(expected), "{definition}: {message}");
    }
    assert!(refusal(&["--metric", "a=b", "--metric", "b=2*a"]).contains("a -> b -> a"));
    assert!(refusal(&["--metric", "a=1", "--metric", "A=2"]).contains("twice"));
    assert!(refusal(&["-M", "nope"]).contains("'nope'"));
    assert!(refusal(&["-M", " , "]).contains("no metric"));
}

#[test]
fn huge_formulas_are_refused() {
    for formula in [
        "(".repeat(60_000),
        "-".repeat(60_000),
        "1|1^1&1<1+1*max(".repeat(3000),
        "1 if 1 else ".repeat(5000),
        "cs+".repeat(20_000) + "1",
        "1".repeat(70_000),
    ] {
        refusal(&["--metric", &format!("m={formula}")]);
    }
    assert_eq!(value(&("cs+".repeat(4000) + "0")), Some(24_000.0));
}

#[test]
fn chains_of_metrics_cost_their_length() {
    let chain = |length: usize| {
        let mut flags = vec!["--metric=m0=cs".to_owned()];
        flags.extend((0..length).map(|n| format!("--metric=m{}=m{n}+m{n}", n + 1)));
        flags.reverse();
        try_plan("", &flags.iter().map(String::as_str).collect::<Vec<_>>())
    };
    assert_eq!(
        chain(100).unwrap().first(&counted(&[1])),
        Some(2f64.powi(100))
    );
    assert_eq!(chain(1000).unwrap_err().kind(), ErrorKind::LimitExceeded);
}

/// A fully bracketed formula and its value, where `cs` is 6.
fn arithmetic() -> impl Strategy<Value = (String, f64)> {
    let number = (0..9u8).prop_map(|n| (n.to_string(), f64::from(n)));
    let leaf = prop_oneof![number, Just(("cs".to_owned(), 6.0))];
    leaf.prop_recursive(4, 16, 2, |inner| {
        (inner.clone(), inner, 0..4).prop_map(|((a, x), (b, y), operator)| match operator {
            0 => (format!("({a}+{b})"), x + y),
            1 => (format!("({a} - {b})"), x - y),
            2 => (format!("({a}*{b})"), x * y),
            _ => (
                format!("({a} if {b} else 7)"),
                if y == 0.0 { 7.0 } else { x },
            ),
        })
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: proptest::test_runner::RngSeed::Fixed(8),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn folded_or_not_a_formula_has_its_value((formula, expected) in arithmetic()) {
        prop_assert_eq!(value(&formula), Some(expected));
    }
}
