//! A session whose events can be switched on and off one by one.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;

use super::messages::Messages;
use crate::wording::Worded;
use ktally::Name;
use ktally::Result;
use ktally::Session;
use ktally::event::Group;
use ktally::monitor::Framer;
use ktally::plan::{Plan, Target};
use ktally::{Count, EventInfo, Frame, Snapshot, Subject};

/// How often to look whether many cgroups have ended.
const CHECK_PERIOD: Duration = Duration::from_secs(1);
/// Forgetting takes a snapshot, which interrupts every CPU, so it waits for this many cgroups.
const WORTH_FORGETTING: usize = 256;

/// The session counts all events while any is on. The counts of those that are off are subtracted
/// again.
#[derive(Debug)]
pub(super) struct Counters {
    session: Session,
    groups: Vec<Option<Group>>,
    is_on: Vec<bool>,
    /// `None` until a single event is switched.
    mask: Option<Mask>,
    notices_told: usize,
    /// With one, the cgroups' counts go into frames, and snapshots hold only the other rows.
    framer: Option<Framer>,
    frames: Vec<Frame>,
    /// Exited processes count against their limit until they are forgotten, so a low one lowers this.
    worth_forgetting: usize,
    /// When [`Counters::forget_ended`] next has to be called.
    pub next_check: Option<Instant>,
}

/// The last snapshot, as it was read and as it was shown.
#[derive(Debug, Default)]
struct Mask {
    read: Snapshot,
    shown: Snapshot,
}

impl Counters {
    pub fn open(plan: Plan, framer: Option<Framer>) -> Result<Self> {
        let max_processes = match &plan.target {
            Target::Cgroups(cgroups) => cgroups.max_processes,
            _ => None,
        };
        let share = max_processes.map_or(usize::MAX, |limit| limit.div_ceil(16) as usize);
        Ok(Self {
            worth_forgetting: WORTH_FORGETTING.min(share),
            groups: plan.events.iter().map(|event| event.group).collect(),
            is_on: vec![false; plan.events.len()],
            mask: None,
            notices_told: 0,
            next_check: framer.is_some().then(|| Instant::now() + CHECK_PERIOD),
            framer,
            frames: Vec::new(),
            session: Session::open(plan)?,
        })
    }

    pub fn session(&self) -> &Session {
        &self.session
    }

    /// Prints the warnings that have not been printed yet. More can come later, because a command's
    /// counters open only as its run begins.
    pub fn tell_notices(&mut self, messages: Messages) {
        for notice in &self.session.warnings()[self.notices_told..] {
            messages.warn(notice.worded());
            self.notices_told += 1;
        }
    }

    /// Begins a run, with the held command if there is one.
    pub fn start(&mut self, command: Option<u32>, enable: bool) -> Result<()> {
        self.is_on.fill(enable);
        match command {
            Some(pid) => self.session.watch_command(pid, enable),
            None if enable => self.session.enable(),
            None => Ok(()),
        }
    }

    /// Ends a run, with the command's user and system time if it has exited.
    pub fn stop(&mut self, times: Option<(Duration, Duration)>) -> Result<Snapshot> {
        if let Some((user, system)) = times {
            self.session.command_exited(user, system);
        }
        self.session.disable()?;
        self.snapshot()
    }

    pub fn snapshot(&mut self) -> Result<Snapshot> {
        self.read().map(|totals| self.make_frame(totals))
    }

    /// The frames that snapshots have made since the last call.
    pub fn take_frames(&mut self) -> Vec<Frame> {
        std::mem::take(&mut self.frames)
    }

    /// Makes a frame if many cgroups have ended, after which the session forgets them.
    pub fn forget_ended(&mut self) -> Result<()> {
        if self.next_check.is_some_and(|due| due <= Instant::now()) {
            self.next_check = Some(Instant::now() + CHECK_PERIOD);
            if self.session.ended_cgroups() >= self.worth_forgetting {
                self.snapshot()?;
            }
        }
        Ok(())
    }

    fn make_frame(&mut self, mut totals: Snapshot) -> Snapshot {
        if let Some(framer) = &mut self.framer {
            self.frames.push(framer.frame(&mut totals));
            totals.rows.retain(|row| row.subject == Subject::Target);
            totals.rows.shrink_to_fit();
        }
        totals
    }

    fn read(&mut self) -> Result<Snapshot> {
        let read = self.session.snapshot()?;
        Ok(match &mut self.mask {
            Some(mask) => mask.advance(read, &self.is_on),
            None => read,
        })
    }

    /// The events called `name`, each with its group.
    pub fn find(&self, name: &Name, events: &[EventInfo]) -> Vec<bool> {
        let named: Vec<_> = events
            .iter()
            .map(|event| event.name.as_bytes() == name.as_bytes())
            .collect();
        let mut named = named.as_slice();
        let mut found = Vec::with_capacity(named.len());
        for group in self.groups.chunk_by(|a, b| a.is_some() && a == b) {
            let members = named.split_off(..group.len()).unwrap_or_default();
            found.resize(found.len() + group.len(), members.contains(&true));
        }
        found
    }

    /// Switches the `chosen` events, or all. Returns the totals at that very moment.
    pub fn switch(&mut self, chosen: Option<&[bool]>, on: bool) -> Result<Snapshot> {
        let mut is_on = self.is_on.clone();
        for (index, state) in is_on.iter_mut().enumerate() {
            if chosen.is_none_or(|chosen| chosen[index]) {
                *state = on;
            }
        }
        let counting = on || is_on.contains(&true);
        if !counting {
            self.session.disable()?;
        }
        let snapshot = self.read()?;
        if counting {
            self.session.enable()?;
        }
        if chosen.is_some() && self.mask.is_none() {
            self.mask = Some(Mask {
                read: snapshot.clone(),
                shown: snapshot.clone(),
            });
        }
        self.is_on = is_on;
        Ok(self.make_frame(snapshot))
    }
}

impl Mask {
    /// Adds what the events that are on have counted since the last snapshot.
    fn advance(&mut self, read: Snapshot, is_on: &[bool]) -> Snapshot {
        let mut next = read.since(&self.read);
        (next.elapsed, next.losses) = (read.elapsed, read.losses);
        let shown: FxHashMap<_, _> = self.shown.rows.iter().map(|row| (row.id, row)).collect();
        for row in &mut next.rows {
            let before = shown.get(&row.id);
            for (event, count) in row.counts.iter_mut().enumerate() {
                let Some(count) = count else { continue };
                let mut before = before.and_then(|row| row.counts[event]).unwrap_or_default();
                if !is_on[event] {
                    *count = Count::default();
                } else if read.events[event].is_level {
                    (before.value, before.raw) = (0, 0);
                }
                *count += before;
            }
        }
        *self = Self {
            read,
            shown: next.clone(),
        };
        next
    }
}
