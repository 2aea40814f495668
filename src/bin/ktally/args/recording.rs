//! The flags that say how much to record, and what to replay.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use ktally::Name;
use ktally::recording::{Recording, Retention};

use crate::wall_clock::{self, Reference, When};

const HEADING: &str = "Recording";

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub(crate) struct RetentionFlags {
    /// Remove the oldest frames when the recording would be larger than this [default: 1GiB]
    #[arg(long, value_name = "SIZE", value_parser = size, requires = "record", help_heading = HEADING)]
    max_size: Option<u64>,

    /// Remove the frames that are older than this [default: 7d]
    #[arg(long, value_name = "TIME", value_parser = age, requires = "record", help_heading = HEADING)]
    max_age: Option<Duration>,
}

impl RetentionFlags {
    pub fn retention(&self) -> Retention {
        let default = Retention::default();
        Retention {
            bytes: self.max_size.unwrap_or(default.bytes),
            age: self.max_age.unwrap_or(default.age),
        }
    }
}

fn size(text: &str) -> Result<u64> {
    let size = text.trim().parse::<ByteSize>().ok();
    let size = size.filter(|&size| size >= ByteSize::mb(1));
    Ok(size
        .context("write a size of at least 1MB, such as 500MB or 2GiB")?
        .as_u64())
}

fn age(text: &str) -> Result<Duration> {
    let age = wall_clock::length(text)?;
    ensure!(age.as_secs() >= 10, "keep at least 10s");
    Ok(age)
}

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
pub(crate) struct ReplayFlags {
    /// Read what `ktally record` has kept in DIR, and count nothing
    #[arg(long, value_name = "DIR", help_heading = HEADING)]
    replay: Option<PathBuf>,

    /// Begin at this time, such as 03:00, -15m or 2026-03-01T03:00:00Z
    #[arg(long, value_name = "TIME", requires = "replay", allow_hyphen_values = true,
          value_parser = When::parse, help_heading = HEADING)]
    from: Option<When>,

    /// End at this time; +5m is five minutes after --from
    #[arg(long, value_name = "TIME", requires = "replay", allow_hyphen_values = true,
          value_parser = When::parse, help_heading = HEADING)]
    to: Option<When>,
}

impl ReplayFlags {
    pub fn is_given(&self) -> bool {
        self.replay.is_some()
    }

    /// The wanted part of the recording, if there is to be a replay.
    pub fn open(&self) -> Result<Option<Recording>> {
        let Some(directory) = &self.replay else {
            // clap lets a required flag be absent if it conflicts with one that is given.
            ensure!(
                self.from.or(self.to).is_none(),
                "--from and --to need --replay DIR"
            );
            return Ok(None);
        };
        let mut recording = Recording::open(directory)?;
        let (start, end) = recording.span();
        let reference = Reference {
            zone: jiff::tz::TimeZone::system(),
            now: SystemTime::now(),
            start,
            end,
        };
        let from =
            (self.from).map(|from| from.as_start(&reference).context("--from is out of range"));
        let from = from.transpose()?;
        let to = (self.to).map(|to| to.as_end(from, &reference).context("--to is out of range"));
        let to = to.transpose()?;
        let bound = |word, time: Option<_>| {
            time.map_or(String::new(), |time| {
                format!(" {word} {}", wall_clock::local(time))
            })
        };
        let wanted = bound("from", from) + &bound("to", to);
        ensure!(
            from.zip(to).is_none_or(|(from, to)| from < to),
            "--to must be later than --from, but they say{wanted}"
        );
        ensure!(
            recording.restrict(from, to),
            "'{}' has no frame{wanted}; it runs{}{}",
            Name::from(directory.as_os_str().as_bytes()),
            bound("from", Some(start)),
            bound("to", Some(end)),
        );
        Ok(Some(recording))
    }
}
