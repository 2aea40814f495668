//! The running totals of a session, to which every part adds.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::cpu_rows::CpuToRow;
use super::refusal::Denials;
use super::selector::{Choice, Selector};
use crate::host::cpus::CpuSet;
use crate::model::error::Result;
use crate::model::loss::Losses;
use crate::model::name::Name;
use crate::model::plan::{BirthListener, CpuRows, Plan, Selection, Target};
use crate::model::process::Process;
use crate::model::snapshot::{Count, EventInfo, HookCost, Row, RowId, Snapshot, Subject};
use crate::model::waits::Waits;
use crate::model::warning::Warning;

/// Identifies a line, and gives its place in the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct LineId {
    rank: usize,
    serial: u64,
}

/// The rows of one subject: one for each CPU, or just one.
struct Line {
    subject: Subject,
    rows: Vec<Row>,
    /// How many cgroups add to it. There are two if a cgroup is made again under the same name while
    /// the last tasks of the removed one are still exiting.
    holders: usize,
}

pub(super) struct Totals {
    pub events: Arc<[EventInfo]>,
    pub elapsed: Duration,
    pub losses: Losses,
    pub hook_cost: HookCost,
    warnings: Vec<Warning>,
    pub denials: Denials,
    pub selector: Selector,
    pub cpu_to_row: CpuToRow,
    event_cpus: Arc<[CpuSet]>,
    lines: BTreeMap<LineId, Line>,
    ids: FxHashMap<(Subject, usize), LineId>,
    serial: u64,
    /// How many of the lines are those of processes.
    process_lines: usize,
    /// Since the last snapshot.
    waits: FxHashMap<LineId, Waits<LineId>>,
    /// Whether a cgroup's rows after the first are made only when they have counts.
    omit_idle_rows: bool,
    /// Under `-G`, the cgroup that each event is bound to.
    bindings: Option<Vec<Option<Name>>>,
    forget_ended: bool,
    placeholders: bool,
    on_birth: Option<BirthListener>,
}

impl Totals {
    pub fn new(plan: &Plan) -> Result<Self> {
        let mut totals = Self {
            events: plan.events.iter().map(crate::event::Event::info).collect(),
            elapsed: Duration::ZERO,
            losses: Losses::default(),
            hook_cost: HookCost::default(),
            warnings: Vec::new(),
            denials: Denials::default(),
            selector: Selector::default(),
            lines: BTreeMap::new(),
            ids: FxHashMap::default(),
            serial: 0,
            process_lines: 0,
            waits: FxHashMap::default(),
            cpu_to_row: CpuToRow::new(plan)?,
            event_cpus: vec![CpuSet::default(); plan.events.len()].into(),
            omit_idle_rows: false,
            bindings: None,
            forget_ended: false,
            placeholders: plan.placeholders,
            on_birth: None,
        };
        if let Target::Cgroups(cgroups) = &plan.target {
            totals.selector = Selector::new(&cgroups.selection, &plan.events)?;
            totals.bindings = matches!(cgroups.selection, Selection::PerEvent)
                .then(|| plan.events.iter().map(|e| e.cgroup.clone()).collect());
            totals.omit_idle_rows =
                matches!(plan.cpu_rows, CpuRows::Units(_)) && totals.bindings.is_none();
            totals.forget_ended = cgroups.forget_ended;
            totals.on_birth = cgroups.on_birth.clone();
        }
        Ok(totals)
    }

    /// Adds a warning, unless it has been given already.
    pub fn warn(&mut self, warning: Warning) {
        if !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    /// All warnings so far.
    pub fn warnings(&mut self) -> Result<&[Warning]> {
        self.warnings.extend(self.denials.report(&self.events)?);
        Ok(&self.warnings)
    }

    pub fn event_mut(&mut self, event: usize) -> &mut EventInfo {
        &mut Arc::make_mut(&mut self.events)[event]
    }

    /// The line of a subject other than a cgroup. Such lines come last.
    pub fn line(&mut self, subject: Subject) -> LineId {
        self.hold(subject, usize::MAX)
    }

    /// The lines of threads, each with the thread's id.
    pub fn thread_lines(&self) -> Vec<(LineId, u32)> {
        let of_thread = |(&id, line): (&LineId, &Line)| match line.subject {
            Subject::Thread { tid, .. } => Some((id, tid)),
            _ => None,
        };
        self.lines.iter().filter_map(of_thread).collect()
    }

    /// The line that a thread is counted in.
    pub fn task_line(&mut self, tid: u32, per_thread: bool) -> LineId {
        self.line(if per_thread {
            let comm = crate::host::process::comm(tid);
            Subject::Thread { tid, comm }
        } else {
            Subject::Target
        })
    }

    pub fn first_cpu(&self, line: LineId) -> Option<u32> {
        self.lines.get(&line)?.rows.first()?.cpu
    }

    /// The lines of the cgroup at `path`, held until they are released; none if it is not selected.
    pub fn cgroup_lines(&mut self, path: &[u8]) -> Vec<LineId> {
        let choices = self.selector.choose(path);
        let hold = |choice: Choice| self.hold(Subject::Cgroup(choice.name), choice.rank);
        choices.into_iter().map(hold).collect()
    }

    fn hold(&mut self, subject: Subject, rank: usize) -> LineId {
        self.serial += 1;
        let serial = self.serial;
        let id = self.ids.entry((subject.clone(), rank));
        let id = *id.or_insert(LineId { rank, serial });
        let line = self.lines.entry(id).or_insert_with(|| Line {
            subject,
            rows: Vec::new(),
            holders: 0,
        });
        line.holders += 1;
        id
    }

    /// A line for a process, which `describe` makes from its cgroup's path. Both lines are held.
    pub fn process_line(
        &mut self,
        cgroup: LineId,
        describe: impl FnOnce(Name) -> Process,
    ) -> LineId {
        let path = self.lines.get_mut(&cgroup).and_then(|line| {
            line.holders += 1;
            line.subject.cgroup().cloned()
        });
        self.serial += 1;
        self.process_lines += 1;
        let id = LineId {
            rank: usize::MAX,
            serial: self.serial,
        };
        let line = Line {
            subject: Subject::Process(Arc::new(describe(path.unwrap_or_default()))),
            rows: Vec::new(),
            holders: 1,
        };
        self.lines.insert(id, line);
        id
    }

    pub fn process_lines(&self) -> usize {
        self.process_lines
    }

    pub fn update_process(&mut self, id: LineId, update: impl FnOnce(&mut Process)) {
        if let Some(Line { subject, rows, .. }) = self.lines.get_mut(&id)
            && let Subject::Process(process) = subject
        {
            update(Arc::make_mut(process));
            (rows.iter_mut()).for_each(|row| row.subject = subject.clone());
        }
    }

    /// Says that a cgroup is gone and that all its counts have been added.
    pub fn release(&mut self, id: LineId) {
        if let Some(line) = self.lines.get_mut(&id) {
            line.holders -= 1;
        }
    }

    /// False if `-G` bound the event to another cgroup.
    pub fn applies(&self, line: LineId, event: usize) -> bool {
        applies(self.bindings.as_deref(), &self.selector, line, event)
    }

    /// Notes that `cpu` counts these events.
    pub fn note_cpu(&mut self, cpu: u32, events: impl IntoIterator<Item = usize>) {
        if self.cpu_to_row.of(cpu).is_none() {
            return;
        }
        for event in events {
            if !self.event_cpus[event].contains(cpu) {
                Arc::make_mut(&mut self.event_cpus)[event].insert(cpu);
            }
        }
    }

    /// How many removed cgroups and exited processes still have lines.
    pub fn ended_cgroups(&self) -> usize {
        self.lines.values().filter(|line| line.holders == 0).count()
    }

    /// Adds counts to a line's row for `cpu`. Adding zero shows that an event applies there.
    pub fn add(
        &mut self,
        id: LineId,
        cpu: Option<u32>,
        counts: impl IntoIterator<Item = (usize, Count), IntoIter: Clone>,
    ) {
        let Some(line) = self.lines.get_mut(&id) else {
            return;
        };
        let cpu = cpu.and_then(|cpu| self.cpu_to_row.of(cpu));
        let position = line.rows.binary_search_by_key(&cpu, |row| row.cpu);
        let counts = counts.into_iter();
        let may_omit = self.omit_idle_rows
            && matches!(line.subject, Subject::Cgroup(_))
            && !line.rows.is_empty();
        let is_idle = |(_, count): (usize, Count)| count == Count::default();
        if may_omit && position.is_err() && counts.clone().all(is_idle) {
            return;
        }
        let position = position.unwrap_or_else(|position| {
            self.serial += 1;
            let row = Row {
                id: RowId(self.serial),
                subject: line.subject.clone(),
                cpu,
                ended: false,
                counts: vec![None; self.events.len()],
            };
            if line.rows.is_empty() {
                line.rows.reserve_exact(1);
                if let (Some(listener), Subject::Cgroup(name)) = (&self.on_birth, &line.subject) {
                    listener(name);
                }
            }
            line.rows.insert(position, row);
            position
        });
        let cells = &mut line.rows[position].counts;
        for (event, count) in counts {
            if applies(self.bindings.as_deref(), &self.selector, id, event) {
                let cell = cells[event].get_or_insert_default();
                // If one kind of core refused the event, the counts of the other kinds are not a whole
                // sum.
                if self.events[event].supported {
                    *cell += count;
                }
            }
        }
    }

    pub fn waits_of(&mut self, line: LineId) -> &mut Waits<LineId> {
        self.waits.entry(line).or_default()
    }

    fn take_waits(&mut self) -> Vec<(RowId, Waits<RowId>)> {
        if self.waits.is_empty() {
            return Vec::new();
        }
        let first_row = |(id, line): (&LineId, &Line)| Some((id.serial, line.rows.first()?.id));
        let rows: FxHashMap<_, _> = self.lines.iter().filter_map(first_row).collect();
        let row_of = |line: &LineId| rows.get(&line.serial).copied();
        let by_rows = |(line, waits): (LineId, Waits<LineId>)| {
            let (row, mut by_rows) = (row_of(&line)?, Waits::default());
            by_rows.add(row, &waits, row_of);
            by_rows.tidy();
            Some((row, by_rows))
        };
        let mut waits = Vec::with_capacity(self.waits.len());
        waits.extend(self.waits.drain().filter_map(by_rows));
        // The entries are large, and this moves each only once.
        waits.sort_by_cached_key(|&(row, _)| row);
        waits
    }

    /// Forgets the previous values of an event that is a level, ahead of adding the new ones.
    pub fn clear_level(&mut self, event: usize) {
        let rows = self.lines.values_mut().flat_map(|line| &mut line.rows);
        for count in rows.filter_map(|row| row.counts[event].as_mut()) {
            (count.value, count.raw) = (0, 0);
        }
    }

    /// Adds a count that is the same for all subjects, such as the elapsed time, to the first row of
    /// each line. When cgroups are counted, the `Target` line gets it only if `-G` gave the event no
    /// cgroup.
    pub fn add_everywhere(&mut self, event: usize, count: Count) {
        let bindings = self.bindings.as_deref();
        let unbound = bindings.is_some_and(|bindings| bindings[event].is_none());
        let alone = self.lines.len() == 1;
        for (&id, line) in &mut self.lines {
            let wanted = match line.subject {
                Subject::Target => unbound || (alone && bindings.is_none()),
                _ => applies(bindings, &self.selector, id, event),
            };
            if let Some(row) = line.rows.first_mut().filter(|_| wanted) {
                *row.counts[event].get_or_insert_default() += count;
            }
        }
    }

    /// Overwrites `snapshot`, whose memory it uses again.
    pub fn copy_to(&mut self, snapshot: &mut Snapshot) {
        snapshot.waits = self.take_waits();
        let (rows, mut filled) = (&mut snapshot.rows, 0);
        rows.reserve_exact(self.lines.len().saturating_sub(rows.len()));
        self.lines.retain(|id, line| {
            let ended = line.holders == 0;
            for row in &line.rows {
                match rows.get_mut(filled) {
                    Some(old) => old.overwrite(row),
                    None => rows.push(row.clone()),
                }
                rows[filled].ended = ended;
                filled += 1;
            }
            let forget = ended && self.forget_ended;
            match line.subject {
                _ if !forget => {}
                Subject::Process(_) => self.process_lines -= 1,
                _ => drop(self.ids.remove(&(line.subject.clone(), id.rank))),
            }
            !forget
        });
        if self.ids.capacity() > 4 * self.ids.len() {
            self.ids.shrink_to_fit();
        }
        rows.truncate(filled);
        for (position, event) in self.events.iter().enumerate() {
            if !event.supported && !self.placeholders {
                rows.iter_mut().for_each(|row| row.counts[position] = None);
            }
        }
        snapshot.elapsed = self.elapsed;
        snapshot.hook_cost = self.hook_cost;
        share(&mut snapshot.events, &self.events);
        share(&mut snapshot.event_cpus, &self.event_cpus);
    }
}

/// Skips the atomic operations of a clone where a reused snapshot already has the value.
fn share<T: ?Sized>(target: &mut Arc<T>, source: &Arc<T>) {
    if !Arc::ptr_eq(target, source) {
        *target = Arc::clone(source);
    }
}

fn applies(
    bindings: Option<&[Option<Name>]>,
    selector: &Selector,
    line: LineId,
    event: usize,
) -> bool {
    bindings.is_none_or(|bindings| {
        line.rank == usize::MAX || bindings[event].as_ref() == Some(selector.name_at(line.rank))
    })
}
