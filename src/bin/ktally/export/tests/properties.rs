//! What holds for any name and any number.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::export::{CgroupColumn, Split, number};
use crate::sys::locale::Numeric;
use ktally::Name;
use ktally::event::Tool;

fn name() -> impl Strategy<Value = Name> {
    let byte = prop_oneof![
        any::<u8>(),
        prop::sample::select(&b",;: \t\n\r\"\\{}=+-@a"[..])
    ];
    prop::collection::vec(byte, 0..12).prop_map(|bytes| bytes.as_slice().into())
}

fn count() -> impl Strategy<Value = Option<Count>> {
    let number = || prop_oneof![Just(0), Just(u64::MAX), any::<u64>(), 0..1000u64];
    (number(), number(), number())
        .prop_map(|(raw, enabled, running)| Some(Count::scaled(raw, enabled, running)))
}

prop_compose! {
    /// One subject with events that have none, one and two metrics, one of them by formula.
    fn case()(
        subject in name(), event_name in name(), counts in prop::collection::vec(count(), 5),
        is_thread: bool, repeated: bool,
    ) -> (Case, Name) {
        let events = vec![
            event(&String::from_utf8_lossy(event_name.as_bytes()), 0, 0),
            event("stalls", 0, 7),
            event("instructions", 0, 1),
            clock(),
            Event::new("user_time", Source::Tool(Tool::User)),
        ];
        let (layout, whose, shown) = match is_thread {
            true => (
                Layout { split: Split::Threads, repeated, ..Layout::default() },
                Subject::Thread { tid: 1, comm: subject.clone() },
                format!("{subject}-1").as_str().into(),
            ),
            false => (
                Layout { cgroups: CgroupColumn::Outermost, repeated, ..Layout::default() },
                Subject::Cgroup(subject.clone()),
                subject,
            ),
        };
        let case = Case::new(events, vec![row(whose, None, &counts)]);
        (Case { layout, metric_flags: vec!["--metric", "m=0-1/user_time"], ..case }, shown)
    }
}

/// Splits as a CSV reader does, with a separator of any length.
fn fields(mut line: &str, separator: &str) -> Vec<String> {
    let mut fields = vec![String::new()];
    let mut quoted = false;
    while let Some(next) = line.chars().next() {
        if let Some(rest) = line.strip_prefix(separator).filter(|_| !quoted) {
            fields.push(String::new());
            line = rest;
        } else if let Some(rest) = line.strip_prefix("\"\"").filter(|_| quoted) {
            fields.last_mut().unwrap().push('"');
            line = rest;
        } else {
            quoted ^= next == '"';
            fields
                .last_mut()
                .unwrap()
                .extend((next != '"').then_some(next));
            line = &line[next.len_utf8()..];
        }
    }
    fields
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn json_parses_and_gives_the_name_back((mut case, name) in case(), metric_only: bool) {
        case.layout.metric_only = metric_only;
        for line in (case.intervals(Style::Json) + &case.totals(Style::Json)).lines() {
            let object: serde_json::Value = serde_json::from_str(line).unwrap();
            let subject = object.get("cgroup").or(object.get("thread")).unwrap();
            prop_assert_eq!(subject.as_str().unwrap(), name.text());
            if let Some(value) = object.get("metric-value").and_then(|value| value.as_str()) {
                prop_assert!(value == "none" || value.parse::<f64>().unwrap().is_finite());
            }
        }
    }

    #[test]
    fn csv_keeps_its_field_count_and_starts_no_formula(
        (case, name) in case(), separator in prop::sample::select(&[",", ";", "\t", "::", ";:;"][..]),
    ) {
        let printed = case.intervals(csv(separator));
        for line in printed.lines() {
            prop_assert_eq!(fields(line, separator).len(), 9 + usize::from(case.layout.repeated), "{}", line);
        }
        let first = fields(printed.lines().next().unwrap(), separator);
        let subject = &first[if case.layout.split == Split::Threads { 1 } else { 4 }];
        prop_assert!(!subject.starts_with(['=', '+', '-', '@']));
        prop_assert!(name.text().starts_with(['=', '+', '-', '@']) || *subject == name.text());
    }

    #[test]
    fn text_has_no_control_characters_but_newlines((case, _) in case()) {
        prop_assert!(!case.totals(text()).contains(|c: char| c.is_control() && c != '\n'));
    }

    #[test]
    fn fixed_point_agrees_with_the_standard_formatter(
        value in prop_oneof![-1e3..1e3, 0.0..1e17, (0..1u64 << 40).prop_map(|n| n as f64 * 1e-6), (0..1u64 << 20).prop_map(|n| n as f64 * 0.005)],
    ) {
        for decimals in 0..12 {
            let mut out = String::new();
            number::fixed(&mut out, value, decimals);
            prop_assert_eq!(out, format!("{value:.decimals$}"));
        }
    }
}

#[test]
fn digits_are_grouped_as_each_locale_says() {
    let cases: [(&[u8], _); 4] = [
        (&[], "1234567890.50"),
        (&[3], "1,234,567,890.50"),
        (&[3, 2], "1,23,45,67,890.50"),
        (&[3, 127], "1234567,890.50"),
    ];
    for (grouping, expected) in cases {
        let numeric = Numeric {
            thousands_separator: ",".into(),
            grouping: grouping.into(),
            ..Numeric::default()
        };
        let mut out = String::from("1234567890.50");
        number::group(&mut out, 0, &numeric);
        assert_eq!(out, expected);
    }
}
