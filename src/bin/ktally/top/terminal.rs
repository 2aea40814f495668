//! Taking the terminal over, and giving it back however the program ends.

use std::io::{self, BufWriter, Stdout};
use std::mem::ManuallyDrop;
use std::sync::mpsc::SyncSender;

use anyhow::{Context, Result};
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::event::{self, Event};
use ratatui::crossterm::terminal::{
    EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode,
};
use ratatui::crossterm::{cursor, execute};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Signal, getpid, kill_process};

use crate::process::signals::GRACE;
use crate::sys::signal::{SignalFd, die_by, is_ignored};

/// What wakes the screen between samples.
#[derive(Debug)]
pub(super) enum Input {
    Terminal(io::Result<Event>),
    Signal(i32),
}

/// The signals that would otherwise end or stop us with the terminal still taken.
#[derive(Debug)]
pub(super) struct Signals(SignalFd);

impl Signals {
    /// Call it before any thread is started.
    pub fn catch() -> Result<Self> {
        use libc::{SIGABRT, SIGALRM, SIGHUP, SIGINT, SIGIO, SIGPROF, SIGPWR, SIGQUIT};
        use libc::{SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2, SIGVTALRM, SIGXCPU};
        let mut signals = vec![
            SIGABRT, SIGALRM, SIGHUP, SIGINT, SIGIO, SIGPROF, SIGPWR, SIGQUIT, SIGTERM, SIGTSTP,
            SIGUSR1, SIGUSR2, SIGVTALRM, SIGXCPU,
        ];
        signals.retain(|&signal| !is_ignored(signal));
        let signals = SignalFd::new(&signals).context("cannot catch signals")?;
        Ok(Self(signals))
    }

    /// Starts the thread that waits for them.
    pub fn send_to(self, signals: SyncSender<Input>) {
        std::thread::spawn(move || {
            let screen = io::stdout();
            loop {
                let mut watched = [
                    PollFd::new(&self.0, PollFlags::IN),
                    PollFd::new(&screen, PollFlags::empty()),
                ];
                // Only an interruption can make it fail.
                let _ = poll(&mut watched, None);
                // SIGHUP may be ignored, and reading keys from a closed terminal spins.
                let hung_up = (!watched[1].revents().is_empty()).then_some(libc::SIGHUP);
                let Some(signal) = hung_up.or_else(|| Some(self.0.take()?.number)) else {
                    continue;
                };
                drop(signals.try_send(Input::Signal(signal)));
                if signal != libc::SIGTSTP {
                    end_if_stuck(signal);
                }
            }
        });
    }
}

/// The main thread ends the process at once, unless the terminal takes no output and blocks it.
fn end_if_stuck(signal: i32) {
    std::thread::sleep(GRACE);
    let _ = disable_raw_mode();
    die_by(signal);
}

/// The terminal in raw mode on its alternate screen, until this is dropped.
#[derive(Debug)]
pub(super) struct Terminal(
    // Its own `drop` panics once the terminal has hung up.
    ManuallyDrop<ratatui::Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
);

impl Terminal {
    pub fn take() -> Result<Self> {
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            leave();
            report(panic);
            // The main thread must not draw on if it was another that panicked.
            std::process::exit(crate::exit::PANICKED.into());
        }));
        let take = || {
            let backend = CrosstermBackend::new(BufWriter::new(io::stdout()));
            let terminal = Self(ManuallyDrop::new(ratatui::Terminal::new(backend)?));
            enter().map(|()| terminal)
        };
        take().context("cannot draw on this terminal; --batch prints plain text")
    }

    /// Starts the thread that waits for keys.
    pub fn send_keys_to(&self, keys: SyncSender<Input>) {
        std::thread::spawn(move || while keys.send(Input::Terminal(event::read())).is_ok() {});
    }

    pub fn draw(&mut self, paint: impl FnOnce(&mut ratatui::Frame)) -> Result<()> {
        self.0.draw(paint).context("cannot draw on the terminal")?;
        Ok(())
    }

    /// Makes the next drawing start from an empty screen.
    pub fn clear(&mut self) -> io::Result<()> {
        let size = self.0.size()?;
        self.0.resize(size.into())
    }

    /// Hands the terminal to the shell until we are continued.
    pub fn suspend(&mut self) -> io::Result<()> {
        leave();
        kill_process(getpid(), Signal::STOP)?;
        enter()?;
        self.clear()
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        leave();
    }
}

fn enter() -> io::Result<()> {
    enable_raw_mode()?;
    execute!(io::stdout(), EnterAlternateScreen)
}

/// A terminal that refuses this is gone.
fn leave() {
    let _ = execute!(io::stdout(), LeaveAlternateScreen, cursor::Show);
    let _ = disable_raw_mode();
}
