//! `stat --replay`: the frames of a recording go to the reporter, as those of a run would.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use ktally::recording::{Recording, Replay};
use ktally::{Count, Losses, Snapshot, WaitDetail};

use super::args::Args;
use super::messages::Messages;
use super::output::Output;
use super::reporter::Reporter;
use super::settings::Settings;
use crate::args::ensure_matched;
use crate::exit::{self, OrExit};
use crate::wording::Worded;
use crate::{replay, wall_clock};

pub(super) fn run(args: &Args, recording: Recording) -> Result<u8> {
    let mut settings = Settings::with_source(args, Some(&recording)).or_exit(exit::INVALID)?;
    let (from, to) = recording.span();
    let [from, to] = [from, to].map(wall_clock::local);
    settings.title = format!("'recording from {from} to {to}'");
    let mut frames = Replay::new(recording, &settings.plan.events);
    let containers = (settings.containers.take()).context("a replay has no view; this is a bug")?;
    let needed = containers.view.columns.needs_waits(containers.view.sort);
    replay::ensure_recorded(&frames, &containers.view, needed).or_exit(exit::INVALID)?;
    if needed == WaitDetail::Off {
        frames.skip_waits();
    }

    let messages = Messages {
        quiet: args.output.quiet,
        verbosity: args.output.verbose,
    };
    messages.warn_all(&settings.warnings);
    let mut reporter = Reporter::new(
        &settings,
        &args.output,
        Output::open(&args.output)?,
        messages,
    );
    reporter.containers = Some(containers);
    reporter.begin(&args.output)?;

    let events = Arc::clone(&frames.header().events);
    let counted = |length| Snapshot::new(length, Arc::clone(&events), Vec::new());
    let (mut elapsed, mut losses) = (Duration::ZERO, Losses::default());
    let (mut time, mut last_end) = (Duration::ZERO, None::<SystemTime>);
    let schedule = settings.schedule;
    for _ in 0..schedule.interval_count.unwrap_or(u64::MAX) {
        let frame = match schedule.interval {
            Some(length) => frames.interval(length),
            None => frames.long_frame(),
        };
        messages.warn_all(&replay::notices(&mut frames));
        let Some(mut frame) = frame else { break };
        for row in &mut frame.rows {
            // An event without a count would get no line, where it must show as not supported.
            let counts = row.usage.counts.iter_mut().zip(events.iter());
            (counts.filter(|(_, event)| !event.supported))
                .for_each(|(count, _)| *count = Some(Count::default()));
        }
        (reporter.containers.iter_mut()).for_each(|containers| containers.add(&frame));
        elapsed = elapsed.saturating_add(frame.length);
        losses += frame.losses;
        if schedule.interval.is_some() {
            // By the wall clock, so that a gap shows, unless that was set back.
            let last_end = last_end.replace(frame.time);
            let passed = last_end.and_then(|end| frame.time.duration_since(end).ok());
            time = time.saturating_add(passed.unwrap_or(frame.length));
            (reporter.interval(&counted(frame.length), time)).or_exit(exit::FATAL)?;
        }
    }
    if settings.prints_totals {
        reporter.add_run(&counted(elapsed));
        reporter.totals(None).or_exit(exit::FATAL)?;
    }
    messages.warn_all(&Vec::from_iter(losses.iter().map(|loss| loss.worded())));
    let mut queries = reporter.containers.iter().map(|all| &all.view.query);
    queries
        .try_for_each(ensure_matched)
        .or_exit(exit::INVALID)?;
    Ok(0)
}
