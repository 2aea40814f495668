//! What a test needs of the machine.

use std::fs::File;
use std::path::Path;
use std::sync::LazyLock;

use perf_event_open_sys::bindings as perf;
use rustix::fs::Access;
use rustix::thread::{CapabilitySet, capabilities};

use super::cgroup::{self, Scratch};
use super::model::{self, Profile};
use super::{machine, sys};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// No other test runs meanwhile. Always met.
    Alone,
    /// Root with its capabilities, which tracepoints, namespaces and whole CPUs ask for.
    Root,
    /// Root, and a kernel with BTF.
    Bpf,
    /// Root, and a hierarchy to make cgroups in.
    Cgroups,
    /// That hierarchy is version 1.
    Cgroup1,
    /// That hierarchy is version 2.
    Cgroup2,
    /// The kernel's own cgroup events open. Added to descriptor tests that need cgroups.
    CgroupEvents,
    /// They do not, because the root of the version 2 tree never enabled a controller.
    FreshCgroup2,
    /// Hardware counters.
    Pmu,
    /// The model PMU, with any profile.
    Model,
    /// The model, with one kind of core.
    UniformModel,
    /// The model, with two kinds of core.
    #[allow(dead_code)]
    HybridModel,
    /// The model, with top-down events on its only kind of core.
    TopDownModel,
    TwoCpus,
    /// The last CPU shares its core with one other.
    Hyperthreads,
    /// A disposable and otherwise idle machine.
    Guest,
    /// The kernel was booted with `lockdown=confidentiality`.
    Lockdown,
    /// `KTALLY_PERF` names a perf to compare with.
    Perf,
    /// tmux 3.2 or later, as a real terminal.
    Tmux,
    /// curl, at the place where distributions put it.
    Curl,
}

impl Need {
    /// The name in the report and in `KTALLY_ALLOW_SKIP`, and whether the machine meets the need.
    pub fn probe(self) -> (&'static str, bool) {
        let met = |need: Self| need.probe().1;
        match self {
            Self::Alone => ("alone", true),
            Self::Root => ("root", is_root()),
            Self::Bpf => ("bpf", is_root() && Path::new(BTF).exists()),
            Self::Cgroups => ("cgroups", is_root() && can_make_cgroups()),
            Self::Cgroup1 => ("cgroup1", met(Self::Cgroups) && cgroup::is_v1()),
            Self::Cgroup2 => ("cgroup2", met(Self::Cgroups) && !cgroup::is_v1()),
            Self::CgroupEvents => ("cgroup-events", met(Self::Cgroups) && *CGROUP_EVENTS_OPEN),
            Self::FreshCgroup2 => ("fresh-cgroup2", met(Self::Cgroup2) && !*CGROUP_EVENTS_OPEN),
            Self::Pmu => ("pmu", *HAS_PMU),
            Self::Model => ("model", model::profile().is_some()),
            Self::UniformModel => profile_is(|profile| profile != Profile::Hybrid),
            Self::HybridModel => profile_is(|profile| profile == Profile::Hybrid),
            Self::TopDownModel => profile_is(|profile| profile == Profile::Intel),
            Self::TwoCpus => ("two-cpus", machine::cpus().len() >= 2),
            Self::Hyperthreads => (
                "hyperthreads",
                machine::cpus()
                    .pop()
                    .and_then(machine::sibling_of)
                    .is_some(),
            ),
            Self::Guest => ("guest", machine::is_guest()),
            Self::Lockdown => (
                "lockdown",
                machine::read("/proc/cmdline").contains("lockdown=confidentiality"),
            ),
            Self::Perf => ("perf", std::env::var_os("KTALLY_PERF").is_some()),
            Self::Curl => ("curl", Path::new("/usr/bin/curl").exists()),
            Self::Tmux => (
                "tmux",
                std::process::Command::new("tmux")
                    .arg("-V")
                    .output()
                    .is_ok(),
            ),
        }
    }
}

const BTF: &str = "/sys/kernel/btf/vmlinux";

static HAS_PMU: LazyLock<bool> = LazyLock::new(|| {
    let instructions = perf::PERF_COUNT_HW_INSTRUCTIONS.into();
    sys::open_event(perf::PERF_TYPE_HARDWARE, instructions, None).is_ok()
});

static CGROUP_EVENTS_OPEN: LazyLock<bool> = LazyLock::new(|| {
    let scratch = Scratch::new();
    let dir = File::open(scratch.path()).unwrap();
    let clock = perf::PERF_COUNT_SW_CPU_CLOCK.into();
    sys::open_event(perf::PERF_TYPE_SOFTWARE, clock, Some(&dir)).is_ok()
});

/// A guest with the model may skip the tests for other profiles, but not those for the model.
fn profile_is(wanted: fn(Profile) -> bool) -> (&'static str, bool) {
    match model::profile() {
        Some(profile) => ("other-profile", wanted(profile)),
        None => Need::Model.probe(),
    }
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
        && capabilities(None).is_ok_and(|sets| sets.effective.contains(CapabilitySet::SYS_ADMIN))
}

fn can_make_cgroups() -> bool {
    cgroup::hierarchy().is_some_and(|root| rustix::fs::access(root, Access::WRITE_OK).is_ok())
}
