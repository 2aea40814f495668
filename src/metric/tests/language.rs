//! What formulas mean, and which are refused.

use proptest::prelude::*;

use super::*;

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
        "1".repeat(270_000),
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
