//! The measured command: forked, held until the counters are ready, then run and reaped.

use std::ffi::{CString, OsStr};
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;

use anyhow::{Context, Result, anyhow, ensure};
use rustix::process::{Pid, Resource, Signal, getpgid, getpgrp, getrlimit, kill_process};

use super::signals::Received;
use crate::name::Name;
pub(super) use crate::sys::child::Exit;
use crate::sys::child::{Program, fork_held, reap};

/// A command that can be run any number of times.
///
/// Make it before opening a session: it records the limit on open files, which a session may
/// raise, and gives that limit to the command.
#[derive(Debug)]
pub(super) struct Workload {
    program: Program,
    name: Name,
}

impl Workload {
    pub fn new(words: &[impl AsRef<OsStr>]) -> Result<Self> {
        ensure!(!words.is_empty(), "the command is empty");
        let argv = words
            .iter()
            .map(|word| CString::new(word.as_ref().as_bytes()));
        let program = Program {
            argv: argv
                .collect::<Result<_, _>>()
                .context("the command holds a NUL byte")?,
            stdio: [None, None, None],
            open_files: getrlimit(Resource::Nofile),
        };
        // If SIGCHLD was inherited as ignored, the kernel would discard the exit status.
        crate::sys::signal::restore_default(libc::SIGCHLD);
        let name = program.argv[0].as_bytes().into();
        Ok(Self { program, name })
    }

    pub fn shell(script: impl AsRef<OsStr>) -> Result<Self> {
        Self::new(&["/bin/sh".as_ref(), "-c".as_ref(), script.as_ref()])
    }

    /// Replaces standard input, output and error; `None` leaves ours.
    pub fn with_stdio(mut self, stdio: [Option<OwnedFd>; 3]) -> Self {
        self.program.stdio = stdio;
        self
    }

    /// The first word of the command.
    pub fn name(&self) -> &Name {
        &self.name
    }

    /// Forks the command and holds it just before `exec`.
    pub fn hold(&self) -> Result<Child> {
        let (pid, gate) =
            fork_held(&self.program).with_context(|| format!("cannot start '{}'", self.name))?;
        Ok(Child {
            pid,
            gate,
            name: self.name.clone(),
            released: false,
            exit: None,
        })
    }
}

/// One run of a workload. Dropped while held, it never runs; dropped while running, it runs on.
#[derive(Debug)]
pub(super) struct Child {
    pid: Pid,
    gate: UnixStream,
    name: Name,
    released: bool,
    exit: Option<Exit>,
}

impl Child {
    pub fn pid(&self) -> u32 {
        self.pid.as_raw_pid() as u32
    }

    /// Lets the command run. A failed `exec` is reported by whichever wait comes next.
    pub fn release(&mut self) {
        self.released = true;
        // This fails only if the child is dead already, which a wait then tells.
        let _ = self.gate.write_all(&[1]);
    }

    /// Waits until the released command has replaced the fork. Waking up here can preempt the
    /// command, so it is for those who need to know.
    pub fn wait_for_exec(&mut self) -> Result<()> {
        let mut number = [0; 4];
        if self.gate.read_exact(&mut number).is_err() {
            return Ok(());
        }
        let cause = io::Error::from_raw_os_error(i32::from_ne_bytes(number));
        Err(cannot_run(&self.name, &cause))
    }

    /// How the command ended, if it has.
    pub fn try_wait(&mut self) -> Result<Option<Exit>> {
        if self.exit.is_none() {
            self.exit = reap(self.pid, false).context("cannot wait for the command")?;
            if self.exit.is_some() {
                self.wait_for_exec()?;
            }
        }
        Ok(self.exit)
    }

    pub fn signal(&self, signal: Signal) {
        if self.exit.is_none() {
            // It may have become another user's; then there is nothing more to do.
            let _ = kill_process(self.pid, signal);
        }
    }

    /// Passes on a signal that we received, unless the terminal has sent it to both of us.
    pub fn forward(&self, received: Received) {
        let from_terminal = received.from_kernel && received.number == libc::SIGINT;
        if from_terminal && getpgid(Some(self.pid)) == Ok(getpgrp()) {
            return;
        }
        if let Some(signal) = Signal::from_named_raw(received.number) {
            self.signal(signal);
        }
    }
}

/// Explains a failed `exec`.
pub(super) fn cannot_run(program: &Name, cause: &io::Error) -> anyhow::Error {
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
            let _ = self.gate.shutdown(Shutdown::Both);
            let _ = reap(self.pid, true);
        }
    }
}
