//! One line on the channel of `--control`.

use ktally::Name;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Command {
    Switch {
        on: bool,
        /// `None` is all events.
        event: Option<Name>,
    },
    ListEvents,
    /// `enable` or `disable`, directly followed by other characters.
    Malformed,
    /// Acknowledged, and nothing else.
    Ping,
}

impl Command {
    /// As in perf, a command is known by its beginning, and anything else gets no answer.
    pub fn parse(line: &[u8]) -> Option<Self> {
        let line = line.trim_ascii();
        for (word, on) in [("enable", true), ("disable", false)] {
            return Some(match line.strip_prefix(word.as_bytes()) {
                None => continue,
                Some([]) => Self::Switch { on, event: None },
                Some([b' ' | b'\t', name @ ..]) => Self::Switch {
                    on,
                    event: Some(name.trim_ascii().into()),
                },
                Some(_) => Self::Malformed,
            });
        }
        if line.starts_with(b"evlist") {
            return Some(Self::ListEvents);
        }
        (line.starts_with(b"ping") || line.starts_with(b"stop")).then_some(Self::Ping)
    }
}
