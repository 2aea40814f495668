//! Takes samples of several contenders in turn, so that a drifting machine treats them alike.

use std::time::{Duration, Instant};

use super::attempt;
use crate::report::{Cells, Column};
use crate::support::process::words;

/// A contender that has used this much time on a row is not sampled again.
const ALLOWANCE: Duration = Duration::from_secs(4);

#[derive(Clone)]
pub struct Contender {
    pub column: Column,
    command: Vec<String>,
}

impl Contender {
    pub fn new(column: Column, program: &str, arguments: &str) -> Self {
        let command = [vec![program.to_owned()], words(arguments)].concat();
        Self { column, command }
    }

    /// One that is no program: nothing at all, a library, or the empty BPF program.
    pub fn control(column: Column) -> Self {
        let command = Vec::new();
        Self { column, command }
    }

    pub fn is_exporter(&self) -> bool {
        self.command.get(1).is_some_and(|word| word == "serve")
    }

    pub fn command(&self, more_arguments: &str) -> Vec<String> {
        [self.command.clone(), words(more_arguments)].concat()
    }
}

/// How samples become one figure.
#[derive(Clone, Copy)]
pub enum Summary {
    /// For fixed work, which noise can only slow down.
    Best,
    Median,
}

/// A sample has one value for each row, and so has the result. A contender that fails is out.
pub fn interleave(
    contenders: &[Contender],
    rounds: usize,
    summary: Summary,
    mut sample: impl FnMut(&Contender) -> Vec<f64>,
) -> Vec<Cells> {
    let mut records = vec![(Ok(Vec::new()), Duration::ZERO); contenders.len()];
    for _ in 0..rounds {
        for (contender, (record, used)) in contenders.iter().zip(&mut records) {
            let (Ok(samples), true) = (&mut *record, *used < ALLOWANCE) else {
                continue;
            };
            let start = Instant::now();
            match attempt(|| sample(contender)) {
                Ok(values) => samples.push(values),
                Err(reason) => *record = Err(reason),
            }
            *used += start.elapsed();
        }
    }

    let sampled = records.iter().find_map(|(record, _)| record.as_ref().ok());
    let rows = sampled.map_or(1, |samples| samples[0].len());
    let cells = |row| {
        let cells = contenders.iter().zip(&records).map(|(who, (record, _))| {
            let figure = |samples: &Vec<Vec<f64>>| summary.of(samples.iter().map(|s| s[row]));
            (
                who.column,
                record.as_ref().map(figure).map_err(String::clone),
            )
        });
        cells.collect()
    };
    (0..rows).map(cells).collect()
}

/// One sample of each contender.
pub fn once(contenders: &[Contender], sample: impl FnMut(&Contender) -> Vec<f64>) -> Vec<Cells> {
    interleave(contenders, 1, Summary::Best, sample)
}

impl Summary {
    pub fn of(self, samples: impl Iterator<Item = f64>) -> f64 {
        let mut samples: Vec<_> = samples.collect();
        samples.sort_by(f64::total_cmp);
        match self {
            Self::Best => samples[0],
            Self::Median => samples[(samples.len() - 1) / 2],
        }
    }
}
