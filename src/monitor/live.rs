//! Frames from a live session.

use std::time::{Duration, Instant, SystemTime};

use super::framer::{Framer, Options};
use crate::count::Session;
use crate::metric::Metrics;
use crate::model::error::Result;
use crate::model::frame::{Frame, Header, Usage};
use crate::model::plan::Plan;
use crate::model::snapshot::{HookCost, Snapshot};
use crate::model::waits::WaitDetail;
use crate::model::warning::Warning;

/// Counts every cgroup of the machine, and reports each interval as a [`Frame`] with the names of
/// the containers. It needs BPF, and its memory stays flat while containers come and go.
///
/// ```no_run
/// use ktally::{By, Monitor};
///
/// let mut monitor = Monitor::builder().metrics("insn_per_cycle").open()?;
/// std::thread::sleep(std::time::Duration::from_secs(1));
/// let frame = monitor.frame()?;
/// for (pod, usage) in frame.groups(By::Pod) {
///     let ipc = monitor.metric("insn_per_cycle", &usage, frame.length);
///     println!("{pod} ran for {:?} with an IPC of {ipc:?}", usage.cpu_time);
/// }
/// # Ok::<(), ktally::Error>(())
/// ```
#[derive(Debug)]
pub struct Monitor {
    session: Session,
    framer: Framer,
    /// When counting began.
    started: Instant,
    /// The last one, whose memory the next one uses.
    snapshot: Snapshot,
    pub(super) metrics: Metrics,
    warnings_told: usize,
    /// For the next frame, besides those of the session.
    own_warning: Option<Warning>,
}

impl Monitor {
    /// Opens the counters of a plan for cgroups, and starts counting.
    pub fn open(mut plan: Plan, options: &Options) -> Result<Self> {
        let mut framer = Framer::attach(&mut plan, options)?;
        let may_do_without = options.waits_are_optional && plan.waits != WaitDetail::Off;
        let without_waits = may_do_without.then(|| Plan {
            waits: WaitDetail::Off,
            ..plan.clone()
        });
        let (mut session, own_warning) = match (Session::open(plan), without_waits) {
            (Err(error), Some(plan)) => {
                framer.leave_waits_out();
                let cause = error.explanation().clone();
                (
                    Session::open(plan)?,
                    Some(Warning::WaitsUnavailable { cause }),
                )
            }
            (session, _) => (session?, None),
        };
        // What the cgroups' files hold at the start is not part of the first interval.
        let mut snapshot = session.snapshot()?;
        framer.frame(&mut snapshot);
        framer.repeat_all_rows();
        session.enable()?;
        Ok(Self {
            session,
            framer,
            started: Instant::now(),
            snapshot,
            metrics: Metrics::default(),
            warnings_told: 0,
            own_warning,
        })
    }

    /// The events of every frame.
    pub fn header(&self) -> &Header {
        self.framer.header()
    }

    /// Ends the current interval, which began with the last call or when the monitor was opened.
    /// It interrupts each counted CPU once, and waits at most a second for names.
    pub fn frame(&mut self) -> Result<Frame> {
        self.session.snapshot_into(&mut self.snapshot)?;
        let mut frame = self.framer.frame(&mut self.snapshot);
        // On an overloaded machine, the interval may have ended seconds ago. A time that late would
        // look like a step of the clock.
        let since_end = self.started.elapsed().saturating_sub(self.snapshot.elapsed);
        frame.time = SystemTime::now() - since_end;
        frame.warnings = self.session.warnings()[self.warnings_told..].to_vec();
        self.warnings_told += frame.warnings.len();
        frame.warnings.extend(self.own_warning.take());
        Ok(frame)
    }

    /// Stops counting, and gives the last frame. Its counts end where its waits do, even on a
    /// machine so busy that taking a frame is slow.
    pub fn finish(mut self) -> Result<Frame> {
        self.session.disable()?;
        self.frame()
    }

    /// The value of a metric that the builder was given, for what was used in `length` of time.
    /// `None` if there is no such metric, or its events were not counted.
    pub fn metric(&self, name: &str, usage: &Usage, length: Duration) -> Option<f64> {
        let mut values = self.metrics.named(&usage.counts, length);
        let value = values.find(|value| value.name.eq_ignore_ascii_case(name));
        value?.number
    }

    /// What the BPF programs had cost by the last frame.
    pub fn hook_cost(&self) -> HookCost {
        self.snapshot.hook_cost
    }

    /// The positions of the events that a warning says were left out for want of a privilege.
    pub fn denied_events(&self) -> Vec<usize> {
        self.session.denied_events()
    }
}
