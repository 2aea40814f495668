//! What is measured in each run: four figures that every process has, then events and metrics.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use perf_event_open_sys::bindings as perf;

use super::args::Args;
use super::limit::Limit;
use super::units::Unit;
use crate::exit::say;
use crate::wording::Worded;
use ktally::event::{Catalog, Event, Source, Tool, sum_kinds_of_core};
use ktally::metric::{Metrics, Request};
use ktally::plan::Plan;
use ktally::{Count, EventInfo};

const DEFAULT_SOFTWARE: &str = "task-clock,page-faults";
const DEFAULT_HARDWARE: &str = "cycles,instructions";

/// Most kernels divide CPU time between user and system by timer ticks, usually 250 a second.
const TICK: f64 = 4e-3;
/// Name, shorter name, unit and resolution. The kernel updates a process's size in batches.
const OF_PROCESS: [(&str, &str, Unit, f64); 4] = [
    ("wall-time", "wall", Unit::Seconds, 1e-9),
    ("user-time", "user", Unit::Seconds, TICK),
    ("system-time", "system", Unit::Seconds, TICK),
    ("peak-memory", "memory", Unit::Bytes, 128.0 * 1024.0),
];
pub(super) const WALL_TIME: usize = 0;
pub(super) const USER_TIME: usize = 1;
pub(super) const SYSTEM_TIME: usize = 2;
pub(super) const PEAK_MEMORY: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Origin {
    /// One of the four figures of every process.
    Process(usize),
    Event(usize),
    Metric(usize),
}

#[derive(Clone, Debug)]
pub(super) struct Quantity {
    pub name: String,
    pub origin: Origin,
    /// The counted events that it is made of.
    pub events: Vec<usize>,
    pub unit: Unit,
    /// The smallest step of its values.
    pub resolution: f64,
    pub limits: Vec<Limit>,
    /// It depends on what the program does, and not on how fast the machine does it.
    pub is_portable: bool,
    /// A default event, which is left out if it cannot be counted.
    pub optional: bool,
    pub supported: bool,
    /// One of its events was extrapolated, or lost counts.
    pub is_incomplete: bool,
}

impl Quantity {
    fn new(name: &str, origin: Origin, unit: Unit, resolution: f64) -> Self {
        Self {
            name: name.to_owned(),
            origin,
            events: Vec::new(),
            unit,
            resolution,
            limits: Vec::new(),
            is_portable: origin == Origin::Process(PEAK_MEMORY),
            optional: false,
            supported: true,
            is_incomplete: false,
        }
    }

    pub fn has_relative_limit(&self) -> bool {
        self.limits.iter().any(|limit| limit.kind.is_relative())
    }
}

pub(super) struct Selection {
    /// Those that only a metric needs are no quantities.
    events: Vec<Event>,
    metrics: Metrics,
    pub quantities: Vec<Quantity>,
}

impl Selection {
    pub fn new(args: &Args, catalog: &Catalog) -> Result<Self> {
        let of_process = OF_PROCESS.into_iter().enumerate();
        let of_process = of_process.map(|(index, (name, _, unit, resolution))| {
            Quantity::new(name, Origin::Process(index), unit, resolution)
        });
        let mut selection = Self {
            events: Vec::new(),
            metrics: Metrics::default(),
            quantities: of_process.collect(),
        };
        let request = args.metrics();
        let has_metrics = !(request.names.is_empty() && request.formulas.is_empty())
            || request.topdown.is_some()
            || request.transaction;
        let mut lists = Vec::new();
        for list in &args.event {
            lists.push(catalog.parse(list)?);
        }
        if lists.is_empty() {
            lists.push(catalog.skippable(DEFAULT_SOFTWARE)?);
            // Metrics get all of the counters.
            if !has_metrics {
                lists.push(catalog.skippable(DEFAULT_HARDWARE)?);
            }
        }
        for event in lists.into_iter().flat_map(sum_kinds_of_core) {
            selection.add(event);
        }
        if has_metrics {
            selection.add_metrics(&request, catalog)?;
        }
        for (kind, typed) in args.gate.limits() {
            let flag = kind.name();
            let indices = selection.find_or_add(&typed.name, catalog).with_context(|| {
                format!("--{flag} takes wall-time, user-time, system-time, peak-memory, an event, or a metric of -M or --metric")
            })?;
            for index in indices {
                let quantity = &mut selection.quantities[index];
                let limit = Limit::parse(kind, &typed.value, &quantity.unit);
                let limit = limit.map_err(|advice| anyhow!("--{flag} {}: {advice}", typed.name))?;
                limit.add_to(&mut quantity.limits);
            }
        }
        catalog
            .take_warnings()
            .iter()
            .map(Worded::worded)
            .for_each(say);
        Ok(selection)
    }

    /// The events for a session. The times that a metric reads come from the run itself.
    pub fn to_open(&self) -> Vec<Event> {
        let mut events = self.events.clone();
        let tools = events.iter_mut().filter(|event| figure_of(event).is_some());
        tools.for_each(|event| event.source = Source::Absent);
        events
    }

    /// Drops all events and returns true, unless the user asked for one of them.
    pub fn drop_events(&mut self) -> bool {
        let mut events = self.quantities[OF_PROCESS.len()..].iter();
        let dispensable = events.all(|event| event.optional && event.limits.is_empty());
        if dispensable {
            self.events.clear();
            self.quantities.truncate(OF_PROCESS.len());
        }
        dispensable
    }

    /// Takes the names and the support that opening the events has revealed, and refuses a limit
    /// that cannot be checked.
    pub fn opened_as(&mut self, events: &[EventInfo]) -> Result<()> {
        for quantity in &mut self.quantities {
            if let Origin::Event(index) = quantity.origin {
                quantity.name.clone_from(&events[index].name);
                quantity.supported = events[index].supported;
            }
        }
        (self.quantities).retain(|q| q.supported || !q.optional || !q.limits.is_empty());
        for quantity in self.quantities.iter().filter(|q| !q.limits.is_empty()) {
            let name = &quantity.name;
            ensure!(
                quantity.supported,
                "this machine cannot count {name}, so its limit cannot be checked"
            );
            for &at in &quantity.events {
                ensure!(
                    !is_always_zero(&self.events[at], &events[at]),
                    "{} happens only in the kernel and is always 0 in user mode, so the limit on {name} cannot be checked; count it as root, and without ':u'",
                    events[at].name
                );
            }
        }
        Ok(())
    }

    /// The wait of all threads for a CPU, if it is among a run's `values`.
    pub fn whole_wait(&self, values: &[f64]) -> Option<f64> {
        let is_wait = |q: &Quantity| matches!(q.origin, Origin::Event(_)) && q.name == "wait_time";
        Some(values[self.quantities.iter().position(is_wait)?]).filter(|wait| !wait.is_nan())
    }

    /// A value for each quantity, from a run's wall, user and system time, peak memory and counts.
    /// It is NaN if it was not counted.
    pub fn values(&self, times: [Duration; 3], peak: u64, counts: &[Option<Count>]) -> Vec<f64> {
        let count_of = |(index, event)| match figure_of(event) {
            Some(figure) => Some(Count::scaled(times[figure].as_nanos() as u64, 1, 1)),
            None => counts.get(index).copied().flatten(),
        };
        let counts: Vec<_> = self.events.iter().enumerate().map(count_of).collect();
        let metrics: Vec<_> = self.metrics.named(&counts, times[WALL_TIME]).collect();
        let value = |quantity: &Quantity| match quantity.origin {
            Origin::Process(PEAK_MEMORY) => Some(peak as f64),
            Origin::Process(figure) => Some(times[figure].as_secs_f64()),
            Origin::Event(index) => (counts[index].filter(Count::was_counted))
                .map(|count| count.value as f64 * quantity.resolution),
            Origin::Metric(index) => metrics[index].number,
        };
        (self.quantities.iter().map(|q| value(q).unwrap_or(f64::NAN))).collect()
    }

    fn add_metrics(&mut self, request: &Request, catalog: &Catalog) -> Result<()> {
        let mut plan = Plan {
            events: std::mem::take(&mut self.events),
            ..Plan::default()
        };
        self.metrics = request.plan(&mut plan, catalog)?;
        self.events = plan.events;
        let inputs = self.metrics.events_of_named();
        let described = self.metrics.named(&[], Duration::ZERO).zip(inputs);
        for (index, (metric, inputs)) in described.enumerate() {
            let unit = metric.unit.strip_suffix(metric.name).unwrap_or(metric.unit);
            let unit = Unit::Other(unit.trim().to_owned());
            self.quantities.push(Quantity {
                is_portable: !self.metrics.reads_elapsed_time(index)
                    && inputs.iter().all(|&at| is_portable(&self.events[at])),
                events: (inputs.into_iter())
                    .filter(|&at| self.events[at].perf().is_some())
                    .collect(),
                ..Quantity::new(metric.name, Origin::Metric(index), unit, 0.0)
            });
        }
        Ok(())
    }

    fn find_or_add(&mut self, name: &str, catalog: &Catalog) -> Result<Vec<usize>> {
        let is_named = |other: &str| other.eq_ignore_ascii_case(name);
        let found = (self.quantities.iter().position(|q| is_named(&q.name)))
            .or_else(|| OF_PROCESS.iter().position(|figure| is_named(figure.1)));
        if let Some(index) = found {
            return Ok(vec![index]);
        }
        let events = sum_kinds_of_core(catalog.parse(name)?);
        let indices = events.into_iter().map(|event| {
            let is_same = |other: &Event| event.perf().is_some() && other.source == event.source;
            match self.events.iter().position(is_same) {
                Some(index) => self.quantity_of(index),
                None => self.add(event),
            }
        });
        Ok(indices.collect())
    }

    /// Returns the index of the event's quantity.
    fn add(&mut self, event: Event) -> usize {
        figure_of(&event).unwrap_or_else(|| {
            self.events.push(event);
            self.quantity_of(self.events.len() - 1)
        })
    }

    /// The index of the quantity of one of the events. It is added if there is none.
    fn quantity_of(&mut self, index: usize) -> usize {
        let (event, origin) = (&self.events[index], Origin::Event(index));
        if let Some(found) = self.quantities.iter().position(|q| q.origin == origin) {
            return found;
        }
        let (unit, resolution) = match event.unit.as_str() {
            "msec" => (Unit::Seconds, event.scale / 1e3),
            "ns" => (Unit::Seconds, event.scale / 1e9),
            other => (Unit::Other(other.to_owned()), event.scale),
        };
        self.quantities.push(Quantity {
            is_portable: is_portable(event),
            events: vec![index],
            optional: event.skippable,
            ..Quantity::new(&event.name, origin, unit, resolution)
        });
        self.quantities.len() - 1
    }
}

/// The figure of every process that the event stands for, if any.
fn figure_of(event: &Event) -> Option<usize> {
    match event.source {
        Source::Tool(Tool::Duration) => Some(WALL_TIME),
        Source::Tool(Tool::User) => Some(USER_TIME),
        Source::Tool(Tool::System) => Some(SYSTEM_TIME),
        Source::Tool(Tool::Constant(_)) | Source::Perf(_) | Source::Absent => None,
    }
}

/// True for an event of the kernel of which only user mode is counted, by choice or for lack of
/// privileges. The tracepoints of system calls and of user probes do count there.
fn is_always_zero(event: &Event, opened: &EventInfo) -> bool {
    const OF_SCHEDULER: [u32; 3] = [
        perf::PERF_COUNT_SW_CONTEXT_SWITCHES,
        perf::PERF_COUNT_SW_CPU_MIGRATIONS,
        perf::PERF_COUNT_SW_CGROUP_SWITCHES,
    ];
    event.perf().is_some_and(|perf| {
        let encoding = perf.encoding;
        let is_user_only =
            encoding.exclude.kernel || (opened.name != event.name && opened.name.ends_with('u'));
        is_user_only
            && match encoding.type_ {
                perf::PERF_TYPE_SOFTWARE => {
                    OF_SCHEDULER.map(u64::from).contains(&encoding.config[0])
                }
                perf::PERF_TYPE_TRACEPOINT => !is_portable(event),
                _ => false,
            }
    })
}

/// Only events that are known to count the program's own steps. Cycles, cache misses and most of the
/// kernel's tracepoints say as much about the machine.
fn is_portable(event: &Event) -> bool {
    const WORDS: [&str; 9] = [
        "instructions",
        "branches",
        "branch-instructions",
        "page-faults",
        "faults",
        "minor-faults",
        "syscalls",
        "raw_syscalls",
        "uprobes",
    ];
    let name = event.name.to_ascii_lowercase();
    name.split([':', '/']).any(|word| WORDS.contains(&word))
        || name.starts_with("probe_")
        || name.starts_with("sdt_")
}
