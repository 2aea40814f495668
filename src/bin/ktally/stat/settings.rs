//! The options, checked against each other and turned into a plan.

use std::os::unix::ffi::OsStrExt;

use anyhow::{Result, bail, ensure};

use super::args::Args;
use super::containers::Containers;
use super::schedule::Schedule;
use super::target::{self, Chosen, is_all_threads};
use super::threads::ThreadOrder;
use crate::exit::{self, OrExit};
use crate::export::{CgroupColumn, Layout, Split};
use crate::link::{self, LeftToPerf};
use crate::wording::Worded;
use ktally::event::{self, Catalog, Event};
use ktally::host::Level;
use ktally::metric::{self, Metrics};
use ktally::plan::{CpuRows, Plan, Selection, Target};
use ktally::recording::Recording;
use ktally::view::{Columns, View};

pub(super) struct Settings {
    pub plan: Plan,
    pub metrics: Metrics,
    pub containers: Option<Containers>,
    pub threads: Option<ThreadOrder>,
    pub schedule: Schedule,
    /// False if only intervals are printed.
    pub prints_totals: bool,
    pub layout: Layout,
    pub title: String,
    pub warnings: Vec<String>,
}

impl Settings {
    pub fn new(args: &Args) -> Result<Self> {
        Self::with_source(args, None)
    }

    /// With a recording, the plan says only which of its events are shown.
    pub fn with_source(args: &Args, recording: Option<&Recording>) -> Result<Self> {
        refuse_missing_features(args).or_exit(exit::USAGE)?;
        let mut warnings = Vec::new();
        let schedule = Schedule::new(&args.timing, &mut warnings)?;
        let split = target::split(&args.split).or_exit(exit::USAGE)?;
        let mut chosen = Chosen::new(args, split, &mut warnings)?;
        let prints_totals = schedule.interval.is_none() || args.output.summary;
        if let Target::Cgroups(cgroups) = &mut chosen.target {
            cgroups.forget_ended = !prints_totals;
        }

        let catalog = match recording {
            Some(recording) => recording.catalog(args.events.tables.options()),
            None => catalog(args).or_exit(exit::USAGE)?,
        };
        let mut plan = Plan {
            events: events(args, &chosen.target, &catalog, recording).or_exit(exit::USAGE)?,
            target: chosen.target.clone(),
            backend: target::backend(&args.target),
            max_overhead: args.target.overhead.uncapped_by_default()?,
            placeholders: true,
            waits: ktally::WaitDetail::Off,
            cpu_rows: match split {
                // `-v` prints what each CPU counted.
                Split::Cpus(_) if args.output.verbose > 0 => CpuRows::Each,
                Split::Cpus(level) => CpuRows::Units(level),
                Split::None | Split::Threads => CpuRows::Together,
            },
        };
        if args.split.hybrid_merge && split != Split::Cpus(Level::Cpu) {
            plan.events = event::sum_kinds_of_core(plan.events);
        }
        let metrics = args
            .metrics
            .plan(&mut plan, &catalog)
            .inspect_err(|error| {
                // perf has the metrics of a hybrid CPU, but cannot list them for us.
                let is_unknown = error.kind() == ktally::ErrorKind::NotFound;
                if is_unknown && catalog.has_kinds_of_core() && recording.is_none() {
                    link::hand_over();
                }
            })?;
        ensure!(
            !(args.split.hybrid_merge && metrics.need_cores_apart),
            LeftToPerf(
                "these metrics have a formula for each kind of core; leave out --hybrid-merge"
                    .into()
            )
        );
        chosen.widen_for(&plan.events);
        chosen.check(split)?;
        plan.target = chosen.target;
        warnings.extend(catalog.take_warnings().iter().map(Worded::worded));

        let layout = layout(args, &plan.target, split, &schedule);
        check_output(args, &layout)?;
        let view = args.has_view().then(|| view(args, &plan, &metrics));
        let (containers, threads) = match view.transpose()? {
            None => (None, None),
            Some(view) if split == Split::Threads => {
                (None, Some(ThreadOrder::new(view, &plan.events)?))
            }
            Some(view) => (
                Some(Containers::new(view, &plan.events, prints_totals)),
                None,
            ),
        };
        Ok(Self {
            containers,
            threads,
            prints_totals,
            plan,
            metrics,
            schedule,
            layout,
            title: chosen.title,
            warnings,
        })
    }
}

fn refuse_missing_features(args: &Args) -> Result<()> {
    let refused = &args.refused;
    let options = [
        ("--iostat", refused.iostat.is_some()),
        ("--smi-cost", refused.smi_cost),
        ("--record-tpebs", refused.record_tpebs),
        ("--tpebs-mode", refused.tpebs_mode.is_some()),
    ];
    if let Some((option, _)) = options.into_iter().find(|(_, given)| *given) {
        bail!(LeftToPerf(format!(
            "ktally does not have perf's {option}; use perf for it"
        )));
    }
    let first_word = args.command.first().map_or(&[][..], |word| word.as_bytes());
    for subcommand in ["record", "report"] {
        ensure!(
            first_word.len() < 3 || !subcommand.as_bytes().starts_with(first_word),
            LeftToPerf(format!(
                "ktally does not have perf's `stat {subcommand}`; save counts with -j -o FILE, or give a program of that name with its path"
            ))
        );
    }
    Ok(())
}

fn catalog(args: &Args) -> Result<Catalog> {
    let flags = &args.events;
    ensure!(
        !(flags.all_user && flags.all_kernel),
        "--all-user and --all-kernel cannot be used together; choose one"
    );
    Ok(Catalog::new(event::Options {
        all_user: flags.all_user,
        all_kernel: flags.all_kernel,
        cpu_type: flags.cputype.clone(),
        pmu_filter: flags.pmu_filter.clone(),
        guests: (args.containers).guests(args.shows_containers()),
        ..flags.tables.options()
    }))
}

fn events(
    args: &Args,
    target: &Target,
    catalog: &Catalog,
    recording: Option<&Recording>,
) -> Result<Vec<Event>> {
    let mut events = args.events.cgroups.resolve(&args.events.list, catalog)?;
    if args.events.null {
        return Ok(events);
    }
    let takes_defaults = events.is_empty() && !args.metrics.any();
    if let Some(recording) = recording.filter(|_| takes_defaults) {
        events = recording.events();
    } else if takes_defaults {
        events = catalog.defaults(
            matches!(target, Target::Cpus(_) | Target::Cgroups(_)) || is_all_threads(target),
        )?;
        // Top-down is costly wherever it is read at each switch.
        let is_read_often = args.target.bpf_counters
            || matches!(target, Target::Cgroups(_) | Target::BpfPrograms(_));
        // Each kind of core has top-down metrics of its own.
        let merges_kinds = args.split.hybrid_merge && catalog.has_kinds_of_core();
        if !is_read_often && !merges_kinds {
            metric::add_default_topdown(&mut events, catalog);
        }
    }
    events.extend(catalog.detailed(args.events.detailed)?);
    events.extend(args.containers.events_to_sort(&events, catalog)?);
    Ok(events)
}

fn view(args: &Args, plan: &Plan, metrics: &Metrics) -> Result<View> {
    let header = ktally::monitor::describe(&plan.events);
    let columns = Columns::new(&header, &[], metrics.clone());
    let mut view = args.containers.view(columns, &header)?;
    view.top = args.top.top;
    Ok(view)
}

fn layout(args: &Args, target: &Target, split: Split, schedule: &Schedule) -> Layout {
    Layout {
        split,
        cgroups: match target {
            Target::Cgroups(cgroups) if matches!(cgroups.selection, Selection::PerEvent) => {
                CgroupColumn::PerEvent
            }
            Target::Cgroups(_) => CgroupColumn::Outermost,
            _ => CgroupColumn::None,
        },
        align_cgroups: args.shows_containers(),
        unscaled: args.output.no_scale,
        core_sum_on_each_cpu: args.split.percore_show_thread,
        hide_zeros: is_all_threads(target),
        hide_zero_events: args.output.hide_zero_events,
        metric_only: args.output.metric_only || args.metrics.implies_metric_only(),
        repeated: schedule.is_repeated(),
    }
}

fn check_output(args: &Args, layout: &Layout) -> Result<()> {
    let flags = &args.output;
    let csv = flags.field_separator.is_some();
    // The parser takes the sign in `-x=` for punctuation.
    ensure!(
        flags.field_separator.as_deref() != Some(""),
        "the separator of -x is empty; for an equals sign, write -x ="
    );
    let conflicts = [
        (csv && flags.json_output, "-x", "-j"),
        (csv && flags.big_num, "-x", "-B"),
        (
            flags.output.is_some() && flags.log_fd.is_some_and(|fd| fd > 0),
            "-o",
            "--log-fd",
        ),
        (layout.metric_only && layout.repeated, "--metric-only", "-r"),
        (
            layout.metric_only && layout.split == Split::Threads,
            "--metric-only",
            "--per-thread",
        ),
    ];
    if let Some((_, one, other)) = conflicts.into_iter().find(|(conflict, ..)| *conflict) {
        bail!("{one} and {other} cannot be used together; choose one");
    }
    ensure!(
        layout.repeated || !flags.table,
        "--table needs -r with at least 2 runs"
    );
    Ok(())
}
