//! `ktally serve`: frames become series, and series become text.

mod args;
mod capabilities;
mod cost;
mod exporter;
mod exposition;
mod families;
mod gzip;
mod http;
mod labels;
mod sampler;
mod state;
mod store;
#[cfg(test)]
pub(crate) mod tests;

use std::io::{self, PipeReader};
use std::net::TcpListener;
use std::os::fd::AsFd;
use std::path::Path;
use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::event::PollFlags;

pub(super) use self::args::Args;
use self::exporter::Exporter;
use self::sampler::{Request, Sampler};
use self::state::StateFile;
use super::exit::{self, OrExit, say, warn};
use crate::args::unmatched_notices;
use crate::process::signals::{GRACE, Signals};
use crate::process::wait;
use crate::recorder::Recorder;
use crate::wording::Worded;
use ktally::event::Event;
use ktally::plan::Plan;
use ktally::recording::Setup;
use ktally::view::View;
use ktally::{Header, Monitor};

pub(super) fn run(args: Args) -> Result<u8> {
    // Reading tracefs and binding a low port may need capabilities that counting does not.
    let (plan, view) = args.prepare().or_exit(exit::USAGE)?;
    // After the event tables, which a pipe can hold up, and before any thread.
    let signals = Signals::catch()?;
    let listener = TcpListener::bind(args.listen)
        .with_context(|| format!("cannot listen on {} (set with --listen)", args.listen))?;
    let address = listener.local_addr()?;
    capabilities::keep_for_counting()?;

    let sampler = start_counting(&args, plan, view)?;
    let (requests, inbox) = mpsc::channel();
    let (sampler_ended, sampler_lives) = io::pipe()?;
    let (server_ended, server_lives) = io::pipe()?;
    let sampler = spawn("ktally-sample", move || {
        let _closed_at_the_end = sampler_lives;
        sampler.run(&inbox)
    })?;

    // The thread that reads from the network gets no capability.
    capabilities::keep_none()?;
    let server = http::Server::new(listener, requests.clone());
    let server = server.context("cannot start the HTTP server")?;
    spawn("ktally-http", || {
        let _closed_at_the_end = server_lives;
        server.run()
    })?;
    say(format_args!("ktally: serving http://{address}/metrics"));

    let is_stopped = is_stopped_first(&signals, [&sampler_ended, &server_ended])?;
    // Its end gives the hardware counters back sooner than our exit would.
    let _ = requests.send(Request::Stop);
    if is_stopped {
        wait::until([sampler_ended.as_fd()], Some(Instant::now() + GRACE))?;
        return Ok(0);
    }
    if let Ok(outcome) = sampler.join() {
        outcome?;
    }
    bail!("a thread has failed; this is a bug in ktally")
}

fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<JoinHandle<T>> {
    thread::Builder::new()
        .name(name.into())
        .spawn(work)
        .context("cannot start a thread")
}

fn start_counting(args: &Args, plan: Plan, view: View) -> Result<Sampler> {
    let can_multiplex = Vec::from_iter(plan.events.iter().map(Event::can_multiplex));
    let setup = (args.record.is_some()).then(|| Setup::new(&plan, view.columns.metrics()));
    let mut monitor = Monitor::open(plan, &args.monitor.view.monitor_options(setup.is_some()))?;
    let first = monitor.frame()?;
    first.warnings.iter().map(Worded::worded).for_each(warn);

    let (events, denied) = (&monitor.header().events, monitor.denied_events());
    let unsupported: Vec<_> = (events.iter().enumerate())
        .filter(|(at, event)| !event.supported && !denied.contains(at))
        .map(|(_, event)| &*event.name)
        .collect();
    let complaint = format!(
        "this machine cannot count {}; `ktally check` says why",
        unsupported.join(", ")
    );
    ensure!(unsupported.len() < events.len(), complaint);
    if !unsupported.is_empty() {
        warn(complaint);
    }

    // The query notes which of its patterns have matched.
    for row in &first.rows {
        view.query.selects(&row.identity);
    }
    unmatched_notices(&view.query).for_each(warn);
    let mut exporter = Exporter::new(view, monitor.header(), &can_multiplex, args.limits());
    let state = continue_totals(args, monitor.header(), &mut exporter)?;
    exporter.add(&first);
    let recorder = args.record.as_ref().zip(setup).map(|(directory, setup)| {
        let (retention, interval) = (args.retention.retention(), Duration::from_secs(1));
        let mut recorder =
            Recorder::start(directory, retention, setup, monitor.header(), interval)?;
        recorder.add(first);
        anyhow::Ok(recorder)
    });
    let recorder = recorder.transpose()?;
    Ok(Sampler::new(monitor, exporter, recorder, state))
}

fn continue_totals(
    args: &Args,
    header: &Header,
    exporter: &mut Exporter,
) -> Result<Option<StateFile>> {
    let directory = match &args.state_dir {
        Some(directory) => directory,
        // The next run gets another port, so no scraper takes it for the same exporter.
        None if args.listen.port() == 0 => return Ok(None),
        None => Path::new(state::DEFAULT_DIRECTORY),
    };
    match StateFile::open(directory, args.listen, header) {
        Ok((file, totals)) => {
            exporter.store.continue_from(totals);
            Ok(Some(file))
        }
        Err(cause) if args.state_dir.is_some() => Err(cause),
        Err(cause) => {
            warn(format_args!("{cause:#}"));
            Ok(None)
        }
    }
}

/// Sleeps until a signal asks us to stop, or else one of the pipes is closed.
fn is_stopped_first(signals: &Signals, pipes: [&PipeReader; 2]) -> Result<bool> {
    while signals.take_stop().is_none() {
        if pipes.iter().any(|pipe| wait::is_ready(pipe, PollFlags::IN)) {
            return Ok(false);
        }
        wait::until([signals.as_fd(), pipes[0].as_fd(), pipes[1].as_fd()], None)?;
    }
    Ok(true)
}
