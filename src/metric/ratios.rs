//! The ratios that `perf stat` prints beside events without being asked.

use rustc_hash::FxHashMap;

use super::formula::{Formula, Query};
use super::program::{Input, Operand, Program, Step, Vocabulary};
use super::value::{Bound, Metrics, NumberFormat, Style};
use crate::event::{Event, Exclude, Source, Tool};
use crate::model::cpus::CpuSet;
use crate::model::error::{Error, ErrorKind, Result};
use crate::model::name::Name;

/// In a formula, `this` is the event of the line, and other names are roles of its partners.
struct Ratio {
    role: &'static str,
    formula: &'static str,
    unit: &'static str,
    format: NumberFormat,
    style: Style,
}

const FINE: NumberFormat = NumberFormat::new(8, 3, "");
const COARSE: NumberFormat = NumberFormat::new(7, 2, " ");
const MISSES: [f64; 3] = [5.0, 10.0, 20.0];

#[rustfmt::skip]
const RATIOS: &[Ratio] = &[
    ratio("clock", "this / 1e9 / elapsed", "CPUs utilized", FINE, Style::Utilization),
    ratio("cycles", "this / clock if this else NaN", "GHz", FINE, Style::Plain),
    ratio("instructions", "this / cycles", "insn per cycle", COARSE, Style::Plain),
    ratio(
        "instructions",
        "(max(front, back) if has_event(front) & has_event(back) else front if has_event(front) else back) / this",
        "stalled cycles per insn", COARSE, Style::Plain,
    ),
    share("front", "100 * this / cycles if this else NaN", "frontend cycles idle", [10.0, 30.0, 50.0]),
    share("back", "100 * this / cycles if this else NaN", "backend cycles idle", [20.0, 50.0, 75.0]),
    share("branch_misses", "100 * this / branches if this else NaN", "of all branches", MISSES),
    share("cache_misses", "100 * this / cache if this else NaN", "of all cache refs", MISSES),
    share("l1d_misses", "100 * this / l1d if this else NaN", "of all L1-dcache accesses", MISSES),
    share("l1i_misses", "100 * this / l1i if this else NaN", "of all L1-icache accesses", MISSES),
    share("llc_misses", "100 * this / llc if this else NaN", "of all LL-cache accesses", MISSES),
    share("dtlb_misses", "100 * this / dtlb if this else NaN", "of all dTLB cache accesses", MISSES),
    share("itlb_misses", "100 * this / itlb if this else NaN", "of all iTLB cache accesses", MISSES),
];
/// For every event that has no other ratio.
const RATE: Ratio = ratio("", "1e9 * this / clock", "/sec", FINE, Style::Rate);
/// Tool events are in seconds in formulas, but perf shows their rate in nanoseconds.
const TOOL_RATE: Ratio = ratio("", "1e18 * this / clock", "/sec", FINE, Style::Rate);

const fn ratio(
    role: &'static str,
    formula: &'static str,
    unit: &'static str,
    format: NumberFormat,
    style: Style,
) -> Ratio {
    Ratio {
        role,
        formula,
        unit,
        format,
        style,
    }
}

const fn share(
    role: &'static str,
    formula: &'static str,
    unit: &'static str,
    limits: [f64; 3],
) -> Ratio {
    let percent = NumberFormat::new(7, 2, "%");
    ratio(role, formula, unit, percent, Style::Graded(limits))
}

fn role(event: &Event) -> Option<&'static str> {
    use perf_event_open_sys::bindings::{
        PERF_TYPE_HARDWARE as HARDWARE, PERF_TYPE_HW_CACHE as CACHE, PERF_TYPE_SOFTWARE as SOFTWARE,
    };
    let encoding = event.perf()?.encoding;
    // The upper half names the PMU of a hybrid CPU.
    Some(match (encoding.type_, encoding.config[0] as u32) {
        (SOFTWARE, 0 | 1) => "clock",
        (HARDWARE, 0) => "cycles",
        (HARDWARE, 1) => "instructions",
        (HARDWARE, 2) => "cache",
        (HARDWARE, 3) => "cache_misses",
        (HARDWARE, 4) => "branches",
        (HARDWARE, 5) => "branch_misses",
        (HARDWARE, 7) => "front",
        (HARDWARE, 8) => "back",
        (CACHE, 0) => "l1d",
        (CACHE, 1) => "l1i",
        (CACHE, 2) => "llc",
        (CACHE, 3) => "dtlb",
        (CACHE, 4) => "itlb",
        (CACHE, 0x10000) => "l1d_misses",
        (CACHE, 0x10001) => "l1i_misses",
        (CACHE, 0x10002) => "llc_misses",
        (CACHE, 0x10003) => "dtlb_misses",
        (CACHE, 0x10004) => "itlb_misses",
        _ => return None,
    })
}

/// What an event and its partner must have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Match<'a> {
    role: &'a str,
    exclude: Exclude,
    cgroup: Option<&'a Name>,
    cpus: Option<&'a CpuSet>,
    pmu: &'a str,
    /// An event outside a group finds its partner anywhere.
    group: Option<usize>,
}

impl<'a> Match<'a> {
    fn new(event: &'a Event, role: &'a str, group: Option<usize>) -> Self {
        let perf = event.perf();
        let mut exclude = perf.map(|perf| perf.encoding.exclude).unwrap_or_default();
        exclude.guest = false;
        if role == "clock" {
            // A clock with any of the modifiers `u`, `k` and `h` is opened for user mode.
            exclude.kernel |= std::mem::take(&mut exclude.user);
            exclude.hypervisor = false;
        }
        Self {
            role,
            exclude,
            cgroup: event.cgroup.as_ref(),
            cpus: event.chosen_cpus(),
            pmu: perf.filter(|_| role != "clock").map_or("", |p| &p.pmu),
            group,
        }
    }
}

/// Binds each ratio whose partners are among `events`.
pub(super) fn bind(events: &[Event], metrics: &mut Metrics) {
    let groups = super::placement::groups(events);
    let mut partners = FxHashMap::default();
    for (index, event) in events.iter().enumerate() {
        let Some(role) = role(event) else { continue };
        for group in [None, groups[index]] {
            let key = Match::new(event, role, group);
            partners.entry(key).or_insert(index);
        }
    }
    for (this, event) in events.iter().enumerate() {
        if matches!(event.source, Source::Tool(Tool::Constant(_))) {
            continue;
        }
        let role = role(event);
        let own = || RATIOS.iter().filter(|ratio| Some(ratio.role) == role);
        let rate = own().next().is_none().then_some(match event.source {
            Source::Tool(_) => &TOOL_RATE,
            _ => &RATE,
        });
        for ratio in own().chain(rate) {
            let words = Partners {
                events,
                partners: &partners,
                this,
                group: groups[this],
                inputs: Vec::new(),
            };
            // The only failure is a missing partner.
            if let Ok(bound) = words.bind(ratio) {
                metrics.add(this, bound);
            }
        }
    }
}

struct Partners<'a> {
    events: &'a [Event],
    partners: &'a FxHashMap<Match<'a>, usize>,
    this: usize,
    group: Option<usize>,
    inputs: Vec<Input>,
}

impl Partners<'_> {
    fn bind(mut self, ratio: &Ratio) -> Result<Bound> {
        let mut program = Program::default();
        Ok(Bound {
            name: String::new(),
            unit: ratio.unit.to_owned(),
            format: ratio.format,
            style: ratio.style,
            value: program.compile(&Formula::parse(ratio.formula)?, &mut self)?,
            threshold: Operand::BLANK,
            program,
            inputs: self.inputs,
        })
    }

    fn find(&self, role: &str) -> Option<usize> {
        let key = Match::new(&self.events[self.this], role, self.group);
        self.partners.get(&key).copied()
    }
}

impl Vocabulary for Partners<'_> {
    fn name(&mut self, name: &str, program: &mut Program) -> Result<Operand> {
        let event = match name {
            "elapsed" => return program.push(Step::ElapsedSeconds),
            "this" => self.this,
            role => (self.find(role)).ok_or_else(|| Error::new(ErrorKind::NotFound, role))?,
        };
        self.inputs
            .push(Input::new(self.events, vec![event], false));
        program.push(Step::Input(self.inputs.len() - 1))
    }

    fn constant(&mut self, name: &str) -> Result<f64> {
        Err(Error::new(ErrorKind::NotFound, name))
    }

    fn query(&mut self, _has_event: Query, role: &str) -> Result<f64> {
        Ok(self.find(role).is_some().into())
    }
}
