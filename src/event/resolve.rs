//! From one event as it was written to the events that it stands for on this machine.

use perf_event_open_sys::bindings as abi;

use super::builtin::{self, Builtin};
use super::catalog::Catalog;
use super::fault::{Fault, Resolved};
use super::group::topdown_role;
use super::modifiers::Modifiers;
use super::pmu::{Alias, Pmu};
use super::spec::{Head, Spec, Term, number};
use super::terms::{self, Terms};
use super::{breakpoint, tracepoint};
use crate::model::cpus::CpuSet;
use crate::model::event::Sum;
use crate::model::event::{Encoding, Event, PerfEvent, Scope, Source, Tool};

/// On a hybrid CPU, the upper half of a generic event's config names its PMU.
const PMU_TYPE_SHIFT: u32 = 32;

impl Catalog {
    /// The events of `spec`, named but without modifiers.
    pub(super) fn resolve<'a>(&self, spec: &Spec<'a>) -> Resolved<'a, Vec<Event>> {
        let terms = Terms::sort(spec.terms.as_deref().unwrap_or_default())?;
        let fields = &terms.fields;
        let typed: String = match spec.head {
            // perf prints a cache event without its modifiers.
            Head::Name(name) if matches!(builtin::find(name), Some(Builtin::Cache(_))) => {
                name.into()
            }
            _ => spec.text.split_whitespace().collect(),
        };
        let events = match spec.head {
            Head::Name(name) => self.named(name, spec.terms.is_some(), fields)?,
            Head::Pair(first, second) => overridden(self.pair(first, second)?, fields)?,
            Head::Breakpoint {
                address,
                length,
                access,
            } => {
                let mut event = fixed("breakpoint", breakpoint::encode(address, length, access)?);
                event.name = typed.split('/').next().unwrap_or_default().to_owned();
                overridden(vec![event], fields)?
            }
        };
        let mut events = self.filtered(events, |event| Some(&event.perf()?.pmu))?;
        self.confine(&mut events, &terms.cpus)?;

        let is_generic = matches!(spec.head, Head::Name(name) if builtin::find(name).is_some());
        let sum = self.can_be_summed(&events).then(|| Sum {
            name: terms.label.unwrap_or(&typed).to_owned(),
            kinds: events.len(),
        });
        for (kind, event) in events.iter_mut().enumerate() {
            event.part_of = sum.clone().map(|sum| (sum, kind));
            if let Some(label) = terms.label {
                event.name = match event.perf() {
                    // As in perf, a generic event keeps a line for each kind of core.
                    Some(perf) if is_generic && matches!(perf.scope, Scope::Cores(_)) => {
                        format!("{}/{label}/", perf.pmu)
                    }
                    _ => label.to_owned(),
                };
                event.is_labelled = true;
            } else if event.name.is_empty() {
                event.name = self.printed_name(&typed, event);
            }
            if let Source::Perf(perf) = &mut event.source {
                perf.per_core = terms.per_core;
            }
        }
        Ok(events)
    }

    /// Applies the `cpu` terms, whose values are CPUs, ranges of CPUs, or PMUs that stand for theirs.
    fn confine<'a>(&self, events: &mut Vec<Event>, values: &[&'a str]) -> Resolved<'a, ()> {
        let Some(&first) = values.first() else {
            return Ok(());
        };
        let mut chosen = CpuSet::default();
        for &value in values {
            self.cpus_named(value)?
                .iter()
                .for_each(|cpu| chosen.insert(cpu));
        }
        events.retain(|event| match event.perf().map(|perf| &perf.scope) {
            Some(Scope::Cores(own)) => own.iter().any(|cpu| chosen.contains(cpu)),
            _ => true,
        });
        if events.is_empty() {
            return Err(Fault::new(first, "the event's PMU has none of these CPUs"));
        }
        for event in events {
            match &mut event.source {
                Source::Perf(perf) => perf.cpus = Some(chosen.clone()),
                Source::Absent => {}
                Source::Tool(_) => {
                    return Err(Fault::new(
                        first,
                        "a tool event takes no 'cpu' term; remove it",
                    ));
                }
            }
        }
        Ok(())
    }

    fn cpus_named<'a>(&self, value: &'a str) -> Resolved<'a, CpuSet> {
        if let [pmu] = self.pmus.matching(value)[..] {
            return Ok(match &pmu.identity()?.1 {
                Scope::Cores(cpus) | Scope::Uncore(cpus) => cpus.clone(),
                Scope::AnyCpu => CpuSet::online()?,
            });
        }
        let list = number(value).map_or(value.to_owned(), |cpu| cpu.to_string());
        let cpus = list.parse().ok();
        let cpus = cpus.filter(|cpus: &CpuSet| cpus.iter().len() > 0);
        cpus.ok_or_else(|| {
            Fault::new(
                value,
                "'cpu' takes a CPU, a range such as 0-3, or the name of a PMU",
            )
        })
    }

    /// True if `events` are the same event on each kind of core. Top-down events are left apart,
    /// because a slot means something different on each kind.
    fn can_be_summed(&self, events: &[Event]) -> bool {
        let fits = |event: &Event| {
            (event.perf()).is_some_and(|perf| matches!(perf.scope, Scope::Cores(_)))
                && (&event.unit, event.scale) == (&events[0].unit, events[0].scale)
                && topdown_role(&self.pmus, event).is_none()
        };
        events.len() > 1 && events.iter().all(fits) && events.len() == self.pmus.cores().len()
    }

    /// What was typed; on a hybrid CPU, with the kind of core.
    fn printed_name(&self, typed: &str, event: &Event) -> String {
        match event.perf() {
            Some(PerfEvent {
                pmu,
                scope: Scope::Cores(_),
                ..
            }) => match typed.split_once('/') {
                Some((head, rest)) if !self.pmus.matching(head).is_empty() => {
                    format!("{pmu}/{rest}")
                }
                Some((head, rest)) => format!("{pmu}/{head},{rest}"),
                None => format!("{pmu}/{typed}/"),
            },
            _ => typed.to_owned(),
        }
    }

    fn named<'a>(
        &self,
        name: &'a str,
        has_slashes: bool,
        fields: &[Term<'a>],
    ) -> Resolved<'a, Vec<Event>> {
        if let Some(builtin) = builtin::find(name) {
            return overridden(self.builtin(builtin)?, fields);
        }
        if has_slashes {
            let pmus = self.pmus.matching(name);
            if !pmus.is_empty() {
                return any_of(pmus, |pmu| self.on_pmu(pmu, fields));
            }
            if let Some(builtin) = without_sysfs(name, fields)? {
                return Ok(self.builtin(builtin)?);
            }
        }
        let Some(definitions) = self.definitions(name, &self.selected_pmus()?)? else {
            return Err(self.unknown_name(name, has_slashes));
        };
        if definitions.is_empty() {
            return Ok(vec![Event::new("", Source::Absent)]);
        }
        any_of(definitions, |(pmu, alias)| {
            self.aliased(pmu, name, &alias, fields)
        })
    }

    fn pair<'a>(&self, first: &'a str, second: &'a str) -> Resolved<'a, Vec<Event>> {
        if let (Some(type_), Some(config)) = (number(first), number(second)) {
            let too_large = |_| Fault::new(first, "a PMU's type has 32 bits");
            let type_ = type_.try_into().map_err(too_large)?;
            if type_ == abi::PERF_TYPE_SOFTWARE {
                return Ok(self.builtin(Builtin::Software(config))?);
            }
            return Ok(vec![self.on_its_pmu(encoding(type_, config))?]);
        }
        let found = self.tracefs().map_err(Fault::from);
        let found = found.and_then(|tracefs| tracepoint::find(tracefs, first, second));
        if found.is_err() && builtin::find(first).is_some() {
            // `cycles:x` has a bad modifier rather than a bad tracepoint.
            Modifiers::default().with(second)?;
        }
        let event = |(name, id)| Event {
            name,
            ..fixed("tracepoint", encoding(abi::PERF_TYPE_TRACEPOINT, id))
        };
        Ok(found?.into_iter().map(event).collect())
    }

    /// The event with this encoding, on the PMU that has its type.
    pub(super) fn on_its_pmu(&self, encoding: Encoding) -> crate::Result<Event> {
        match self.pmus.with_type(encoding.type_) {
            Some(pmu) => self.event_on(pmu, encoding),
            None => Ok(fixed("cpu", encoding)),
        }
    }

    fn builtin(&self, builtin: Builtin) -> crate::Result<Vec<Event>> {
        let (type_, config) = match builtin {
            Builtin::Tool(tool) => {
                let mut event = Event::new("", Source::Tool(tool));
                if !matches!(tool, Tool::Constant(_)) {
                    event.unit = "ns".into();
                }
                return Ok(vec![event]);
            }
            Builtin::Wait(config) => {
                let mut event = fixed("software", encoding(abi::PERF_TYPE_SOFTWARE, config));
                (event.unit, event.needs_bpf) = ("ns".into(), true);
                return Ok(vec![event]);
            }
            Builtin::Software(config) => {
                let encoding = encoding(abi::PERF_TYPE_SOFTWARE, config);
                let mut event = fixed("software", encoding);
                if builtin::is_clock(&encoding) {
                    (event.unit, event.scale) = ("msec".into(), 1e-6);
                }
                return Ok(vec![event]);
            }
            Builtin::Hardware(config) => (abi::PERF_TYPE_HARDWARE, config),
            Builtin::Cache(config) => (abi::PERF_TYPE_HW_CACHE, config),
            Builtin::Raw(config) => (abi::PERF_TYPE_RAW, config),
        };
        let cores = self.core_pmus()?;
        if cores.is_empty() {
            return Ok(vec![fixed("cpu", encoding(type_, config))]);
        }
        let on_core = |pmu| self.generic(pmu, type_, config);
        cores.into_iter().map(on_core).collect()
    }

    /// A hardware, cache or raw event on one core PMU.
    fn generic(&self, pmu: &Pmu, type_: u32, config: u64) -> crate::Result<Event> {
        let own_type = pmu.identity()?.0;
        let encoding = match (self.pmus.is_hybrid(), type_) {
            (false, _) => encoding(type_, config),
            (true, abi::PERF_TYPE_RAW) => encoding(own_type, config),
            (true, _) => encoding(type_, config | u64::from(own_type) << PMU_TYPE_SHIFT),
        };
        self.event_on(pmu, encoding)
    }

    /// `pmu/fields/`, where one bare field may name an event.
    fn on_pmu<'a>(&self, pmu: &Pmu, fields: &[Term<'a>]) -> Resolved<'a, Event> {
        let type_ = pmu.identity()?.0;
        for (index, field) in fields.iter().enumerate() {
            let by_number = generic_by_number(field).filter(|_| pmu.is_core());
            if by_number.is_none() && (field.value.is_some() || pmu.format(field.key)?.is_some()) {
                continue;
            }
            let others = [&fields[..index], &fields[index + 1..]].concat();
            let mut event = match (
                by_number.or_else(|| builtin::find(field.key)),
                pmu.alias(field.key)?,
            ) {
                (_, Some(alias)) => return self.aliased(pmu, field.key, &alias, &others),
                (Some(Builtin::Raw(config)), _) => self.event_on(pmu, encoding(type_, config))?,
                (Some(Builtin::Hardware(config)), _) if pmu.is_core() => {
                    self.generic(pmu, abi::PERF_TYPE_HARDWARE, config)?
                }
                (Some(Builtin::Cache(config)), _) if pmu.is_core() => {
                    self.generic(pmu, abi::PERF_TYPE_HW_CACHE, config)?
                }
                (Some(builtin @ Builtin::Software(_)), _) if type_ == abi::PERF_TYPE_SOFTWARE => {
                    self.builtin(builtin)?.remove(0)
                }
                _ => match self
                    .definitions(field.key, &[pmu])?
                    .and_then(|mut all| all.pop())
                {
                    Some((_, alias)) => return self.aliased(pmu, field.key, &alias, &others),
                    None => break,
                },
            };
            if let Source::Perf(perf) = &mut event.source {
                let formats = (perf.encoding.type_ == type_).then_some(pmu);
                let bits = terms::encode(formats, &others)?;
                let own = perf.encoding.words();
                perf.encoding = perf
                    .encoding
                    .with_words(std::array::from_fn(|i| own[i] | bits[i]));
            }
            return Ok(event);
        }
        let encoding = encoding(type_, 0).with_words(terms::encode(Some(pmu), fields)?);
        Ok(self.event_on(pmu, encoding)?)
    }

    fn aliased<'a>(
        &self,
        pmu: &Pmu,
        name: &'a str,
        alias: &Alias,
        fields: &[Term<'a>],
    ) -> Resolved<'a, Event> {
        let words = terms::encode_alias(pmu, name, &alias.terms, fields)?;
        let encoding = encoding(pmu.identity()?.0, 0).with_words(words);
        let mut event = self.event_on(pmu, encoding)?;
        (event.unit, event.scale) = (alias.unit.clone(), alias.scale.unwrap_or(1.0));
        if let Source::Perf(perf) = &mut event.source {
            (perf.per_package, perf.is_level) = (alias.per_package, alias.is_level);
        }
        Ok(event)
    }

    fn event_on(&self, pmu: &Pmu, encoding: Encoding) -> crate::Result<Event> {
        let mut event = fixed(&pmu.name, encoding);
        if let Source::Perf(perf) = &mut event.source {
            perf.scope = match &pmu.identity()?.1 {
                // The only core PMU also covers CPUs that come online later.
                Scope::Cores(_) if !self.pmus.is_hybrid() => Scope::AnyCpu,
                scope => scope.clone(),
            };
        }
        Ok(event)
    }
}

/// `tool/NAME/`, and `cpu/NAME/` on a machine without counters. sysfs has neither PMU.
fn without_sysfs<'a>(pmu: &'a str, fields: &[Term<'a>]) -> Resolved<'a, Option<Builtin>> {
    let name = match fields {
        [Term { key, value: None }] => Some(*key),
        _ => None,
    };
    if pmu.eq_ignore_ascii_case("tool") {
        let message = "expected the name of one tool event, as in tool/duration_time/";
        let tool = name.and_then(builtin::tool);
        let tool = tool.ok_or_else(|| Fault::new(name.unwrap_or(pmu), message))?;
        return Ok(Some(Builtin::Tool(tool)));
    }
    let is_of_cores = |builtin: &Builtin| {
        matches!(
            builtin,
            Builtin::Hardware(_) | Builtin::Cache(_) | Builtin::Raw(_)
        )
    };
    let name = name.filter(|_| pmu.eq_ignore_ascii_case("cpu"));
    Ok(name.and_then(builtin::find).filter(is_of_cores))
}

/// The terms by which perf 7 writes the encoding of a hardware or cache event.
fn generic_by_number(term: &Term<'_>) -> Option<Builtin> {
    let config = u32::try_from(number(term.value?)?).ok()?.into();
    let hardware = (term.is("legacy-hardware-config")).then_some(Builtin::Hardware(config));
    hardware.or((term.is("legacy-cache-config")).then_some(Builtin::Cache(config)))
}

/// The events of all candidates that resolve. If none does, the error of the first.
fn any_of<'a, T>(
    candidates: Vec<T>,
    resolve: impl FnMut(T) -> Resolved<'a, Event>,
) -> Resolved<'a, Vec<Event>> {
    let mut events = Vec::new();
    let mut first_fault = None;
    for outcome in candidates.into_iter().map(resolve) {
        match outcome {
            Ok(event) => events.push(event),
            Err(fault @ Fault::Other(_)) => return Err(fault),
            Err(fault) => first_fault = first_fault.or(Some(fault)),
        }
    }
    match first_fault {
        Some(fault) if events.is_empty() => Err(fault),
        _ => Ok(events),
    }
}

/// Applies `config=` and its like to events that have no PMU terms.
fn overridden<'a>(mut events: Vec<Event>, fields: &[Term<'a>]) -> Resolved<'a, Vec<Event>> {
    let words = terms::encode(None, fields)?;
    for event in &mut events {
        if let Source::Perf(perf) = &mut event.source {
            let mut own = perf.encoding.words();
            for (index, key) in super::format::CONFIG_WORDS.iter().enumerate() {
                if fields.iter().any(|field| field.is(key)) {
                    own[index] = words[index];
                }
            }
            perf.encoding = perf.encoding.with_words(own);
        }
    }
    Ok(events)
}

fn encoding(type_: u32, config: u64) -> Encoding {
    Encoding {
        type_,
        config: [config, 0, 0, 0],
        ..Encoding::default()
    }
}

/// An unnamed event of a PMU that counts on every CPU.
fn fixed(pmu: &str, encoding: Encoding) -> Event {
    let perf = PerfEvent {
        encoding,
        pmu: pmu.to_owned(),
        ..PerfEvent::default()
    };
    Event::new("", Source::Perf(perf))
}
