//! Child processes that cannot hang a test or outlive it.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fd::OwnedFd;
use rustix::process::{Pid, PidfdFlags, Signal, WaitId, WaitIdOptions};
use rustix::process::{kill_process, kill_process_group, pidfd_open, waitid};

use super::{machine, retry, sys};
use crate::workload::SUBCOMMAND;

/// The longest wait for anything: far more than an emulated guest on a loaded host needs.
const PATIENCE: Duration = Duration::from_secs(120);

/// Polls for a state that nothing announces. False if it does not come.
pub fn eventually(mut reached: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !reached() {
        if start.elapsed() > PATIENCE {
            return false;
        }
        std::thread::sleep((start.elapsed() / 2).min(Duration::from_millis(20)));
    }
    true
}

/// Splits a command line as a shell would.
pub fn words(line: &str) -> Vec<String> {
    shlex::split(line).unwrap_or_else(|| panic!("bad quoting in {line}"))
}

/// The command line of the program under test, with these arguments.
pub fn ktally(arguments: &str) -> Vec<String> {
    let path = std::env::var("KTALLY").unwrap_or_else(|_| env!("CARGO_BIN_EXE_ktally").into());
    [vec![path], words(arguments)].concat()
}

/// The command line of a workload with these steps.
pub fn workload(steps: &str) -> Vec<String> {
    let suite = std::env::current_exe().unwrap().display().to_string();
    [vec![suite, SUBCOMMAND.into()], words(steps)].concat()
}

/// What a process left behind.
#[derive(Debug)]
pub struct Output {
    /// As a shell gives it: 128 + n after signal n.
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

/// A running child. Dropping it kills its process group.
#[derive(Debug)]
pub struct Process {
    child: Child,
    pidfd: OwnedFd,
    stderr: File,
    command: String,
    reaped: bool,
}

impl Process {
    pub fn start(command_line: &[String]) -> Self {
        Self::spawn(Command::new(&command_line[0]).args(&command_line[1..]))
    }

    /// Starts a command with pipes for standard input and output, and a file for standard error.
    pub fn spawn(command: &mut Command) -> Self {
        let stderr = tempfile::tempfile().unwrap();
        command.stdin(Stdio::piped()).stdout(Stdio::piped());
        command.stderr(stderr.try_clone().unwrap()).process_group(0);
        sys::die_with_parent(command);
        let child = command
            .spawn()
            .unwrap_or_else(|e| panic!("{command:?}: {e}"));
        Self {
            pidfd: pidfd_open(Pid::from_child(&child), PidfdFlags::empty()).unwrap(),
            child,
            stderr,
            command: format!("{command:?}").replace("\" \"", " "),
            reaped: false,
        }
    }

    /// Starts a workload that takes these steps and then sleeps until [`Self::run`] gives it more.
    pub fn worker(steps: &str) -> Self {
        let mut worker = Self::start(&workload("obey"));
        worker.run(steps);
        worker
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Has an obeying workload take these steps, and waits until it has.
    #[track_caller]
    pub fn run(&mut self, steps: &str) {
        self.send(steps);
        self.expect("ok");
    }

    /// Writes a line to standard input.
    #[track_caller]
    pub fn send(&mut self, line: &str) {
        let stdin = self.child.stdin.as_mut().unwrap();
        if stdin.write_all(format!("{line}\n").as_bytes()).is_err() {
            self.fail("stopped reading");
        }
    }

    /// The next line of standard output.
    #[track_caller]
    pub fn line(&mut self) -> String {
        let stdout = self.child.stdout.as_ref().unwrap();
        String::from_utf8(self.read_until(stdout, b'\n')).unwrap()
    }

    #[track_caller]
    pub fn expect(&mut self, expected: &str) {
        let line = self.line();
        if line != expected {
            self.fail(&format!("said '{line}' instead of '{expected}'"));
        }
    }

    /// Reads what the process writes to a pipe, up to and without the `end` byte.
    #[track_caller]
    pub fn read_until(&self, pipe: impl AsFd, end: u8) -> Vec<u8> {
        let mut bytes = Vec::new();
        loop {
            let mut byte = [0];
            if !self.readable_before_exit(&pipe) || rustix::io::read(&pipe, &mut byte) != Ok(1) {
                self.fail("ended without an answer");
            }
            if byte == [end] {
                return bytes;
            }
            bytes.push(byte[0]);
        }
    }

    /// Waits until the main thread has left its CPU to sleep.
    #[track_caller]
    pub fn wait_until_asleep(&self) {
        // Unlike the state in `stat`, this file says "running" until the switch is complete.
        let file = format!("/proc/{}/syscall", self.pid());
        if !eventually(|| machine::read(&file) != "running") {
            self.fail("never sleeps");
        }
    }

    /// The `prog_id` or `map_id` of each BPF object that the process holds.
    pub fn bpf_ids(&self, key: &str) -> Vec<u64> {
        let files = std::fs::read_dir(format!("/proc/{}/fdinfo", self.pid())).unwrap();
        let infos = files.filter_map(|file| std::fs::read_to_string(file.ok()?.path()).ok());
        machine::values(&infos.collect::<String>(), key).collect()
    }

    /// How often the process has had a minor page fault, by the kernel's books.
    pub fn minor_faults(&self) -> u64 {
        let stat = machine::read(format!("/proc/{}/stat", self.pid()));
        stat.split(' ').nth(9).unwrap().parse().unwrap()
    }

    /// For `STOP` it waits until all threads have stopped, since they run on until one takes the signal.
    #[track_caller]
    pub fn signal(&self, signal: Signal) {
        let pid = Pid::from_child(&self.child);
        kill_process(pid, signal).unwrap();
        let halted = WaitIdOptions::STOPPED | WaitIdOptions::EXITED;
        let peek = halted | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        let has_halted = || waitid(WaitId::Pid(pid), peek).unwrap().is_some();
        if signal == Signal::STOP && !eventually(has_halted) {
            self.fail("never stops");
        }
    }

    /// What has been written to standard error so far.
    pub fn stderr(&self) -> String {
        let mut bytes = vec![0; self.stderr.metadata().unwrap().len() as usize];
        self.stderr.read_exact_at(&mut bytes, 0).unwrap();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Waits for the end, which an obeying workload reaches once it is sent `leave`.
    #[track_caller]
    pub fn finish(self) -> Output {
        let output = self.finish_even_if_disturbed();
        retry::abandon_if_disturbed(&output.stderr);
        output
    }

    #[track_caller]
    pub fn finish_even_if_disturbed(mut self) -> Output {
        let pipe = self.child.stdout.take().unwrap();
        let (mut stdout, mut buffer) = (Vec::new(), [0; 4096]);
        while self.readable_before_exit(&pipe) {
            match rustix::io::read(&pipe, &mut buffer).unwrap() {
                0 => break,
                length => stdout.extend(&buffer[..length]),
            }
        }
        self.readable_before_exit(&self.pidfd);
        let (status, stderr) = (self.reap(), self.stderr());
        Output {
            status,
            stdout: String::from_utf8_lossy(&stdout).into_owned(),
            stderr,
        }
    }

    /// Sleeps until there is something to read, or the process has ended.
    #[track_caller]
    fn readable_before_exit(&self, source: impl AsFd) -> bool {
        let timeout = Timespec::try_from(PATIENCE).unwrap();
        // The exit comes first, so that what was written before it is seen in the same pass.
        let mut watched = [
            PollFd::new(&self.pidfd, PollFlags::IN),
            PollFd::new(&source, PollFlags::IN),
        ];
        if rustix::io::retry_on_intr(|| poll(&mut watched, Some(&timeout))).unwrap() == 0 {
            self.fail(&format!("hangs\n{}", machine::stacks(self.pid())));
        }
        !watched[1].revents().is_empty()
    }

    fn reap(&mut self) -> i32 {
        // Until the leader is reaped, no stranger can have the group's id.
        let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        self.reaped = true;
        let end = self.child.wait().unwrap();
        end.code().or(end.signal().map(|n| 128 + n)).unwrap()
    }

    #[track_caller]
    fn fail(&self, what: &str) -> ! {
        panic!("{} {what}\n{}", self.command, self.stderr());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if !self.reaped {
            self.reap();
        }
    }
}
