//! Appends frames to a directory, and removes the oldest.

use std::collections::VecDeque;
use std::fs::{self, DirBuilder, File, TryLockError};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use super::block::{self, Kind};
use super::encode::{Named, encode};
use super::files::{self, FRAMES, TOTALS, shown};
use super::rows::{FrameSum, LivingRows};
use super::segment::{is_gap, start_of, waited};
use super::setup::Setup;
use super::split::Detail;
use super::stored::{self, MAX_EVENTS, MAX_FRAMES, Start, Summary, nanos, stamp};
use crate::model::error::{Error, ErrorKind, Result};
use crate::model::frame::{Frame, Header};
use crate::model::snapshot::Subject;

/// Frames are written before the next one would make them longer than this. With the time that the
/// disk takes, a crash then loses less than five seconds.
const UNSAVED: Duration = Duration::from_millis(4500);
/// A jump in a replay reads one file from its start, so files are kept short.
const FILE_LENGTH: Duration = Duration::from_secs(300);
const FILE_LINES: usize = 200_000;
const BATCH_LINES: usize = 20_000;
/// A file has at most one in so many parts of the size and of the age that are kept.
const PARTS: u32 = 8;
const MAX_WARNINGS: usize = 16;
/// The least that is left free on a disk. It also covers the rounding of files to its blocks.
const RESERVE: u64 = 128 << 10;

/// How much a recording keeps. The oldest files go when either limit is reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retention {
    /// The size of all files together.
    pub bytes: u64,
    /// For how long a file is kept after its last frame.
    pub age: Duration,
}

impl Default for Retention {
    fn default() -> Self {
        Self {
            bytes: 1 << 30,
            age: Duration::from_secs(7 * 86_400),
        }
    }
}

/// The most that a recording of `used` bytes can take on a disk of `size`, so that it drops its
/// oldest frames and not its newest. `None` if others have filled the disk: that is no reason to
/// remove the frames which may show who did.
pub(super) fn room(used: u64, free: u64, size: u64) -> Option<u64> {
    let all = used.saturating_add(free);
    (free >= RESERVE || used > size / 2).then(|| all.saturating_sub(RESERVE.max(all / 10)))
}

/// Keeps the frames of one monitor in a directory, after those that are there already.
#[derive(Debug)]
pub struct Writer {
    directory: Directory,
    start: Start,
    living: LivingRows,
    unsaved: Vec<Frame>,
    file: Option<OpenFile>,
    last_time: Option<SystemTime>,
}

#[derive(Debug)]
struct OpenFile {
    file: File,
    number: u64,
    bytes: u64,
    named: Named,
    lines: usize,
    moments: Vec<stored::Moment>,
    totals: FrameSum,
}

impl Writer {
    /// Makes the directory if it is missing, and locks it. `header` is that of the monitor which
    /// was opened with the plan of `setup`.
    ///
    /// # Errors
    ///
    /// Another writer has the directory, or it cannot be written to.
    pub fn open(path: &Path, retention: Retention, setup: Setup, header: &Header) -> Result<Self> {
        if header.events.len() > MAX_EVENTS {
            let message = format!("a recording holds at most {MAX_EVENTS} events; choose fewer");
            return Err(Error::new(ErrorKind::LimitExceeded, message));
        }
        // Short enough for every reader of JSON.
        let run = RandomState::new().hash_one(()) >> 12;
        Ok(Self {
            directory: Directory::lock(path, retention)?,
            start: setup.store(header, run),
            living: LivingRows::default(),
            unsaved: Vec::new(),
            file: None,
            last_time: None,
        })
    }

    /// What it keeps. That is less than it was asked to if the disk has no room for more.
    pub fn retention(&self) -> Retention {
        self.directory.retention()
    }

    /// Adds the monitor's next frame. Every few seconds, this writes and waits for the disk.
    ///
    /// # Errors
    ///
    /// If writing fails, the frames of those seconds are lost. Later calls try again in a new file.
    pub fn add(&mut self, mut frame: Frame) -> Result<()> {
        (frame.rows).retain(|row| matches!(row.subject, Subject::Cgroup(_) | Subject::Idle));
        let last_time = self.last_time.replace(frame.time);
        // Within a file, time runs forward without a gap, and the warnings are those of its start.
        let has_jumped =
            last_time.is_some_and(|last| frame.time <= last || is_gap(last, start_of(&frame)));
        let warnings = frame.warnings.drain(..).map(|warning| warning.to_string());
        let warnings = Vec::from_iter(warnings.take(MAX_WARNINGS - self.start.warnings.len()));
        let closed = match has_jumped || !warnings.is_empty() {
            true => self.close_file(),
            false => Ok(()),
        };
        self.start.warnings.extend(warnings);

        let begins_file = self.file.is_none();
        if begins_file {
            self.living.complete(&mut frame);
        }
        self.living.update(&frame);
        self.directory.clock += frame.length.as_secs_f64();
        let next = frame.length;
        self.unsaved.push(frame);
        let length: Duration = self.unsaved.iter().map(|frame| frame.length).sum();
        let lines: usize = self.unsaved.iter().map(|frame| frame.rows.len() + 20).sum();
        if begins_file || length + next > UNSAVED || lines >= BATCH_LINES {
            self.save()?;
            if self.is_file_full() {
                self.close_file()?;
            }
        }
        closed
    }

    /// Writes the last frames, and the totals of the last file.
    pub fn finish(mut self) -> Result<()> {
        self.close_file()
    }

    fn is_file_full(&self) -> bool {
        let Retention { bytes, age } = self.retention();
        self.file.as_ref().is_some_and(|file| {
            let length = Duration::from_nanos(file.moments.iter().map(|m| m.length).sum());
            length >= FILE_LENGTH.min(age / PARTS)
                || file.bytes >= bytes / u64::from(PARTS)
                || file.lines >= FILE_LINES
                || file.moments.len() >= MAX_FRAMES / 2
        })
    }

    /// After a failure there is no open file.
    fn save(&mut self) -> Result<()> {
        let frames = std::mem::take(&mut self.unsaved);
        if frames.is_empty() {
            return Ok(());
        }
        let mut file = match self.file.take() {
            Some(file) => file,
            None => self.directory.create()?,
        };
        let written = self.append(&mut file, &frames);
        let path = files::path(&self.directory.path, file.number, FRAMES);
        if let Err(cause) = written {
            // A reader would skip half a block too, but would call the file damaged.
            let _ = match file.bytes {
                0 => self.directory.remove_newest(),
                bytes => file.file.set_len(bytes),
            };
            return Err(Error::os(format_args!("write '{}'", shown(&path)), cause));
        }
        for frame in &frames {
            file.totals.add(frame);
            file.lines += frame.rows.len();
            file.moments.push(stored::Moment {
                time: stamp(frame.time),
                length: nanos(frame.length),
                waited: waited(frame),
            });
        }
        self.file = Some(file);
        Ok(())
    }

    fn append(&mut self, file: &mut OpenFile, frames: &[Frame]) -> io::Result<()> {
        let too_large = || io::Error::other("a frame has too many rows; record fewer events");
        let mut bytes = match file.bytes {
            0 => pack_start(&self.start).ok_or_else(too_large)?,
            _ => Vec::new(),
        };
        let block = self.pack_frames(frames, Detail::FRAME, &mut file.named);
        bytes.extend(block.ok_or_else(too_large)?);
        self.directory.make_room(bytes.len() as u64)?;
        file.file.write_all(&bytes)?;
        file.file.sync_data()?;
        if file.bytes == 0 {
            File::open(&self.directory.path)?.sync_all()?;
        }
        file.bytes += bytes.len() as u64;
        Ok(())
    }

    fn pack_frames(&self, frames: &[Frame], detail: Detail, named: &mut Named) -> Option<Vec<u8>> {
        let content = encode(frames, self.start.events.len(), detail, named)?;
        block::pack(Kind::Frames, &content)
    }

    fn close_file(&mut self) -> Result<()> {
        self.save()?;
        let Some(mut file) = self.file.take() else {
            return Ok(());
        };
        // Totals only save a reader time, so it does without those that are missing or damaged.
        let Some(bytes) = self.pack_totals(&mut file) else {
            return Ok(());
        };
        let path = files::path(&self.directory.path, file.number, TOTALS);
        let written = (self.directory.make_room(bytes.len() as u64))
            .and_then(|()| files::private().create_new(true).open(&path))
            .and_then(|mut file| file.write_all(&bytes).and_then(|()| file.sync_data()));
        if written.is_err() {
            let _ = fs::remove_file(path);
        }
        Ok(())
    }

    fn pack_totals(&self, file: &mut OpenFile) -> Option<Vec<u8>> {
        let (first, last) = (file.moments.first()?, file.moments.last()?);
        let start = Start {
            summary: Some(Summary {
                start: first.time.saturating_sub(first.length),
                end: last.time,
                bytes: file.bytes,
            }),
            ..self.start.clone()
        };
        let blocks = [
            pack_start(&start)?,
            block::pack(Kind::Moments, &[postcard::to_stdvec(&file.moments).ok()?])?,
            self.pack_frames(
                &[file.totals.take()?],
                Detail::TOTALS,
                &mut Named::default(),
            )?,
        ];
        Some(blocks.concat())
    }
}

fn pack_start(start: &Start) -> Option<Vec<u8>> {
    block::pack(Kind::Start, &[serde_json::to_vec(start).ok()?])
}

/// The locked directory, and the account of what is in it.
#[derive(Debug)]
struct Directory {
    path: PathBuf,
    wanted: Retention,
    /// On the disk. It never shrinks, or whatever fills the disk would get the recording's space too.
    room: Option<u64>,
    lock: File,
    /// Oldest first. While a file is open, it is the last.
    pairs: VecDeque<Pair>,
    /// The seconds that this run has recorded. Ages are measured by it, so that setting the wall
    /// clock forward removes nothing.
    clock: f64,
}

#[derive(Debug)]
struct Pair {
    number: u64,
    bytes: u64,
    /// When it was last written to, by the directory's clock.
    written: f64,
}

impl Directory {
    fn lock(path: &Path, retention: Retention) -> Result<Self> {
        let fail = |cause| Error::os(format_args!("record in '{}'", shown(path)), cause);
        let made = DirBuilder::new().recursive(true).mode(0o700).create(path);
        let lock = made.and_then(|()| files::private().create(true).open(path.join("ktally.lock")));
        let lock = lock.map_err(fail)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::Error(cause) => fail(cause),
            TryLockError::WouldBlock => {
                let message = format!("another ktally is recording in '{}'", shown(path));
                let error = Error::new(ErrorKind::InvalidInput, message);
                error.advise("stop it, or choose another directory")
            }
        })?;
        let pairs = files::numbers(path)?.into_iter().map(|number| {
            let facts =
                [FRAMES, TOTALS].map(|e| fs::symlink_metadata(files::path(path, number, e)));
            let facts = facts.iter().flatten();
            let ages = (facts.clone()).filter_map(|facts| facts.modified().ok()?.elapsed().ok());
            Pair {
                number,
                bytes: facts.map(fs::Metadata::len).sum(),
                written: -ages.max().unwrap_or_default().as_secs_f64(),
            }
        });
        let mut directory = Self {
            pairs: pairs.collect(),
            path: path.into(),
            wanted: retention,
            room: None,
            lock,
            clock: 0.0,
        };
        directory.room = directory.measure_room();
        Ok(directory)
    }

    fn measure_room(&self) -> Option<u64> {
        let disk = rustix::fs::fstatvfs(&self.lock).ok();
        // Some file systems have no size.
        let disk = disk.filter(|disk| disk.f_blocks > 0)?;
        let [free, size] = [disk.f_bavail, disk.f_blocks].map(|n| n.saturating_mul(disk.f_frsize));
        room(self.bytes(), free, size)
    }

    fn bytes(&self) -> u64 {
        self.pairs.iter().map(|pair| pair.bytes).sum()
    }

    fn retention(&self) -> Retention {
        Retention {
            bytes: self.wanted.bytes.min(self.room.unwrap_or(u64::MAX)),
            ..self.wanted
        }
    }

    fn create(&mut self) -> Result<OpenFile> {
        self.room = self.room.max(self.measure_room());
        let number = self.pairs.back().map_or(1, |pair| pair.number + 1);
        let path = files::path(&self.path, number, FRAMES);
        let file = files::private().create_new(true).open(&path);
        let file = file.map_err(|e| Error::os(format_args!("make '{}'", shown(&path)), e))?;
        self.pairs.push_back(Pair {
            number,
            bytes: 0,
            written: self.clock,
        });
        Ok(OpenFile {
            file,
            number,
            bytes: 0,
            named: Named::default(),
            lines: 0,
            moments: Vec::new(),
            totals: FrameSum::default(),
        })
    }

    /// Counts `bytes` more for the newest pair, and removes older ones until the limits hold.
    fn make_room(&mut self, bytes: u64) -> io::Result<()> {
        if let Some(newest) = self.pairs.back_mut() {
            (newest.bytes, newest.written) = (newest.bytes + bytes, self.clock);
        }
        let (mut total, retention) = (self.bytes(), self.retention());
        let oldest_kept = self.clock - retention.age.as_secs_f64();
        while self.pairs.len() > 1
            && (total > retention.bytes || self.pairs[0].written < oldest_kept)
        {
            self.remove(self.pairs[0].number)?;
            total -= self.pairs.pop_front().map_or(0, |pair| pair.bytes);
        }
        Ok(())
    }

    fn remove_newest(&mut self) -> io::Result<()> {
        let newest = self.pairs.pop_back();
        newest.map_or(Ok(()), |pair| self.remove(pair.number))
    }

    fn remove(&self, number: u64) -> io::Result<()> {
        for extension in [TOTALS, FRAMES] {
            match fs::remove_file(files::path(&self.path, number, extension)) {
                Err(cause) if cause.kind() != io::ErrorKind::NotFound => return Err(cause),
                _ => {}
            }
        }
        Ok(())
    }
}
