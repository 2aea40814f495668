//! `ktally record`: takes a frame after each interval, and hands it to the recorder.

use std::num::NonZeroU64;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use ktally::recording::Setup;
use ktally::{Losses, Monitor};

use crate::args::{MonitorFlags, OwnEvents, Prepared, RetentionFlags};
use crate::exit::warn;
use crate::process::signals::Signals;
use crate::process::wait;
use crate::recorder::Recorder;
use crate::top::SOFTWARE_EVENTS;
use crate::wording::{LossLog, Worded};

#[derive(Debug, clap::Args)]
#[command(
    after_help = "It records the events of top, and those that -e and -M add. Give --replay DIR to top, why or stat to read them.",
    mut_args(|arg| match arg.get_id().as_str() {
        "pod" | "namespace" | "container" | "by" | "sort" => arg.hide(true),
        _ => arg,
    })
)]
pub(super) struct Args {
    /// The directory to record in; a recording that is there is continued
    #[arg(short = 'o', long = "output", value_name = "DIR")]
    record: PathBuf,

    /// Milliseconds in each frame
    #[arg(short = 'I', long, value_name = "MS", default_value_t = 1000,
          value_parser = clap::value_parser!(u64).range(50..=3_600_000))]
    interval: u64,

    /// Stop after N frames
    #[arg(short = 'n', long, value_name = "N")]
    iterations: Option<NonZeroU64>,

    #[command(flatten)]
    retention: RetentionFlags,
    #[command(flatten)]
    monitor: MonitorFlags,
}

pub(super) fn run(args: Args) -> Result<u8> {
    ensure!(
        !args.monitor.view.is_given(),
        "a recording holds every cgroup; select, group and sort when you replay it"
    );
    let Prepared { plan, view, .. } =
        (args.monitor).prepare(SOFTWARE_EVENTS, OwnEvents::AddToDefaults)?;
    // After the event tables, which a pipe can hold up, and before any thread.
    let signals = Signals::catch()?;
    let setup = Setup::new(&plan, view.columns.metrics());
    let mut monitor = Monitor::open(plan, &args.monitor.view.monitor_options(true))?;
    let (retention, interval) = (
        args.retention.retention(),
        Duration::from_millis(args.interval),
    );
    let mut recorder = Recorder::start(&args.record, retention, setup, monitor.header(), interval)?;
    let counted = count(&mut monitor, &mut recorder, &signals, args.iterations);
    let is_whole = recorder.finish();
    counted.map(|()| u8::from(!is_whole))
}

fn count(
    monitor: &mut Monitor,
    recorder: &mut Recorder,
    signals: &Signals,
    frames: Option<NonZeroU64>,
) -> Result<()> {
    let (mut losses, mut loss_log) = (Losses::default(), LossLog::default());
    let mut left = frames.map_or(u64::MAX, u64::from);
    while left > 0 {
        wait::until([signals.as_fd()], Some(recorder.due))?;
        left = match signals.take_stop() {
            Some(_) => 0,
            None if Instant::now() < recorder.due => continue,
            None => left - 1,
        };
        let frame = monitor.frame()?;
        frame.warnings.iter().map(Worded::worded).for_each(warn);
        losses += frame.losses;
        loss_log.note(losses).into_iter().for_each(warn);
        recorder.add(frame);
    }
    loss_log.finish().into_iter().for_each(warn);
    Ok(())
}
