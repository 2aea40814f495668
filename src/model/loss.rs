//! The ways in which counts can be lost or misplaced.

use std::fmt;
use std::ops::{AddAssign, Index, IndexMut};

use serde::{Deserialize, Serialize};

use super::explanation::{Explanation, Remedy, Wording};

/// Each entry is a field of [`Losses`], its [`LossKind`], any remedy, and the words that follow the
/// number in a message.
macro_rules! losses {
    ($($(#[$doc:meta])* $field:ident, $kind:ident $(=> $remedy:ident)?: $meaning:literal;)*) => {
        /// How often each kind of loss has happened. All are zero in a whole result.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
        #[serde(default)]
        #[non_exhaustive]
        pub struct Losses {
            $($(#[$doc])* #[serde(skip_serializing_if = "is_zero")] pub $field: u64,)*
        }

        /// One way in which counts can be lost or misplaced.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[serde(rename_all = "snake_case")]
        #[non_exhaustive]
        pub enum LossKind {
            $($(#[$doc])* $kind,)*
        }

        impl LossKind {
            /// Every kind.
            pub const ALL: &[Self] = &[$(Self::$kind),*];

            /// The name of its field in [`Losses`].
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$kind => stringify!($field),)*
                }
            }

            /// The setting that avoids it, if there is one.
            pub fn remedy(self) -> Option<Remedy> {
                match self {
                    $($(Self::$kind => Some(Remedy::$remedy),)?)*
                    _ => None,
                }
            }

            fn meaning(self) -> &'static str {
                match self {
                    $(Self::$kind => $meaning,)*
                }
            }
        }

        impl Index<LossKind> for Losses {
            type Output = u64;

            fn index(&self, kind: LossKind) -> &u64 {
                match kind {
                    $(LossKind::$kind => &self.$field,)*
                }
            }
        }

        impl IndexMut<LossKind> for Losses {
            fn index_mut(&mut self, kind: LossKind) -> &mut u64 {
                match kind {
                    $(LossKind::$kind => &mut self.$field,)*
                }
            }
        }
    };
}

losses! {
    /// Counter reads that failed.
    failed_reads, FailedReads:
        "counter reads failed; counts may be low or charged to a later task";
    /// Cgroups that found no free row and were counted in their parent alone.
    cgroups_without_row, CgroupsWithoutRow => RaiseMaxCgroups:
        "cgroups found no free row and were counted only in their parents";
    /// Cgroups that were made or renamed after the start, which perf descriptors cannot follow, and
    /// that are selected or may hold selected ones.
    cgroups_not_followed, CgroupsNotFollowed => UseBpf:
        "cgroups that are selected, or may hold selected ones, were made or renamed after the start, so counts may be missing";
    /// Cgroups that could not be listed, so that those below them have no rows.
    unreadable_cgroups, UnreadableCgroups:
        "cgroups cannot be listed, so those below are counted only in their parents; add CAP_DAC_READ_SEARCH";
    /// Tasks that found no room in the task table and were not counted.
    tasks_without_row, TasksWithoutRow => UseDescriptors:
        "tasks found the task table full and are not counted";
    /// Messages from the kernel about cgroups and CPUs that found the ring buffer full.
    ring_overflows, RingOverflows:
        "kernel messages were dropped; new cgroups were counted in their parents until they were found";
    /// Runs of a BPF program that the kernel skipped.
    skipped_programs, SkippedPrograms:
        "runs of a BPF program were skipped by the kernel; some tasks may be missing or misplaced";
    /// CPUs that came online while counting, whose counters opened a moment later.
    late_cpus, LateCpus:
        "CPUs came online during the run and are counted from a moment later";
    /// Events for cycles or instructions that ran and stayed at zero.
    stuck_counters, StuckCounters => CheckCounters:
        "hardware counters ran but stayed at zero, so believe no hardware count here";
    /// Cgroups that got their row some time after they were made or renamed.
    late_cgroups, LateCgroups:
        "cgroups got their rows late, and until then were counted only in their parents or under their old names";
    /// Moves of a running task at which not every count could be split.
    uncertain_moves, UncertainMoves:
        "moves of running tasks could not be followed at once; the cgroups that they left may hold some later counts";
    /// Switches away from init that the kernel did not report, and that misplaced counts.
    hidden_switches, HiddenSwitches:
        "switches away from init were hidden by this kernel; some counts may be in the wrong row";
    /// Cgroups whose paths are too long to be opened, and that were counted in their parents alone.
    overlong_cgroups, OverlongCgroups:
        "cgroups have paths of more than 4,095 bytes, and are counted only in their parents";
    /// Waits that were not timed, because too many tasks were waiting.
    untimed_waits, UntimedWaits:
        "waits for a CPU were not timed, because too many tasks waited at once";
    /// Times that a process found no free row, and was counted in its cgroup's row.
    processes_without_row, ProcessesWithoutRow => RaiseMaxProcesses:
        "times a process found no free row, and was counted only with the rest of its container";
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Losses {
    /// The losses that have happened.
    pub fn iter(&self) -> impl Iterator<Item = Loss> + use<> {
        self.all().filter(|loss| loss.count > 0)
    }

    /// Each counter, also at zero, with its field's name and a phrase that follows the number in a
    /// message. The phrase leaves out the [`LossKind::remedy`].
    pub fn each(&self) -> impl Iterator<Item = (&'static str, u64, &'static str)> + use<> {
        (self.all()).map(|Loss { kind, count }| (kind.name(), count, kind.meaning()))
    }

    /// True if nothing was lost.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    fn all(self) -> impl Iterator<Item = Loss> {
        LossKind::ALL.iter().map(move |&kind| Loss {
            kind,
            count: self[kind],
        })
    }

    pub(crate) fn since(mut self, earlier: Self) -> Self {
        for Loss { kind, count } in earlier.iter() {
            self[kind] = self[kind].saturating_sub(count);
        }
        self
    }
}

impl AddAssign for Losses {
    fn add_assign(&mut self, other: Self) {
        for Loss { kind, count } in other.iter() {
            self[kind] = self[kind].saturating_add(count);
        }
    }
}

/// One kind of loss, and how often it has happened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loss {
    /// What was lost.
    pub kind: LossKind,
    /// How many times.
    pub count: u64,
}

impl Loss {
    /// One line, with the remedy in the caller's words.
    pub fn describe(&self, wording: Wording) -> String {
        let cause = Explanation::new(format!("{} {}", self.count, self.kind.meaning()));
        cause.remedy(self.kind.remedy()).describe(wording)
    }
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe(Remedy::advice))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_has_one_name_and_a_field_of_its_own() {
        for &kind in LossKind::ALL {
            let mut losses = Losses::default();
            losses[kind] = 3;
            let json = serde_json::to_string(&losses).unwrap();
            assert_eq!(json, format!(r#"{{"{}":3}}"#, kind.name()));
            assert_eq!(serde_json::to_value(kind).unwrap(), kind.name());
            let read: Losses = serde_json::from_str(&json).unwrap();
            assert_eq!(Vec::from_iter(read.iter()), [Loss { kind, count: 3 }]);
        }
    }
}
