//! The measured command: started, held until the counters are ready, then run and reaped.

use std::ffi::{CString, OsStr, c_int};
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow};
use rustix::process::{Resource, Signal, getpgid, getpgrp, getrlimit};

use super::signals::Signals;
use super::wait;
pub(crate) use crate::sys::child::Exit;
use crate::sys::child::{Held, Program, reap, send};
use crate::sys::exec::Executable;
use ktally::Name;

/// A command that can be run any number of times.
///
/// Make it before opening a session: it records the limit on open files, which a session may
/// raise, and gives that limit to the command.
#[derive(Debug)]
pub(crate) struct Workload {
    program: Program,
    name: Name,
}

impl Workload {
    pub fn new(words: &[impl AsRef<OsStr>]) -> Result<Self> {
        let argv = words
            .iter()
            .map(|word| CString::new(word.as_ref().as_bytes()));
        let argv: Result<_, _> = argv.collect();
        Self::with_stdio(argv.context("the command holds a NUL byte")?, None)
    }

    /// `stdio` replaces standard input, output and error.
    pub fn with_stdio(argv: Vec<CString>, stdio: Option<Arc<[OwnedFd; 3]>>) -> Result<Self> {
        let name = argv.first().context("the command is empty")?;
        Ok(Self {
            name: name.as_bytes().into(),
            program: Program {
                executable: Executable::new(argv),
                stdio,
                open_files: getrlimit(Resource::Nofile),
            },
        })
    }

    pub fn shell(script: impl AsRef<OsStr>) -> Result<Self> {
        Self::new(&["/bin/sh".as_ref(), "-c".as_ref(), script.as_ref()])
    }

    /// The first word of the command.
    pub fn name(&self) -> &Name {
        &self.name
    }

    /// Runs the command to its end without counting it. See [`Child::wait`].
    pub fn run(&self, signals: &Signals, stopped_by: &mut Option<c_int>) -> Result<Exit> {
        let mut child = self.hold()?;
        child.release();
        child.wait(signals, stopped_by)
    }

    /// Starts the command and holds it just before `exec`.
    pub fn hold(&self) -> Result<Child> {
        let held = Held::start(&self.program);
        Ok(Child {
            held: held.with_context(|| format!("cannot start '{}'", self.name))?,
            name: self.name.clone(),
            released: false,
            exit: None,
        })
    }
}

/// One run of a workload. Dropped while held, it never runs; dropped while running, it runs on.
pub(crate) struct Child {
    held: Held,
    name: Name,
    released: bool,
    exit: Option<Exit>,
}

impl Child {
    pub fn pid(&self) -> u32 {
        self.held.pid.as_raw_pid() as u32
    }

    /// Lets the command run. A failed `exec` is reported by whichever wait comes next.
    pub fn release(&mut self) {
        self.released = true;
        self.held.release();
    }

    /// Waits until the released command has been executed. Waking up here can preempt the command, so
    /// call it only when that moment matters.
    pub fn wait_for_exec(&mut self) -> Result<()> {
        (self.held.wait_for_exec()).map_err(|cause| cannot_run(&self.name, &cause))
    }

    /// How the command ended, if it has.
    pub fn try_wait(&mut self) -> Result<Option<Exit>> {
        if self.exit.is_none() {
            self.exit = reap(self.held.pid, false).context("cannot wait for the command")?;
            if self.exit.is_some() {
                self.wait_for_exec()?;
            }
        }
        Ok(self.exit)
    }

    /// Waits for the end of the command, and passes on the signals that ask us to stop.
    pub fn wait(&mut self, signals: &Signals, stopped_by: &mut Option<c_int>) -> Result<Exit> {
        loop {
            take_stops(signals, Some(self), stopped_by);
            if let Some(exit) = self.try_wait()? {
                return Ok(exit);
            }
            wait::until([signals.as_fd()], None)?;
        }
    }

    pub fn signal(&self, signal: Signal) {
        self.send(signal.as_raw());
    }

    fn send(&self, number: c_int) {
        if self.exit.is_none() {
            send(self.held.pid, number);
        }
    }
}

/// Takes the signals that ask us to stop, and keeps the first in `stopped_by`. The child gets each
/// one, unless the terminal has sent it to both of us.
pub(crate) fn take_stops(signals: &Signals, child: Option<&Child>, stopped_by: &mut Option<c_int>) {
    while let Some(signal) = signals.take_stop() {
        stopped_by.get_or_insert(signal.number);
        let from_terminal = signal.from_kernel && signal.number == libc::SIGINT;
        if let Some(child) = child
            && !(from_terminal && getpgid(Some(child.held.pid)) == Ok(getpgrp()))
        {
            child.send(signal.number);
        }
    }
}

/// Explains a failed `exec`.
pub(crate) fn cannot_run(program: &Name, cause: &io::Error) -> anyhow::Error {
    let remedy = match cause.kind() {
        io::ErrorKind::NotFound => "; check its spelling and PATH",
        io::ErrorKind::PermissionDenied => "; check that it is an executable file",
        _ => "",
    };
    anyhow!("cannot run '{program}': {cause}{remedy}")
}

impl Drop for Child {
    fn drop(&mut self) {
        if !self.released && self.exit.is_none() {
            self.held.dismiss();
            let _ = reap(self.held.pid, true);
        }
    }
}
