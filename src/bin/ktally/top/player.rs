//! Moves through a recording, and makes the history be that of the chosen frame.

use std::time::Duration;

use ktally::recording::{Moment, Replay};
use ktally::view::{History, Period};

use super::intervals::{Intervals, Source};
use super::table::{self, GRAPH_LENGTH};
use super::timeline::{Timeline, waiting};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Jump {
    Frames(isize),
    /// Of recorded time, so that a gap is passed in one step.
    Seconds(isize),
    /// From the start of the recording.
    Tenths(u8),
    /// To the frame with the most waiting.
    Peak,
}

#[derive(Debug)]
pub(super) struct Player {
    moments: Vec<Moment>,
    /// The position of the frame that is shown, once there is one.
    at: Option<usize>,
    peak: usize,
    /// False if a jump has left earlier frames out of the history.
    has_totals: bool,
}

impl Player {
    /// `None` unless the source is a recording.
    pub fn new(intervals: &Intervals) -> Option<Self> {
        let Source::Recorded(replay) = &intervals.source else {
            return None;
        };
        let moments = Vec::from_iter(replay.recording().moments());
        let by_waiting =
            |&a: &usize, &b: &usize| waiting(&moments[a]).total_cmp(&waiting(&moments[b]));
        Some(Self {
            peak: (0..moments.len()).max_by(by_waiting)?,
            moments,
            at: None,
            has_totals: true,
        })
    }

    pub fn timeline(&self) -> Timeline<'_> {
        Timeline {
            moments: &self.moments,
            at: self.at.unwrap_or(0),
            peak: self.peak,
        }
    }

    pub fn is_at_end(&self) -> bool {
        self.at == Some(self.moments.len() - 1)
    }

    /// Follows a key, or plays the next frame. True if the history has changed.
    pub fn update(
        &mut self,
        intervals: &mut Intervals,
        period: Period,
        jump: Option<Jump>,
        plays: bool,
    ) -> bool {
        let Source::Recorded(replay) = &mut intervals.source else {
            return false;
        };
        let jump = jump.unwrap_or(Jump::Frames(plays.into()));
        let target = self.at.map_or(0, |at| self.target(at, jump));
        let wants_totals = period == Period::Total;
        let lacks_totals = wants_totals && !self.has_totals;
        if self.at == Some(target) && !lacks_totals {
            return false;
        }
        // The graphs show the frames before the target.
        let first_drawn = target.saturating_sub(GRAPH_LENGTH);
        let is_near = (first_drawn..=target).contains(&self.at.unwrap_or(0));
        let history = &mut intervals.history;
        if !is_near || lacks_totals {
            let first = if wants_totals { 0 } else { first_drawn };
            replay.seek(&self.moments[first]);
            (*history, self.has_totals) = (History::with_samples(GRAPH_LENGTH), first == 0);
        }
        self.read(replay, history, first_drawn, target);
        true
    }

    fn read(
        &mut self,
        replay: &mut Replay,
        history: &mut History,
        first_drawn: usize,
        target: usize,
    ) {
        while !replay.has_reached(&self.moments[target])
            && let Some(frame) = replay.long_frame_before(&self.moments[first_drawn])
        {
            table::add_interval(history, &frame);
        }
        // If the target was in a damaged block, a later frame is shown.
        let reached = self
            .moments
            .partition_point(|moment| replay.has_reached(moment));
        self.at = Some(reached.saturating_sub(1).max(target));
    }

    fn target(&self, at: usize, jump: Jump) -> usize {
        let last = self.moments.len() - 1;
        let target = match jump {
            Jump::Frames(frames) => at.saturating_add_signed(frames),
            Jump::Seconds(seconds) => {
                let length = Duration::from_secs(seconds.unsigned_abs() as u64);
                match seconds < 0 {
                    true => at.saturating_sub(frames_in(self.moments[..=at].iter().rev(), length)),
                    false => at + frames_in(self.moments[at + 1..].iter(), length),
                }
            }
            Jump::Tenths(tenths) => last * usize::from(tenths) / 10,
            Jump::Peak => self.peak,
        };
        target.min(last)
    }
}

/// How many of the moments come closest to `length` together; at least one.
fn frames_in<'a>(moments: impl Iterator<Item = &'a Moment>, mut length: Duration) -> usize {
    let fitting = moments.take_while(|moment| {
        let fits = length > moment.length / 2;
        length = length.saturating_sub(moment.length);
        fits
    });
    fitting.count().max(1)
}
