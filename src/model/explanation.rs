//! What went wrong and what would help, apart from the words for the caller's own settings.

use std::{fmt, io};

use serde::{Deserialize, Serialize};

/// How much of each end of a long text is kept.
const KEPT_BYTES: usize = 800;

/// A step that avoids an error, a warning or a loss.
///
/// Most are settings, which each program calls by its own names. See [`Wording`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Remedy {
    /// Count with BPF.
    UseBpf,
    /// Count with perf descriptors.
    UseDescriptors,
    /// Stop insisting on perf descriptors.
    AllowBpf,
    /// Let more cgroups have a row at one time.
    RaiseMaxCgroups,
    /// Let more processes have a row between two snapshots.
    RaiseMaxProcesses,
    /// Let fewer cgroups have a row at one time.
    LowerMaxCgroups,
    /// Say where the right cgroup tree is mounted.
    NameCgroupRoot,
    /// Say where the host's root directory is.
    NameHostRoot,
    /// Say where the CPU vendor's tables of events and metrics are.
    NameEventTables,
    /// Look at the list of this machine's events.
    ListEvents,
    /// Look at the list of tracepoints.
    ListTracepoints,
    /// Look at the list of the events that libpfm4 knows.
    ListPfmEvents,
    /// Look at the list of this machine's metrics.
    ListMetrics,
    /// Test the machine's hardware counters.
    CheckCounters,
    /// Report a fault in ktally's BPF programs.
    ReportBpfFault,
    /// Let the process open more files.
    RaiseProcessFileLimit,
    /// Let the whole system open more files.
    RaiseSystemFileLimit,
    /// Download the CPU vendor's tables of events and metrics.
    InstallEventTables,
}

/// Turns a remedy into an order such as "raise the limit". A program that has its own names for
/// the settings gives its function to `describe`. `Display` uses [`Remedy::advice`].
pub type Wording = fn(Remedy) -> &'static str;

impl Remedy {
    /// The remedy in the terms of this library.
    pub fn advice(self) -> &'static str {
        match self {
            Self::UseBpf => "use `Backend::Bpf`",
            Self::UseDescriptors => "use `Backend::Descriptors`",
            Self::AllowBpf => "leave out `Backend::Descriptors`",
            Self::RaiseMaxCgroups => "raise `max_cgroups`",
            Self::RaiseMaxProcesses => "raise `max_processes`",
            Self::LowerMaxCgroups => "lower `max_cgroups`",
            Self::NameCgroupRoot => "name the right tree with `cgroup_root`",
            Self::NameHostRoot => "name the directory that holds the host's files",
            Self::NameEventTables => {
                "point KTALLY_EVENTS_DIR at tools/perf/pmu-events of the Linux sources, or at Intel's perfmon tables"
            }
            Self::InstallEventTables => {
                "install the vendor's tables with `Catalog::install_tables`"
            }
            Self::ListEvents => "see this machine's events with `Catalog::list`",
            Self::ListTracepoints => "see the tracepoints with `Catalog::list`",
            Self::ListPfmEvents => "see libpfm4's events with `Catalog::list`",
            Self::ListMetrics => "see this machine's metrics with `metric::list`",
            Self::CheckCounters => "check that the hypervisor passes the counters on",
            Self::ReportBpfFault => "please report this with the version of the kernel",
            Self::RaiseProcessFileLimit => "raise `ulimit -n`",
            Self::RaiseSystemFileLimit => "raise the sysctl fs.file-max",
        }
    }

    /// The remedy for a failed system call, if it is the same whatever was tried.
    pub fn for_os_error(cause: &io::Error) -> Option<Self> {
        match cause.raw_os_error()? {
            libc::EMFILE => Some(Self::RaiseProcessFileLimit),
            libc::ENFILE => Some(Self::RaiseSystemFileLimit),
            _ => None,
        }
    }
}

/// A cause with its remedies, as plain data. It is the text of an [`Error`](crate::Error), and
/// part of some [`Warning`](crate::Warning)s.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Explanation {
    text: String,
    /// The text ends in advice, to which the remedies are alternatives.
    has_advice: bool,
    remedies: Vec<Remedy>,
    /// Lines that point at the fault in the input.
    excerpt: String,
}

impl Explanation {
    pub(crate) fn new(text: impl Into<String>) -> Self {
        // A text may quote input of any length. The cause is at its start, any advice at its end.
        let mut text = text.into();
        if text.len() > 2 * KEPT_BYTES {
            let start = text.floor_char_boundary(KEPT_BYTES);
            let end = text.ceil_char_boundary(text.len() - KEPT_BYTES);
            text.replace_range(start..end, "...");
        }
        Self {
            text,
            ..Self::default()
        }
    }

    /// Adds advice that is the same in every program.
    pub(crate) fn advise(mut self, advice: impl fmt::Display) -> Self {
        let joint = joint(std::mem::replace(&mut self.has_advice, true));
        self.map_text(|text| format!("{text}{joint}{advice}"))
    }

    pub(crate) fn remedy(mut self, remedies: impl IntoIterator<Item = Remedy>) -> Self {
        self.remedies.extend(remedies);
        self
    }

    pub(crate) fn map_text(mut self, change: impl FnOnce(&str) -> String) -> Self {
        self.text = Self::new(change(&self.text)).text;
        self
    }

    pub(crate) fn with_excerpt(self, excerpt: String) -> Self {
        Self { excerpt, ..self }
    }

    /// Any one of these would help.
    pub fn remedies(&self) -> &[Remedy] {
        &self.remedies
    }

    /// The whole message, with the remedies in the caller's words.
    pub fn describe(&self, wording: Wording) -> String {
        let mut message = self.text.clone();
        for (at, &remedy) in self.remedies.iter().enumerate() {
            message += joint(self.has_advice || at > 0);
            message += wording(remedy);
        }
        message + &self.excerpt
    }
}

fn joint(is_alternative: bool) -> &'static str {
    if is_alternative { ", or " } else { "; " }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe(Remedy::advice))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_message_keeps_its_cause_and_advice() {
        let text = format!("cause '{}'", "é".repeat(5000));
        let shown = Explanation::new(text).advise("advice").to_string();
        assert!(shown.starts_with("cause 'é") && shown.ends_with("é'; advice"));
        assert!(shown.len() <= 2 * KEPT_BYTES + 3);
    }

    #[test]
    fn remedies_follow_the_advice_in_the_words_of_the_caller() {
        let plain = Explanation::new("cause").remedy([Remedy::UseBpf, Remedy::ListEvents]);
        assert_eq!(plain.describe(|_| "do"), "cause; do, or do");
        let full = plain.advise("wait").with_excerpt("\n ^".into());
        assert_eq!(full.describe(|_| "do"), "cause; wait, or do, or do\n ^");
    }
}
