//! The grammar of event lists: text to [`Item`]s. It never looks at the machine.

use winnow::ascii::space0;
use winnow::combinator::{alt, delimited, eof, not, opt, peek, preceded, terminated};
use winnow::error::ContextError;
use winnow::prelude::*;
use winnow::token::{one_of, take_till, take_while};

use super::fault::{Fault, Resolved};
use super::modifiers::is_modifier;
use super::spec::{Head, Item, Spec, Term};

/// The context is what was expected.
type Expected = ContextError<&'static str>;
type Parsed<T> = winnow::Result<T, Expected>;

/// A script that quotes a list once too often leaves these in it. perf reads over them.
const QUOTING: &str = "'\"\\";

/// Parses the argument of one `-e`.
pub(super) fn parse_list(text: &str) -> Resolved<'_, Vec<Item<'_>>> {
    parse_all(text, |input: &mut _| sequence(input, item))
}

/// Parses `event=0x3c,umask=1`, the form in which sysfs and the tables define an event.
pub(super) fn parse_terms(text: &str) -> Resolved<'_, Vec<Term<'_>>> {
    parse_all(text, |input: &mut _| sequence(input, term))
}

/// Splits a list of names that libpfm4 will read. Each inner list is a group or a single name.
pub(super) fn parse_foreign_list<'a>(text: &'a str) -> Resolved<'a, Vec<Vec<&'a str>>> {
    let name = |input: &mut &'a str| {
        take_while(1.., |c: char| {
            c.is_ascii_graphic() && !",{}".contains(c) && !QUOTING.contains(c)
        })
        .parse_next(input)
    };
    let item = |input: &mut &'a str| match opt('{').parse_next(input)? {
        Some(_) => members(input, name),
        None => Ok(vec![name(input)?]),
    };
    parse_all(text, |input: &mut _| sequence(input, item))
}

fn parse_all<'a, T>(text: &'a str, parser: impl Parser<&'a str, T, Expected>) -> Resolved<'a, T> {
    terminated(parser, eof.context("a comma"))
        .parse(text)
        .map_err(|error| {
            let rest = &text[error.offset()..];
            let expected = error.inner().context().next().unwrap_or(&"an event");
            let found = rest.chars().next();
            let message = match found {
                // Pasted text can contain characters that are invisible, or that look like our
                // punctuation.
                Some(c) if !c.is_ascii_graphic() && !c.is_ascii_whitespace() => format!(
                    "an event list cannot hold the character U+{:04X}; delete it, or type that part again",
                    u32::from(c)
                ),
                _ => format!("expected {expected}"),
            };
            Fault::new(&rest[..found.map_or(0, char::len_utf8)], message)
        })
}

/// One or more elements, separated by commas or line ends, with any blanks around them. A comma may
/// also follow the last.
fn sequence<'a, T>(
    input: &mut &'a str,
    mut element: impl Parser<&'a str, T, Expected>,
) -> Parsed<Vec<T>> {
    let line_end = (blanks, one_of(['\r', '\n'])).void();
    let mut separator = opt((
        alt(((blank_lines, ',').void(), line_end)),
        blank_lines,
        not(alt((eof, "}", "/"))),
    ));
    let mut elements = Vec::new();
    loop {
        elements.push(preceded(blank_lines, element.by_ref()).parse_next(input)?);
        if separator.parse_next(input)?.is_none() {
            (blank_lines, opt(','), blank_lines).parse_next(input)?;
            return Ok(elements);
        }
    }
}

fn item<'a>(input: &mut &'a str) -> Parsed<Item<'a>> {
    if opt((opt(word), mark('{'))).parse_next(input)?.is_none() {
        return event.map(Item::Event).parse_next(input);
    }
    let members = members(input, event)?;
    let modifiers = colon_modifiers(input)?;
    Ok(Item::Group { members, modifiers })
}

/// What follows a group's opening brace.
fn members<'a, T>(
    input: &mut &'a str,
    member: impl Parser<&'a str, T, Expected>,
) -> Parsed<Vec<T>> {
    let members = sequence(input, member)?;
    '}'.context("a comma or '}'").parse_next(input)?;
    Ok(members)
}

fn event<'a>(input: &mut &'a str) -> Parsed<Spec<'a>> {
    let parts = |input: &mut &'a str| {
        let (head, terms) = (head, terms).parse_next(input)?;
        let modifiers = match terms {
            Some(_) => opt(letters).parse_next(input)?,
            None => None,
        };
        let modifiers = modifiers.map_or_else(|| colon_modifiers(input), Ok)?;
        Ok((head, terms, modifiers))
    };
    let ((head, terms, modifiers), text) = parts.with_taken().parse_next(input)?;
    Ok(Spec {
        text,
        head,
        terms,
        modifiers,
    })
}

fn head<'a>(input: &mut &'a str) -> Parsed<Head<'a>> {
    let first = word.context("an event").parse_next(input)?;
    if first.eq_ignore_ascii_case("mem") && opt(mark(':')).parse_next(input)?.is_some() {
        return breakpoint(input);
    }
    let second = word.verify(|second: &str| !second.chars().all(is_modifier));
    Ok(match opt(preceded(mark(':'), second)).parse_next(input)? {
        Some(second) => Head::Pair(first, second),
        None => Head::Name(first),
    })
}

fn breakpoint<'a>(input: &mut &'a str) -> Parsed<Head<'a>> {
    let numeral = || word.verify(|word: &str| word.starts_with(|c: char| c.is_ascii_digit()));
    let access = letters.verify(|access: &str| access.starts_with(['r', 'w', 'x']));
    Ok(Head::Breakpoint {
        address: numeral()
            .context("an address such as 0x1000")
            .parse_next(input)?,
        length: opt(preceded(mark('/'), numeral())).parse_next(input)?,
        access: opt(preceded(mark(':'), access)).parse_next(input)?,
    })
}

fn terms<'a>(input: &mut &'a str) -> Parsed<Option<Vec<Term<'a>>>> {
    if opt(mark('/')).parse_next(input)?.is_none() {
        return Ok(None);
    }
    if opt('/').parse_next(input)?.is_some() {
        return Ok(Some(Vec::new()));
    }
    let terms = sequence(input, term)?;
    '/'.context("a comma or the closing '/'")
        .parse_next(input)?;
    Ok(Some(terms))
}

fn term<'a>(input: &mut &'a str) -> Parsed<Term<'a>> {
    let key = word
        .context("a term such as event=0x3c")
        .parse_next(input)?;
    if opt((space0, '=', space0)).parse_next(input)?.is_none() {
        return Ok(Term { key, value: None });
    }
    let quoted = |quote: char| {
        let text = take_till(1.., move |c: char| c == quote || c.is_control());
        let text = delimited((opt('\\'), quote), text, quote);
        text.map(|text: &'a str| text.strip_suffix('\\').unwrap_or(text))
    };
    let bare = take_while(1.., |c| is_word(c) || c == ':');
    let value = alt((quoted('\''), quoted('"'), bare))
        .context("a number, a name, or a name between single quotes")
        .parse_next(input)?;
    Ok(Term {
        key,
        value: Some(value),
    })
}

/// The letters after a colon; empty if there is no colon, or if the event ends there.
fn colon_modifiers<'a>(input: &mut &'a str) -> Parsed<&'a str> {
    match opt(mark(':')).parse_next(input)? {
        Some(()) => alt((letters, peek((blanks, alt((eof, ",", "}")))).take()))
            .context("a modifier such as u or k")
            .parse_next(input),
        None => Ok(&input[..0]),
    }
}

fn mark<'a>(mark: char) -> impl Parser<&'a str, (), Expected> {
    (blanks, mark, space0).void()
}

fn blanks<'a>(input: &mut &'a str) -> Parsed<&'a str> {
    take_while(0.., |c| " \t".contains(c) || QUOTING.contains(c)).parse_next(input)
}

fn blank_lines<'a>(input: &mut &'a str) -> Parsed<&'a str> {
    take_while(0.., |c| " \t\r\n".contains(c) || QUOTING.contains(c)).parse_next(input)
}

fn letters<'a>(input: &mut &'a str) -> Parsed<&'a str> {
    take_while(1.., |c: char| c.is_ascii_alphabetic()).parse_next(input)
}

fn word<'a>(input: &mut &'a str) -> Parsed<&'a str> {
    take_while(1.., is_word).parse_next(input)
}

fn is_word(c: char) -> bool {
    c.is_ascii_alphanumeric() || "_-.*?[]!".contains(c)
}
