//! `ktally stat`: flags become settings, a series of runs counts, and the reporter prints.

mod args;
mod attached;
mod bound_cgroups;
mod clock;
mod containers;
mod control;
mod control_command;
mod counters;
mod lists;
mod messages;
mod output;
mod replay;
mod reporter;
mod run;
mod schedule;
mod series;
mod settings;
mod target;
#[cfg(test)]
pub(crate) mod tests;
mod threads;

use anyhow::{Result, anyhow};
use libbpf_rs::PrintLevel;

pub(super) use self::args::Args;
use self::attached::Attached;
use self::control::Control;
use self::counters::Counters;
use self::messages::Messages;
use self::output::Output;
use self::reporter::Reporter;
use self::run::Runner;
use self::series::Series;
use self::settings::Settings;
use super::exit::{self, OrExit};
use crate::args::ensure_matched;
use crate::process::signals::Signals;
use crate::sys::signal;
use crate::wording::LossLog;
use ktally::ErrorKind;
use ktally::host::Hierarchy;
use ktally::monitor::Framer;
use ktally::plan::Plan;

pub(super) fn run(args: Args) -> Result<u8> {
    crate::sys::heap::use_one_heap();
    if let Some(recording) = args.replay.open().or_exit(exit::INVALID)? {
        return replay::run(&args, recording);
    }
    let settings = Settings::new(&args).or_exit(exit::INVALID)?;
    let mut series = Series::new(&args).or_exit(exit::USAGE)?;
    let mut runner = prepare(&args, settings).or_exit(exit::FATAL)?;

    // The runs before a failure are still printed.
    let counted = series.run(&mut runner);
    let matched = check_matches(&runner, &args);
    let printed = if matched.is_ok() {
        series.print_totals(&mut runner)
    } else {
        Ok(())
    };
    runner.reporter.messages.warn_all(&runner.losses.finish());
    counted.or_exit(exit::FATAL)?;
    matched
        .and_then(|()| check_containers(&runner))
        .or_exit(exit::INVALID)?;
    if !printed.as_ref().is_err_and(exit::is_closed_pipe) {
        printed.or_exit(exit::FATAL)?;
    }

    let status = series.exit.map_or(0, |exit| exit::status_of(exit.status));
    match runner.stopped_by {
        // Ending by the signal makes a shell's loop stop too, as it does for any interrupted program.
        Some(number)
            if series.exit.is_none() || (status == 0 && runner.schedule.runs != Some(1)) =>
        {
            drop(runner);
            signal::die_by(number);
            Ok(128 + number as u8)
        }
        _ => Ok(status),
    }
}

/// Opens everything that the runs need.
fn prepare(args: &Args, settings: Settings) -> Result<Runner> {
    let messages = Messages {
        quiet: args.output.quiet,
        verbosity: args.output.verbose,
    };
    if messages.verbosity > 0 {
        let level = if messages.verbosity > 1 {
            PrintLevel::Debug
        } else {
            PrintLevel::Info
        };
        libbpf_rs::set_print(Some((level, |_, line| exit::say(line.trim_end()))));
    }
    messages.warn_all(&settings.warnings);
    messages.encodings(&settings.plan.events);

    let control = args
        .timing
        .control
        .as_deref()
        .map(Control::open)
        .transpose()
        .or_exit(exit::USAGE)?;
    let output = Output::open(&args.output)?;
    let mut reporter = Reporter::new(&settings, &args.output, output, messages);
    // This must come after opening the output, which can block on a FIFO, and before any thread starts.
    let signals = Signals::catch()?;

    let Settings {
        mut plan,
        containers,
        threads,
        schedule,
        prints_totals,
        ..
    } = settings;
    let framer = containers.as_ref().map(|containers| {
        let gauges = (containers.view.columns).needs_gauges(containers.view.sort);
        plan.waits = (containers.view.columns).needs_waits(containers.view.sort);
        Framer::attach(&mut plan, &args.containers.monitor_options(gauges))
    });
    let framer = framer.transpose().or_exit(exit::INVALID)?;
    (reporter.containers, reporter.threads) = (containers, threads);
    let counts_command = target::is_command(&plan.target);
    let attached = Attached::of(&plan.target).filter(|_| args.command.is_empty());
    let mut counters = open_counters(plan, framer, args)?;
    counters.tell_notices(messages);
    for name in counters.session().unmatched() {
        let tree = tree(args);
        messages.warn(format_args!("no cgroup matches '{name}' yet in {tree}"));
    }
    reporter.begin(&args.output)?;
    Ok(Runner {
        schedule,
        counters,
        reporter,
        losses: LossLog::default(),
        control: control.unwrap_or_default(),
        signals,
        counts_command,
        prints_totals,
        attached,
        stopped_by: None,
    })
}

/// Where cgroups are looked for.
fn tree(args: &Args) -> String {
    let hierarchy = Hierarchy::open(args.target.cgroups.cgroup_root.as_deref());
    hierarchy.map_or("the cgroup tree".into(), |tree| {
        tree.mount().display().to_string()
    })
}

fn open_counters(plan: Plan, framer: Option<Framer>, args: &Args) -> Result<Counters> {
    let binds_cgroups = plan.events.iter().any(|event| event.cgroup.is_some());
    let counters = Counters::open(plan, framer).or_else(|error| {
        let status = match error.kind() {
            ErrorKind::InvalidEvent => exit::USAGE,
            ErrorKind::NotFound | ErrorKind::InvalidInput => exit::INVALID,
            _ => exit::FATAL,
        };
        Err(error).or_exit(status)
    })?;
    match counters.session().unmatched().first() {
        Some(name) if binds_cgroups => Err(anyhow!(
            "there is no cgroup '{name}' in {}; give -G a path below that, or wait for it with --for-each-cgroup",
            tree(args)
        ))
        .or_exit(exit::USAGE),
        _ => Ok(counters),
    }
}

/// Warns of each name and pattern that never matched, and fails if none did.
fn check_matches(runner: &Runner, args: &Args) -> Result<()> {
    let unmatched: Vec<_> = runner
        .counters
        .session()
        .unmatched()
        .iter()
        .map(|name| format!("'{name}'"))
        .collect();
    if !unmatched.is_empty() && !runner.reporter.saw_cgroup {
        return Err(anyhow!(
            "no cgroup matched {} in {}; give paths below that, or POSIX basic regular expressions",
            unmatched.join(", "),
            tree(args)
        ));
    }
    for name in unmatched {
        runner
            .reporter
            .messages
            .warn(format_args!("no cgroup matched {name} in {}", tree(args)));
    }
    Ok(())
}

fn check_containers(runner: &Runner) -> Result<()> {
    let containers = runner.reporter.containers.as_ref();
    containers.map_or(Ok(()), |containers| ensure_matched(&containers.view.query))
}
