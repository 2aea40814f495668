//! From the samples to the result, as plain data.

use std::cmp::Ordering;

use statrs::statistics::Statistics;

use super::baseline::{Baseline, StoredCommand, UPPER_BOUND};
use super::commands::Commands;
use super::confidence::{Level, Look};
use super::limit::Limit;
use super::machine::Machine;
use super::parameters::Setting;
use super::quantity::{Origin, PEAK_MEMORY, Quantity, WALL_TIME};
use super::samples::{Conditions, Runs};
use super::units::Unit;
use super::verdict::{Evidence, Obstacle, Reference, Verdict};
use super::waiting::{Noise, Waiting};
use ktally::Name;

pub(super) struct Comparison {
    pub runs: usize,
    pub shell: Option<Name>,
    pub machine: Machine,
    /// The machine's own figure for waiting, if that of some command is incomplete.
    pub cpu_pressure: Option<f64>,
    /// The file that the commands were compared with.
    pub baseline_file: Option<Name>,
    pub commands: Vec<CommandResult>,
    pub warnings: Vec<String>,
}

pub(super) struct CommandResult {
    pub name: Name,
    pub line: Name,
    pub setting: Setting,
    /// The command of this comparison that it was compared with.
    pub baseline: Option<usize>,
    /// The command of the file that it was compared with, and its rows.
    pub stored: Option<(Name, Vec<QuantityResult>)>,
    pub rows: Vec<QuantityResult>,
    pub waiting: Option<Waiting>,
}

pub(super) struct QuantityResult {
    pub quantity: Quantity,
    /// The figures, or the reason why there are none.
    pub summary: Result<Summary, &'static str>,
    pub change: Option<Change>,
    pub checks: Vec<Check>,
}

pub(super) struct Summary {
    pub mean: f64,
    pub deviation: f64,
    pub min: f64,
    pub max: f64,
    pub values: Vec<f64>,
    /// The true values may be smaller.
    pub is_upper_bound: bool,
}

/// From the baseline, as shares of its mean.
pub(super) struct Change {
    pub estimate: Option<f64>,
    pub interval: Option<[f64; 2]>,
    /// `Equal` is within noise.
    pub direction: Ordering,
}

impl Change {
    pub fn verdict(&self) -> &'static str {
        match self.direction {
            Ordering::Less => "lower",
            Ordering::Equal => "within noise",
            Ordering::Greater => "higher",
        }
    }
}

/// One limit of one command. The figures are changes or amounts, as the limit is.
pub(super) struct Check {
    pub limit: Limit,
    pub verdict: Verdict,
    pub estimate: Option<f64>,
    pub interval: Option<[f64; 2]>,
    /// Why a limit on wall time is undecided, if that is known.
    pub noise: Option<Noise>,
}

impl Check {
    /// Where the result is, seen from the limit.
    pub fn side(&self) -> &'static str {
        match (self.verdict, self.limit.kind.good_side()) {
            (Verdict::Undecided(_), _) => "undecided",
            (Verdict::Met, Ordering::Less) | (Verdict::Broken, Ordering::Greater) => "below",
            _ => "above",
        }
    }
}

impl QuantityResult {
    /// True if its change breaks a limit.
    pub fn is_regression(&self) -> bool {
        (self.checks.iter()).any(|c| c.limit.kind.is_relative() && c.verdict == Verdict::Broken)
    }
}

impl CommandResult {
    pub fn checks(&self) -> impl Iterator<Item = (&QuantityResult, &Check)> {
        (self.rows.iter()).flat_map(|row| row.checks.iter().map(move |check| (row, check)))
    }

    /// That of its worst limit.
    pub fn verdict(&self) -> Option<Verdict> {
        self.checks().map(|(_, check)| check.verdict).max()
    }
}

impl Comparison {
    /// That of the worst limit.
    pub fn verdict(&self) -> Option<Verdict> {
        self.commands
            .iter()
            .filter_map(CommandResult::verdict)
            .max()
    }

    /// True if more runs would change no verdict.
    pub fn is_settled(&self) -> bool {
        let mut checks = self.commands.iter().flat_map(CommandResult::checks);
        checks.all(|(_, check)| match check.verdict {
            Verdict::Undecided(obstacle) => {
                matches!(obstacle, Obstacle::HiddenPeak | Obstacle::Incomplete)
            }
            Verdict::Met | Verdict::Broken => true,
        })
    }
}

/// What stays the same from one look at the runs to the next.
pub(super) struct Analyst<'a> {
    pub commands: &'a Commands,
    pub baseline: Option<&'a Baseline>,
    pub machine: &'a Machine,
}

impl Analyst<'_> {
    pub fn compare(&self, conditions: Conditions, runs: &[Runs], look: Look) -> Comparison {
        let quantities = &conditions.quantities;
        let floor = conditions.memory_floor + quantities[PEAK_MEMORY].resolution;
        let mut commands: Vec<_> = (runs.iter().enumerate())
            .map(|(index, runs)| self.summarize(index, runs, quantities, floor))
            .collect();

        // The limits share one error rate, and the other changes share another.
        let is_compared =
            |command: &CommandResult| command.baseline.is_some() || command.stored.is_some();
        let has_relative = quantities.iter().any(Quantity::has_relative_limit);
        // The old version must not fail the build that brings it within an absolute limit.
        let is_limited = |command: &CommandResult| is_compared(command) || !has_relative;
        let limits: usize = quantities.iter().map(|q| q.limits.len()).sum();
        let others = (quantities.iter()).filter(|q| q.supported && !q.has_relative_limit());
        let levels = Levels {
            limits: Level::new(
                look,
                limits * commands.iter().filter(|c| is_limited(c)).count(),
            ),
            others: Level::new(
                look,
                others.count() * commands.iter().filter(|c| is_compared(c)).count(),
            ),
        };
        let clock = (quantities.iter()).position(|q| q.name.starts_with("task-clock"));
        for index in 0..commands.len() {
            for (row, quantity) in quantities.iter().enumerate() {
                let Some(evidence) = self.evidence(&commands, index, row) else {
                    continue;
                };
                let command = &commands[index];
                let change = change(evidence, quantity, levels);
                let limits = quantity.limits.iter().filter(|_| is_limited(command));
                let checks = limits.map(|&limit| {
                    let mut check =
                        check(evidence, quantity, limit, change.as_ref(), levels.limits);
                    if row == WALL_TIME && matches!(check.verdict, Verdict::Undecided(_)) {
                        let old = command.baseline.filter(|_| limit.kind.is_relative());
                        check.noise = Noise::of(old.map(|old| &runs[old]), &runs[index], clock);
                    }
                    check
                });
                let checks = checks.collect();
                let row = &mut commands[index].rows[row];
                (row.change, row.checks) = (change, checks);
            }
        }
        let knows_all_waits =
            (commands.iter()).all(|c| c.waiting.is_some_and(|w| !w.is_lower_bound));
        let mut warnings = conditions.warnings;
        warnings.extend(self.baseline.map(Baseline::note));
        Comparison {
            runs: runs[0].len(),
            shell: self.commands.shell.clone(),
            machine: self.machine.clone(),
            cpu_pressure: conditions.cpu_pressure.filter(|_| !knows_all_waits),
            baseline_file: self.baseline.map(|baseline| baseline.path.clone()),
            commands,
            warnings,
        }
    }

    /// A command's result, with nothing compared yet.
    fn summarize(&self, index: usize, runs: &Runs, all: &[Quantity], floor: f64) -> CommandResult {
        let command = &self.commands.measured[index];
        let rows = all.iter().zip(&runs.series).map(|(quantity, values)| {
            let is_hidden =
                quantity.origin == Origin::Process(PEAK_MEMORY) && values.mean() <= floor;
            let summary = match quantity.supported {
                true => summary(values, is_hidden),
                false => Err("not supported"),
            };
            uncompared(quantity, summary)
        });
        CommandResult {
            name: command.name.clone(),
            line: command.line.clone(),
            setting: command.setting.clone(),
            baseline: command.baseline.filter(|_| self.baseline.is_none()),
            stored: (self.baseline).map(|baseline| stored_rows(baseline.partner_of(index), all)),
            rows: rows.collect(),
            waiting: Waiting::of(runs),
        }
    }

    /// `None` if the row has no figures. If it has no baseline, it is compared with NaN.
    fn evidence<'a>(
        &self,
        all: &'a [CommandResult],
        index: usize,
        row: usize,
    ) -> Option<Evidence<'a>> {
        let command = &all[index];
        let quantity = &command.rows[row].quantity;
        let summary = |rows: &'a [QuantityResult]| rows[row].summary.as_ref().ok();
        let paired = (command.baseline).and_then(|old| summary(&all[old].rows));
        let stored = (command.stored.as_ref()).and_then(|(_, rows)| summary(rows));
        let stored = stored.filter(|_| self.baseline.is_some_and(|b| b.can_compare(quantity)));
        let new = summary(&command.rows)?;
        Some(Evidence {
            old: match (paired, stored) {
                (Some(old), _) => Reference::Paired(&old.values),
                (_, Some(old)) => Reference::Stored(&old.values),
                _ => Reference::Constant(f64::NAN),
            },
            new: &new.values,
            resolution: quantity.resolution,
            is_time: quantity.unit == Unit::Seconds,
            upper_bounds: [
                paired.or(stored).is_some_and(|old| old.is_upper_bound),
                new.is_upper_bound,
            ],
        })
    }
}

#[derive(Clone, Copy)]
struct Levels {
    limits: Level,
    others: Level,
}

fn change(evidence: Evidence, quantity: &Quantity, levels: Levels) -> Option<Change> {
    if matches!(evidence.old, Reference::Constant(_)) || evidence.upper_bounds == [true; 2] {
        return None;
    }
    let difference = evidence.difference(match quantity.has_relative_limit() {
        true => levels.limits,
        false => levels.others,
    });
    Some(Change {
        estimate: difference.change(),
        interval: possible(difference.interval(), quantity, true),
        direction: difference.compare_with(0.0),
    })
}

fn check(
    evidence: Evidence,
    quantity: &Quantity,
    limit: Limit,
    change: Option<&Change>,
    level: Level,
) -> Check {
    let (estimate, has_interval) = match limit.kind.is_relative() {
        true => (change.and_then(|change| change.estimate), change.is_some()),
        false => (Some(evidence.new.mean()), !evidence.upper_bounds[1]),
    };
    let interval = evidence.interval(limit, level).filter(|_| has_interval);
    Check {
        limit,
        verdict: match evidence.judge(limit, level) {
            Verdict::Met if quantity.is_incomplete => Verdict::Undecided(Obstacle::Incomplete),
            verdict => verdict,
        },
        estimate,
        interval: possible(interval, quantity, limit.kind.is_relative()),
        noise: None,
    }
}

/// Only a metric can be negative, and so fall by more than 100 %.
fn possible(interval: Option<[f64; 2]>, quantity: &Quantity, is_change: bool) -> Option<[f64; 2]> {
    let lowest = match quantity.origin {
        Origin::Metric(_) => f64::MIN,
        _ if is_change => -1.0,
        _ => 0.0,
    };
    interval.map(|[low, high]| [low.max(lowest), high])
}

fn stored_rows(stored: &StoredCommand, quantities: &[Quantity]) -> (Name, Vec<QuantityResult>) {
    let rows = quantities.iter().map(|quantity| {
        let found = stored.find(quantity).ok_or("not stored");
        let summary = found.and_then(|found| summary(&found.values, found.status == UPPER_BOUND));
        uncompared(quantity, summary)
    });
    (stored.name.as_str().into(), rows.collect())
}

fn uncompared(quantity: &Quantity, summary: Result<Summary, &'static str>) -> QuantityResult {
    QuantityResult {
        quantity: quantity.clone(),
        summary,
        change: None,
        checks: Vec::new(),
    }
}

fn summary(values: &[f64], is_upper_bound: bool) -> Result<Summary, &'static str> {
    if values.iter().any(|value| value.is_nan()) {
        return Err("not counted");
    }
    Ok(Summary {
        mean: values.mean(),
        deviation: values.std_dev(),
        min: Statistics::min(values),
        max: Statistics::max(values),
        values: values.to_vec(),
        is_upper_bound,
    })
}
