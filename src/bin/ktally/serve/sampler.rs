//! The thread that takes snapshots: for scrapes, and on a timer so that ended cgroups are let go.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::book::{Book, Limits};
use super::cost::Cost;
use super::exposition::Frame;
use super::feed::Feed;
use super::labels::{HOST, IDLE, Labels};
use crate::exit::warn;
use crate::select::Selector;
use crate::wording::LossLog;
use ktally::Session;
use ktally::{EventInfo, HookCost, Losses, Row, Subject};

const TICK: Duration = Duration::from_secs(5);
/// A snapshot interrupts every CPU, so a flood of scrapes must not set the pace.
const MIN_REST: Duration = Duration::from_millis(10);
/// While slow readers hold this many frames, there is at most one new frame in each tick.
const MAX_FRAMES: usize = 4;

#[derive(Debug)]
pub(super) enum Request {
    Scrape(oneshot::Sender<Arc<Frame>>),
    /// Answered to show that the sampler is not stuck.
    Ping(oneshot::Sender<()>),
    Stop,
}

pub(super) struct Sampler {
    session: Session,
    selector: Selector,
    events: Arc<[EventInfo]>,
    feed: Feed,
    book: Book,
    losses: Losses,
    loss_log: LossLog,
    hook_cost: HookCost,
    started: Instant,
    /// When the last snapshot was done, and how long it took.
    last_sample: (Instant, Duration),
    /// The frames that are being sent, oldest first, and when each was made.
    frames: Vec<(Weak<Frame>, Instant)>,
}

impl Sampler {
    pub fn new(
        session: Session,
        selector: Selector,
        events: Arc<[EventInfo]>,
        limits: Limits,
    ) -> Self {
        let started = Instant::now();
        Self {
            session,
            selector,
            book: Book::new(events.len(), limits),
            events,
            feed: Feed::default(),
            losses: Losses::default(),
            loss_log: LossLog::default(),
            hook_cost: HookCost::default(),
            started,
            last_sample: (started, Duration::ZERO),
            frames: Vec::new(),
        }
    }

    /// Runs until it is told to stop. It never waits for a client.
    pub fn run(mut self, requests: &Receiver<Request>) -> ktally::Result<()> {
        loop {
            let (sampled, took) = self.last_sample;
            if sampled.elapsed() >= TICK {
                self.sample()?;
                continue;
            }
            let first = match requests.recv_timeout(TICK.saturating_sub(sampled.elapsed())) {
                Ok(request) => request,
                Err(RecvTimeoutError::Timeout) => continue,
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
            };
            std::thread::sleep(took.max(MIN_REST).saturating_sub(sampled.elapsed()));

            // One snapshot serves all who asked before it began. A client may have gone meanwhile.
            let mut scrapes = Vec::new();
            for request in std::iter::once(first).chain(requests.try_iter()) {
                match request {
                    Request::Scrape(reply) => scrapes.push(reply),
                    Request::Ping(reply) => drop(reply.send(())),
                    Request::Stop => return Ok(()),
                }
            }
            if !scrapes.is_empty() {
                let frame = self.frame()?;
                for reply in scrapes {
                    drop(reply.send(Arc::clone(&frame)));
                }
            }
        }
    }

    fn frame(&mut self) -> ktally::Result<Arc<Frame>> {
        // Only the very newest may be sent again: an older one would make counters fall.
        let newest = self.frames.last().filter(|(_, made)| made.elapsed() < TICK);
        let newest = newest.and_then(|(frame, _)| frame.upgrade());
        self.frames.retain(|(frame, _)| frame.strong_count() > 0);
        if let Some(frame) = newest.filter(|_| self.frames.len() >= MAX_FRAMES) {
            return Ok(frame);
        }
        self.sample()?;
        let frame = Arc::new(Frame {
            events: Arc::clone(&self.events),
            page: self.book.scrape(self.started.elapsed()),
            losses: self.losses,
            cost: Cost::measure(self.last_sample.1, self.hook_cost),
        });
        self.frames.push((Arc::downgrade(&frame), Instant::now()));
        Ok(frame)
    }

    /// Logs each kind once; the series have the rest.
    fn note_losses(&mut self, losses: Losses) {
        self.loss_log.note(losses).iter().for_each(warn);
        self.losses = losses;
    }

    fn sample(&mut self) -> ktally::Result<()> {
        let began = Instant::now();
        let snapshot = self.session.snapshot()?;
        self.note_losses(snapshot.losses);
        self.hook_cost = snapshot.hook_cost;
        let charges = self
            .feed
            .charges(snapshot.rows, |row| labels_of(row, &self.selector));
        self.book.record(charges, self.started.elapsed());
        self.last_sample = (Instant::now(), began.elapsed());
        Ok(())
    }
}

/// `None` while the name may still change.
fn labels_of(row: &Row, selector: &Selector) -> Option<Labels> {
    let cgroup = match &row.subject {
        Subject::Cgroup(cgroup) => cgroup,
        Subject::Idle => return Some(Labels::with_id(IDLE)),
        _ => return Some(Labels::with_id(HOST)),
    };
    let identity = selector.names().identify(cgroup);
    if !identity.settled {
        return None;
    }
    if row.ended {
        selector.names().forget(cgroup);
    }
    Some(Labels::of(cgroup, &identity, selector.query()))
}
