//! The channel of `--control`: commands in, acknowledgements out.

use std::ffi::OsStr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result, bail, ensure};
use rustix::event::PollFlags;
use rustix::fs::{FileType, Mode, OFlags, fstat, open};
use rustix::io::Errno;

pub(super) use super::control_command::Command;
use crate::process::wait::is_ready;
use crate::sys::child::inherited;
use ktally::Name;

/// perf's acknowledgement. Scripts read exactly these five bytes.
const ACK: &[u8] = b"ack\n\0";
/// Longer commands are cut here.
const LONGEST_COMMAND: usize = 4096;

#[derive(Debug, Default)]
pub(super) struct Control {
    /// `None` without `--control`, and after the other side has hung up.
    commands: Option<OwnedFd>,
    acks: Option<OwnedFd>,
}

impl Control {
    pub fn open(spec: &OsStr) -> Result<Self> {
        let spec = spec.as_bytes();
        let (open, ends): (fn(&[u8]) -> _, _) =
            match (spec.strip_prefix(b"fd:"), spec.strip_prefix(b"fifo:")) {
                (Some(ends), _) => (open_descriptor, ends),
                (_, Some(ends)) => (open_fifo, ends),
                _ => bail!(
                    "--control takes fd:CTL[,ACK] or fifo:CTL[,ACK], not '{}'",
                    Name::from(spec)
                ),
            };
        let open = |end: &[u8]| {
            open(end).with_context(|| format!("--control cannot use '{}'", Name::from(end)))
        };
        let mut ends = ends.splitn(2, |&byte| byte == b',');
        Ok(Self {
            commands: ends.next().map(open).transpose()?,
            acks: ends
                .next()
                .filter(|end| !end.is_empty())
                .map(open)
                .transpose()?,
        })
    }

    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.commands.as_ref().map(AsFd::as_fd)
    }

    /// Reads up to a newline, a NUL or the end of what has been sent. Byte by byte, so that the
    /// commands behind it keep the descriptor readable.
    pub fn next_command(&mut self) -> Option<Command> {
        let mut line = Vec::new();
        while let Some(commands) = self
            .commands
            .as_ref()
            .filter(|fd| is_ready(fd, PollFlags::IN))
        {
            let mut byte = [0];
            match rustix::io::read(commands, &mut byte) {
                Ok(1) if matches!(byte, [b'\n' | 0]) || line.len() == LONGEST_COMMAND => break,
                Ok(1) => line.extend(byte),
                Err(Errno::AGAIN | Errno::INTR) => break,
                _ => self.commands = None,
            }
        }
        Command::parse(&line)
    }

    /// Never waits: a script that does not read its acknowledgements must not stall the counts.
    pub fn acknowledge(&self) {
        if let Some(acks) = self.acks.as_ref().filter(|fd| is_ready(fd, PollFlags::OUT)) {
            let _ = rustix::io::write(acks, ACK);
        }
    }
}

fn open_descriptor(number: &[u8]) -> Result<OwnedFd> {
    let number = str::from_utf8(number)
        .ok()
        .and_then(|number| number.trim().parse().ok());
    inherited(number.context("it is not a descriptor's number")?)
        .context("it is not an open descriptor")
}

/// Opened for writing too, so that writers may come and go.
fn open_fifo(path: &[u8]) -> Result<OwnedFd> {
    let flags = OFlags::RDWR | OFlags::NONBLOCK | OFlags::CLOEXEC | OFlags::NOCTTY;
    let fifo = match open(path, flags, Mode::empty()) {
        Err(Errno::NOENT) => bail!("it does not exist; make it with mkfifo"),
        other => other?,
    };
    let is_fifo = FileType::from_raw_mode(fstat(&fifo)?.st_mode) == FileType::Fifo;
    ensure!(is_fifo, "it is not a FIFO; make one with mkfifo");
    Ok(fifo)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_end_at_a_newline_a_nul_or_the_end_of_the_input() {
        let (commands, writer) = rustix::pipe::pipe().unwrap();
        let mut control = Control {
            commands: Some(commands),
            acks: None,
        };
        rustix::io::write(
            &writer,
            b"enable\r\ndisable  cs:u \0snapshot\nenablex\nevlist -v\nping",
        )
        .unwrap();
        let switch = |on, event: Option<&str>| {
            Some(Command::Switch {
                on,
                event: event.map(Name::from),
            })
        };
        assert_eq!(control.next_command(), switch(true, None));
        assert_eq!(control.next_command(), switch(false, Some("cs:u")));
        assert_eq!(control.next_command(), None);
        assert_eq!(control.next_command(), Some(Command::Malformed));
        assert_eq!(control.next_command(), Some(Command::ListEvents));
        assert_eq!(control.next_command(), Some(Command::Ping));
        assert!(control.descriptor().is_some());
        drop(writer);
        assert_eq!(control.next_command(), None);
        assert!(control.descriptor().is_none());
    }
}
