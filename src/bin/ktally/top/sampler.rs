//! Takes a snapshot after each interval, and adds it to the model.

use std::num::NonZeroU64;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::columns::Columns;
use super::gauges::{Files, Gauges};
use super::model::{Host, Model};
use crate::select::Selector;
use crate::wording::Worded;
use ktally::Name;
use ktally::Session;
use ktally::host::Hierarchy;
use ktally::plan::Plan;
use ktally::workloads::Identity;

#[derive(Debug)]
pub(super) struct Sampler {
    pub model: Model,
    /// When the next sample is to be taken.
    pub due: Instant,
    session: Session,
    machine: Machine,
    interval: Duration,
    iterations: Option<NonZeroU64>,
}

#[derive(Debug)]
struct Machine {
    selector: Selector,
    files: Files,
}

impl Sampler {
    pub fn start(
        plan: Plan,
        selector: Selector,
        cgroup_root: Option<&Path>,
        interval: Duration,
        iterations: Option<NonZeroU64>,
    ) -> Result<Self> {
        let mut session = Session::open(plan)?;
        let files = Files::new(Hierarchy::open(cgroup_root)?.mount());
        let machine = Machine { selector, files };
        let model = Model::new(session.snapshot()?, &machine);
        session.enable()?;
        Ok(Self {
            model,
            due: Instant::now() + interval,
            session,
            machine,
            interval,
            iterations,
        })
    }

    pub fn sample(&mut self) -> Result<()> {
        let snapshot = self.session.snapshot()?;
        // Keep to the beat, unless a stop has left it far behind.
        let now = Instant::now();
        self.due += self.interval;
        if self.due < now + self.interval / 2 {
            self.due = now + self.interval;
        }
        self.selector().names().catch_up();
        self.model.advance(snapshot, &self.machine);
        Ok(())
    }

    /// True once `--iterations` have been sampled.
    pub fn is_done(&self) -> bool {
        self.iterations.is_some_and(|n| self.model.ticks >= n.get())
    }

    pub fn selector(&self) -> &Selector {
        &self.machine.selector
    }

    /// What to say once the first sample has shown which columns can be filled.
    pub fn notices(&self, columns: &Columns) -> Vec<String> {
        let mut notices = Vec::from_iter(self.session.warnings().iter().map(Worded::worded));
        // A denial has its own notice, which names the remedy.
        if self.session.denied_events().is_empty() {
            notices.extend(columns.absence(&columns.shown(&self.model)));
        }
        notices
    }
}

impl Host for Machine {
    fn identify(&self, cgroup: &Name) -> Arc<Identity> {
        self.selector.names().identify(cgroup)
    }

    fn forget(&self, cgroup: &Name) {
        self.selector.names().forget(cgroup);
    }

    fn gauges(&self, cgroup: &Name) -> Option<Gauges> {
        self.files.read(cgroup)
    }
}
