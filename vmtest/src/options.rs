//! The description of one guest.

use std::path::PathBuf;

use crate::arch::Arch;
use crate::model_pmu::Profile;

/// A machine, its files, and the command that it runs.
#[derive(Debug, clap::Args)]
pub struct Guest {
    /// 5.10, 6.1, 6.12, 7 (the newest 7.x), or the path of a kernel image
    pub kernel: String,
    /// The guest's architecture
    #[arg(long, value_enum, default_value_t = Arch::HOST)]
    pub arch: Arch,
    /// Online CPUs
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = clap::value_parser!(u8).range(1..))]
    pub cpus: u8,
    /// Possible CPUs, if there are to be more than online ones
    #[arg(long, value_name = "N")]
    pub possible_cpus: Option<u8>,
    /// Memory, which also holds the files
    #[arg(long, value_name = "MIB", default_value_t = 1024)]
    pub memory: u32,
    /// What is mounted at /sys/fs/cgroup
    #[arg(long, value_enum, default_value_t = Cgroups::V2)]
    pub cgroups: Cgroups,
    /// Run as user 1000, who owns the cgroup tree and may read tracefs
    #[arg(long)]
    pub user: bool,
    /// Run as that user with these capabilities, such as bpf,perfmon
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub caps: Vec<String>,
    /// Set kernel.perf_event_paranoid (Debian's kernels start at 3)
    #[arg(long, value_name = "LEVEL", allow_negative_numbers = true)]
    pub paranoid: Option<i8>,
    /// Make each instruction take one nanosecond; arm64's PMU then counts instructions
    #[arg(long)]
    pub icount: bool,
    /// Load a model of this processor's performance counters; needs the kernel 6.12
    #[arg(long, value_enum, value_name = "PROFILE")]
    pub pmu: Option<Profile>,
    /// Set a parameter of that model, such as read_ns=485
    #[arg(long, value_name = "NAME=VALUE", requires = "pmu", value_parser = assignment)]
    pub pmu_setting: Vec<String>,
    /// Use KVM, unless the guest is foreign or has --icount
    #[arg(long, env = "VMTEST_KVM", value_parser = clap::builder::FalseyValueParser::new())]
    pub kvm: bool,
    /// Copy a program and its libraries to the same path, and link it into the guest's PATH
    #[arg(short, long = "program", value_name = "PROGRAM")]
    pub programs: Vec<PathBuf>,
    /// Copy Debian's perf 6.12, and name it in KTALLY_PERF
    #[arg(long)]
    pub perf: bool,
    /// Copy a file or a directory
    #[arg(short, long = "file", value_name = "HOST[:GUEST]")]
    pub files: Vec<String>,
    /// Set a variable for the command
    #[arg(short, long, value_name = "NAME=VALUE", value_parser = assignment)]
    pub env: Vec<String>,
    /// Run shell code as root before the command
    #[arg(long, value_name = "CODE")]
    pub setup: Vec<String>,
    /// Boot from a disk made of this directory, with the command as init. It sets the machine up
    /// itself, and ends by printing `@@vmtest-status STATUS` on the console
    #[arg(long, value_name = "DIRECTORY", conflicts_with_all = [
        "cgroups", "user", "caps", "paranoid", "programs", "files", "env", "setup", "allow_skip", "pmu", "perf",
    ])]
    pub root: Option<PathBuf>,
    /// Fail unless the output ends a run of at least one test
    #[arg(long)]
    pub tests: bool,
    /// The needs for which the suite may skip a test; any other skip fails
    #[arg(long, value_name = "LIST")]
    pub allow_skip: Option<String>,
    /// Stop the guest and fail after this long
    #[arg(long, value_name = "SECONDS", default_value_t = 300)]
    pub timeout: u32,
    /// Add to the kernel's command line
    #[arg(long, value_name = "WORDS")]
    pub append: Vec<String>,
    /// Add to QEMU's command line; split as a shell would
    #[arg(long, value_name = "WORDS", allow_hyphen_values = true)]
    pub qemu: Vec<String>,
    /// A program's path, which is copied; or the name of a --program or a busybox tool
    #[arg(last = true, required = true)]
    pub command: Vec<String>,
}

/// The layouts of cgroup file systems that distributions use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Cgroups {
    /// cgroup2 with the cpu, memory and pids controllers enabled
    V2,
    /// cgroup2 with no controller enabled
    V2Fresh,
    /// Only v1 hierarchies: perf_event, cpu,cpuacct, pids and freezer
    V1,
    /// Those, and cgroup2 at unified/
    Hybrid,
}

impl Guest {
    pub fn is_unprivileged(&self) -> bool {
        self.user || !self.caps.is_empty()
    }
}

fn assignment(text: &str) -> Result<String, &'static str> {
    match text.split_once('=') {
        Some((name, _)) if !name.is_empty() => Ok(text.to_owned()),
        _ => Err("expected NAME=VALUE"),
    }
}
