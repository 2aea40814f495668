//! The loop behind the screen: sample, draw, and answer keys and signals.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use ratatui::crossterm::event::Event;

use super::columns::Columns;
use super::keys::{Action, Controls};
use super::sampler::Sampler;
use super::screen::Screen;
use super::table::Table;
use super::terminal::{Input, Signals, Terminal};
use super::view::View;
use crate::select::Key;
use crate::sys::signal::die_by;

/// The first interval is short, so that the screen is not empty for long.
const FIRST_INTERVAL: Duration = Duration::from_millis(250);

pub(super) fn run(
    mut sampler: Sampler,
    columns: &Columns,
    view: View,
    signals: Signals,
) -> Result<()> {
    sampler.due = sampler.due.min(Instant::now() + FIRST_INTERVAL);
    // Taking the terminal can block already, and keys can be read only once it is raw.
    let (sender, inputs) = mpsc::sync_channel(64);
    signals.send_to(sender.clone());
    let mut terminal = Terminal::take()?;
    terminal.send_keys_to(sender);
    let mut controls = Controls::new(view);
    // Counting goes on during a pause; this is the model as it was.
    let mut paused = None;
    let mut table: Option<Table> = None;
    let mut pending = None;
    loop {
        let wait = sampler.due.saturating_duration_since(Instant::now());
        let input = pending.take().or_else(|| inputs.recv_timeout(wait).ok());
        let mut action = match input {
            Some(Input::Signal(libc::SIGTSTP)) => Action::Suspend,
            Some(Input::Signal(signal)) => {
                drop((terminal, sampler));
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
            Action::Draw | Action::Rebuild => {}
        }
        paused = (controls.paused).then(|| paused.unwrap_or_else(|| sampler.model.clone()));
        if Instant::now() >= sampler.due {
            if sampler.is_done() {
                return Ok(());
            }
            sampler.sample()?;
            if sampler.model.ticks == 1 {
                greet(&sampler, columns, &mut controls);
            }
            action = Action::Rebuild;
        }
        let model = paused.as_ref().unwrap_or(&sampler.model);
        if action == Action::Rebuild && model.ticks > 0 {
            let query = sampler.selector().query();
            table = Some(Table::new(model, columns, &controls.view, query));
        }
        // Keys that came in a burst are answered with one drawing.
        pending = inputs.try_recv().ok();
        if let (Some(table), None) = (&table, &pending) {
            let unmatched = sampler.selector().notices().pop();
            let screen = Screen {
                table,
                columns,
                unmatched,
            };
            terminal.draw(|frame| screen.draw(frame, &mut controls))?;
        }
    }
}

/// What depends on the first sample.
fn greet(sampler: &Sampler, columns: &Columns, controls: &mut Controls) {
    controls.notices = sampler.notices(columns);
    // Without containers there would be little to see.
    if (sampler.model.records()).all(|record| record.identity.is_host()) {
        controls.view.set_open(&[Key::Host], true);
    }
}
