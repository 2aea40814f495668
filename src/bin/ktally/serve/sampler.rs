//! The thread that takes frames: for scrapes, and on a timer so that ended cgroups are let go.

use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::cost::Cost;
use super::exporter::Exporter;
use super::exposition::Scrape;
use super::state::StateFile;
use crate::exit::warn;
use crate::recorder::Recorder;
use crate::wording::LossLog;
use ktally::Monitor;

const TICK: Duration = Duration::from_secs(5);
/// A snapshot interrupts every CPU, so a flood of scrapes must not set the pace.
const MIN_REST: Duration = Duration::from_millis(10);
/// While slow readers hold this many scrapes, there is at most one new one in each tick.
const MAX_SCRAPES: usize = 4;

#[derive(Debug)]
pub(super) enum Request {
    Scrape(oneshot::Sender<Arc<Scrape>>),
    /// Answered to show that the sampler is not stuck.
    Ping(oneshot::Sender<()>),
    Stop,
}

pub(super) struct Sampler {
    monitor: Monitor,
    exporter: Exporter,
    recorder: Option<Recorder>,
    state: Option<StateFile>,
    loss_log: LossLog,
    /// When the last frame was done, and how long it took.
    last_sample: (Instant, Duration),
    /// The scrapes that are being sent, oldest first, and when each was made.
    sent: Vec<(Weak<Scrape>, Instant)>,
}

impl Sampler {
    pub fn new(
        monitor: Monitor,
        exporter: Exporter,
        recorder: Option<Recorder>,
        state: Option<StateFile>,
    ) -> Self {
        Self {
            monitor,
            exporter,
            recorder,
            state,
            loss_log: LossLog::default(),
            last_sample: (Instant::now(), Duration::ZERO),
            sent: Vec::new(),
        }
    }

    /// Runs until it is told to stop. It never waits for a client.
    pub fn run(mut self, requests: &Receiver<Request>) -> ktally::Result<()> {
        let outcome = self.answer(requests);
        // What was counted since the last frame is not lost with the stop.
        if (self.recorder.is_some() || self.state.is_some()) && self.sample().is_ok() {
            self.save_totals();
        }
        if let Some(recorder) = self.recorder {
            recorder.finish();
        }
        outcome
    }

    fn answer(&mut self, requests: &Receiver<Request>) -> ktally::Result<()> {
        loop {
            let (sampled, took) = self.last_sample;
            let due = self
                .recorder
                .as_ref()
                .map_or(sampled + TICK, |recorder| recorder.due);
            if Instant::now() >= due {
                self.sample()?;
                continue;
            }
            let first = match requests.recv_timeout(due.saturating_duration_since(Instant::now())) {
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
                let scrape = self.scrape()?;
                for reply in scrapes {
                    drop(reply.send(Arc::clone(&scrape)));
                }
            }
        }
    }

    fn scrape(&mut self) -> ktally::Result<Arc<Scrape>> {
        // Only the very newest may be sent again: an older one would make counters fall.
        let newest = self.sent.last().filter(|(_, made)| made.elapsed() < TICK);
        let newest = newest.and_then(|(scrape, _)| scrape.upgrade());
        self.sent.retain(|(scrape, _)| scrape.strong_count() > 0);
        if let Some(scrape) = newest.filter(|_| self.sent.len() >= MAX_SCRAPES) {
            return Ok(scrape);
        }
        self.sample()?;
        let cost = Cost::measure(self.last_sample.1, self.monitor.hook_cost());
        let scrape = Arc::new(self.exporter.scrape(cost));
        self.save_totals();
        self.sent.push((Arc::downgrade(&scrape), Instant::now()));
        Ok(scrape)
    }

    fn save_totals(&mut self) {
        if let Some(state) = &mut self.state
            && let Some(totals) = self.exporter.store.totals()
        {
            state.save(&totals);
        }
    }

    fn sample(&mut self) -> ktally::Result<()> {
        let began = Instant::now();
        let frame = self.monitor.frame()?;
        self.exporter.add(&frame);
        if let Some(recorder) = &mut self.recorder {
            recorder.add(frame);
        }
        // Each kind is logged once; the series have the rest.
        (self.loss_log.note(self.exporter.losses).iter()).for_each(warn);
        self.last_sample = (Instant::now(), began.elapsed());
        Ok(())
    }
}
