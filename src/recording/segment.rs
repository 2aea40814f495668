//! One pair of files: which time it covers, and what was counted in it.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::block::{self, Blocks, Kind, VERSION};
use super::decode::Decoder;
use super::files::{self, FRAMES, TOTALS, shown};
use super::notice::Notice;
use super::setup::parse_start;
use super::stored::{self, MAX_FRAMES, Start};
use crate::model::frame::Frame;

/// By how much the wall clock may stray from the frames' lengths on a busy machine.
const JITTER: Duration = Duration::from_secs(2);

/// True if a frame that began at `start` does not follow one that ended at `end`.
pub(super) fn is_gap(end: SystemTime, start: SystemTime) -> bool {
    start > end + JITTER || start + JITTER < end
}

pub(super) fn start_of(frame: &Frame) -> SystemTime {
    frame.time - frame.length
}

pub(super) fn waited(frame: &Frame) -> u64 {
    let waits = frame.rows.iter().filter_map(|row| row.waits.as_ref());
    waits.fold(0, |sum, waits| sum.saturating_add(waits.total()))
}

/// One frame of a recording, without its rows.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Moment {
    /// When the frame ended.
    pub time: SystemTime,
    /// For how long it was counted.
    pub length: Duration,
    /// For how long all of its rows together waited for a CPU.
    pub waited: Duration,
    /// The number of its file. A time alone may occur twice, if the clock was set back.
    pub(super) file: u64,
}

impl Moment {
    /// False if nothing was recorded for a while after the moment `before`, or the clock was set.
    pub fn follows(&self, before: &Self) -> bool {
        !is_gap(before.time, self.time - self.length)
    }
}

#[derive(Clone, Debug)]
pub(super) struct Segment {
    pub number: u64,
    pub start: Arc<Start>,
    pub from: SystemTime,
    pub to: SystemTime,
    pub has_totals: bool,
    /// True if its totals are those of more frames than there are.
    pub is_cut: bool,
}

impl Segment {
    /// Reads only the first block of the totals, if they are there and belong to the frames.
    pub fn open(directory: &Path, number: u64) -> Result<Self, Notice> {
        let path = files::path(directory, number, FRAMES);
        let mut blocks = Blocks::new(first_of_totals(directory, number, 1));
        let mut start = read_start(&mut blocks, &path).ok();
        let summary = start.as_mut().and_then(|start| start.summary.take());
        let size = std::fs::metadata(&path).map(|facts| facts.len()).ok();
        if let Some((summary, size)) = summary.zip(size)
            && size <= summary.bytes
        {
            return Ok(Self {
                number,
                start: start.unwrap_or_default().into(),
                from: stored::time(summary.start),
                to: stored::time(summary.end),
                has_totals: true,
                is_cut: size < summary.bytes,
            });
        }
        let mut blocks = read(&path)?;
        let start = read_start(&mut blocks, &path)?;
        let moments = scan(blocks, number);
        let ends = moments.first().zip(moments.last());
        let (first, last) = ends.ok_or_else(|| Notice::Damaged(shown(&path)))?;
        Ok(Self {
            number,
            start: start.into(),
            from: first.time - first.length,
            to: last.time,
            has_totals: false,
            is_cut: false,
        })
    }

    pub fn length(&self) -> Duration {
        self.to.duration_since(self.from).unwrap_or_default()
    }

    pub fn moments(&self, directory: &Path) -> Vec<Moment> {
        let from_frames = || {
            let blocks = read(&files::path(directory, self.number, FRAMES));
            scan(blocks.unwrap_or_default(), self.number)
        };
        let listed = self.has_totals.then(|| self.listed_moments(directory));
        listed.flatten().unwrap_or_else(from_frames)
    }

    fn listed_moments(&self, directory: &Path) -> Option<Vec<Moment>> {
        let mut blocks = Blocks::new(first_of_totals(directory, self.number, 2));
        blocks.next();
        let content = blocks.next().filter(|b| b.is(Kind::Moments))?.content()?;
        let moments: Vec<stored::Moment> = postcard::from_bytes(&content).ok()?;
        let moments = moments.iter().take(MAX_FRAMES).map(|moment| Moment {
            time: stored::time(moment.time),
            length: Duration::from_nanos(moment.length),
            waited: Duration::from_nanos(moment.waited),
            file: self.number,
        });
        Some(moments.collect())
    }
}

pub(super) fn read(path: &Path) -> Result<Blocks, Notice> {
    let blocks = files::read(path).map(Blocks::new);
    blocks.map_err(|cause| Notice::Unreadable(shown(path), cause.to_string()))
}

/// The frames of the next batch that can be read.
pub(super) fn next_batch(blocks: &mut Blocks, decoder: &mut Decoder) -> Option<Vec<Frame>> {
    loop {
        let block = blocks.next()?;
        if block.is(Kind::Frames) {
            match block.content().and_then(|content| decoder.decode(&content)) {
                Some(frames) => return Some(frames),
                None => blocks.is_damaged = true,
            }
        }
    }
}

fn first_of_totals(directory: &Path, number: u64, blocks: usize) -> Vec<u8> {
    let file = files::open(&files::path(directory, number, TOTALS));
    file.map_or(Vec::new(), |file| block::read_first(file, blocks))
}

fn read_start(blocks: &mut Blocks, path: &Path) -> Result<Start, Notice> {
    let block = blocks.next();
    if let Some(version) = block.as_ref().map(|b| b.version).filter(|&v| v != VERSION) {
        let cause = format!("it has format version {version}, and this ktally reads {VERSION}");
        return Err(Notice::Unreadable(shown(path), cause + "; use a later one"));
    }
    let content = block
        .filter(|b| b.is(Kind::Start))
        .and_then(|b| b.content());
    (content.as_deref().and_then(parse_start)).ok_or_else(|| Notice::Damaged(shown(path)))
}

fn scan(mut blocks: Blocks, file: u64) -> Vec<Moment> {
    let mut decoder = Decoder::default();
    let frames = std::iter::from_fn(|| next_batch(&mut blocks, &mut decoder)).flatten();
    let moments = frames.take(MAX_FRAMES).map(|frame| Moment {
        time: frame.time,
        length: frame.length,
        waited: Duration::from_nanos(waited(&frame)),
        file,
    });
    moments.collect()
}
