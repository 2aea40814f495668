//! The maps through which the cgroup hooks and user space talk.

use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::mpsc;

use libbpf_rs::{MapCore, MapFlags, MapHandle, RingBuffer, RingBufferBuilder};

use crate::count::bpf::object::{Object, refusal};
use crate::model::error::Result;
use crate::sys::bpf::types::{local_row, message, message_kind, process_message};
use crate::sys::bpf::{MappedWords, Wire};

pub(in crate::count::bpf) const MESSAGES: &str = "messages";
/// More than the ring holds, yet a bound, so that a storm of messages cannot keep snapshots out.
const MOST_MESSAGES: usize = 262_144;

pub(super) enum Message {
    Birth(Birth),
    /// To the kernel's rows, a renamed cgroup is a new one with an old id.
    Rename(Birth),
    Death(u64),
    /// The task on this CPU was moved.
    Move(u32),
    Process(process_message),
}

pub(super) struct Birth {
    pub id: u64,
    pub parent: u64,
    pub name: Vec<u8>,
    /// The spare row that it was lent, if there was one.
    pub row: Option<u32>,
    /// The row that its parent's tasks were charged to.
    pub parent_row: u32,
}

pub(super) struct Channel {
    index: MapHandle,
    spare: MappedWords,
    next_spare: usize,
    exiting: MappedWords,
    ring: RingBuffer<'static>,
    received: mpsc::Receiver<Message>,
}

impl Channel {
    pub fn new(object: &Object) -> Result<Self> {
        let (sender, received) = mpsc::channel();
        let receive = move |bytes: &[u8]| {
            if let Some(message) = decode(bytes) {
                // The receiver lives as long as the ring.
                let _ = sender.send(message);
            }
            0
        };
        let maps = || -> libbpf_rs::Result<_> {
            let (messages, mut ring) = (object.map(MESSAGES), RingBufferBuilder::new());
            ring.add(&messages, receive)?;
            Ok((
                ring.build()?,
                MapHandle::try_from(&object.map("cgroup_rows"))?,
            ))
        };
        let (ring, index) = maps().map_err(|cause| refusal("read its BPF maps", cause))?;
        Ok(Self {
            index,
            spare: object.mapped("spare_rows")?,
            next_spare: 0,
            exiting: object.mapped("exiting_counts")?,
            ring,
            received,
        })
    }

    /// All messages sent so far, oldest first.
    pub fn take(&self) -> Vec<Message> {
        self.ring.consume_raw_n(MOST_MESSAGES);
        self.received.try_iter().collect()
    }

    /// Charges a cgroup to `row`. False if it was born with a row, of which a message will tell.
    pub fn assign(&self, id: u64, row: u32) -> Result<bool> {
        match (self.index).update(&id.to_ne_bytes(), &row.to_ne_bytes(), MapFlags::NO_EXIST) {
            Ok(()) => Ok(true),
            Err(cause) if cause.kind() == libbpf_rs::ErrorKind::AlreadyExists => Ok(false),
            Err(cause) => Err(refusal("update its BPF maps", cause)),
        }
    }

    /// Charges a cgroup to its nearest ancestor with a row, unless a rename has replaced `row`.
    pub fn unassign(&self, id: u64, row: u32) -> Result<()> {
        let (key, refuse) = (id.to_ne_bytes(), |cause| {
            refusal("update its BPF maps", cause)
        });
        let assigned = self.index.lookup(&key, MapFlags::ANY).map_err(refuse)?;
        if assigned.is_some_and(|assigned| assigned == row.to_ne_bytes()) {
            self.index.delete(&key).map_err(refuse)?;
        }
        Ok(())
    }

    /// True while a task that is charged to `row` has begun to exit and has not finished.
    pub fn has_exiting_tasks(&self, row: u32) -> bool {
        self.exiting[row as usize].load(Acquire) != 0
    }

    /// Replaces the spare rows that have been lent out.
    pub fn refill(&mut self, mut free_row: impl FnMut() -> Option<u32>) {
        while self.spare[self.next_spare].load(Acquire) == 0
            && let Some(row) = free_row()
        {
            self.spare[self.next_spare].store(row.into(), Release);
            self.next_spare = (self.next_spare + 1) % self.spare.len();
        }
    }
}

fn decode(bytes: &[u8]) -> Option<Message> {
    let (head, name) = message::split_from(bytes)?;
    let birth = || Birth {
        id: head.cgroup,
        parent: head.parent,
        name: name.strip_suffix(b"\0").unwrap_or(name).to_vec(),
        row: Some(head.row).filter(|&row| row != local_row::ROW_UNWATCHED.0),
        parent_row: head.parent_row,
    };
    Some(match message_kind(head.kind) {
        message_kind::MESSAGE_BIRTH => Message::Birth(birth()),
        message_kind::MESSAGE_RENAME => Message::Rename(birth()),
        message_kind::MESSAGE_DEATH => Message::Death(head.cgroup),
        message_kind::MESSAGE_MOVE => Message::Move(head.cpu),
        _ => Message::Process(process_message::split_from(bytes)?.0),
    })
}
