//! What the user typed. `settings` decides what it means.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Arg, ArgAction};

use super::bound_cgroups::BoundCgroups;
use crate::args::{
    CgroupFlags, CpuFlag, EventList, MetricFlags, OverheadFlag, ReplayFlags, TablesFlag, TopFlag,
    ViewFlags,
};

/// The options that say how or where to count, which a recording has settled.
#[rustfmt::skip]
const ONLY_LIVE: &[&str] = &[
    "command", "pid", "tid", "bpf_prog", "cpu_list", "no_inherit", "cgroup", "for_each_cgroup",
    "max_cgroups", "max_processes", "bpf_counters", "no_bpf_counters", "max_overhead", "pfm_events",
    "filter", "detailed", "all_user", "all_kernel", "cputype", "pmu_filter", "exclude_guests", "timeout", "delay",
    "control", "repeat", "pre", "post", "sync", "no_aggr", "per_thread", "per_core", "per_cache",
    "per_cluster", "per_die", "per_socket", "per_node",
];

#[derive(Debug, clap::Args)]
#[command(args_override_self = true, args = negations(), mut_arg("replay", |arg| arg.conflicts_with_all(ONLY_LIVE)))]
pub(crate) struct Args {
    #[command(flatten, next_help_heading = "Events")]
    pub(super) events: EventArgs,
    #[command(flatten, next_help_heading = "Target")]
    pub(super) target: TargetArgs,
    #[command(flatten, next_help_heading = "Containers")]
    pub(super) containers: ViewFlags,
    #[command(flatten, next_help_heading = "Containers")]
    pub(super) top: TopFlag,
    #[command(flatten, next_help_heading = "Timing")]
    pub(super) timing: TimingArgs,
    #[command(flatten, next_help_heading = "Aggregation")]
    pub(super) split: SplitArgs,
    #[command(flatten, next_help_heading = "Metrics")]
    pub(super) metrics: MetricFlags,
    #[command(flatten, next_help_heading = "Output")]
    pub(super) output: OutputArgs,
    #[command(flatten)]
    pub(super) replay: ReplayFlags,
    #[command(flatten)]
    pub(super) refused: RefusedArgs,
    /// The command to run, and its arguments
    #[arg(trailing_var_arg = true, help_heading = "Arguments", value_hint = clap::ValueHint::CommandWithArguments)]
    pub(super) command: Vec<OsString>,
}

impl Args {
    /// True if the rows are the view's groups.
    pub(super) fn shows_containers(&self) -> bool {
        self.has_view()
            && (self.containers.chooses_rows() || !self.split.per_thread || self.split.no_aggr)
    }

    /// True if the rows are selected, sorted or cut off.
    pub(super) fn has_view(&self) -> bool {
        self.replay.is_given() || self.containers.is_given() || self.top.top.is_some()
    }
}

#[derive(Debug, clap::Args)]
pub(super) struct EventArgs {
    #[command(flatten)]
    pub list: EventList,
    #[command(flatten)]
    pub cgroups: BoundCgroups,
    /// Add cache events; up to three times for more
    #[arg(short, long, action = ArgAction::Count)]
    pub detailed: u8,
    /// Count no default events: print only the times
    #[arg(short, long)]
    pub null: bool,
    /// Count only user mode in all events
    #[arg(long)]
    pub all_user: bool,
    /// Count only kernel mode in all events
    #[arg(long)]
    pub all_kernel: bool,
    /// On a hybrid CPU, count on one kind of core: core, atom or a PMU's name
    #[arg(long, value_name = "TYPE")]
    pub cputype: Option<String>,
    /// Count an event that several PMUs have only on those that match this name or glob
    #[arg(long, value_name = "PMU")]
    pub pmu_filter: Option<String>,
    #[command(flatten)]
    pub tables: TablesFlag,
}

#[derive(Debug, clap::Args)]
pub(super) struct TargetArgs {
    /// Count on all CPUs
    #[arg(short, long)]
    pub all_cpus: bool,
    #[command(flatten)]
    pub cpus: CpuFlag,
    /// Count these running processes
    #[arg(short, long, value_name = "LIST")]
    pub pid: Option<String>,
    /// Count these running threads
    #[arg(short, long, value_name = "LIST")]
    pub tid: Option<String>,
    /// Do not count new threads and children
    #[arg(short = 'i', long)]
    pub no_inherit: bool,
    /// Count all events for each of these cgroups: paths, or POSIX basic regular expressions
    #[arg(long, value_name = "LIST")]
    pub for_each_cgroup: Option<OsString>,
    #[command(flatten)]
    pub cgroups: CgroupFlags,
    /// Count only while the BPF programs with these ids run
    #[arg(short, long, value_name = "LIST")]
    pub bpf_prog: Option<String>,
    /// Count with BPF, or fail [default for cgroups, where it is permitted]
    #[arg(long)]
    pub bpf_counters: bool,
    /// Count with perf descriptors alone
    #[arg(long, overrides_with = "bpf_counters")]
    pub no_bpf_counters: bool,
    #[command(flatten)]
    pub overhead: OverheadFlag,
    /// Accepted for perf's sake; counters are shared without a pinned map
    #[arg(long = "bpf-attr-map", value_name = "PATH")]
    pub _bpf_attr_map: Option<PathBuf>,
    /// Accepted for perf's sake; ktally does not move between CPUs to read their counters
    #[arg(long = "no-affinity")]
    pub _no_affinity: bool,
}

#[derive(Debug, clap::Args)]
pub(super) struct TimingArgs {
    /// Print the counts of every MS milliseconds
    #[arg(short = 'I', long, value_name = "MS")]
    pub interval_print: Option<u32>,
    /// Stop after N intervals
    #[arg(long, value_name = "N")]
    pub interval_count: Option<u64>,
    /// Stop after MS milliseconds; the command gets SIGTERM
    #[arg(long, value_name = "MS")]
    pub timeout: Option<u32>,
    /// Start counting after MS milliseconds; -1 waits for --control
    #[arg(short = 'D', long, value_name = "MS", allow_negative_numbers = true)]
    pub delay: Option<i32>,
    /// Take commands such as enable and disable from fd:CTL[,ACK] or fifo:CTL[,ACK]
    #[arg(long, value_name = "SPEC", aliases = ["co", "con", "cont"])]
    pub control: Option<OsString>,
    /// Run N times and print the means; 0 runs for ever and prints each run
    #[arg(
        short,
        long,
        value_name = "N",
        alias = "rep",
        default_value_t = 1,
        hide_default_value = true
    )]
    pub repeat: u32,
    /// Run this shell command before each run
    #[arg(long, value_name = "COMMAND")]
    pub pre: Option<OsString>,
    /// Run this shell command after each run that succeeded
    #[arg(long, value_name = "COMMAND", alias = "po")]
    pub post: Option<OsString>,
    /// Flush the file systems before each run
    #[arg(short = 'S', long)]
    pub sync: bool,
}

#[derive(Debug, clap::Args)]
pub(super) struct SplitArgs {
    /// Print each CPU, and each instance of a PMU
    #[arg(short = 'A', long, visible_alias = "no-merge")]
    pub no_aggr: bool,
    /// Print each thread that exists at the start
    #[arg(long)]
    pub per_thread: bool,
    /// Print each core
    #[arg(long)]
    pub per_core: bool,
    /// Print each cache of a level, such as L2 [default: the last level]
    #[arg(long, value_name = "LEVEL", require_equals = true)]
    pub per_cache: Option<Option<String>>,
    /// Print each cluster
    #[arg(long)]
    pub per_cluster: bool,
    /// Print each die
    #[arg(long)]
    pub per_die: bool,
    /// Print each socket
    #[arg(long)]
    pub per_socket: bool,
    /// Print each NUMA node
    #[arg(long)]
    pub per_node: bool,
    /// With -A, print a percore event's sum on each CPU of the core
    #[arg(long)]
    pub percore_show_thread: bool,
    /// On a hybrid CPU, sum the kinds of core
    #[arg(long)]
    pub hybrid_merge: bool,
}

#[derive(Debug, clap::Args)]
pub(super) struct OutputArgs {
    /// Print CSV with this separator; \t is a tab
    #[arg(short = 'x', long, value_name = "SEP", allow_hyphen_values = true)]
    pub field_separator: Option<String>,
    /// Print one JSON object on each line
    #[arg(short, long)]
    pub json_output: bool,
    /// Write the counts to FILE instead of standard error
    #[arg(short, long, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Append to the output file
    #[arg(long)]
    pub append: bool,
    /// Write the counts to this descriptor; 1 is standard output
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(0..))]
    pub log_fd: Option<i32>,
    /// Print only the metrics, on one line
    #[arg(long)]
    pub metric_only: bool,
    /// Leave out the lines whose count is zero
    #[arg(long)]
    pub hide_zero_events: bool,
    /// Print totals after the intervals
    #[arg(long)]
    pub summary: bool,
    /// Leave the word "summary" out of CSV totals
    #[arg(long)]
    pub no_csv_summary: bool,
    /// Clear the terminal before each interval
    #[arg(long)]
    pub interval_clear: bool,
    /// With -r, list the elapsed time of each run
    #[arg(long)]
    pub table: bool,
    /// Group digits as the locale does [default]
    #[arg(short = 'B', long)]
    pub big_num: bool,
    /// Do not group digits
    #[arg(long, overrides_with = "big_num")]
    pub no_big_num: bool,
    /// Do not extrapolate the counts of multiplexed events
    #[arg(long)]
    pub no_scale: bool,
    /// Also print raw counts and libbpf's log; twice for the events' encodings
    #[arg(short, long, action = ArgAction::Count)]
    pub verbose: u8,
    /// Print nothing but errors
    #[arg(long)]
    pub quiet: bool,
}

// perf's options that are known only so that they can be refused by name.
#[derive(Debug, clap::Args)]
pub(super) struct RefusedArgs {
    #[arg(long, hide = true, require_equals = true)]
    pub iostat: Option<Option<String>>,
    #[arg(long, hide = true)]
    pub smi_cost: bool,
    #[arg(long, hide = true)]
    pub record_tpebs: bool,
    #[arg(long, hide = true)]
    pub tpebs_mode: Option<String>,
}

/// perf has an opposite for each switch, which cancels an earlier use of it.
fn negations() -> impl Iterator<Item = Arg> {
    const OPPOSITES: [(&str, &str); 35] = [
        ("affinity", "_no_affinity"),
        ("aggr", "no_aggr"),
        ("csv-summary", "no_csv_summary"),
        ("inherit", "no_inherit"),
        ("merge", "no_aggr"),
        ("scale", "no_scale"),
        ("no-all-cpus", "all_cpus"),
        ("no-all-kernel", "all_kernel"),
        ("no-all-user", "all_user"),
        ("no-append", "append"),
        ("no-detailed", "detailed"),
        ("no-hide-zero-events", "hide_zero_events"),
        ("no-hybrid-merge", "hybrid_merge"),
        ("no-interval-clear", "interval_clear"),
        ("no-json-output", "json_output"),
        ("no-metric-no-group", "metric_no_group"),
        ("no-metric-no-merge", "metric_no_merge"),
        ("no-metric-no-threshold", "metric_no_threshold"),
        ("no-metric-only", "metric_only"),
        ("no-null", "null"),
        ("no-per-cache", "per_cache"),
        ("no-per-cluster", "per_cluster"),
        ("no-per-core", "per_core"),
        ("no-per-die", "per_die"),
        ("no-per-node", "per_node"),
        ("no-per-socket", "per_socket"),
        ("no-per-thread", "per_thread"),
        ("no-percore-show-thread", "percore_show_thread"),
        ("no-quiet", "quiet"),
        ("no-summary", "summary"),
        ("no-sync", "sync"),
        ("no-table", "table"),
        ("no-topdown", "topdown"),
        ("no-transaction", "transaction"),
        ("no-verbose", "verbose"),
    ];
    OPPOSITES.into_iter().map(|(opposite, switch)| {
        let flag = Arg::new(opposite).long(opposite).action(ArgAction::SetTrue);
        flag.hide(true).overrides_with(switch)
    })
}
