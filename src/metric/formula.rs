//! perf's expression language: from text to a tree.

use winnow::ascii::{digit0, digit1, multispace0};
use winnow::combinator::{alt, eof, fail, not, opt, preceded, repeat, terminated};
use winnow::error::{ContextError, StrContext};
use winnow::prelude::*;
use winnow::token::{any, one_of, take_while};

use super::operator::Operator;
use crate::model::error::{Error, ErrorKind, Result};

/// The longest formula. The longest that Intel publishes has about 100,000 bytes, with its events' names.
const MAX_BYTES: usize = 262_144;
/// How deep brackets, calls, signs and `else` branches may nest.
const MAX_NESTING: usize = 100;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Formula {
    Number(f64),
    /// An event or another metric, with `\` and `@` undone.
    Name(String),
    /// `#name`, without the `#`.
    Constant(String),
    Query(Query, String),
    /// Applied from left to right, so that a long sum is not a deep tree.
    Chain(Box<Formula>, Vec<(Operator, Formula)>),
    Choice {
        condition: Box<Formula>,
        then: Box<Formula>,
        otherwise: Box<Formula>,
    },
}

/// A function of a name, answered before anything is counted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Query {
    SourceCount,
    HasEvent,
    CpuIdMatches,
}

impl Formula {
    pub fn parse(text: &str) -> Result<Self> {
        if text.len() > MAX_BYTES {
            let message = format!("the formula is longer than {MAX_BYTES} bytes");
            return Err(Error::new(ErrorKind::LimitExceeded, message));
        }
        let end = expect(eof, "expected an operator");
        let whole = terminated(|input: &mut &str| choice(input, 0), end).parse(text);
        whole.map_err(|error| {
            let problem = match error.inner().context().next() {
                Some(StrContext::Label(problem)) => problem,
                _ => "syntax error",
            };
            let rest: String = text[error.offset()..].trim().chars().take(24).collect();
            let message = match rest.as_str() {
                "" => format!("{problem} at the end of the formula"),
                rest => format!("{problem} at '{}'", crate::Name::from(rest)),
            };
            Error::new(ErrorKind::InvalidInput, message)
        })
    }

    fn binary(left: Self, operator: Operator, right: Self) -> Self {
        Self::Chain(Box::new(left), vec![(operator, right)])
    }
}

/// Escapes the hyphens of each word that `is_event` knows, so that `page-faults` is no subtraction.
pub(super) fn protect_hyphens(text: &str, is_event: impl Fn(&str) -> bool) -> String {
    let ends_word = |c| !is_name_char(c) && c != '-' && c != '\\';
    let protect = |piece: &str| {
        let word = piece.trim_end_matches(ends_word);
        let event = word.split(':').next().unwrap_or(word);
        if event.contains('-') && !word.contains('\\') && is_event(event) {
            piece.replacen('-', "\\-", event.matches('-').count())
        } else {
            piece.to_owned()
        }
    };
    text.split_inclusive(ends_word).map(protect).collect()
}

fn choice(input: &mut &str, depth: usize) -> winnow::Result<Formula> {
    let then = chain(input, 0, depth)?;
    if opt(keyword("if")).parse_next(input)?.is_none() {
        return Ok(then);
    }
    let condition = chain(input, 0, depth)?;
    expect(keyword("else"), "expected 'else'").parse_next(input)?;
    Ok(Formula::Choice {
        condition: Box::new(condition),
        then: Box::new(then),
        otherwise: Box::new(choice(input, depth + 1)?),
    })
}

/// Operands joined by operators that bind at least as tightly as `loosest`.
fn chain(input: &mut &str, loosest: u8, depth: usize) -> winnow::Result<Formula> {
    let first = operand(input, depth)?;
    let mut rest = Vec::new();
    let mut next = opt(token(infix).verify(|&(_, binding)| binding >= loosest));
    while let Some((operator, binding)) = next.parse_next(input)? {
        rest.push((operator, chain(input, binding + 1, depth)?));
    }
    Ok(if rest.is_empty() {
        first
    } else {
        Formula::Chain(Box::new(first), rest)
    })
}

/// An operator and how tightly it binds.
fn infix(input: &mut &str) -> winnow::Result<(Operator, u8)> {
    const OPERATORS: [(&str, Operator, u8); 12] = [
        ("|", Operator::Or, 0),
        ("^", Operator::Xor, 1),
        ("&", Operator::And, 2),
        ("<=", Operator::AtMost, 3),
        (">=", Operator::AtLeast, 3),
        ("<", Operator::Less, 3),
        (">", Operator::Greater, 3),
        ("+", Operator::Add, 4),
        ("-", Operator::Subtract, 4),
        ("*", Operator::Multiply, 5),
        ("/", Operator::Divide, 5),
        ("%", Operator::Remainder, 5),
    ];
    alt(OPERATORS.map(|(sign, operator, binding)| sign.value((operator, binding))))
        .parse_next(input)
}

fn operand(input: &mut &str, depth: usize) -> winnow::Result<Formula> {
    if depth > MAX_NESTING {
        return expect(fail, "more than 100 levels of nesting").parse_next(input);
    }
    let depth = depth + 1;
    if opt(token('-')).parse_next(input)?.is_some() {
        let (zero, negated) = (Formula::Number(0.0), operand(input, depth)?);
        return Ok(Formula::binary(zero, Operator::Subtract, negated));
    }
    if opt(token('(')).parse_next(input)?.is_some() {
        return terminated(|input: &mut &str| choice(input, depth), close).parse_next(input);
    }
    let constant = preceded('#', take_while(1.., is_name_char));
    let leaf = alt((
        number.map(Formula::Number),
        keyword("NaN").value(Formula::Number(f64::NAN)),
        constant.map(|name: &str| Formula::Constant(name.to_owned())),
        name.map(Formula::Name),
    ));
    let leaf = expect(leaf, "expected a number, a name or '('").parse_next(input)?;
    match leaf {
        Formula::Name(function) if input.trim_start().starts_with('(') => {
            call(input, &function, depth)
        }
        leaf => Ok(leaf),
    }
}

fn call(input: &mut &str, function: &str, depth: usize) -> winnow::Result<Formula> {
    let of_name = |input: &mut &str, query| {
        let argument = (token('('), expect(name, "expected a name"), close).parse_next(input)?;
        Ok(Formula::Query(query, argument.1))
    };
    let operator = match function {
        "min" => Operator::Min,
        "max" => Operator::Max,
        "d_ratio" => Operator::RatioOrZero,
        "source_count" => return of_name(input, Query::SourceCount),
        "has_event" => return of_name(input, Query::HasEvent),
        "strcmp_cpuid_str" => return of_name(input, Query::CpuIdMatches),
        _ => {
            let problem = "unknown function (there are min, max, d_ratio, source_count, has_event and strcmp_cpuid_str)";
            return expect(fail, problem).parse_next(input);
        }
    };
    token('(').parse_next(input)?;
    let left = choice(input, depth)?;
    expect(',', "expected ','").parse_next(input)?;
    let right = choice(input, depth)?;
    close(input)?;
    Ok(Formula::binary(left, operator, right))
}

fn close(input: &mut &str) -> winnow::Result<char> {
    expect(')', "expected ')'").parse_next(input)
}

/// A number, unless it is the start of a name such as `4k_alias` or `0x41`.
fn number(input: &mut &str) -> winnow::Result<f64> {
    terminated(decimal, not(name_char)).parse_next(input)
}

pub(super) fn decimal(input: &mut &str) -> winnow::Result<f64> {
    let digits = alt(((digit1, opt(('.', digit0))).void(), ('.', digit1).void()));
    let exponent = (one_of(['e', 'E']), opt(one_of(['+', '-'])), digit1);
    (digits, opt(exponent)).take().parse_to().parse_next(input)
}

fn name(input: &mut &str) -> winnow::Result<String> {
    repeat(1.., name_char).parse_next(input)
}

fn name_char(input: &mut &str) -> winnow::Result<char> {
    alt((
        preceded(take_while(1.., '\\'), any),
        '@'.value('/'),
        one_of(is_name_char),
    ))
    .parse_next(input)
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '.' | ':' | '@' | '?' | '=')
}

fn keyword<'a>(word: &'static str) -> impl Parser<&'a str, (), ContextError> {
    token((word, not(name_char))).void()
}

fn token<'a, T>(
    parser: impl Parser<&'a str, T, ContextError>,
) -> impl Parser<&'a str, T, ContextError> {
    preceded(multispace0, parser)
}

fn expect<'a, T>(
    parser: impl Parser<&'a str, T, ContextError>,
    problem: &'static str,
) -> impl Parser<&'a str, T, ContextError> {
    token(parser.context(StrContext::Label(problem)))
}
