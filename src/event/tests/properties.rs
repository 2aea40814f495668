//! Properties of the parser, on seeded random lists.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::event::spec::{Head, Item, Spec};
use crate::event::syntax::parse_list;

/// Writes a parsed list out again, from its parts rather than from its text.
fn write(items: &[Item<'_>]) -> String {
    let prefixed = |mark: &str, part: Option<&str>| {
        let part = part.filter(|part| !part.is_empty());
        part.map_or_else(String::new, |part| format!("{mark}{part}"))
    };
    let event = |spec: &Spec<'_>| {
        let head = match spec.head {
            Head::Name(name) => name.to_owned(),
            Head::Pair(first, second) => format!("{first}:{second}"),
            Head::Breakpoint {
                address,
                length,
                access,
            } => format!(
                "mem:{address}{}{}",
                prefixed("/", length),
                prefixed(":", access)
            ),
        };
        let Some(terms) = &spec.terms else {
            return head + &prefixed(":", Some(spec.modifiers));
        };
        let terms = terms
            .iter()
            .map(|t| t.key.to_owned() + &prefixed("=", t.value));
        format!(
            "{head}/{}/{}",
            terms.collect::<Vec<_>>().join(","),
            spec.modifiers
        )
    };
    let item = |item: &Item<'_>| match item {
        Item::Event(spec) => event(spec),
        Item::Group { members, modifiers } => {
            let members: Vec<_> = members.iter().map(event).collect();
            format!(
                "{{{}}}{}",
                members.join(","),
                prefixed(":", Some(modifiers))
            )
        }
    };
    items.iter().map(item).collect::<Vec<_>>().join(",")
}

fn well_formed_list() -> impl Strategy<Value = String> {
    let head = "(x[a-z_.*-]{0,6}(:x[a-z_?]{0,4})?|[0-9]:0x[0-9a-f]|mem:0x[0-9]{2}(/[248])?(:rw?)?)";
    let term = "[a-z][a-z0-9_]{0,4}(=(0x[0-9a-f]{1,4}|[a-z.:]{1,4}))?";
    let event = format!("{head}((:[ukhpD]{{1,3}})?|/({term}(,{term}){{0,2}})?/[ukh]{{0,2}})");
    let item = format!(r"({event}|\{{{event}(,{event}){{0,2}}\}}(:[uW])?)");
    proptest::string::string_regex(&format!("{item}(,{item}){{0,3}}")).unwrap()
}

const SOUP: &str = concat!(
    r"(cs|cycles|cpu|cpu_core|imc|slots|topdown-retiring|sched|mem|event|name|config|r1|0x|LLC|",
    r"duration_time|[0-9]{1,21}|[,/:={}]|[,/:={}]|[ukWpx'*\[\] \r\n.-]|\PC){0,12}"
);

fn runner() -> proptest::test_runner::TestRunner {
    proptest::test_runner::TestRunner::new(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })
}

#[test]
fn well_formed_lists_round_trip() {
    let outcome = runner().run(&well_formed_list(), |list| {
        prop_assert_eq!(write(&parse_list(&list).unwrap()), list);
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn no_list_panics_or_steers_the_terminal() {
    for machine in [Machine::intel(), Machine::hybrid()] {
        let catalog = machine.catalog();
        let outcome = runner().run(&SOUP, |list| {
            let printed = match catalog.parse(&list) {
                Ok(events) => layout(&events),
                Err(error) => error.to_string().replace('\n', ""),
            };
            prop_assert!(!printed.is_empty() && !printed.contains(char::is_control));
            Ok(())
        });
        outcome.unwrap();
    }
}

#[test]
fn a_printed_name_means_the_same_event() {
    let machine = Machine::intel();
    let catalog = machine.catalog();
    let typed = "(cs|Cycles|r[0-9]{2}|cpu/ ?event ?= ?[0-9]{2}(, inv)?/) ?(:[uG]k?)?";
    let outcome = runner().run(&typed, |list| {
        let events = catalog.parse(&list).unwrap();
        prop_assert_eq!(catalog.parse(&events[0].name).unwrap(), events);
        Ok(())
    });
    outcome.unwrap();
}
