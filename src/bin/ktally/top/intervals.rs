//! Takes a frame after each interval, and adds it to the history.

use std::num::NonZeroU64;
use std::time::{Duration, Instant};

use anyhow::Result;
use ktally::view::{History, View};
use ktally::{Monitor, Warning};

use super::outline::Outline;
use super::table::{self, Table};
use super::text;
use crate::wording::Worded;

#[derive(Debug)]
pub(super) struct Intervals {
    pub history: History,
    /// When the next frame is to be taken.
    pub due: Instant,
    monitor: Monitor,
    length: Duration,
    limit: Option<NonZeroU64>,
    warnings: Vec<Warning>,
}

impl Intervals {
    pub fn new(monitor: Monitor, length: Duration, limit: Option<NonZeroU64>) -> Self {
        Self {
            history: History::with_samples(table::GRAPH_LENGTH),
            due: Instant::now() + length,
            monitor,
            length,
            limit,
            warnings: Vec::new(),
        }
    }

    pub fn advance(&mut self) -> Result<()> {
        let mut frame = self.monitor.frame()?;
        // Keep to the beat, unless a stop has left it far behind.
        let now = Instant::now();
        self.due += self.length;
        if self.due < now + self.length / 2 {
            self.due = now + self.length;
        }
        self.warnings.append(&mut frame.warnings);
        table::add_interval(&mut self.history, &frame);
        Ok(())
    }

    /// True once `--iterations` have passed.
    pub fn are_over(&self) -> bool {
        self.limit.is_some_and(|n| self.history.frames() >= n.get())
    }

    /// The table of `history`, which is this one's own or a copy from before a pause.
    pub fn table(&self, history: &History, view: &View, outline: &Outline) -> Table {
        Table::new(history, self.monitor.header(), view, outline)
    }

    /// What to say once the first table has shown which columns can be filled.
    pub fn notices(&self, table: &Table, view: &View) -> Vec<String> {
        let mut notices = Vec::from_iter(self.warnings.iter().map(Worded::worded));
        // A denial has its own warning, which names the remedy.
        if self.monitor.denied_events().is_empty() {
            notices.extend(text::absent_columns(table, view));
        }
        notices
    }
}
