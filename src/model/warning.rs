//! What the user should know about counters that did open.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::explanation::{Explanation, Remedy, Wording};

/// Something that is counted differently from what was asked. Counting goes on.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Warning {
    /// A group of events spanned several PMUs, and was split.
    EventsRegrouped,
    /// Optional events were left out for want of a privilege.
    EventsDenied {
        /// Their names.
        events: Vec<String>,
        /// Why the first of them was denied.
        cause: Explanation,
    },
    /// BPF cannot be used, so cgroups are counted with perf descriptors.
    BpfUnavailable {
        /// Why it cannot be used.
        cause: Explanation,
    },
    /// The programs that time waits cannot be loaded, so no row has any.
    WaitsUnavailable {
        /// Why they cannot be loaded.
        cause: Explanation,
    },
    /// Hardware events leave out the work inside virtual machines.
    GuestsNotCounted,
    /// Cgroups that are made after the start will go unnoticed.
    NewCgroupsUnnoticed {
        /// The error that inotify gave.
        cause: String,
    },
    /// The cgroup tree shows only part of the machine. The rest is counted in its root.
    PartialCgroupTree {
        /// Where the tree is mounted.
        mount: String,
    },
    /// Threads started while the counters were being opened, and may not be counted.
    ThreadsMissed {
        /// How many threads did.
        count: usize,
    },
    /// Some of the chosen CPUs are not online.
    CpusOffline {
        /// The lowest of their numbers.
        first: u32,
        /// How many others there are.
        more: usize,
    },
    /// Some of the chosen processes or threads do not exist.
    TasksMissing {
        /// Their ids.
        ids: Vec<u32>,
    },
}

impl Warning {
    /// The cause and the remedies.
    pub fn explanation(&self) -> Explanation {
        match self {
            Self::EventsRegrouped => {
                Explanation::new("WARNING: events were regrouped to match PMUs")
            }
            Self::EventsDenied { events, cause } => {
                (cause.clone()).map_text(|cause| format!("left out {}: {cause}", events.join(", ")))
            }
            Self::BpfUnavailable { cause } => cause.clone().map_text(|cause| {
                format!("counting with the kernel's cgroup events, because {cause}")
            }),
            Self::WaitsUnavailable { cause } => (cause.clone())
                .map_text(|cause| format!("waits for a CPU are not measured: {cause}")),
            Self::GuestsNotCounted => Explanation::new(
                "the kernel does not let hardware events count inside virtual machines, as when one has a mediated PMU; their rows show only the hypervisor's work",
            ),
            Self::NewCgroupsUnnoticed { cause } => Explanation::new(format!(
                "cgroups that are made after the start will be neither counted nor reported, because inotify failed: {cause}"
            ))
            .advise("raise the limits in /proc/sys/fs/inotify")
            .remedy([Remedy::UseBpf]),
            Self::PartialCgroupTree { mount } => Explanation::new(format!(
                "{mount} shows only part of the host's cgroup tree, and the rest is counted in /"
            ))
            .remedy([Remedy::NameCgroupRoot]),
            Self::ThreadsMissed { count } => Explanation::new(format!(
                "{count} threads that started during the attach may not be counted"
            ))
            .remedy([Remedy::UseBpf]),
            Self::CpusOffline { first, more } => Explanation::new(match more {
                0 => format!("CPU {first} is not online"),
                _ => format!("CPU {first} and {more} more are not online"),
            }),
            Self::TasksMissing { ids } => Explanation::new(missing_tasks(ids)),
        }
    }

    /// One line, with the remedies in the caller's words.
    pub fn describe(&self, wording: Wording) -> String {
        self.explanation().describe(wording)
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.explanation().fmt(f)
    }
}

pub(crate) fn missing_tasks(ids: &[u32]) -> String {
    const SHOWN: usize = 5;
    let mut shown: Vec<_> = ids.iter().take(SHOWN).map(u32::to_string).collect();
    if ids.len() > SHOWN {
        shown.push(format!("any of {} more", ids.len() - SHOWN));
    }
    format!("no process or thread has the id {}", shown.join(" or "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_list_of_missing_ids_makes_a_short_message() {
        let message = missing_tasks(&Vec::from_iter(1..=15_000));
        assert!(
            message.ends_with("4 or 5 or any of 14995 more"),
            "{message}"
        );
    }

    #[test]
    fn a_warning_keeps_its_remedy_through_json() {
        let cause = Explanation::new("no memory").remedy([Remedy::LowerMaxCgroups]);
        let json = serde_json::to_string(&Warning::BpfUnavailable { cause }).unwrap();
        assert!(json.contains(r#""kind":"bpf_unavailable""#), "{json}");
        let read: Warning = serde_json::from_str(&json).unwrap();
        assert_eq!(read.explanation().remedies(), [Remedy::LowerMaxCgroups]);
        assert!(read.describe(|_| "do").ends_with("because no memory; do"));
    }
}
