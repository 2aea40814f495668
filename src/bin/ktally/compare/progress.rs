//! The progress bar.

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle, TermLike};
use rustix::termios::tcgetwinsize;

use crate::process::write::write_all;

const DRAWS_PER_SECOND: u8 = 20;
const USUAL_WIDTH: u16 = 80;

/// Drawn only on a terminal, and only between runs: a thread that draws would disturb them.
pub(super) fn bar(steps: u64, hidden: bool) -> Result<ProgressBar> {
    if hidden || ProgressDrawTarget::stderr().is_hidden() {
        return Ok(ProgressBar::hidden());
    }
    let terminal = Box::new(StandardError(Mutex::new(Some(String::new()))));
    let target = ProgressDrawTarget::term_like_with_hz(terminal, DRAWS_PER_SECOND);
    let style = ProgressStyle::with_template("{msg:10} {wide_bar} {eta:>4} left")?;
    let bar = ProgressBar::with_draw_target(Some(steps), target).with_style(style);
    Ok(bar.with_finish(ProgressFinish::AndClear))
}

/// Standard error, written so that a terminal stopped with Ctrl-S cannot hold up SIGTERM. It holds
/// the text for the next flush, or `None` once a write has failed.
#[derive(Debug)]
struct StandardError(Mutex<Option<String>>);

impl StandardError {
    fn pending(&self) -> MutexGuard<'_, Option<String>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn move_cursor(&self, cells: usize, direction: char) -> io::Result<()> {
        match cells {
            0 => Ok(()),
            _ => self.write_str(&format!("\x1b[{cells}{direction}")),
        }
    }
}

impl TermLike for StandardError {
    fn width(&self) -> u16 {
        let columns = tcgetwinsize(io::stderr()).map_or(0, |size| size.ws_col);
        if columns > 0 { columns } else { USUAL_WIDTH }
    }

    fn move_cursor_up(&self, cells: usize) -> io::Result<()> {
        self.move_cursor(cells, 'A')
    }

    fn move_cursor_down(&self, cells: usize) -> io::Result<()> {
        self.move_cursor(cells, 'B')
    }

    fn move_cursor_right(&self, cells: usize) -> io::Result<()> {
        self.move_cursor(cells, 'C')
    }

    fn move_cursor_left(&self, cells: usize) -> io::Result<()> {
        self.move_cursor(cells, 'D')
    }

    fn write_line(&self, line: &str) -> io::Result<()> {
        self.write_str(&format!("{line}\n"))
    }

    fn write_str(&self, text: &str) -> io::Result<()> {
        if let Some(pending) = &mut *self.pending() {
            pending.push_str(text);
        }
        Ok(())
    }

    fn clear_line(&self) -> io::Result<()> {
        self.write_str("\r\x1b[2K")
    }

    fn flush(&self) -> io::Result<()> {
        let mut pending = self.pending();
        if let Some(text) = pending.take() {
            write_all(io::stderr(), &text)?;
            *pending = Some(String::new());
        }
        Ok(())
    }
}
