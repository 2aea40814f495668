//! An event list as it was written. Every token is a slice of the text, so faults can point at it.

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Item<'a> {
    Event(Spec<'a>),
    Group {
        members: Vec<Spec<'a>>,
        modifiers: &'a str,
    },
}

impl Item<'_> {
    /// How many events are written in it.
    pub fn len(&self) -> usize {
        match self {
            Self::Event(_) => 1,
            Self::Group { members, .. } => members.len(),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Spec<'a> {
    /// All of the event's text.
    pub text: &'a str,
    pub head: Head<'a>,
    /// What stands between slashes.
    pub terms: Option<Vec<Term<'a>>>,
    pub modifiers: &'a str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Head<'a> {
    /// An event or a PMU.
    Name(&'a str),
    /// `system:tracepoint` or `TYPE:CONFIG`.
    Pair(&'a str, &'a str),
    Breakpoint {
        address: &'a str,
        length: Option<&'a str>,
        access: Option<&'a str>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Term<'a> {
    pub key: &'a str,
    pub value: Option<&'a str>,
}

impl Term<'_> {
    pub fn is(&self, key: &str) -> bool {
        self.key.eq_ignore_ascii_case(key)
    }
}

/// Reads a decimal number, or a hexadecimal one after `0x`.
pub(super) fn number(text: &str) -> Option<u64> {
    match strip_hex_prefix(text) {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

pub(super) fn strip_hex_prefix(text: &str) -> Option<&str> {
    text.strip_prefix("0x").or_else(|| text.strip_prefix("0X"))
}

/// Whether an event's name holds a wildcard.
pub fn is_glob(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

/// Whether `name` matches `pattern` in any letter case.
pub fn glob_matches(pattern: &glob::Pattern, name: &str) -> bool {
    let options = glob::MatchOptions {
        case_sensitive: false,
        ..glob::MatchOptions::new()
    };
    pattern.matches_with(name, options)
}
