//! Turns the target and aggregation options into whom we count, and what gets a line of output.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result, bail, ensure};

use super::args::{Args, SplitArgs, TargetArgs};
use super::lists::{cgroup_selection, ids};
use crate::export::Split;
use ktally::Name;
use ktally::event::{Event, Scope, Source, Tool};
use ktally::host::Level;
use ktally::plan::{Backend, Selection, Target, TaskSet, Tasks};

const SYSTEM_WIDE: &str = "'system wide'";

/// A target, and its name in the heading of the text format.
pub(super) struct Chosen {
    pub target: Target,
    pub title: String,
}

impl Chosen {
    pub fn new(args: &Args, split: Split, warnings: &mut Vec<String>) -> Result<Self> {
        let flags = &args.target;
        let selection = selection(args)?;
        let cpus = flags.cpus.cpus()?;
        let tasks = |which| {
            Target::Tasks(Tasks {
                which,
                inherit: !flags.no_inherit,
                per_thread: split == Split::Threads,
            })
        };
        let (option, target, kind, list) = if let Some(list) = &flags.bpf_prog {
            (
                "-b",
                Target::BpfPrograms(ids("-b", list)?),
                "'BPF program(s) ",
                list,
            )
        } else if let Some(list) = &flags.pid {
            (
                "-p",
                tasks(TaskSet::Processes(ids("-p", list)?)),
                "process id '",
                list,
            )
        } else if let Some(list) = &flags.tid {
            (
                "-t",
                tasks(TaskSet::Threads(ids("-t", list)?)),
                "thread id '",
                list,
            )
        } else if !flags.all_cpus
            && cpus.is_none()
            && selection.is_none()
            && !args.command.is_empty()
        {
            return Ok(Self {
                target: tasks(TaskSet::Command),
                title: command_title(&args.command),
            });
        } else {
            let target = match selection {
                Some(selection) => Target::Cgroups(ktally::plan::Cgroups {
                    cpus,
                    max_processes: (args.containers.needs_processes())
                        .then_some(flags.cgroups.max_processes),
                    ..flags.cgroups.plan(selection)
                }),
                None if split == Split::Threads && cpus.is_none() => tasks(TaskSet::All),
                None => Target::Cpus(cpus),
            };
            let title = match &flags.cpus.cpu_list {
                Some(list) if !flags.all_cpus => format!("'CPU(s) {}'", one_line(list)),
                _ => SYSTEM_WIDE.to_owned(),
            };
            return Ok(Self { target, title });
        };
        ensure!(
            selection.is_none(),
            "cgroups are counted on CPUs, not with {option}; leave one of them out"
        );
        warnings.extend(overridden(flags, option));
        Ok(Self {
            target,
            title: format!("{kind}{}'", one_line(list)),
        })
    }

    /// If none of the events can be counted for a task, the command only sets the duration.
    pub fn widen_for(&mut self, events: &[Event]) {
        let needs_no_task = |event: &Event| match &event.source {
            Source::Perf(perf) => matches!(perf.scope, Scope::Uncore(_)),
            source => *source == Source::Tool(Tool::Duration),
        };
        if is_command(&self.target) && !events.is_empty() && events.iter().all(needs_no_task) {
            self.target = Target::Cpus(None);
            self.title = SYSTEM_WIDE.to_owned();
        }
    }

    pub fn check(&self, split: Split) -> Result<()> {
        match (split, &self.target) {
            (Split::Cpus(_), Target::Cgroups(cgroups)) if cgroups.max_processes.is_some() => bail!(
                "--by process and --by command add all CPUs up; leave out -A and the --per-core family, or choose CPUs with -C"
            ),
            (Split::None, _) | (Split::Cpus(_), Target::Cpus(_) | Target::Cgroups(_)) => Ok(()),
            (Split::Threads, Target::Tasks(_)) if !is_command(&self.target) => Ok(()),
            (Split::Threads, _) => bail!("--per-thread needs -p, -t or -a, without -C and cgroups"),
            (Split::Cpus(_), _) => bail!(
                "-A and the --per-core family are only available in system-wide mode; use -a or -C as the target"
            ),
        }
    }
}

pub(super) fn is_command(target: &Target) -> bool {
    matches!(target, Target::Tasks(tasks) if matches!(tasks.which, TaskSet::Command))
}

pub(super) fn is_all_threads(target: &Target) -> bool {
    matches!(target, Target::Tasks(tasks) if matches!(tasks.which, TaskSet::All))
}

fn selection(args: &Args) -> Result<Option<Selection>> {
    Ok(
        match (
            args.events.cgroups.is_given(),
            &args.target.for_each_cgroup,
            args.shows_containers(),
        ) {
            (false, None, false) => None,
            (true, None, false) => Some(Selection::PerEvent),
            (false, Some(list), false) => Some(cgroup_selection(list)),
            (false, None, true) => Some(Selection::Partition),
            (true, Some(_), _) => {
                bail!("-G and --for-each-cgroup cannot be used together; choose one")
            }
            (_, _, true) => bail!(
                "--pod, --namespace, --container, --by, --sort and --top choose the cgroups themselves; leave out -G and --for-each-cgroup"
            ),
        },
    )
}

fn overridden(flags: &TargetArgs, winner: &str) -> impl Iterator<Item = String> {
    let given = [
        ("-p", flags.pid.is_some()),
        ("-t", flags.tid.is_some()),
        ("-a", flags.all_cpus),
        ("-C", flags.cpus.cpu_list.is_some()),
    ];
    let losers = given
        .into_iter()
        .filter(move |&(option, given)| given && option != winner);
    losers.map(move |(option, _)| format!("{winner} overrides {option}"))
}

fn one_line(list: &str) -> String {
    list.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn command_title(command: &[OsString]) -> String {
    format!("'{}'", Name::from(command.join(" ".as_ref()).as_bytes()))
}

pub(super) fn backend(flags: &TargetArgs) -> Backend {
    match (flags.bpf_counters, flags.no_bpf_counters) {
        (true, _) => Backend::Bpf,
        (_, true) => Backend::Descriptors,
        _ => Backend::Auto,
    }
}

/// Of several modes, the finest wins.
pub(super) fn split(flags: &SplitArgs) -> Result<Split> {
    let cache_level = flags
        .per_cache
        .as_ref()
        .and_then(Option::as_deref)
        .map(cache_level)
        .transpose()?;
    let modes = [
        (flags.no_aggr, Split::Cpus(Level::Cpu)),
        (flags.per_thread, Split::Threads),
        (flags.per_core, Split::Cpus(Level::Core)),
        (
            flags.per_cache.is_some(),
            Split::Cpus(Level::Cache(cache_level)),
        ),
        (flags.per_cluster, Split::Cpus(Level::Cluster)),
        (flags.per_die, Split::Cpus(Level::Die)),
        (flags.per_socket, Split::Cpus(Level::Socket)),
        (flags.per_node, Split::Cpus(Level::Node)),
    ];
    Ok(modes
        .into_iter()
        .find_map(|(given, split)| given.then_some(split))
        .unwrap_or_default())
}

fn cache_level(text: &str) -> Result<u32> {
    let level = text
        .trim()
        .strip_prefix(['L', 'l'])
        .and_then(|number| number.parse().ok());
    level
        .filter(|level| (1..=4).contains(level))
        .with_context(|| {
            format!(
                "'{}' is not a cache level; write --per-cache=L1 to --per-cache=L4",
                Name::from(text)
            )
        })
}
