//! The open descriptors of one part, whatever they watch.

use super::estimates::{Estimates, Source};
use super::group_reader::GroupReader;
use super::time_on_cpu::TimeOnCpu;
use crate::count::estimate::Growth;
use crate::count::open::{Opened, Unit};
use crate::count::totals::{LineId, Totals};
use crate::event::Scope;
use crate::model::error::{Error, Result};
use crate::model::snapshot::Count;
use crate::sys::perf::{Counter, Reading, Site, Start};

pub(super) struct CounterSet {
    /// Units that have not been tried yet.
    unsettled: Vec<Unit>,
    settled: Vec<Unit>,
    /// Units that cannot be counted, but still have a place in each row.
    refused: Vec<Unit>,
    groups: Vec<OpenGroup>,
    enabled: bool,
    /// Whether a counter may have grown since it was read.
    unread: bool,
    estimates: Estimates,
}

/// One unit at one site.
pub(super) struct OpenGroup {
    line: LineId,
    cpu: Option<u32>,
    can_multiplex: bool,
    task: Option<u32>,
    /// Whether to estimate a count for periods in which the group had no counter.
    fills_gaps: bool,
    /// Leader first: the event's position in the plan, its counter and its last reading.
    counters: Vec<(usize, Counter, Reading)>,
    reader: Option<GroupReader>,
    time_on_cpu: Option<TimeOnCpu>,
}

impl CounterSet {
    pub fn new(units: Vec<Unit>) -> Self {
        Self {
            unsettled: units,
            settled: Vec::new(),
            refused: Vec::new(),
            groups: Vec::new(),
            enabled: false,
            unread: false,
            estimates: Estimates::default(),
        }
    }

    /// Opens every unit that `wanted` accepts at `site`, to be counted in `line`.
    pub fn open_at(
        &mut self,
        site: Site<'_>,
        start: Start,
        line: LineId,
        totals: &mut Totals,
        wanted: impl Fn(&Unit) -> bool,
    ) -> Result<()> {
        let belongs = |unit: &Unit, totals: &Totals| {
            wanted(unit) && totals.applies(line, unit.members[0].index)
        };
        let mut opened = self.open_settled(site, start, line, |unit| belongs(unit, totals))?;
        let untried: Vec<_> = self
            .unsettled
            .extract_if(.., |unit| belongs(unit, totals))
            .collect();
        for unit in untried {
            let Some(settled) = unit.clone().settle(site, start, totals)? else {
                self.unsettled.push(unit);
                continue;
            };
            self.refused.extend(settled.refused);
            for (form, counters) in settled.counted {
                opened.push(OpenGroup::new(&form, counters, site, start, line)?);
                self.settled.push(form);
            }
        }
        self.keep(opened, site, line, totals, wanted)
    }

    /// True once the kernel has been asked about every unit.
    pub fn is_settled(&self) -> bool {
        self.unsettled.is_empty()
    }

    /// How many descriptors one site takes.
    pub fn width(&self) -> usize {
        let width = |unit: &Unit| unit.members.len() + usize::from(GroupReader::suits(unit));
        self.settled.iter().map(width).sum()
    }

    /// The opening half of [`CounterSet::open_at`], once every unit has been tried. Several threads can
    /// call it at once.
    pub fn open_settled(
        &self,
        site: Site<'_>,
        start: Start,
        line: LineId,
        wanted: impl Fn(&Unit) -> bool,
    ) -> Result<Vec<OpenGroup>> {
        let mut opened = Vec::new();
        for unit in self.settled.iter().filter(|unit| wanted(unit)) {
            if let Opened::Counters(counters) = unit.open(site, start)? {
                opened.push(OpenGroup::new(unit, counters, site, start, line)?);
            }
        }
        Ok(opened)
    }

    /// The other half of [`CounterSet::open_at`]: keeps the opened groups, and gives their events a
    /// place in `line`.
    pub fn keep(
        &mut self,
        opened: Vec<OpenGroup>,
        site: Site<'_>,
        line: LineId,
        totals: &mut Totals,
        wanted: impl Fn(&Unit) -> bool,
    ) -> Result<()> {
        let units = self
            .settled
            .iter()
            .chain(&self.refused)
            .chain(&self.unsettled);
        let events = units.filter(|unit| wanted(unit)).flat_map(Unit::indices);
        if let Some(cpu) = site.cpu() {
            totals.note_cpu(cpu, events.clone());
        }
        totals.add(
            line,
            site.cpu(),
            events.map(|event| (event, Count::default())),
        );
        for group in opened {
            if self.enabled {
                group.set_enabled(true)?;
            }
            self.groups.push(group);
        }
        Ok(())
    }

    /// Says that units which found no CPU to open on are not supported, in `line`.
    pub fn give_up_on_untried(&mut self, line: LineId, cpu: Option<u32>, totals: &mut Totals) {
        for unit in std::mem::take(&mut self.unsettled) {
            unit.mark_unsupported(totals);
            totals.add(
                line,
                cpu,
                unit.indices().map(|event| (event, Count::default())),
            );
            self.refused.push(unit);
        }
    }

    pub fn is_enabled(&self) -> bool {
        self.enabled
    }

    /// Notes that the kernel will enable the counters, at an `exec`.
    pub fn expect_enabling(&mut self) {
        (self.enabled, self.unread) = (true, true);
    }

    pub fn set_enabled(&mut self, enabled: bool) -> Result<()> {
        self.unread |= enabled;
        self.enabled = enabled;
        self.groups
            .iter()
            .try_for_each(|group| group.set_enabled(enabled))
    }

    /// Adds the growth of all counters.
    pub fn read(&mut self, totals: &mut Totals) {
        if !std::mem::replace(&mut self.unread, self.enabled) {
            return;
        }
        for event in self.settled.iter().flat_map(Unit::indices) {
            if totals.events[event].is_level {
                totals.clear_level(event);
            }
        }
        read_groups(&mut self.groups, &mut self.estimates, totals);
    }

    /// Reads the counters on `cpu`, or all of them, for the last time. Dropping the result closes
    /// them; do that after opening their successors, because the last close of a tracepoint's
    /// counter blocks for tens of milliseconds.
    pub fn retire(&mut self, cpu: Option<u32>, totals: &mut Totals) -> Vec<OpenGroup> {
        let on_cpu = |group: &mut OpenGroup| cpu.is_none() || group.cpu == cpu;
        let mut retired: Vec<_> = self.groups.extract_if(.., on_cpu).collect();
        read_groups(&mut retired, &mut self.estimates, totals);
        if cpu.is_none() {
            // One run of a command must not fill its gaps with the rates of an earlier run.
            self.estimates = Estimates::default();
        }
        retired
    }
}

fn read_groups(groups: &mut [OpenGroup], estimates: &mut Estimates, totals: &mut Totals) {
    for group in groups {
        group.read(estimates, totals);
    }
    estimates.end_period(totals);
}

impl OpenGroup {
    fn new(
        unit: &Unit,
        counters: Vec<Counter>,
        site: Site<'_>,
        start: Start,
        line: LineId,
    ) -> Result<Self> {
        let site = unit.narrow(site);
        let time_on_cpu = TimeOnCpu::open(site, start)
            .map_err(|cause| Error::os("time a task on one CPU", cause))?;
        let reader = GroupReader::open(unit, &counters, site);
        let counters = unit.indices().zip(counters);
        let task = match site {
            Site::Task { tid, .. } => Some(tid),
            Site::Cpu(_) | Site::Cgroup { .. } => None,
        };
        // A task's event for one kind of core does not run while the task is on another kind. That is
        // not a gap to fill.
        let is_one_kind = task.is_some()
            && unit.members[0].event.kinds().is_empty()
            && (unit.perf_events()).any(|perf| matches!(perf.scope, Scope::Cores(_)));
        Ok(Self {
            line,
            cpu: site.cpu(),
            task,
            fills_gaps: unit.can_multiplex() && !is_one_kind && time_on_cpu.is_none(),
            can_multiplex: unit.can_multiplex(),
            counters: counters
                .map(|(event, counter)| (event, counter, [0; 3]))
                .collect(),
            reader,
            time_on_cpu,
        })
    }

    fn set_enabled(&self, enabled: bool) -> Result<()> {
        let (_, leader, _) = &self.counters[0];
        // The time lies within the group's, or the difference would pass for multiplexing.
        let mut order = [
            Some(leader),
            self.time_on_cpu.as_ref().map(TimeOnCpu::counter),
        ];
        if !enabled {
            order.reverse();
        }
        (order.into_iter().flatten())
            .try_for_each(|counter| counter.set_enabled(enabled))
            .map_err(|cause| Error::os("switch a counter on or off", cause))
    }

    fn read(&mut self, estimates: &mut Estimates, totals: &mut Totals) {
        let time_on_cpu = self.time_on_cpu.as_ref().map(TimeOnCpu::nanoseconds);
        let mut together = self.reader.as_mut().and_then(GroupReader::read);
        for (event, counter, before) in &mut self.counters {
            let reading = together.as_mut().and_then(Iterator::next);
            let reading = reading.or_else(|| counter.read());
            let with_time = |[count, enabled, running]: Reading| {
                Some([count, time_on_cpu.unwrap_or(Some(enabled))?, running])
            };
            let Some(mut now) = reading.and_then(with_time) else {
                totals.losses.failed_reads += 1;
                continue;
            };
            if !self.can_multiplex {
                // A cgroup counter's enabled and running times can differ slightly even so. That must
                // not scale its count.
                now[2] = now[1];
            }
            let (line, cpu, task, event) = (self.line, self.cpu, self.task, *event);
            let is_level = totals.events[event].is_level;
            if is_level {
                before[0] = 0;
            }
            let mut growth = Growth::new([0, 1, 2].map(|i| now[i].saturating_sub(before[i])));
            if growth.running == 0 && growth.enabled > 0 && !is_level {
                // The kernel tries the members of a group that does not fit one by one, and takes them
                // off again. What they count meanwhile stands for no time.
                growth.raw = 0;
            }
            if self.fills_gaps && !is_level {
                estimates.add(
                    Source {
                        line,
                        cpu,
                        task,
                        event,
                    },
                    growth,
                );
            } else {
                totals.add(line, cpu, [(event, growth.count())]);
            }
            // Kernels that allow a group read during a task's exit can report too little just then.
            *before = [now[0].max(before[0]), now[1], now[2]];
        }
    }
}
