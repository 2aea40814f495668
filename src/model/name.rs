//! Untrusted names, and how they are printed safely.

use std::borrow::Cow;
use std::fmt::{self, Write};
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The name of a cgroup, thread or container: any bytes, cheap to clone.
///
/// Displaying it is safe on a terminal: control characters and invalid UTF-8 become `\xNN`.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Name(Arc<[u8]>);

impl Name {
    /// The bytes as the kernel has them.
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// The name as it is displayed.
    pub fn text(&self) -> Cow<'_, str> {
        match std::str::from_utf8(&self.0) {
            Ok(text) if !text.contains(steers_terminal) => Cow::Borrowed(text),
            _ => Cow::Owned(escape(&self.0)),
        }
    }
}

/// Control characters, line separators and the marks that reorder text.
fn steers_terminal(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

fn escape(bytes: &[u8]) -> String {
    fn push_hex(text: &mut String, bytes: &[u8]) {
        for byte in bytes {
            // Writing to a `String` cannot fail.
            let _ = write!(text, "\\x{byte:02x}");
        }
    }
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            if steers_terminal(c) {
                push_hex(&mut text, c.encode_utf8(&mut [0; 4]).as_bytes());
            } else {
                text.push(c);
            }
        }
        push_hex(&mut text, chunk.invalid());
    }
    text
}

impl From<&[u8]> for Name {
    fn from(bytes: &[u8]) -> Self {
        Self(bytes.into())
    }
}

impl From<&str> for Name {
    fn from(text: &str) -> Self {
        text.as_bytes().into()
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.text())
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "\"{self}\"")
    }
}

/// In a format for people, such as JSON, a name is a string if it is UTF-8, and else a list of bytes.
#[derive(Deserialize)]
#[serde(untagged)]
enum Readable {
    Text(String),
    Bytes(Vec<u8>),
}

impl Serialize for Name {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match std::str::from_utf8(&self.0) {
            Ok(text) if serializer.is_human_readable() => text.serialize(serializer),
            _ => self.0.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if !deserializer.is_human_readable() {
            return Arc::deserialize(deserializer).map(Self);
        }
        Ok(match Readable::deserialize(deserializer)? {
            Readable::Text(text) => text.as_str().into(),
            Readable::Bytes(bytes) => bytes.as_slice().into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_could_steer_a_terminal_is_escaped() {
        let name = Name::from(&b"a\x1b[2J\xff\n\xc2\x9b\xe2\x80\xae\xc3\xa9"[..]);
        assert_eq!(name.text(), r"a\x1b[2J\xff\x0a\xc2\x9b\xe2\x80\xaeé");
    }

    #[test]
    fn ordinary_names_are_unchanged() {
        let unit = r"system.slice/a\x2db.service";
        assert_eq!(Name::from(unit).text(), unit);
    }
}
