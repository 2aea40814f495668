//! `ktally serve`: snapshots become charges, charges become series, and series become text.

mod args;
mod book;
mod capabilities;
mod exposition;
mod feed;
mod http;
mod labels;
mod sampler;

use std::future::poll_fn;
use std::net::TcpListener;
use std::os::fd::AsFd;
use std::pin::Pin;
use std::process::ExitCode;
use std::sync::mpsc;
use std::task::{Poll, ready};

use anyhow::{Context, Result, ensure};
use tokio::io::unix::AsyncFd;
use tokio::sync::oneshot;

pub(super) use self::args::Args;
use self::sampler::Sampler;
use super::exit::{self, OrExit, say};
use super::signals::Signals;
use crate::count::Session;
use crate::event::Event;
use crate::plan::{Backend, Plan, Target};

pub(super) fn run(args: Args) -> Result<ExitCode> {
    let signals = Signals::catch()?;
    // Reading tracefs and binding a low port may need capabilities that counting does not.
    let events = args.events().or_exit(exit::USAGE)?;
    let listener = TcpListener::bind(args.listen)
        .with_context(|| format!("cannot listen on {} (set with --listen)", args.listen))?;
    listener.set_nonblocking(true)?;
    capabilities::keep_for_counting()?;

    let sampler = start_counting(&args, events)?;
    let (requests, inbox) = mpsc::channel();
    let (report_end, sampler_end) = oneshot::channel();
    std::thread::Builder::new()
        .name("ktally-sample".into())
        .spawn(move || report_end.send(sampler.run(&inbox)))
        .context("cannot start a thread")?;

    // From here on this thread reads from the network.
    capabilities::keep_none()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        let listener = tokio::net::TcpListener::from_std(listener)?;
        say(format_args!("ktally: serving http://{}/metrics", listener.local_addr()?));
        tokio::spawn(http::serve(listener, requests));
        wait_for_end(&signals, sampler_end).await
    })?;
    Ok(ExitCode::SUCCESS)
}

fn start_counting(args: &Args, events: Vec<Event>) -> Result<Sampler> {
    let selector = args.select.start()?;
    let mut cgroups = selector.plan(&args.cgroups);
    cgroups.forget_ended = true;
    let mut session = Session::open(Plan {
        events,
        target: Target::Cgroups(cgroups),
        backend: Backend::Bpf,
        per_cpu: false,
    })?;
    for notice in session.notices() {
        say(format_args!("ktally: {notice}"));
    }

    let events = session.snapshot()?.events;
    let unsupported = events.iter().filter(|event| !event.supported);
    let unsupported: Vec<_> = unsupported.map(|event| &*event.name).collect();
    let complaint = format!("this machine cannot count {}; `ktally check` says why", unsupported.join(", "));
    ensure!(unsupported.len() < events.len(), complaint);
    if !unsupported.is_empty() {
        say(format_args!("ktally: {complaint}"));
    }

    selector.names().catch_up();
    session.enable()?;
    Ok(Sampler::new(session, selector, events, args.limits()))
}

/// Waits for a signal to stop, or for counting to fail.
async fn wait_for_end(signals: &Signals, mut sampler_end: oneshot::Receiver<crate::Result<()>>) -> Result<()> {
    let signal_fd = AsyncFd::new(signals.as_fd())?;
    poll_fn(|context| {
        if let Poll::Ready(outcome) = Pin::new(&mut sampler_end).poll(context) {
            return Poll::Ready(Ok(outcome.context("counting has stopped")??));
        }
        loop {
            ready!(signal_fd.poll_read_ready(context))?.clear_ready();
            if signals.take_stop().is_some() {
                return Poll::Ready(Ok(()));
            }
        }
    })
    .await
}
