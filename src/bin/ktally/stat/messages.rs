//! What we tell the user beside the counts, always on standard error.

use std::fmt::Display;

use rustc_hash::FxHashMap;

use crate::exit::say;
use ktally::Name;
use ktally::event::Event;
use ktally::{Losses, Snapshot, Subject};

#[derive(Clone, Copy, Debug)]
pub(super) struct Messages {
    pub quiet: bool,
    pub verbosity: u8,
}

impl Messages {
    /// A line that scripts know from perf, word for word.
    pub fn status(self, line: impl Display) {
        if !self.quiet {
            say(line);
        }
    }

    pub fn warn(self, warning: impl Display) {
        self.status(format_args!("ktally: {warning}"));
    }

    pub fn encodings(self, events: &[Event]) {
        for event in events.iter().filter(|_| self.verbosity > 1) {
            let Some(perf) = event.perf() else { continue };
            let (name, encoding) = (Name::from(event.name.as_str()), perf.encoding);
            let [config, config1, config2, config3] = encoding.config;
            self.status(format_args!(
                "{name}: type={} config={config:#x} config1={config1:#x} config2={config2:#x} config3={config3:#x} {:?}",
                encoding.type_, encoding.exclude
            ));
        }
    }

    /// `name: value enabled running`, before any scaling or summing.
    pub fn raw_counts(self, counted: &Snapshot) {
        for row in counted.rows.iter().filter(|_| self.verbosity > 0) {
            let cpu = row.cpu.map(|cpu| format!(" {cpu}:")).unwrap_or_default();
            let subject = match &row.subject {
                Subject::Cgroup(name) => format!(" {name}"),
                Subject::Thread { tid, comm } => format!(" {comm}-{tid}"),
                _ => String::new(),
            };
            for (event, count) in counted.events.iter().zip(&row.counts) {
                if let Some(count) = count.filter(|_| event.supported) {
                    let name = Name::from(event.name.as_str());
                    self.status(format_args!(
                        "{name}:{cpu} {} {} {}{subject}",
                        count.raw, count.enabled, count.running
                    ));
                }
            }
        }
    }
}

/// Tells of each kind of loss when it first happens, since a run may never end, and again at the
/// end if it has grown.
#[derive(Debug, Default)]
pub(super) struct LossLog {
    told: FxHashMap<&'static str, u64>,
    latest: Losses,
}

impl LossLog {
    pub fn note(&mut self, losses: Losses, messages: Messages) {
        self.latest = losses;
        self.tell(messages, |told| told == 0);
    }

    pub fn finish(&mut self, messages: Messages) {
        self.tell(messages, |_| true);
    }

    fn tell(&mut self, messages: Messages, is_due: impl Fn(u64) -> bool) {
        for (kind, count, meaning) in self.latest.each() {
            let told = self.told.entry(kind).or_default();
            if count > *told && is_due(*told) {
                *told = count;
                messages.warn(format_args!("{count} {meaning}"));
            }
        }
    }
}
