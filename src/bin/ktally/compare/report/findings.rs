//! A sentence for each limit that was not met, with what to do about it.

use super::number;
use crate::compare::analysis::{CommandResult, Comparison};
use crate::compare::args::TimeUnit;
use crate::compare::verdict::{Obstacle, Verdict};
use crate::compare::waiting::Noise;

pub(super) fn all(comparison: &Comparison, time_unit: Option<TimeUnit>) -> Vec<String> {
    let mut lines = Vec::new();
    for command in &comparison.commands {
        for (row, check) in command.checks() {
            let [measured, _, limit] = number::of_check(row, check, time_unit);
            let result = format!("{} of '{}' is {measured}", row.quantity.name, command.name);
            lines.extend(match check.verdict {
                Verdict::Met => None,
                Verdict::Broken => Some(format!(
                    "regression: {result}, significantly {} the limit of {limit}",
                    check.side()
                )),
                Verdict::Undecided(obstacle) => Some(format!(
                    "undecided: {result}, and may be on either side of the limit of {limit}; {}",
                    remedy(obstacle)
                )),
            });
            lines.extend(check.noise.map(|noise| steadier(noise, command)));
        }
    }
    lines
}

fn remedy(obstacle: Obstacle) -> String {
    match obstacle {
        Obstacle::TooFewRuns(runs) => {
            format!("about {runs} runs would probably settle it (-r {runs})")
        }
        Obstacle::TooClose => {
            "it is too close for more runs to settle it, so move the limit".into()
        }
        Obstacle::NoisyBaseline => {
            "the stored runs vary too much for that, so write the baseline again with more runs"
                .into()
        }
        Obstacle::Incomplete => "not all of it was counted, as the notes explain".into(),
        Obstacle::HiddenPeak => {
            "so small a peak cannot be measured, but it can meet a --max-value above it".into()
        }
    }
}

fn steadier(noise: Noise, command: &CommandResult) -> String {
    let has_instructions = (command.rows.iter())
        .any(|row| row.quantity.name.starts_with("instructions") && row.summary.is_ok());
    let quantity = match has_instructions {
        true => "instructions or task-clock",
        false => "task-clock",
    };
    let cause = match noise {
        Noise::WaitingForCpu => "from waiting for a CPU",
        Noise::OffCpu => "from time off the CPU, such as waiting for one or for I/O",
    };
    format!(
        "most of the noise in the wall time of '{}' comes {cause}; a limit on {quantity} leaves that out",
        command.name
    )
}

/// One word for all limits of a command or a comparison.
pub(super) fn outcome(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Met => "passed",
        Verdict::Undecided(_) => "undecided",
        Verdict::Broken => "failed",
    }
}
