//! A recording as a source of frames, like a monitor.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::{Duration, SystemTime};

use super::block::Blocks;
use super::decode::{Decoder, Origin};
use super::files::{self, FRAMES, TOTALS, shown};
use super::notice::Notice;
use super::reader::Recording;
use super::rows::{FrameSum, LivingRows};
use super::segment::{self, Moment, Segment, is_gap, next_batch, start_of};
use super::setup::wait_detail;
use super::stored::{self, Start};
use crate::event::Event;
use crate::model::frame::{Frame, Header};
use crate::model::snapshot::EventInfo;
use crate::monitor::describe;

/// Beyond so many that nobody has taken, further notices are dropped.
const MAX_NOTICES: usize = 1000;
const USUAL_FRAME: Duration = Duration::from_secs(1);

/// True for the files that may come as one frame each.
type MaySum<'a> = &'a dyn Fn(&Segment) -> bool;

/// Gives the frames of a [`Recording`] in the order in which they were taken. Its memory does not
/// grow with their number.
///
/// As with a [`Monitor`](crate::Monitor), the first frame has a row for every cgroup. Where the
/// recorder was started again, all rows end and new ones begin.
#[derive(Debug)]
pub struct Replay {
    recording: Recording,
    header: Header,
    /// The sizes of the groups of its events, in their order. A single event is a group of one.
    groups: Vec<usize>,
    skips_waits: bool,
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
    /// True if its totals are read in place of its frames.
    is_summed: bool,
}

impl Replay {
    /// The frames will have counts for `events`, which are found by their names.
    pub fn new(recording: Recording, events: &[Event]) -> Self {
        let mut header = describe(events);
        let mut notices = recording.notices.clone();
        notices.extend(recording.gaps_at_ends());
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
            supported: note_if_partial(&event.name, &|start| origin(start, 0..0, event).is_some()),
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
            groups: (events.chunk_by(Event::is_grouped_with).map(<[_]>::len)).collect(),
            skips_waits: false,
            notices,
            told: Vec::new(),
            place: Place::default(),
        }
    }

    /// The events of every frame.
    pub fn header(&self) -> &Header {
        &self.header
    }

    /// Leaves the causes of waits out of the frames, which is far quicker.
    pub fn skip_waits(&mut self) {
        self.skips_waits = true;
    }

    /// What is replayed.
    pub fn recording(&self) -> &Recording {
        &self.recording
    }

    /// The next frame, or `None` at the end.
    pub fn frame(&mut self) -> Option<Frame> {
        self.next(&|_| false, false)
    }

    /// The same, but where it can, one frame stands for several minutes. Use it for totals: it is
    /// far quicker, and such a frame names more neighbours.
    pub fn long_frame(&mut self) -> Option<Frame> {
        self.next(&|_| true, false)
    }

    /// The same, except that the frames from this moment on come one by one.
    pub fn long_frame_before(&mut self, moment: &Moment) -> Option<Frame> {
        self.next(&|segment| segment.number < moment.file, false)
    }

    /// The sum of as many frames as come closest to `length`. It ends early at a gap.
    pub fn interval(&mut self, length: Duration) -> Option<Frame> {
        let (mut sum, mut left) = (FrameSum::default(), length);
        while let Some(frame) = self.next(&|segment| segment.length() <= left, left < length) {
            sum.add(&frame);
            left = left.saturating_sub(frame.length);
            let is_summed = self.place.file.as_ref().is_some_and(|file| file.is_summed);
            let next = if is_summed { USUAL_FRAME } else { frame.length };
            if left <= next / 2 {
                break;
            }
        }
        sum.take()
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

    fn next(&mut self, may_sum: MaySum, stops_at_gap: bool) -> Option<Frame> {
        loop {
            let Some(mut frame) = self.place.decoded.pop_front() else {
                self.decode_more(may_sum)?;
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
            let last = place.last.as_ref();
            let gap = (last.filter(|last| last.run != run || is_gap(last.time, to))).map(|last| {
                Notice::Gap {
                    from: last.time,
                    to,
                }
            });
            if gap.is_some() && stops_at_gap {
                place.decoded.push_front(frame);
                return None;
            } else if last.is_none() {
                place.living.complete(&mut frame);
            }
            place.last = Some(LastFrame {
                run,
                file: file.segment.number,
                time: frame.time,
            });
            gap.into_iter().for_each(|gap| self.notify(gap));
            return Some(frame);
        }
    }

    /// Reads one batch, or else opens the next file. `None` after the last.
    fn decode_more(&mut self, may_sum: MaySum) -> Option<()> {
        let Some(file) = &mut self.place.file else {
            return self.open_next(may_sum);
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

    fn open_next(&mut self, may_sum: MaySum) -> Option<()> {
        let segment = (self.recording.segments.get(self.place.next_segment)?).clone();
        self.place.next_segment += 1;
        for warning in &segment.start.warnings {
            self.notify_once(Notice::Warning(warning.clone()));
        }
        let skip_until = self.place.skip_until.take();
        let is_whole = skip_until.is_none() && self.recording.wants_all_of(&segment);
        let mut file = OpenFile {
            decoder: self.decoder(&segment.start),
            blocks: Blocks::default(),
            is_summed: false,
            segment,
            skip_until,
        };
        if is_whole
            && may_sum(&file.segment)
            && let Some(frames) = self.totals(&file.segment, &mut file.decoder)
        {
            (self.place.decoded, file.is_summed) = (frames.into(), true);
        } else if let Err(notice) = self.read_frames(&mut file) {
            self.notify_once(notice);
            return Some(());
        }
        self.place.has_all_rows = !file.blocks.is_damaged;
        self.place.file = Some(file);
        Some(())
    }

    fn read_frames(&self, file: &mut OpenFile) -> Result<(), Notice> {
        let segment = &file.segment;
        let path = files::path(&self.recording.directory, segment.number, FRAMES);
        file.blocks = segment::read(&path)?;
        file.blocks.is_damaged = segment.is_cut;
        file.blocks.check();
        if file.blocks.is_damaged {
            let totals = self.totals(segment, &mut self.decoder(&segment.start));
            let summed = totals.iter().flatten().flat_map(|frame| &frame.rows);
            (file.decoder).learn_names(self.place.living.iter().chain(summed));
        }
        Ok(())
    }

    fn totals(&self, segment: &Segment, decoder: &mut Decoder) -> Option<Vec<Frame>> {
        let path = files::path(&self.recording.directory, segment.number, TOTALS);
        let blocks = segment.has_totals.then(|| segment::read(&path));
        next_batch(&mut blocks?.ok()?, decoder)
    }

    fn decoder(&self, start: &Start) -> Decoder {
        let (mut origins, mut events) = (Vec::new(), &self.header.events[..]);
        for group in (self.groups.iter()).map_while(|&size| events.split_off(..size)) {
            let together = counted_together(start, group);
            origins.extend(group.iter().map(|event| {
                match origin(start, together.clone(), event) {
                    Some(origin) => origin,
                    None if event.supported => Origin::Elsewhere,
                    None => Origin::Nowhere,
                }
            }));
        }
        // A run's number is random, so the ids of two runs lie far apart.
        let mut decoder = Decoder::new(origins, start.run);
        decoder.skips_waits = self.skips_waits;
        decoder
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

/// The positions of the first group of a run that has all of these events. Where events took turns
/// on the counters, only the copies in one group have a ratio that holds.
fn counted_together(start: &Start, wanted: &[EventInfo]) -> Range<usize> {
    let mut first = 0;
    for group in (start.events).chunk_by(|a, b| a.group.is_some() && a.group == b.group) {
        if (wanted.iter()).all(|event| group.iter().any(|own| is_counted_as(own, event))) {
            return first..first + group.len();
        }
        first += group.len();
    }
    0..0
}

fn is_counted_as(own: &stored::Event, wanted: &EventInfo) -> bool {
    own.supported && own.name == wanted.name
}

/// Where a run has counted the event, if possible at one of the `preferred` positions.
fn origin(start: &Start, preferred: Range<usize>, event: &EventInfo) -> Option<Origin> {
    let mut positions = preferred.chain(0..start.events.len());
    let stored = positions.find(|&at| is_counted_as(&start.events[at], event));
    match (stored, event.name.as_str()) {
        (Some(at), _) => Some(Origin::Stored(at as u32)),
        // No row has it, as with a monitor.
        (None, "duration_time") => Some(Origin::Nowhere),
        (None, "wait_time") if start.waits > 0 => Some(Origin::Waited),
        (None, "throttled_time") if start.waits > 0 => Some(Origin::Throttled),
        _ => None,
    }
}

fn findings(decoder: &mut Decoder) -> impl Iterator<Item = Notice> + use<> {
    let crowded = std::mem::take(&mut decoder.has_samples);
    let loss = decoder.unknown_loss.take().map(Notice::UnknownLoss);
    loss.into_iter()
        .chain(crowded.then_some(Notice::NeighboursSampled))
}
