//! Writes frames in a thread of its own, so that a slow disk holds up neither counting nor scrapes.

use std::path::Path;
use std::sync::mpsc::{self, Receiver, SyncSender, TrySendError};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bytesize::ByteSize;
use ktally::recording::{FrameSum, Retention, Setup, Writer};
use ktally::{Frame, Header};

use crate::exit::warn;
use crate::wording::Worded;

/// While the disk has not taken so many frames, further ones are joined into one.
const QUEUE: usize = 8;
/// How often a disk that stays full is complained of.
const COMPLAINTS: Duration = Duration::from_secs(600);

#[derive(Debug)]
pub(crate) struct Recorder {
    /// When the next frame should be taken.
    pub due: Instant,
    interval: Duration,
    /// The frames that were taken before they were due, as for a scrape.
    unsent: Option<FrameSum>,
    frames: SyncSender<Frame>,
    thread: JoinHandle<bool>,
}

impl Recorder {
    pub fn start(
        directory: &Path,
        retention: Retention,
        setup: Setup,
        header: &Header,
        interval: Duration,
    ) -> Result<Self> {
        let writer = Writer::open(directory, retention, setup, header)?;
        let room = writer.retention().bytes;
        if room < retention.bytes {
            let [room, wanted] = [room, retention.bytes].map(ByteSize);
            warn(format_args!(
                "the disk has no room for {wanted}, so the recording keeps its newest {room}"
            ));
        }
        let (frames, inbox) = mpsc::sync_channel(QUEUE);
        let thread = thread::Builder::new().name("ktally-record".into());
        let thread = thread.spawn(|| write(writer, inbox));
        Ok(Self {
            due: Instant::now() + interval,
            interval,
            unsent: None,
            frames,
            thread: thread.context("cannot start a thread")?,
        })
    }

    /// Takes every frame of the monitor, and records one for each interval.
    pub fn add(&mut self, frame: Frame) {
        let now = Instant::now();
        if now < self.due {
            return self.unsent.get_or_insert_default().add(&frame);
        }
        self.due = (self.due + self.interval).max(now + self.interval / 2);
        let frame = self.after_unsent(frame);
        if let Err(TrySendError::Full(frame)) = self.frames.try_send(frame) {
            self.unsent.get_or_insert_default().add(&frame);
        }
    }

    fn after_unsent(&mut self, frame: Frame) -> Frame {
        let sum = self.unsent.take().and_then(|mut sum| {
            sum.add(&frame);
            sum.take()
        });
        sum.unwrap_or(frame)
    }

    /// Waits for the disk. False if any frame was lost, of which there has been a warning.
    pub fn finish(self) -> bool {
        if let Some(frame) = self.unsent.and_then(|mut sum| sum.take()) {
            // If the thread has gone, joining it says so.
            let _ = self.frames.send(frame);
        }
        drop(self.frames);
        self.thread.join().unwrap_or(false)
    }
}

/// True if all frames were written.
fn write(mut writer: Writer, frames: Receiver<Frame>) -> bool {
    let mut complained: Option<Instant> = None;
    let mut check = |outcome: ktally::Result<()>| {
        if let Err(error) = outcome
            && complained.is_none_or(|at| at.elapsed() >= COMPLAINTS)
        {
            warn(format_args!(
                "{}; the recording has a gap until it can be written again",
                error.worded()
            ));
            complained = Some(Instant::now());
        }
    };
    frames
        .into_iter()
        .for_each(|frame| check(writer.add(frame)));
    check(writer.finish());
    complained.is_none()
}
