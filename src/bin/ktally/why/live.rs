//! Takes frames from this machine until the command, the time or a signal ends the run.

use std::ffi::CString;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::time::{Duration, Instant};

use anyhow::Result;
use ktally::Frame;
use rustix::process::Signal;

use super::args::{Args, Format};
use crate::exit::status_of;
use crate::process::signals::Signals;
use crate::process::wait;
use crate::process::workload::{Child, Workload, take_stops};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);
/// A container's limit can be read only while it lives.
const INTERVAL: Duration = Duration::from_secs(1);

/// Gives the command's exit status, or 0.
pub(super) fn watch(args: &Args, mut take: impl FnMut(&Frame)) -> Result<u8> {
    let (monitor, workload) = (args.monitor()?, workload(args)?);
    let signals = Signals::catch()?;
    let mut child = workload.as_ref().map(Workload::hold).transpose()?;
    let mut monitor = monitor.open()?;
    child.iter_mut().for_each(Child::release);

    let timeout = match args.timeout {
        None => child.is_none().then_some(DEFAULT_TIMEOUT),
        Some(0) => None,
        Some(millis) => Some(Duration::from_millis(millis.into())),
    };
    let end = timeout.map(|timeout| Instant::now() + timeout);
    let (mut due, mut stopped_by) = (Instant::now() + INTERVAL, None);
    loop {
        take_stops(&signals, child.as_ref(), &mut stopped_by);
        let is_over = match &mut child {
            Some(child) => child.try_wait()?.is_some(),
            None => stopped_by.is_some(),
        };
        let now = Instant::now();
        if is_over || end.is_some_and(|end| now >= end) {
            break;
        } else if now >= due {
            take(&monitor.frame()?);
            due = now + INTERVAL;
        }
        wait::until([signals.as_fd()], Some(end.map_or(due, |end| end.min(due))))?;
    }
    take(&monitor.finish()?);

    let Some(mut child) = child else { return Ok(0) };
    if let Some(exit) = child.try_wait()? {
        return Ok(status_of(exit.status));
    }
    // Its end is our doing, so its status says nothing.
    child.signal(Signal::TERM);
    child.wait(&signals, &mut stopped_by).map(|_| 0)
}

fn workload(args: &Args) -> Result<Option<Workload>> {
    if args.command.is_empty() {
        return Ok(None);
    } else if args.format == Format::Text {
        return Workload::new(&args.command).map(Some);
    }
    let words = (args.command.iter()).map(|word| CString::new(word.as_bytes()));
    let error = || io::stderr().as_fd().try_clone_to_owned();
    let stdio = [
        io::stdin().as_fd().try_clone_to_owned()?,
        error()?,
        error()?,
    ];
    Workload::with_stdio(words.collect::<Result<_, _>>()?, Some(stdio.into())).map(Some)
}
