//! What we tell the user beside the counts, always on standard error.

use std::fmt::Display;

use crate::exit::say;
use crate::export::GroupCounts;
use ktally::Name;
use ktally::event::Event;
use ktally::{Count, EventInfo, Snapshot, Subject};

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

    pub fn warn_all(self, warnings: &[String]) {
        warnings.iter().for_each(|warning| self.warn(warning));
    }

    pub fn encodings(self, events: &[Event]) {
        for event in events.iter().filter(|_| self.verbosity > 1) {
            let Some(perf) = event.perf() else { continue };
            let (name, encoding) = (Name::from(event.name.as_str()), perf.encoding);
            let [config, config1, config2, config3] = encoding.config;
            self.status(format_args!(
                "{name}: type={} config={config:#x} config1={config1:#x} config2={config2:#x} config3={config3:#x} config4={:#x} {:?}",
                encoding.type_, encoding.config4, encoding.exclude
            ));
        }
    }

    /// `name: value enabled running`, before any scaling.
    pub fn raw_counts(self, groups: &[GroupCounts], counted: &Snapshot) {
        if self.verbosity == 0 {
            return;
        }
        for GroupCounts { key, by_cpu } in groups {
            for (cpu, counts) in by_cpu {
                self.raw_row(&counted.events, *cpu, counts, &format!(" {key}"));
            }
        }
        for row in &counted.rows {
            let subject = match &row.subject {
                Subject::Cgroup(name) => format!(" {name}"),
                Subject::Thread { tid, comm } => format!(" {comm}-{tid}"),
                _ => String::new(),
            };
            self.raw_row(&counted.events, row.cpu, &row.counts, &subject);
        }
    }

    fn raw_row(self, events: &[EventInfo], cpu: Option<u32>, counts: &[Option<Count>], end: &str) {
        let cpu = cpu.map(|cpu| format!(" {cpu}:")).unwrap_or_default();
        for (event, count) in events.iter().zip(counts) {
            if let Some(count) = count.filter(|_| event.supported) {
                let name = Name::from(event.name.as_str());
                self.status(format_args!(
                    "{name}:{cpu} {} {} {}{end}",
                    count.raw, count.enabled, count.running
                ));
            }
        }
    }
}
