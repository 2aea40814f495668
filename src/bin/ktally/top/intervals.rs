//! Takes a frame after each interval, and adds it to the history.

use std::num::NonZeroU64;
use std::time::{Duration, Instant};

use anyhow::Result;
use ktally::monitor::Options;
use ktally::plan::Plan;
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
    /// How many frames have been taken.
    pub taken: u64,
    /// The plan and options of a monitor that keeps processes apart, while this one does not.
    pub with_processes: Option<(Plan, Options)>,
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
            taken: 0,
            with_processes: None,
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
        self.taken += 1;
        table::add_interval(&mut self.history, &frame);
        Ok(())
    }

    /// Keeps processes apart from now on. True if that is new, and has emptied the history.
    pub fn count_processes(&mut self) -> ktally::Result<bool> {
        let Some((plan, options)) = &self.with_processes else {
            return Ok(false);
        };
        self.monitor = Monitor::open(plan.clone(), options)?;
        self.history = History::with_samples(table::GRAPH_LENGTH);
        (self.with_processes, self.due) = (None, Instant::now() + self.length);
        Ok(true)
    }

    /// True once `--iterations` have passed.
    pub fn are_over(&self) -> bool {
        self.limit.is_some_and(|n| self.taken >= n.get())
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
