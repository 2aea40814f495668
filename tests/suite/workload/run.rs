//! Carries steps out.

use std::ffi::CString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rustix::fs::{CWD, Mode, mkfifoat};
use rustix::process::{Pid, Resource};
use rustix::thread::CpuSet;
use rustix::time::{ClockId, clock_gettime};

use super::parse::{self, Step};
use super::{SUBCOMMAND, confine, sys};

/// Ends the process if a step failed, whichever thread ran it.
pub fn or_exit(outcome: io::Result<()>) {
    if let Err(error) = outcome {
        eprintln!("workload: {error}");
        std::process::exit(99);
    }
}

/// Runs the steps of one task. What it started and did not `wait` for goes on without it.
pub fn task(steps: &[Step]) -> io::Result<()> {
    Task::default().run(steps)
}

#[derive(Default)]
struct Task {
    threads: Vec<JoinHandle<()>>,
    children: Vec<Pid>,
}

impl Task {
    fn run(&mut self, steps: &[Step]) -> io::Result<()> {
        steps.iter().try_for_each(|step| {
            self.step(step)
                .map_err(|error| io::Error::other(format!("{step:?}: {error}")))
        })
    }

    fn step(&mut self, step: &Step) -> io::Result<()> {
        match step {
            Step::Calls(count) => sys::getppid_calls(*count),
            Step::Write(bytes) => File::create("/dev/null")?.write_all(&vec![0; *bytes])?,
            Step::Touch(pages) => sys::touch_fresh_pages(*pages)?,
            Step::Instructions(count) => sys::execute_instructions(*count),
            Step::Spin(ms) => spin(Duration::from_millis(*ms)),
            Step::SpinUntil(file) => while !file.exists() {},
            Step::Sleep(ms) => thread::sleep(Duration::from_millis(*ms)),
            Step::Pin(cpu) => {
                let mut cpus = CpuSet::new();
                cpus.set(*cpu);
                rustix::thread::sched_setaffinity(None, &cpus)?;
            }
            Step::Realtime => sys::become_realtime()?,
            Step::Name(name) => rustix::thread::set_name(&CString::new(name.as_str())?)?,
            Step::Mkdir(dir) => fs::create_dir_all(dir)?,
            Step::Rmdir(dir) => fs::remove_dir(dir)?,
            Step::Join(dir) => fs::write(dir.join("cgroup.procs"), "0")?,
            Step::JoinThread(dir) => join_thread(dir)?,
            Step::Admit(dir, pid) => fs::write(dir.join("cgroup.procs"), pid)?,
            Step::Repeat(times, steps) => (0..*times).try_for_each(|_| self.run(steps))?,
            Step::Thread(steps) => {
                let steps = steps.clone();
                let builder = thread::Builder::new().stack_size(256 << 10);
                let thread = builder.spawn(move || or_exit(task(&steps)))?;
                self.threads.push(thread);
            }
            Step::Fork(cgroup, steps) => {
                let child = match cgroup {
                    Some(dir) => sys::fork_into(&File::open(dir)?)?,
                    None => sys::fork()?,
                };
                let Some(child) = child else {
                    or_exit(task(steps));
                    std::process::exit(0);
                };
                self.children.push(child);
            }
            Step::Wait => self.wait()?,
            Step::Exec(words) => {
                let mut workload = Command::new(std::env::current_exe()?);
                return Err(workload.arg(SUBCOMMAND).args(words).exec());
            }
            Step::Command(program, args) => return Err(Command::new(program).args(args).exec()),
            Step::Exit(status) => std::process::exit(*status),
            Step::ExitThread => sys::exit_thread(),
            Step::Raise(signal) => sys::die_by(*signal),
            Step::Say(word) => say(word)?,
            Step::SayTid => say(&rustix::thread::gettid().as_raw_nonzero().to_string())?,
            Step::Hear => drop(hear()?),
            Step::Mkfifo(fifo) => mkfifoat(CWD, fifo, Mode::RUSR | Mode::WUSR)?,
            Step::Signal(fifo) => drop(File::options().write(true).open(fifo)?),
            Step::Await(fifo) => drop(fs::read(fifo)?),
            Step::Obey => self.obey()?,
            Step::Unshare(namespace) => confine::unshare(namespace)?,
            Step::Mount(kind, dir) => confine::mount(kind, dir)?,
            Step::Bind(from, to) => rustix::mount::mount_bind(from, to)?,
            Step::Unmount(dir) => confine::unmount(dir)?,
            Step::User(uid, capabilities) => confine::become_user(*uid, capabilities)?,
            Step::OpenFiles(limit) => confine::limit(Resource::Nofile, Some(*limit))?,
            Step::UnlimitMemlock => confine::limit(Resource::Memlock, None)?,
        }
        Ok(())
    }

    fn wait(&mut self) -> io::Result<()> {
        for thread in self.threads.drain(..) {
            let failed = |_| io::Error::other("a thread panicked");
            thread.join().map_err(failed)?;
        }
        self.children
            .drain(..)
            .try_for_each(|child| match confine::exit_status(child)? {
                0 => Ok(()),
                status => Err(io::Error::other(format!("a child ended with {status}"))),
            })
    }

    fn obey(&mut self) -> io::Result<()> {
        while let Some(line) = hear()?.filter(|line| line != "leave") {
            self.run(&parse::steps(line.split_whitespace().map(str::to_owned))?)?;
            say("ok")?;
        }
        Ok(())
    }
}

fn spin(length: Duration) {
    let used = || Duration::try_from(clock_gettime(ClockId::ThreadCPUTime)).unwrap_or_default();
    let end = used() + length;
    while used() < end {
        sys::execute_instructions(20_000);
    }
}

fn join_thread(dir: &Path) -> io::Result<()> {
    let v1 = dir.join("tasks");
    let v2 = dir.join("cgroup.threads");
    fs::write(if v1.exists() { v1 } else { v2 }, "0")
}

// Standard input and output pass between tasks, so neither is buffered or locked.

fn say(line: &str) -> io::Result<()> {
    rustix::io::write(rustix::stdio::stdout(), format!("{line}\n").as_bytes())?;
    Ok(())
}

fn hear() -> io::Result<Option<String>> {
    let mut line = String::new();
    let mut byte = [0];
    while rustix::io::read(rustix::stdio::stdin(), &mut byte)? == 1 {
        if byte == *b"\n" {
            return Ok(Some(line));
        }
        line.push(byte[0].into());
    }
    Ok(None)
}
