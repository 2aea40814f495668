//! A whole recording in two lines: where waiting peaked, where the gaps are, and where we are.

use ktally::recording::Moment;
use ratatui::style::Stylize;
use ratatui::text::{Line, Span};

use super::text;
use crate::wall_clock;

const GAP: &str = "╎";

#[derive(Clone, Copy, Debug)]
pub(super) struct Timeline<'a> {
    /// There is at least one.
    pub moments: &'a [Moment],
    pub at: usize,
    pub peak: usize,
}

/// How many tasks waited for a CPU, on average.
pub(super) fn waiting(moment: &Moment) -> f32 {
    moment.waited.as_secs_f32() / moment.length.as_secs_f32().max(1e-3)
}

impl Timeline<'_> {
    pub fn lines(&self, width: usize) -> [Line<'static>; 2] {
        [self.bars(width), self.legend(width)]
    }

    /// Each bar is the worst of its frames, so that a short peak shows in a long recording.
    fn bars(&self, width: usize) -> Line<'static> {
        let first = |column: usize| column * self.moments.len() / width;
        let frames = |column| first(column)..first(column + 1).max(first(column) + 1);
        let worst = |column| {
            self.moments[frames(column)]
                .iter()
                .map(waiting)
                .fold(0.0, f32::max)
        };
        let bars = text::graph(&Vec::from_iter((0..width).map(worst)), width);
        let spans = bars.chars().enumerate().map(|(column, bar)| {
            // A frame that is several columns wide has the gap before it only in the first.
            let is_repeated = column > 0 && first(column - 1) == first(column);
            let follows_gap =
                |at: usize| at > 0 && !self.moments[at].follows(&self.moments[at - 1]);
            let span = match !is_repeated && frames(column).any(follows_gap) {
                true => GAP.red(),
                false => Span::from(bar.to_string()).yellow(),
            };
            match frames(column).contains(&self.at) {
                true => span.on_blue(),
                false => span,
            }
        });
        Line::from_iter(spans)
    }

    /// The times of the first and the last frame, if there is room, and the peak between them.
    fn legend(&self, width: usize) -> Line<'static> {
        let time = |at: usize| wall_clock::local(self.moments[at].time);
        let (start, end) = (time(0), time(self.moments.len() - 1));
        let peak = time(self.peak);
        let peak = match (start.split_once(' '), peak.split_once(' ')) {
            (Some((first_day, _)), Some((day, time))) if day == first_day => time,
            _ => &peak,
        };
        let peak = match waiting(&self.moments[self.peak]) {
            0.0 => "no waits".into(),
            tasks => format!("peak {peak}: {tasks:.1} waiting"),
        };
        let room = width.saturating_sub(start.len() + end.len());
        Line::from(match room >= peak.len() + 2 {
            true => format!("{start}{peak:^room$}{end}"),
            false => peak,
        })
    }
}
