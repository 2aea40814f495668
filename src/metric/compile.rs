//! From a named metric's definition to a program and the events that it reads.

use std::ptr;

use rustc_hash::FxHashMap;

use super::definition::{Definition, Origin};
use super::definitions::Definitions;
use super::formula::{Formula, Query};
use super::program::{Operand, Program, Step, Vocabulary};
use super::{builtin, constants};
use crate::event::{Event, Scope, Source, Tool, counters_of, sum_kinds_of_core};
use crate::model::error::{Error, ErrorKind, Result};
use crate::model::event::UNKNOWN_CONSTRAINT;
use crate::model::plan::Target;

/// A group of this many events runs beside the NMI watchdog on any CPU with tables.
const ALWAYS_FITTING: usize = 4;

/// A metric whose events have no place in the plan yet.
#[derive(Clone)]
pub(super) struct Compiled<'a> {
    pub definition: &'a Definition,
    pub program: Program,
    pub reads: Vec<Read>,
    pub value: Operand,
    pub threshold: Operand,
    pub may_group: bool,
}

/// One input of a program: the instances of an event.
#[derive(Clone)]
pub(super) struct Read {
    pub instances: Vec<Event>,
    pub in_units: bool,
}

impl<'a> Compiled<'a> {
    pub fn blank(definition: &'a Definition) -> Self {
        Self {
            definition,
            program: Program::default(),
            reads: Vec::new(),
            value: Operand::BLANK,
            threshold: Operand::BLANK,
            may_group: true,
        }
    }
}

pub(super) struct Compiler<'a> {
    definitions: &'a Definitions<'a>,
    target: &'a Target,
    constants: FxHashMap<String, f64>,
    /// The metric that is being compiled, then the one that it uses, and so on.
    path: Vec<&'a Definition>,
    /// What the program has computed already, so that a metric used twice costs once.
    metrics: FxHashMap<*const Definition, Operand>,
    events: FxHashMap<(String, Option<&'a str>), Operand>,
    reads: Vec<Read>,
}

impl<'a> Compiler<'a> {
    pub fn new(definitions: &'a Definitions<'a>, target: &'a Target) -> Self {
        Self {
            definitions,
            target,
            constants: FxHashMap::default(),
            path: Vec::new(),
            metrics: FxHashMap::default(),
            events: FxHashMap::default(),
            reads: Vec::new(),
        }
    }

    /// Without `count_for_threshold`, a threshold that needs further events is dropped.
    pub fn compile(
        &mut self,
        definition: &'a Definition,
        count_for_threshold: bool,
    ) -> Result<Compiled<'a>> {
        self.path.clear();
        self.metrics.clear();
        self.events.clear();
        self.reads.clear();
        let mut compiled = Compiled::blank(definition);
        compiled.value = (self.metric(definition, &mut compiled.program)).map_err(|error| {
            let culprit = self.path.last().unwrap_or(&definition);
            let name = crate::Name::from(culprit.name.as_str());
            error.within(format_args!("in the metric '{name}'"))
        })?;
        compiled.reads = self.reads.clone();
        // A threshold only gives a colour, so a faulty one does not stop the metric.
        let mut program = compiled.program.clone();
        self.path.push(definition);
        if let Some(Ok(formula)) = definition.threshold.as_deref().map(Formula::parse)
            && let Ok(threshold) = program.compile(&formula, self)
            && (count_for_threshold || self.reads.len() == compiled.reads.len())
        {
            (compiled.program, compiled.threshold) = (program, threshold);
            compiled.reads = std::mem::take(&mut self.reads);
        }
        compiled.may_group = self.may_group(definition, &compiled.reads);
        Ok(compiled)
    }

    fn may_group(&self, definition: &Definition, reads: &[Read]) -> bool {
        match definition.constraint.as_deref() {
            Some("NO_GROUP_EVENTS") => false,
            Some("NO_GROUP_EVENTS_NMI" | "NO_NMI_WATCHDOG" | "NO_THRESHOLD_AND_NMI") => {
                !crate::host::nmi_watchdog_is_on()
            }
            Some("NO_GROUP_EVENTS_SMT") => !constants::smt_is_on(self.definitions.catalog.sysfs()),
            // The kernel accepts a group that needs the watchdog's counter, and then never runs it.
            Some(UNKNOWN_CONSTRAINT) => {
                let firsts = reads.iter().filter_map(|read| read.instances.first());
                let takes_a_counter =
                    |event: &&Event| counters_of(event).is_some() && !event.is_topdown();
                firsts.filter(takes_a_counter).count() <= ALWAYS_FITTING
                    || !crate::host::nmi_watchdog_is_on()
            }
            _ => true,
        }
    }

    fn current(&self) -> &'a Definition {
        self.path[self.path.len() - 1]
    }

    fn metric(&mut self, metric: &'a Definition, program: &mut Program) -> Result<Operand> {
        if let Some(&operand) = self.metrics.get(&ptr::from_ref(metric)) {
            return Ok(operand);
        }
        if let Some(start) = self.path.iter().position(|&user| ptr::eq(user, metric)) {
            let cycle = self.path[start..].iter().chain([&metric]);
            let names: Vec<_> = cycle.map(|metric| metric.name.as_str()).collect();
            let message = format!("it depends on itself: {}", names.join(" -> "));
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        self.path.push(metric);
        let operand = program.compile(&Formula::parse(&metric.formula)?, self)?;
        self.path.pop();
        self.metrics.insert(metric, operand);
        Ok(operand)
    }

    /// The instances of the event `name` that the current metric means.
    fn instances(&self, name: &str) -> Result<Vec<Event>> {
        if let Some(recorded) = &self.definitions.catalog.recorded {
            let pmu = self.current().core_pmu.as_ref();
            let own = pmu.and_then(|pmu| recorded.on_cores(pmu, name));
            return own.map_or_else(|| self.definitions.catalog.parse(name), Ok);
        }
        let mut events = self.definitions.catalog.parse(name)?;
        let is_on = |pmu: &String, event: &Event| event.perf().is_some_and(|p| p.pmu == *pmu);
        // A name with slashes may choose another kind of core.
        if let Some(core_pmu) = &self.current().core_pmu
            && (!name.contains('/') || events.iter().any(|event| is_on(core_pmu, event)))
        {
            let on_other_cores = |event: &Event| {
                (event.perf())
                    .is_some_and(|p| matches!(p.scope, Scope::Cores(_)) && p.pmu != *core_pmu)
            };
            events.retain(|event| !on_other_cores(event));
        }
        // The catalog puts `slots` before a top-down event; placement will do so again.
        let leaders: Vec<_> = (events.windows(2))
            .map(|pair| pair[0].is_grouped_with(&pair[1]))
            .collect();
        let mut leaders = leaders.into_iter();
        events.retain(|_| leaders.next() != Some(true));
        Ok(events)
    }

    fn read(&mut self, instances: Vec<Event>, program: &mut Program) -> Result<Operand> {
        if matches!(&instances[..], [only] if only.source == Source::Tool(Tool::Duration)) {
            return program.push(Step::ElapsedSeconds);
        }
        if let [only] = &instances[..]
            && let Source::Tool(Tool::Constant(name)) = only.source
        {
            return self.constant(name).map(Operand::Known);
        }
        self.reads.push(Read {
            instances,
            in_units: self.current().origin == Origin::Sysfs,
        });
        program.push(Step::Input(self.reads.len() - 1))
    }
}

impl Vocabulary for Compiler<'_> {
    fn name(&mut self, name: &str, program: &mut Program) -> Result<Operand> {
        let (user, definitions) = (self.current(), self.definitions);
        let key = (name.to_owned(), user.core_pmu.as_deref());
        // A threshold refers to its own metric, which has been compiled by then.
        let done = self.metrics.contains_key(&ptr::from_ref(user));
        let itself = (done && user.name == name).then_some(user);
        if let Some(metric) = itself.or_else(|| definitions.beside(user, name)) {
            return self.metric(metric, program);
        }
        if let Some(&operand) = self.events.get(&key) {
            return Ok(operand);
        }
        if user.origin == Origin::User
            && let Some(metric) = definitions.without_tables(name)
            && !ptr::eq(metric, user)
        {
            return self.metric(metric, program);
        }
        match self.instances(name) {
            Ok(instances) => {
                let operand = self.read(sum_kinds_of_core(instances), program)?;
                self.events.insert(key, operand);
                Ok(operand)
            }
            Err(no_event) => match definitions.of_cpu_named(name, key.1)? {
                Some(metric) => self.metric(metric, program),
                None => Err(no_event),
            },
        }
    }

    fn constant(&mut self, name: &str) -> Result<f64> {
        if let Some(&value) = self.constants.get(name) {
            return Ok(value);
        }
        let catalog = self.definitions.catalog;
        let value = match &catalog.recorded {
            Some(recorded) => constants::recorded(name, &recorded.constants)?,
            None => constants::read(name, catalog.sysfs(), self.target)?,
        };
        self.constants.insert(name.to_owned(), value);
        Ok(value)
    }

    fn query(&mut self, query: Query, name: &str) -> Result<f64> {
        let catalog = self.definitions.catalog;
        Ok(match query {
            Query::SourceCount => self.instances(name)?.len() as f64,
            Query::HasEvent if matches!(self.current().origin, Origin::Generic | Origin::Sysfs) => {
                builtin::pmus_listing(catalog, name).next().is_some().into()
            }
            Query::HasEvent => catalog.has_event(name).into(),
            Query::CpuIdMatches => catalog.cpu_id_matches(name).into(),
        })
    }
}
