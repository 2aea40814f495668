//! Takes a frame after each interval, and adds it to the history.

use std::num::NonZeroU64;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use ktally::monitor::Options;
use ktally::plan::Plan;
use ktally::recording::Replay;
use ktally::view::{History, View};
use ktally::{Header, Monitor};

use super::outline::Outline;
use super::table::{self, Table};
use super::text;
use crate::replay;
use crate::wording::Worded;

const DEFAULT_LENGTH: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) enum Source {
    Live(Box<Monitor>),
    Recorded(Box<Replay>),
}

#[derive(Debug)]
pub(super) struct Intervals {
    pub history: History,
    /// When the next frame is to be taken.
    pub due: Instant,
    /// The plan and options of a monitor that keeps processes apart, while this one does not.
    pub with_processes: Option<(Plan, Options)>,
    pub source: Source,
    /// As the user has chosen it.
    length: Option<Duration>,
    updates: u64,
    limit: Option<NonZeroU64>,
    warnings: Vec<String>,
}

impl Intervals {
    pub fn new(source: Source, length: Option<Duration>, limit: Option<NonZeroU64>) -> Self {
        Self {
            history: History::with_samples(table::GRAPH_LENGTH),
            due: Instant::now() + length.unwrap_or(DEFAULT_LENGTH),
            source,
            updates: 0,
            with_processes: None,
            length,
            limit,
            warnings: Vec::new(),
        }
    }

    /// False if a recording has no more frames.
    pub fn advance(&mut self) -> Result<bool> {
        let frame = match &mut self.source {
            Source::Live(monitor) => Some(monitor.frame()?),
            Source::Recorded(frames) => match self.length {
                Some(length) => frames.interval(length),
                None => frames.frame(),
            },
        };
        let Some(frame) = frame else {
            return Ok(false);
        };
        self.count_update();
        (self.warnings).extend(frame.warnings.iter().map(Worded::worded));
        table::add_interval(&mut self.history, &frame);
        Ok(true)
    }

    /// Sets when the next one is due.
    pub fn count_update(&mut self) {
        self.updates += 1;
        // Keep to the beat, unless a stop has left it far behind.
        let (now, length) = (Instant::now(), self.length.unwrap_or(DEFAULT_LENGTH));
        self.due += length;
        if self.due < now + length / 2 {
            self.due = now + length;
        }
    }

    pub fn header(&self) -> &Header {
        match &self.source {
            Source::Live(monitor) => monitor.header(),
            Source::Recorded(replay) => replay.header(),
        }
    }

    pub fn is_limited(&self) -> bool {
        self.limit.is_some()
    }

    /// What a recording has turned out to lack since the last call.
    pub fn take_replay_notices(&mut self) -> Vec<String> {
        match &mut self.source {
            Source::Live(_) => Vec::new(),
            Source::Recorded(frames) => replay::notices(frames),
        }
    }

    /// Keeps processes apart from now on. True if that is new, and has emptied the history.
    pub fn count_processes(&mut self) -> Result<bool> {
        ensure!(
            matches!(self.source, Source::Live(_)),
            "a recording holds none"
        );
        let Some((plan, options)) = &self.with_processes else {
            return Ok(false);
        };
        self.source = Source::Live(Monitor::open(plan.clone(), options)?.into());
        self.history = History::with_samples(table::GRAPH_LENGTH);
        (self.with_processes, self.due) =
            (None, Instant::now() + self.length.unwrap_or(DEFAULT_LENGTH));
        Ok(true)
    }

    /// True once `--iterations` have passed.
    pub fn are_over(&self) -> bool {
        self.limit.is_some_and(|n| self.updates >= n.get())
    }

    /// The table of `history`, which is this one's own or a copy from before a pause.
    pub fn table(&self, history: &History, view: &View, outline: &Outline) -> Table {
        Table::new(history, self.header(), view, outline)
    }

    /// What to say once the first table has shown which columns can be filled.
    pub fn notices(&self, table: &Table, view: &View) -> Vec<String> {
        let mut notices = self.warnings.clone();
        // A denial has its own warning, which names the remedy.
        if matches!(&self.source, Source::Live(monitor) if monitor.denied_events().is_empty()) {
            notices.extend(text::absent_columns(table, view));
        }
        notices
    }
}
