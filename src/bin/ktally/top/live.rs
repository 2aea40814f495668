//! The loop behind the screen: take frames, draw, and answer keys and signals.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use ktally::view::View;
use ktally::{By, GroupKey};
use ratatui::crossterm::event::Event;

use super::intervals::Intervals;
use super::keys::{Action, Controls};
use super::outline::Outline;
use super::player::Player;
use super::screen::Screen;
use super::table::Table;
use super::terminal::{Input, Signals, Terminal};
use crate::args::unmatched_notices;
use crate::sys::signal::die_by;
use crate::wording::Worded;

/// The first interval is short, so that the screen is not empty for long.
const FIRST_INTERVAL: Duration = Duration::from_millis(250);

pub(super) fn run(
    mut intervals: Intervals,
    view: View,
    outline: Outline,
    signals: Signals,
) -> Result<()> {
    intervals.due = intervals.due.min(Instant::now() + FIRST_INTERVAL);
    // Taking the terminal can block already, and keys can be read only once it is raw.
    let (sender, inputs) = mpsc::sync_channel(64);
    signals.send_to(sender.clone());
    let mut terminal = Terminal::take()?;
    terminal.send_keys_to(sender);
    let mut controls = Controls::new(view, outline);
    let mut player = Player::new(&intervals);
    if player.is_some() {
        (controls.paused, intervals.due) = (!intervals.is_limited(), Instant::now());
    }
    // Counting goes on during a pause; this is the history as it was.
    let mut paused = None;
    let mut table: Option<Table> = None;
    let mut pending = None;
    loop {
        let wait = intervals.due.saturating_duration_since(Instant::now());
        let input = pending.take().or_else(|| inputs.recv_timeout(wait).ok());
        let mut action = match input {
            Some(Input::Signal(libc::SIGTSTP)) => Action::Suspend,
            Some(Input::Signal(signal)) => {
                drop((terminal, intervals));
                die_by(signal);
                return Ok(());
            }
            Some(Input::Terminal(event)) => match event.context("cannot read keys")? {
                Event::Key(key) => controls.press(key, table.as_ref()),
                _ => Action::Draw,
            },
            None => Action::Draw,
        };
        match action {
            Action::Quit => return Ok(()),
            Action::Suspend => terminal.suspend()?,
            Action::Clear => terminal.clear()?,
            Action::Draw | Action::Rebuild | Action::Jump(_) => {}
        }
        if controls.needs_processes() {
            count_processes(&mut intervals, &mut controls);
        }
        let (is_due, is_first) = (Instant::now() >= intervals.due, table.is_none());
        if is_due && intervals.are_over() {
            return Ok(());
        }
        if let Some(player) = &mut player {
            let jump = match action {
                Action::Jump(jump) => Some(jump),
                _ => None,
            };
            controls.paused |= jump.is_some();
            if player.update(
                &mut intervals,
                controls.view.period,
                jump,
                is_due && !controls.paused,
            ) {
                action = Action::Rebuild;
            }
            controls.paused |= player.is_at_end();
            if is_due {
                intervals.count_update();
            }
        } else {
            paused = (controls.paused).then(|| paused.unwrap_or_else(|| intervals.history.clone()));
            if is_due {
                intervals.advance()?;
                action = Action::Rebuild;
            }
        }
        if is_first && intervals.history.frames() > 0 {
            greet(&intervals, &mut controls);
        }
        controls.add_notices(intervals.take_replay_notices());
        let history = paused.as_ref().unwrap_or(&intervals.history);
        if action == Action::Rebuild && history.frames() > 0 {
            table = Some(intervals.table(history, &controls.view, &controls.outline));
        }
        // Keys that came in a burst are answered with one drawing.
        pending = inputs.try_recv().ok();
        if let (Some(table), None) = (&table, &pending) {
            let unmatched = unmatched_notices(&controls.view.query).last();
            let screen = Screen {
                table,
                unmatched,
                timeline: player.as_ref().map(Player::timeline),
            };
            terminal.draw(|frame| screen.draw(frame, &mut controls))?;
        }
    }
}

/// Processes cost something at each context switch, so they are counted only once they are wanted.
fn count_processes(intervals: &mut Intervals, controls: &mut Controls) {
    match intervals.count_processes() {
        Ok(false) => {}
        Ok(true) => {
            intervals.due = intervals.due.min(Instant::now() + FIRST_INTERVAL);
            controls.paused = false;
            (controls.notices)
                .push("counting processes from now on; the totals start again".into());
        }
        Err(error) => {
            (controls.notices).push(format!("cannot count processes: {}", error.worded()));
            controls.outline.with_processes.clear();
            if controls.view.query.by.needs_processes() {
                controls.view.query.by = By::default();
            }
        }
    }
}

/// What depends on the first frame.
fn greet(intervals: &Intervals, controls: &mut Controls) {
    controls.view.suit_host(&intervals.history);
    let table = intervals.table(&intervals.history, &controls.view, &controls.outline);
    controls.notices = intervals.notices(&table, &controls.view);
    // Without containers there would be little to see.
    if (intervals.history.records()).all(|record| record.identity.is_host()) {
        controls.outline.set_open(&[GroupKey::Host], true);
    }
}
