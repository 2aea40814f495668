//! A recording's directory, and the part of its time that is wanted.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::files::{self, shown};
use super::notice::Notice;
use super::segment::{Moment, Segment, is_gap};
use super::setup::load_event;
use super::stored::{self, MAX_EVENTS, Start};
use crate::event::{Catalog, Event, Options, Recorded};
use crate::model::error::{Error, ErrorKind, Result};

/// The most memory for the starts of files that differ.
const MAX_START_BYTES: usize = 256 << 20;

/// The frames that a [`Writer`](super::Writer) has kept. Reading them needs no privilege, and
/// nothing of the machine that they come from. The files may be damaged, or from a stranger.
#[derive(Clone, Debug)]
pub struct Recording {
    pub(super) directory: PathBuf,
    /// In the order in which they were written, which need not be that of the clock.
    pub(super) segments: Vec<Segment>,
    /// About the files that could not be opened.
    pub(super) notices: Vec<Notice>,
    pub(super) from: Option<SystemTime>,
    pub(super) to: Option<SystemTime>,
}

impl Recording {
    /// Finds the files, and the time that each covers.
    ///
    /// # Errors
    ///
    /// The directory cannot be listed, or not one frame in it can be read.
    pub fn open(directory: impl Into<PathBuf>) -> Result<Self> {
        let directory = directory.into();
        let (mut segments, mut notices) = (Vec::<Segment>::new(), Vec::new());
        let mut start_bytes = 0;
        for number in files::numbers(&directory).map_err(with_advice)? {
            match Segment::open(&directory, number) {
                Ok(mut segment) => {
                    match segments.last().filter(|last| last.start == segment.start) {
                        Some(last) => segment.start = Arc::clone(&last.start),
                        None => start_bytes += size_of_start(&segment.start),
                    }
                    segments.push(segment);
                }
                Err(notice) => notices.push(notice),
            }
            if start_bytes > MAX_START_BYTES {
                let message = format!("'{}' holds too many runs", shown(&directory));
                let error = Error::new(ErrorKind::LimitExceeded, message);
                return Err(error.advise("copy the files that you need to another directory"));
            }
        }
        if segments.is_empty() {
            return Err(nothing_in(&directory, notices.first()));
        }
        Ok(Self {
            directory,
            segments,
            notices,
            from: None,
            to: None,
        })
    }

    /// Keeps the frames whose middle is at or after `from`, and before `to`. Returns false, and
    /// changes nothing, if there is no such frame.
    #[must_use]
    pub fn restrict(&mut self, from: Option<SystemTime>, to: Option<SystemTime>) -> bool {
        let mut part = Self {
            from,
            to,
            ..self.clone()
        };
        (part.segments).retain(|segment| {
            from.is_none_or(|from| segment.to > from) && to.is_none_or(|to| segment.from < to)
        });
        let has_frames = part.moments().next().is_some();
        if has_frames {
            *self = part;
        }
        has_frames
    }

    /// The earliest and the latest time that it has, within any restriction.
    pub fn span(&self) -> (SystemTime, SystemTime) {
        let first = (self.segments[0].from, self.segments[0].to);
        let (from, to) =
            (self.segments.iter()).fold(first, |(from, to), s| (from.min(s.from), to.max(s.to)));
        (
            from.max(self.from.unwrap_or(from)),
            to.min(self.to.unwrap_or(to)),
        )
    }

    /// Each frame's time and waiting. This is far quicker than reading the frames.
    pub fn moments(&self) -> impl Iterator<Item = Moment> {
        let all = (self.segments.iter()).flat_map(|segment| segment.moments(&self.directory));
        all.filter(|moment| self.wants(moment.time, moment.length))
    }

    /// The parts of the wanted time that lie before its first frame or after its last.
    pub(super) fn gaps_at_ends(&self) -> impl Iterator<Item = Notice> {
        let (start, end) = self.span();
        let ends = [
            self.from.map(|from| (from, start)),
            self.to.map(|to| (end, to)),
        ];
        let gaps = ends
            .into_iter()
            .flatten()
            .filter(|&(from, to)| is_gap(from, to));
        gaps.map(|(from, to)| Notice::Gap { from, to })
    }

    /// The events of all of its runs. A name comes once, or once for each group that has it.
    pub fn events(&self) -> Vec<Event> {
        let mut positions = HashMap::new();
        let mut events = Vec::<&stored::Event>::new();
        for event in self.starts().flat_map(|start| &start.events) {
            match positions.get(&(&event.name, event.group)) {
                Some(&at) if event.supported => events[at] = event,
                None if events.len() < MAX_EVENTS => {
                    positions.insert((&event.name, event.group), events.len());
                    events.push(event);
                }
                _ => {}
            }
        }
        events.into_iter().map(load_event).collect()
    }

    /// A catalog in which names mean the recorded events, and metrics get the recorded machine's
    /// constants.
    pub fn catalog(&self, options: Options) -> Catalog {
        let last = &self.segments[self.segments.len() - 1].start;
        let mut events = self.events();
        if self.starts().any(|start| start.waits > 0) {
            let built_in = Catalog::with_sysfs(Options::default(), "/dev/null".into());
            events.extend(
                built_in
                    .parse("wait_time,throttled_time")
                    .unwrap_or_default(),
            );
        }
        let recorded = Recorded {
            events,
            aliases: (self.starts().flat_map(|start| start.aliases.clone())).collect(),
            constants: last.constants.clone(),
        };
        Catalog::of_recording(options, recorded, last.cpu_id.clone())
    }

    pub(super) fn starts(&self) -> impl Iterator<Item = &Start> + Clone {
        let runs = (self.segments).chunk_by(|a, b| Arc::ptr_eq(&a.start, &b.start));
        runs.map(|run| &*run[0].start)
    }

    pub(super) fn wants(&self, end: SystemTime, length: Duration) -> bool {
        let middle = end - length / 2;
        self.from.is_none_or(|from| middle >= from) && self.to.is_none_or(|to| middle < to)
    }

    pub(super) fn wants_all_of(&self, segment: &Segment) -> bool {
        self.from.is_none_or(|from| segment.from >= from)
            && self.to.is_none_or(|to| segment.to <= to)
    }
}

/// About how much memory it takes.
fn size_of_start(start: &Start) -> usize {
    let small_parts =
        start.events.len() + start.aliases.len() + start.constants.len() + start.warnings.len();
    256 * small_parts + serde_json::to_vec(start).map_or(0, |json| json.len())
}

fn with_advice(error: Error) -> Error {
    match error.kind() {
        ErrorKind::PermissionDenied => {
            error.advise("only its owner can read a recording; use sudo, or ask for a copy")
        }
        _ => error.advise("name the directory that the recorder wrote to"),
    }
}

fn nothing_in(directory: &Path, notice: Option<&Notice>) -> Error {
    let (directory, kind) = (shown(directory), ErrorKind::NotFound);
    match notice {
        Some(notice) => Error::new(kind, format!("nothing in '{directory}' can be read"))
            .advise(notice.describe(|_| String::new())),
        None => with_advice(Error::new(
            kind,
            format!("there is no recording in '{directory}'"),
        )),
    }
}
