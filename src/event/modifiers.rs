//! The letters after an event or a group, and what they do.

use super::fault::{Fault, Resolved};
use crate::model::event::{Event, Exclude, Source};

const LETTERS: &str = "ukhGHIpPDeSRWbX";
const MAX_PRECISION: u8 = 3;

pub(super) fn is_modifier(letter: char) -> bool {
    LETTERS.contains(letter)
}

/// A set of modifier letters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Modifiers {
    letters: u16,
    precision: u8,
}

impl Modifiers {
    /// Adds `letters`: an event's own, or those of its group.
    pub fn with(mut self, letters: &str) -> Resolved<'_, Self> {
        let mut given = Self::default();
        for (at, letter) in letters.char_indices() {
            let token = &letters[at..at + letter.len_utf8()];
            let Some(index) = LETTERS.find(letter) else {
                let message = format!("unknown modifier '{letter}'; the modifiers are {LETTERS}");
                return Err(Fault::new(token, message));
            };
            if letter == 'p' {
                self.precision += 1;
                if self.precision > MAX_PRECISION {
                    return Err(Fault::new(token, "the highest precision is 'ppp'"));
                }
            } else if given.has(letter) {
                return Err(Fault::new(
                    token,
                    format!("modifier '{letter}' is repeated"),
                ));
            }
            given.letters |= 1 << index;
        }
        self.letters |= given.letters;
        Ok(self)
    }

    pub fn has(self, letter: char) -> bool {
        LETTERS
            .find(letter)
            .is_some_and(|index| self.letters & 1 << index != 0)
    }

    pub fn apply(self, event: &mut Event) {
        // The `R` modifier asks for a latency that only sampling gives. The plain count would be a
        // wrong value.
        if self.has('R') && event.perf().is_some() {
            event.source = Source::Absent;
        }
        let Source::Perf(perf) = &mut event.source else {
            return;
        };
        event.needs_bpf |= self.has('b');
        perf.guest_given = self.has('G') || self.has('H');
        perf.highest_precision = self.has('P');
        perf.encoding.precise_ip = self.precision;
        perf.encoding.pinned = self.has('D');
        perf.encoding.exclusive = self.has('e');
        perf.encoding.exclude = self.exclude();
    }

    fn exclude(self) -> Exclude {
        let levels_given = self.has('u') || self.has('k') || self.has('h');
        let mode_given = self.has('G') || self.has('H');
        // As in perf 6.12: guests are left out by default and with `u` or `p`, not with the rest.
        let host_by_default = self.letters == 0 || self.has('u') || self.precision > 0;
        Exclude {
            user: levels_given && !self.has('u'),
            kernel: levels_given && !self.has('k'),
            hypervisor: levels_given && !self.has('h'),
            idle: self.has('I'),
            host: mode_given && !self.has('H'),
            guest: !self.has('G') && (mode_given || host_by_default),
        }
    }
}
