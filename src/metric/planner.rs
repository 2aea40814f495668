//! The one planning step: compile the metrics, place their events, bind them to indices.

use std::cmp::Reverse;

use rustc_hash::FxHashSet;

use super::compile::{Compiled, Compiler};
use super::definition::Definition;
use super::definitions::Definitions;
use super::placement::Placement;
use super::program::Input;
use super::value::{Bound, Metrics, NumberFormat, Style};
use super::{builtin, formula, ratios};
use crate::event::{Catalog, Event, Source, counters_of};
use crate::model::error::{Error, ErrorKind, Result};
use crate::model::name::Name;
use crate::model::plan::{Plan, Target};

/// In one run. The largest of the vendors' tables has a few hundred.
const MAX_METRICS: usize = 2048;

/// The metrics that one name selected. It is an error only if none of them can be compiled;
/// otherwise those that cannot are blank.
pub(super) type Requested<'a> = Vec<&'a Definition>;

#[derive(Clone, Copy)]
pub(super) struct Options {
    pub group: bool,
    pub share: bool,
    pub count_for_thresholds: bool,
}

pub(super) fn plan(
    plan: &mut Plan,
    definitions: &Definitions,
    requests: &[Requested],
    options: Options,
) -> Result<Metrics> {
    let distinct = requests.iter().flatten().map(|&d| std::ptr::from_ref(d));
    let mut pending: FxHashSet<_> = distinct.collect();
    if pending.len() > MAX_METRICS {
        let message = format!("more than {MAX_METRICS} metrics; show them in several runs");
        return Err(Error::new(ErrorKind::LimitExceeded, message));
    }
    let mut metrics = Metrics::default();
    ratios::bind(&plan.events, &mut metrics);

    let is_default_topdown = |event: &Event| event.skippable && event.name.contains("topdown-");
    let default_topdown = match plan.events.iter().any(is_default_topdown) {
        true => builtin::topdown_level_1(definitions.catalog),
        false => Vec::new(),
    };
    let mut compiler = Compiler::new(definitions, &plan.target);
    let mut compiled = compile_each(&mut compiler, &default_topdown);
    for request in requests {
        let mut failures = Vec::new();
        for &definition in request {
            if pending.remove(&std::ptr::from_ref(definition)) {
                let outcome = compiler.compile(definition, options.count_for_thresholds);
                compiled.push(outcome.unwrap_or_else(|error| {
                    failures.push(error);
                    Compiled::blank(definition)
                }));
            }
        }
        if failures.len() == request.len() {
            return Err(failures.swap_remove(0));
        }
    }
    if compiled.is_empty() {
        return Ok(metrics);
    }

    metrics.need_cores_apart = compiled.iter().any(|m| m.definition.core_pmu.is_some());

    // The largest first, so that smaller metrics can share its group.
    let mut by_size: Vec<_> = compiled.iter().enumerate().collect();
    by_size.sort_by_cached_key(|(_, metric)| {
        Reverse(events_of(metric).filter_map(counters_of).count())
    });
    let cgroups = bound_cgroups(&plan.events);
    let mut placement = Placement::new(&mut plan.events, definitions.catalog, options.share);
    for cgroup in &cgroups {
        if options.share {
            // One register holds all top-down events, so two groups of them would be multiplexed.
            let all = compiled.iter().flat_map(events_of);
            let topdown = all.filter(|event| event.is_topdown());
            placement.place(&within(cgroup, topdown), true)?;
        }
        let mut bound = Vec::new();
        for &(order, metric) in &by_size {
            let together = options.group && metric.may_group;
            let placed = bind(
                metric,
                cgroup,
                together,
                &mut placement,
                definitions.catalog,
            )?;
            bound.push((order, placed));
        }
        bound.sort_by_key(|(order, _)| *order);
        for (_, (line, metric)) in bound {
            metrics.add(line, metric);
        }
    }
    metrics.aliases = placement.aliases;
    Ok(metrics)
}

/// Adds the events of top-down level 1 where sysfs lists them, as groups that may fail to open.
pub fn add_default_topdown(events: &mut Vec<Event>, catalog: &Catalog) {
    let level_1 = builtin::topdown_level_1(catalog);
    let Ok(definitions) = Definitions::new(catalog, Vec::new()) else {
        return;
    };
    let target = Target::default();
    let mut compiler = Compiler::new(&definitions, &target);
    let compiled = compile_each(&mut compiler, &level_1);
    let wanted: Vec<_> = compiled.iter().flat_map(events_of).cloned().collect();
    let start = events.len();
    if wanted.is_empty()
        || Placement::new(events, catalog, true)
            .place(&wanted, true)
            .is_err()
    {
        return events.truncate(start);
    }
    for event in &mut events[start..] {
        event.skippable = true;
        if let Some(group) = &mut event.group {
            group.weak = false;
        }
    }
}

/// Compiles the metrics, and leaves out those that fail to compile.
fn compile_each<'a>(compiler: &mut Compiler<'a>, metrics: &'a [Definition]) -> Vec<Compiled<'a>> {
    let compiled = metrics.iter().map(|metric| compiler.compile(metric, false));
    compiled.flatten().collect()
}

fn events_of<'a>(metric: &'a Compiled) -> impl Iterator<Item = &'a Event> {
    metric.reads.iter().flat_map(|read| &read.instances)
}

fn is_tool(event: &Event) -> bool {
    matches!(event.source, Source::Tool(_))
}

/// Copies of `events` that count in `cgroup`.
fn within<'a>(cgroup: &Option<Name>, events: impl Iterator<Item = &'a Event>) -> Vec<Event> {
    let bound = events.map(|event| Event {
        cgroup: cgroup.clone().filter(|_| !is_tool(event)),
        ..event.clone()
    });
    bound.collect()
}

/// The cgroups that `-G` named, each of which gets every metric; otherwise just `None`.
fn bound_cgroups(events: &[Event]) -> Vec<Option<Name>> {
    let mut seen = FxHashSet::default();
    let named = events.iter().filter_map(|event| event.cgroup.as_ref());
    let distinct: Vec<_> = named.filter(|&name| seen.insert(name)).collect();
    if distinct.is_empty() {
        return vec![None];
    }
    distinct.into_iter().cloned().map(Some).collect()
}

/// Places a metric's events. Returns it bound, with the event on whose line it is shown.
fn bind(
    metric: &Compiled,
    cgroup: &Option<Name>,
    together: bool,
    placement: &mut Placement,
    catalog: &Catalog,
) -> Result<(usize, Bound)> {
    let mut wanted = within(cgroup, events_of(metric));
    if wanted.is_empty() {
        // A metric is printed on the line of one of its events, so give it one if it has none.
        wanted = catalog.parse("duration_time")?;
    }
    let indices = placement.place(&wanted, together)?;
    let line = indices[wanted.iter().position(|event| !is_tool(event)).unwrap_or(0)];
    let mut indices = indices.into_iter();
    let inputs = metric.reads.iter().map(|read| {
        let instances = indices.by_ref().take(read.instances.len()).collect();
        Input::new(placement.events, instances, read.in_units)
    });

    let definition = metric.definition;
    let name = match &definition.core_pmu {
        Some(pmu) => format!("{} [{pmu}]", definition.name),
        None => definition.name.clone(),
    };
    let (unit, format, style) = match definition.scale_unit.as_deref() {
        Some(mut unit) => {
            let scale = formula::decimal(&mut unit).unwrap_or(1.0);
            let unit = format!("{}  {name}", unit.trim());
            (unit, NumberFormat::new(8, 1, ""), Style::Scaled(scale))
        }
        None => (name.clone(), NumberFormat::new(8, 2, ""), Style::Plain),
    };
    let bound = Bound {
        name,
        unit,
        format,
        style,
        program: metric.program.clone(),
        inputs: inputs.collect(),
        value: metric.value,
        threshold: metric.threshold,
    };
    Ok((line, bound))
}
