//! A formula as a flat list of steps, which runs on a row of counts without allocating.

use std::time::Duration;

use super::formula::{Formula, Query};
use super::operator::Operator;
use crate::event::{Event, Scope, Source};
use crate::model::error::{Error, ErrorKind, Result};
use crate::model::snapshot::Count;

/// The most operations in a metric together with the metrics that it uses.
const MAX_STEPS: usize = 4096;
/// How deep a metric's tree may be, together with the metrics that it uses.
const MAX_DEPTH: usize = 400;

#[derive(Clone, Copy, Debug)]
pub(super) enum Operand {
    Known(f64),
    /// The result of the step with this index.
    Step(usize),
}

impl Operand {
    pub const BLANK: Self = Self::Known(f64::NAN);
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Step {
    /// The value of the input with this index.
    Input(usize),
    ElapsedSeconds,
    Apply(Operator, Operand, Operand),
    Choose([Operand; 3]),
}

/// The sum of all instances of an event.
#[derive(Clone, Debug)]
pub(super) struct Input {
    /// Indices into a row's counts.
    pub events: Vec<usize>,
    factor: f64,
    kind: InputKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum InputKind {
    /// A tool event. Its running time equals its value, so a running time of zero is still a result.
    Tool,
    /// It is enough that one instance was counted, since a task need not run on each kind of core.
    AnyInstance,
    EveryInstance,
}

impl Input {
    /// Reads `indices` of `events`; `in_units` applies their scale. Tool events give seconds.
    pub fn new(events: &[Event], indices: Vec<usize>, in_units: bool) -> Self {
        let event = indices.first().map(|&index| &events[index]);
        let factor = event.filter(|_| in_units).map_or(1.0, |event| event.scale);
        let (kind, factor) = match event.map(|event| &event.source) {
            Some(Source::Tool(_)) => (InputKind::Tool, 1e-9),
            Some(Source::Perf(perf)) if matches!(perf.scope, Scope::Cores(_)) => {
                (InputKind::AnyInstance, factor)
            }
            _ => (InputKind::EveryInstance, factor),
        };
        Self {
            events: indices,
            factor,
            kind,
        }
    }

    fn read(&self, counts: &[Option<Count>]) -> f64 {
        let mut sum = None;
        for count in self.events.iter().filter_map(|&index| *counts.get(index)?) {
            if count.was_counted() || self.kind == InputKind::Tool {
                *sum.get_or_insert(0.0) += count.value as f64;
            } else if count.enabled > 0 && self.kind == InputKind::EveryInstance {
                return f64::NAN;
            }
        }
        sum.map_or(f64::NAN, |sum| sum * self.factor)
    }
}

/// Gives meaning to the words of a formula.
pub(super) trait Vocabulary {
    fn name(&mut self, name: &str, program: &mut Program) -> Result<Operand>;
    fn constant(&mut self, name: &str) -> Result<f64>;
    fn query(&mut self, query: Query, name: &str) -> Result<f64>;
}

#[derive(Clone, Debug, Default)]
pub(super) struct Program {
    steps: Vec<Step>,
    depth: usize,
}

impl Program {
    /// Adds the steps of `formula`. What is known now is computed now, and the names in a branch
    /// that is never taken are not looked up.
    pub fn compile(&mut self, formula: &Formula, words: &mut impl Vocabulary) -> Result<Operand> {
        if self.depth == MAX_DEPTH {
            let message = format!("with the metrics it uses, it nests over {MAX_DEPTH} deep");
            return Err(Error::new(ErrorKind::LimitExceeded, message));
        }
        self.depth += 1;
        let operand = self.compile_node(formula, words);
        self.depth -= 1;
        operand
    }

    fn compile_node(&mut self, formula: &Formula, words: &mut impl Vocabulary) -> Result<Operand> {
        match formula {
            Formula::Number(number) => Ok(Operand::Known(*number)),
            Formula::Name(name) => words.name(name, self),
            Formula::Constant(name) => words.constant(name).map(Operand::Known),
            Formula::Query(query, name) => words.query(*query, name).map(Operand::Known),
            Formula::Chain(first, rest) => {
                let mut left = self.compile(first, words)?;
                for (operator, right) in rest {
                    left = self.apply(left, *operator, right, words)?;
                }
                Ok(left)
            }
            Formula::Choice {
                condition,
                then,
                otherwise,
            } => match self.compile(condition, words)? {
                Operand::Known(known) if known.is_nan() => Ok(Operand::BLANK),
                Operand::Known(0.0) => self.compile(otherwise, words),
                Operand::Known(_) => self.compile(then, words),
                condition => {
                    let then = self.compile(then, words)?;
                    let otherwise = self.compile(otherwise, words)?;
                    self.push(Step::Choose([condition, then, otherwise]))
                }
            },
        }
    }

    fn apply(
        &mut self,
        left: Operand,
        operator: Operator,
        right: &Formula,
        words: &mut impl Vocabulary,
    ) -> Result<Operand> {
        if let Operand::Known(left) = left
            && let Some(result) = operator.settled_by(left)
        {
            return Ok(Operand::Known(result));
        }
        match (left, self.compile(right, words)?) {
            (Operand::Known(a), Operand::Known(b)) => Ok(Operand::Known(operator.apply(a, b))),
            (left, right) => self.push(Step::Apply(operator, left, right)),
        }
    }

    pub fn push(&mut self, step: Step) -> Result<Operand> {
        if self.steps.len() == MAX_STEPS {
            let message = format!("with the metrics it uses, it has over {MAX_STEPS} operations");
            return Err(Error::new(ErrorKind::LimitExceeded, message));
        }
        self.steps.push(step);
        Ok(Operand::Step(self.steps.len() - 1))
    }

    pub fn reads_elapsed_time(&self) -> bool {
        (self.steps.iter()).any(|step| matches!(step, Step::ElapsedSeconds))
    }

    /// The values of `outputs` for one row; NaN where they cannot be computed.
    pub fn run(
        &self,
        inputs: &[Input],
        outputs: [Operand; 2],
        counts: &[Option<Count>],
        elapsed: Duration,
    ) -> [f64; 2] {
        let run = |results: &mut [f64]| {
            let get = |results: &[f64], operand| match operand {
                Operand::Known(number) => number,
                Operand::Step(index) => results[index],
            };
            for (index, step) in self.steps.iter().enumerate() {
                results[index] = match *step {
                    Step::Input(input) => inputs[input].read(counts),
                    Step::ElapsedSeconds => elapsed.as_secs_f64(),
                    Step::Apply(operator, left, right) => {
                        operator.apply(get(results, left), get(results, right))
                    }
                    Step::Choose([condition, then, otherwise]) => match get(results, condition) {
                        unknown if unknown.is_nan() => unknown,
                        0.0 => get(results, otherwise),
                        _ => get(results, then),
                    },
                };
            }
            outputs.map(|output| get(results, output))
        };
        // Most programs are tiny, and must not pay for clearing room for the largest.
        match self.steps.len() {
            ..=16 => with_room::<16>(run),
            17..=256 => with_room::<256>(run),
            _ => with_room::<MAX_STEPS>(run),
        }
    }
}

#[inline(never)]
fn with_room<const STEPS: usize>(run: impl FnOnce(&mut [f64]) -> [f64; 2]) -> [f64; 2] {
    run(&mut [0.0; STEPS])
}
