//! A recording as a source of frames, like a monitor.

use std::collections::VecDeque;
use std::time::SystemTime;

use super::block::Blocks;
use super::decode::{Decoder, Origin};
use super::files::{self, FRAMES, TOTALS, shown};
use super::notice::Notice;
use super::reader::Recording;
use super::rows::LivingRows;
use super::segment::{self, Moment, Segment, is_gap, next_batch, start_of};
use super::setup::wait_detail;
use super::stored::Start;
use crate::event::Event;
use crate::model::frame::{Frame, Header};
use crate::model::snapshot::EventInfo;
use crate::monitor::describe;

/// Beyond so many that nobody has taken, further notices are dropped.
const MAX_NOTICES: usize = 1000;

/// Gives the frames of a [`Recording`] in the order in which they were taken. Its memory does not
/// grow with their number.
///
/// As with a [`Monitor`](crate::Monitor), the first frame has a row for every cgroup. Where the
/// recorder was started again, all rows end and new ones begin.
#[derive(Debug)]
pub struct Replay {
    recording: Recording,
    header: Header,
    notices: Vec<Notice>,
    /// The notices that are given only once.
    told: Vec<Notice>,
    place: Place,
}

/// How far a replay has come.
#[derive(Debug, Default)]
struct Place {
    next_segment: usize,
    /// The frames of that segment which end before this are skipped.
    skip_until: Option<SystemTime>,
    file: Option<OpenFile>,
    decoded: VecDeque<Frame>,
    /// True if the next frame has every row that lives.
    has_all_rows: bool,
    living: LivingRows,
    last: Option<LastFrame>,
}

#[derive(Debug)]
struct LastFrame {
    run: u64,
    file: u64,
    time: SystemTime,
}

#[derive(Debug)]
struct OpenFile {
    segment: Segment,
    blocks: Blocks,
    decoder: Decoder,
    skip_until: Option<SystemTime>,
}

impl Replay {
    /// The frames will have counts for `events`, which are found by their names.
    pub fn new(recording: Recording, events: &[Event]) -> Self {
        let mut header = describe(events);
        let mut notices = recording.notices.clone();
        let starts = Vec::from_iter(recording.starts());
        // True if some run has it.
        let mut note_if_partial = |what: &str, has: &dyn Fn(&Start) -> bool| {
            let runs = starts.iter().filter(|start| has(start)).count();
            if (1..starts.len()).contains(&runs) {
                notices.push(Notice::Partial(what.into()));
            }
            runs > 0
        };
        let infos = header.events.iter().map(|event| EventInfo {
            supported: note_if_partial(&event.name, &|start| origin(start, event).is_some()),
            ..event.clone()
        });
        header.events = infos.collect();
        note_if_partial("the causes of waits", &|start| start.waits > 0);
        header.waits = starts
            .into_iter()
            .map(wait_detail)
            .max()
            .unwrap_or_default();
        Self {
            recording,
            header,
            notices,
            told: Vec::new(),
            place: Place::default(),
        }
    }

    /// The events of every frame.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// What is replayed.
    pub fn recording(&self) -> &Recording {
        &self.recording
    }

    /// The next frame, or `None` at the end.
    pub fn frame(&mut self) -> Option<Frame> {
        self.next(0)
    }

    /// The same, but where it can, one frame stands for several minutes. Use it for totals: it is
    /// far quicker, and such a frame names more neighbours.
    pub fn long_frame(&mut self) -> Option<Frame> {
        self.next(u64::MAX)
    }

    /// The same, except that the frames from this moment on come one by one.
    pub fn long_frame_before(&mut self, moment: &Moment) -> Option<Frame> {
        self.next(moment.file)
    }

    /// True if the last frame was that of this moment, or of a later one.
    pub fn has_reached(&self, moment: &Moment) -> bool {
        let last = self.place.last.as_ref();
        last.is_some_and(|last| (last.file, last.time) >= (moment.file, moment.time))
    }

    /// Starts again, as a new replay would, with the frame of one of the recording's moments.
    pub fn seek(&mut self, moment: &Moment) {
        let segments = &self.recording.segments;
        self.place = Place {
            next_segment: segments.partition_point(|segment| segment.number < moment.file),
            skip_until: Some(moment.time),
            ..Place::default()
        };
    }

    /// What has turned out to be missing since the last call.
    pub fn take_notices(&mut self) -> Vec<Notice> {
        std::mem::take(&mut self.notices)
    }

    /// The files with numbers below `summed_files` may come as one frame each.
    fn next(&mut self, summed_files: u64) -> Option<Frame> {
        loop {
            let Some(mut frame) = self.place.decoded.pop_front() else {
                self.decode_more(summed_files)?;
                continue;
            };
            let place = &mut self.place;
            let file = place.file.as_ref()?;
            if std::mem::take(&mut place.has_all_rows) {
                place.living.end_missing(&mut frame);
            }
            place.living.update(&frame);
            let is_early = file.skip_until.is_some_and(|time| frame.time < time);
            if is_early || !self.recording.wants(frame.time, frame.length) {
                continue;
            }
            let (run, to) = (file.segment.start.run, start_of(&frame));
            match place.last.replace(LastFrame {
                run,
                file: file.segment.number,
                time: frame.time,
            }) {
                None => place.living.complete(&mut frame),
                Some(last) if last.run != run || is_gap(last.time, to) => {
                    self.notify(Notice::Gap {
                        from: last.time,
                        to,
                    });
                }
                Some(_) => {}
            }
            return Some(frame);
        }
    }

    /// Reads one batch, or else opens the next file. `None` after the last.
    fn decode_more(&mut self, summed_files: u64) -> Option<()> {
        let Some(file) = &mut self.place.file else {
            return self.open_next(summed_files);
        };
        let frames = next_batch(&mut file.blocks, &mut file.decoder);
        let mut notices = Vec::from_iter(findings(&mut file.decoder));
        if file.blocks.is_damaged {
            let path = files::path(&self.recording.directory, file.segment.number, FRAMES);
            notices.push(Notice::Damaged(shown(&path)));
        }
        match frames {
            Some(frames) => self.place.decoded = frames.into(),
            None => self.place.file = None,
        }
        notices.into_iter().for_each(|n| self.notify_once(n));
        Some(())
    }

    fn open_next(&mut self, summed_files: u64) -> Option<()> {
        let segment = (self.recording.segments.get(self.place.next_segment)?).clone();
        self.place.next_segment += 1;
        for warning in &segment.start.warnings {
            self.notify_once(Notice::Warning(warning.clone()));
        }
        let skip_until = self.place.skip_until.take();
        let is_whole = skip_until.is_none() && self.recording.wants_all_of(&segment);
        let totals = (is_whole && segment.has_totals && segment.number < summed_files)
            .then(|| self.totals(&segment));
        let blocks = match totals.flatten() {
            Some(frames) => {
                self.place.decoded = frames.into();
                Ok(Blocks::default())
            }
            None => segment::read(&files::path(
                &self.recording.directory,
                segment.number,
                FRAMES,
            )),
        };
        match blocks {
            Ok(blocks) => {
                self.place.has_all_rows = true;
                self.place.file = Some(OpenFile {
                    decoder: self.decoder(&segment.start),
                    segment,
                    blocks,
                    skip_until,
                });
            }
            Err(notice) => self.notify_once(notice),
        }
        Some(())
    }

    fn totals(&mut self, segment: &Segment) -> Option<Vec<Frame>> {
        let path = files::path(&self.recording.directory, segment.number, TOTALS);
        let mut decoder = self.decoder(&segment.start);
        let frames = next_batch(&mut segment::read(&path).ok()?, &mut decoder)?;
        findings(&mut decoder).for_each(|notice| self.notify_once(notice));
        Some(frames)
    }

    fn decoder(&self, start: &Start) -> Decoder {
        let origin = |event: &EventInfo| match origin(start, event) {
            Some(origin) => origin,
            None if event.supported => Origin::Elsewhere,
            None => Origin::Nowhere,
        };
        // A run's number is random, so the ids of two runs lie far apart.
        Decoder::new(self.header.events.iter().map(origin).collect(), start.run)
    }

    fn notify(&mut self, notice: Notice) {
        if self.notices.len() < MAX_NOTICES {
            self.notices.push(notice);
        }
    }

    fn notify_once(&mut self, notice: Notice) {
        if self.told.len() < MAX_NOTICES && !self.told.contains(&notice) {
            self.told.push(notice.clone());
            self.notify(notice);
        }
    }
}

/// Where a run has counted the event.
fn origin(start: &Start, event: &EventInfo) -> Option<Origin> {
    let stored = (start.events.iter()).position(|own| own.supported && own.name == event.name);
    match (stored, event.name.as_str()) {
        (Some(at), _) => Some(Origin::Stored(at as u32)),
        (None, "wait_time") if start.waits > 0 => Some(Origin::Waited),
        (None, "throttled_time") if start.waits > 0 => Some(Origin::Throttled),
        _ => None,
    }
}

fn findings(decoder: &mut Decoder) -> impl Iterator<Item = Notice> + use<> {
    let crowded = std::mem::take(&mut decoder.lacks_neighbours);
    let loss = decoder.unknown_loss.take().map(Notice::UnknownLoss);
    loss.into_iter()
        .chain(crowded.then_some(Notice::NeighboursLeftOut))
}
