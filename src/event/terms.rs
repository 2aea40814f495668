//! The terms between an event's slashes, which set bits of its encoding and its label.

use super::fault::{Fault, Resolved, shorten};
use super::format::{CONFIG_WORDS, TermFormat};
use super::pmu::Pmu;
use super::spec::{Term, number};
use super::syntax::parse_terms;
use crate::model::event::ConfigWords;

/// Terms of every event that leave its encoding alone.
const GENERIC: [&str; 5] = ["name", "cpu", "metric-id", "period", "percore"];
const SAMPLING: [&str; 15] = [
    "freq",
    "branch_type",
    "time",
    "call-graph",
    "stack-size",
    "max-stack",
    "nr",
    "inherit",
    "no-inherit",
    "overwrite",
    "no-overwrite",
    "aux-output",
    "aux-action",
    "aux-sample-size",
    "ratio-to-prev",
];

/// An event's terms, sorted by what they do.
#[derive(Debug, Default)]
pub(super) struct Terms<'a> {
    /// The value of `name=`.
    pub label: Option<&'a str>,
    pub per_core: bool,
    /// The value of each `cpu=`.
    pub cpus: Vec<&'a str>,
    /// The terms that select what is counted.
    pub fields: Vec<Term<'a>>,
}

impl<'a> Terms<'a> {
    pub fn sort(terms: &[Term<'a>]) -> Resolved<'a, Self> {
        let mut sorted = Self::default();
        for term in terms {
            if term.is("name") {
                let missing = || Fault::new(term.key, "'name' needs a value, as in name=mine");
                sorted.label = Some(term.value.ok_or_else(missing)?);
            } else if term.is("cpu") {
                let missing = || Fault::new(term.key, "'cpu' needs a value, as in cpu=0-3");
                sorted.cpus.push(term.value.ok_or_else(missing)?);
            } else if term.is("percore") {
                sorted.per_core = value(term, 1)? == 1;
            } else if SAMPLING.iter().any(|key| term.is(key)) {
                let message = format!("'{}' is for sampling, not counting; remove it", term.key);
                return Err(Fault::new(term.key, message));
            } else if !GENERIC.iter().any(|key| term.is(key)) {
                sorted.fields.push(*term);
            }
        }
        Ok(sorted)
    }
}

/// Encodes `fields`. Without a PMU only whole words can be set. Of equal keys the last counts.
pub(super) fn encode<'a>(pmu: Option<&Pmu>, fields: &[Term<'a>]) -> Resolved<'a, ConfigWords> {
    let mut config = ConfigWords::default();
    let mut seen: Vec<&str> = Vec::new();
    for field in fields.iter().rev() {
        if seen.iter().any(|key| field.is(key)) {
            continue;
        }
        seen.push(field.key);
        let format = match pmu {
            Some(pmu) => pmu.format(field.key)?,
            None => TermFormat::of_word(field.key),
        };
        let format = format.ok_or_else(|| unknown_term(pmu, field.key))?;
        config[format.word] |= format.spread(value(field, format.max())?);
    }
    Ok(config)
}

/// Encodes the event that `definition` describes and `token` names, changed by the user's `fields`.
pub(super) fn encode_alias<'a>(
    pmu: &Pmu,
    token: &'a str,
    definition: &str,
    fields: &[Term<'a>],
) -> Resolved<'a, ConfigWords> {
    let blame = |fault: Fault<'_>| {
        let name = &pmu.name;
        let explanation = fault.into_explanation().map_text(|cause| {
            format!("{name} cannot count '{token}', which is {definition}: {cause}")
        });
        Fault::At { token, explanation }
    };
    let defined = parse_terms(definition).map_err(blame)?;
    let mut defined = Terms::sort(&defined).map_err(blame)?.fields;
    defined.retain(|term| !fields.iter().any(|field| field.is(term.key)));
    if let Some(open) = defined.iter().find(|term| term.value == Some("?")) {
        let (name, key) = (&pmu.name, open.key);
        let message = format!("'{token}' needs a value for '{key}': {name}/{token},{key}=N/");
        return Err(Fault::new(token, message));
    }
    let base = encode(Some(pmu), &defined).map_err(blame)?;
    let own = encode(Some(pmu), fields)?;
    Ok(std::array::from_fn(|word| base[word] | own[word]))
}

/// A term's number; a bare flag means 1.
fn value<'a>(term: &Term<'a>, max: u64) -> Resolved<'a, u64> {
    let Some(text) = term.value else {
        let message = || format!("'{0}' needs a value, as in {0}=1", term.key);
        return (max == 1)
            .then_some(1)
            .ok_or_else(|| Fault::new(term.key, message()));
    };
    number(text).filter(|value| *value <= max).ok_or_else(|| {
        let message = format!("'{}' takes a number from 0 to {max:#x}", shorten(term.key));
        Fault::new(text, message)
    })
}

fn unknown_term<'a>(pmu: Option<&Pmu>, key: &'a str) -> Fault<'a> {
    let mut known = pmu.map(Pmu::term_names).unwrap_or_default();
    known.extend(CONFIG_WORDS.iter().chain(&GENERIC).map(|&key| key.into()));
    let advice = format!("the terms here are {}", known.join(", "));
    known.extend(pmu.into_iter().flat_map(Pmu::event_names).map(Into::into));
    Fault::unknown("term", key, known, |cause| cause.advise(advice))
}
