//! Takes the difference between snapshots, names the rows, and forgets those that have ended.

use std::collections::BTreeMap;
use std::mem;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rustc_hash::{FxHashMap, FxHashSet};

use super::gauges::GaugeReader;
use super::header::describe;
use crate::event::Event;
use crate::host::cgroup::Hierarchy;
use crate::model::error::{Error, ErrorKind, Result};
use crate::model::frame::{Frame, FrameRow, Header, Usage};
use crate::model::loss::Losses;
use crate::model::name::Name;
use crate::model::plan::{Plan, Selection, Target};
use crate::model::process::Process;
use crate::model::snapshot::{Count, Row, RowId, Snapshot, Subject};
use crate::model::waits::{WaitDetail, Waits};
use crate::workloads::{Identity, Resolver};

/// What frames need besides a plan.
#[derive(Clone, Debug)]
pub struct Options {
    /// Where the host's `/var` and `/run` are.
    pub host_root: PathBuf,
    /// Read the CPU limits that hold for each cgroup, and how often they were reached.
    pub gauges: bool,
    /// Go on with a warning if the programs that time waits cannot be loaded.
    pub waits_are_optional: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            host_root: "/".into(),
            gauges: false,
            waits_are_optional: false,
        }
    }
}

/// Makes frames from snapshots. A [`Monitor`](super::Monitor) is a session with one of these; a
/// caller that has to steer its session, as `stat` does, holds the two apart.
#[derive(Debug)]
pub struct Framer {
    header: Header,
    /// For each event, whether it belongs to tasks. Frames leave out those that do not.
    of_tasks: Vec<bool>,
    names: Resolver,
    names_revision: u64,
    gauges: Option<GaugeReader>,
    living: FxHashMap<RowId, Living>,
    /// By cgroup, the rows that have ended while its name may still be found.
    unnamed: BTreeMap<Name, Vec<FrameRow>>,
    repeats_all: bool,
    /// While a frame is made: the waits of its rows, and the rows that have or are named in any.
    waits: FxHashMap<RowId, Box<Waits<RowId>>>,
    in_waits: FxHashSet<RowId>,
    /// The same: the cgroups whose processes ran or waited.
    busy_cgroups: FxHashSet<Name>,
    /// The session's totals at the last frame.
    elapsed: Duration,
    losses: Losses,
}

#[derive(Debug)]
struct Living {
    identity: Arc<Identity>,
    process: Option<Arc<Process>>,
    /// The row's totals at the last frame; empty while they are zero.
    totals: Box<[Count]>,
}

impl Framer {
    /// Makes `plan` count every cgroup apart, and have each one's name looked up when it is made.
    pub fn attach(plan: &mut Plan, options: &Options) -> Result<Self> {
        let Target::Cgroups(cgroups) = &mut plan.target else {
            let message = "frames are made of cgroups, and this plan counts none";
            return Err(Error::new(ErrorKind::InvalidInput, message));
        };
        let names = Resolver::start(&options.host_root)?;
        cgroups.selection = Selection::Partition;
        cgroups.forget_ended = true;
        cgroups.on_birth = Some(names.listener());
        let hierarchy = (options.gauges).then(|| Hierarchy::open(cgroups.root.as_deref()));
        Ok(Self {
            header: Header {
                waits: plan.waits,
                ..describe(&plan.events)
            },
            of_tasks: plan.events.iter().map(Event::belongs_to_tasks).collect(),
            names,
            names_revision: 0,
            gauges: (hierarchy.transpose()?).map(|tree| GaugeReader::new(tree.mount())),
            living: FxHashMap::default(),
            unnamed: BTreeMap::new(),
            repeats_all: false,
            waits: FxHashMap::default(),
            in_waits: FxHashSet::default(),
            busy_cgroups: FxHashSet::default(),
            elapsed: Duration::ZERO,
            losses: Losses::default(),
        })
    }

    /// The events as the last snapshot described them.
    pub fn header(&self) -> &Header {
        &self.header
    }

    pub(super) fn leave_waits_out(&mut self) {
        self.header.waits = WaitDetail::Off;
    }

    /// Makes the next frame have a row for every cgroup, so that it can be read without earlier ones.
    pub fn repeat_all_rows(&mut self) {
        self.repeats_all = true;
    }

    /// What changed since the last call. It must be given every snapshot of the session, because
    /// only one shows that a cgroup has ended. To save memory, the frame takes the waits out of the
    /// snapshot, and the counts out of its rows of cgroups and idle tasks.
    pub fn frame(&mut self, snapshot: &mut Snapshot) -> Frame {
        let time = SystemTime::now();
        self.header.events = Arc::clone(&snapshot.events);
        let names_changed = self.wait_for_names(snapshot);
        self.waits.reserve(snapshot.waits.len());
        for (row, waits) in snapshot.waits.drain(..) {
            if waits != Waits::default() {
                self.in_waits.extend(waits.others().chain([&row]));
                self.waits.insert(row, Box::new(waits));
            }
        }
        let mut rows = Vec::new();
        if self.repeats_all || self.living.is_empty() {
            rows.reserve_exact(snapshot.rows.len());
        }
        // Backwards, so that the gauge reader meets a cgroup after its processes and inner cgroups.
        let subjects = (snapshot.rows).chunk_by_mut(|a, b| a.cpu < b.cpu && a.subject == b.subject);
        for subject in subjects.rev() {
            self.add_subject(subject, names_changed, &mut rows);
        }
        rows.reverse();
        (self.waits, self.in_waits, self.busy_cgroups) = Default::default();
        self.add_late_names(&mut rows);
        if let Some(gauges) = &mut self.gauges {
            gauges.end_frame();
        }
        if self.living.capacity() > 4 * self.living.len() {
            self.living.shrink_to_fit();
        }
        self.repeats_all = false;
        let start = mem::replace(&mut self.elapsed, snapshot.elapsed);
        let earlier_losses = mem::replace(&mut self.losses, snapshot.losses);
        Frame {
            losses: snapshot.losses.since(earlier_losses),
            ..Frame::new(time, snapshot.elapsed.saturating_sub(start), rows)
        }
    }

    /// True if a name has been found since the last frame.
    fn wait_for_names(&mut self, snapshot: &Snapshot) -> bool {
        for row in snapshot.rows.iter().filter(|row| row.ended) {
            if let Subject::Cgroup(cgroup) = &row.subject {
                self.names.retry_now(cgroup);
            }
        }
        self.names.catch_up();
        let revision = self.names.revision();
        mem::replace(&mut self.names_revision, revision) != revision
    }

    /// Adds what changed in the rows of a cgroup, a process or the idle tasks: one row, or one a CPU.
    fn add_subject(&mut self, subject: &mut [Row], names_changed: bool, rows: &mut Vec<FrameRow>) {
        let whose = subject[0].subject.clone();
        let cgroup = match &whose {
            Subject::Target | Subject::Thread { .. } => return,
            other => other.cgroup(),
        };
        let known = subject.iter().find_map(|row| self.living.get(&row.id));
        let identity = self.identify(cgroup, known.map(|known| &known.identity), names_changed);
        let (first, ended) = (rows.len(), subject[0].ended);
        for row in subject.iter_mut().rev() {
            let is_due = self.repeats_all || ended || self.in_waits.contains(&row.id);
            rows.extend(self.difference(row, &identity, is_due));
        }
        let Some(cgroup) = cgroup else { return };

        let is_process = subject[0].subject.process().is_some();
        let is_busy = |row: &FrameRow| !row.usage.is_zero() || row.waits.is_some();
        let ran = rows[first..].iter().any(is_busy);
        if is_process {
            self.busy_cgroups.extend(ran.then(|| cgroup.clone()));
        } else if let Some(reader) = &mut self.gauges {
            let ran = ran || self.busy_cgroups.contains(cgroup);
            let read = reader.read_if_due(cgroup, ran, ended);
            if let Some(gauges) =
                read.or_else(|| reader.unchanged(self.repeats_all.then_some(cgroup)?))
            {
                if rows.len() == first {
                    rows.extend(self.difference(&mut subject[0], &identity, true));
                }
                (rows[first..].iter_mut()).for_each(|row| row.gauges = Some(gauges.clone()));
            }
        }
        if ended {
            subject
                .iter()
                .for_each(|row| drop(self.living.remove(&row.id)));
            if !identity.settled || (!is_process && self.unnamed.contains_key(cgroup)) {
                let unnamed = self.unnamed.entry(cgroup.clone()).or_default();
                unnamed.extend(emptied(&rows[first..]));
            } else if !is_process {
                self.names.forget(cgroup);
            }
        }
    }

    /// Parses the path again only if the answer may differ, and keeps `known` if it does not.
    fn identify(
        &self,
        cgroup: Option<&Name>,
        known: Option<&Arc<Identity>>,
        names_changed: bool,
    ) -> Arc<Identity> {
        if let Some(known) = known.filter(|known| known.settled && !names_changed) {
            return Arc::clone(known);
        }
        let nobody = || Identity {
            settled: true,
            ..Identity::default()
        };
        let found = cgroup.map_or_else(|| nobody().into(), |path| self.names.identify(path));
        (known.filter(|known| **known == found).cloned()).unwrap_or(found)
    }

    /// The row since the last frame, if it is due, new, renamed, or has counted anything.
    fn difference(
        &mut self,
        row: &mut Row,
        identity: &Arc<Identity>,
        is_due: bool,
    ) -> Option<FrameRow> {
        let mut is_due = is_due;
        let living = self.living.entry(row.id).or_insert_with(|| {
            is_due = true;
            Living {
                identity: Arc::clone(identity),
                process: None,
                totals: Box::default(),
            }
        });
        if living.process.as_ref() != row.subject.process() {
            (living.process, is_due) = (row.subject.process().cloned(), true);
        }
        if !Arc::ptr_eq(&living.identity, identity) {
            (living.identity, is_due) = (Arc::clone(identity), true);
        }
        let own = row.counts.iter().zip(&self.of_tasks);
        let has_grown = own.enumerate().any(|(at, (total, &of_tasks))| {
            let before = living.totals.get(at).copied().unwrap_or_default();
            of_tasks && total.is_some_and(|total| total != before)
        });
        if !has_grown && !is_due {
            return None;
        }
        let mut counts = mem::take(&mut row.counts);
        if has_grown && living.totals.is_empty() {
            living.totals = vec![Count::default(); counts.len()].into();
        }
        for (at, count) in counts.iter_mut().enumerate() {
            *count = count.filter(|_| self.of_tasks[at]);
            if let (Some(count), Some(before)) = (count, living.totals.get_mut(at)) {
                *count = count.since(mem::replace(before, *count));
            }
        }
        let usage = Usage::new(cpu_time(&counts, &self.header), counts);
        Some(FrameRow {
            cpu: row.cpu,
            waits: self.waits.remove(&row.id),
            ended: row.ended,
            ..FrameRow::new(row.id, row.subject.clone(), Arc::clone(identity), usage)
        })
    }

    /// Repeats the rows of the ended cgroups whose names have been found or given up.
    fn add_late_names(&mut self, rows: &mut Vec<FrameRow>) {
        self.unnamed.retain(|cgroup, own_rows| {
            let identity = self.names.identify(cgroup);
            if identity.settled {
                if own_rows.iter().any(|row| row.subject.process().is_none()) {
                    self.names.forget(cgroup);
                }
                rows.extend(
                    own_rows
                        .drain(..)
                        .filter(|row| !row.is_last())
                        .map(|row| FrameRow {
                            identity: Arc::clone(&identity),
                            ..row
                        }),
                );
            }
            !identity.settled
        });
    }

    #[cfg(test)]
    pub(super) fn remembers_nothing(&self) -> bool {
        self.living.is_empty() && self.unnamed.is_empty() && self.names.is_empty()
    }
}

/// Copies of `rows` that have used nothing.
fn emptied(rows: &[FrameRow]) -> Vec<FrameRow> {
    let empty = |row: &FrameRow| FrameRow {
        usage: Usage::default(),
        waits: None,
        gauges: None,
        ..row.clone()
    };
    rows.iter().map(empty).collect()
}

/// An event is enabled whenever the row runs on a CPU that can count it. So the row ran for as long
/// as the longest of its events, where the events of a hybrid CPU's kinds of core count together.
fn cpu_time(counts: &[Option<Count>], header: &Header) -> Duration {
    let enabled = |&at: &usize| counts[at].map_or(0, |count| count.enabled);
    let sums = (header.aliases.iter()).map(|(_, parts)| parts.iter().map(enabled).sum());
    let singles = (0..counts.len()).map(|at| enabled(&at));
    Duration::from_nanos(singles.chain(sums).max().unwrap_or(0))
}
