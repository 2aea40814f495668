//! The mean and the noise of repeated runs.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::table::{CountTable, Place};
use ktally::Count;

/// Sums the tables of any number of runs.
#[derive(Debug, Default)]
pub(crate) struct Repeats {
    elapsed: Vec<Duration>,
    /// The first run, until there is a second. Most runs are the only one, and need no sums.
    only: Option<CountTable>,
    /// Every place of any run. Its counts are filled in by `mean`.
    table: CountTable,
    /// Keyed by the place and by how many times the run has had it already, since a cgroup may be named
    /// twice.
    place_numbers: FxHashMap<(Place, usize), usize>,
    series: Vec<Option<Series>>,
}

/// One cell over all runs.
#[derive(Clone, Debug, Default)]
struct Series {
    /// Of value, raw, enabled and running.
    sums: [u128; 4],
    spread: Spread,
}

impl Repeats {
    pub fn add(&mut self, run: CountTable) {
        self.elapsed.push(run.elapsed);
        if self.elapsed.len() == 1 {
            self.only = Some(run);
        } else {
            for run in self.only.take().into_iter().chain([run]) {
                self.sum(&run);
            }
        }
    }

    fn sum(&mut self, run: &CountTable) {
        self.table.events = Arc::clone(&run.events);
        let mut times_seen = FxHashMap::default();
        for (number, place) in run.places.iter().enumerate() {
            let nth = *times_seen
                .entry(place)
                .and_modify(|times| *times += 1)
                .or_insert(0);
            let ours = *self
                .place_numbers
                .entry((place.clone(), nth))
                .or_insert_with(|| {
                    self.series.resize(self.table.push(place.clone()).end, None);
                    self.table.places.len() - 1
                });
            for (from, to) in run.cells(number).zip(self.table.cells(ours)) {
                let Some(count) = run.counts[from] else {
                    continue;
                };
                self.table.cpus[to] = run.cpus[from];
                let series = self.series[to].get_or_insert_default();
                series.spread.add(count.value as f64);
                let parts = [count.value, count.raw, count.enabled, count.running];
                for (sum, part) in series.sums.iter_mut().zip(parts) {
                    *sum += u128::from(part);
                }
            }
        }
    }

    /// The table of means, and each run's elapsed time. A place that a run lacked counts as zero.
    pub fn finish(mut self) -> (CountTable, Vec<Duration>) {
        if let Some(mut only) = self.only {
            only.noise = vec![0.0; only.counts.len()];
            return (only, self.elapsed);
        }
        let runs = self.elapsed.len().max(1);
        self.table.elapsed = self.elapsed.iter().sum::<Duration>().div_f64(runs as f64);
        self.table.noise = vec![0.0; self.series.len()];
        for (cell, series) in self.series.into_iter().enumerate() {
            let Some(Series { sums, spread }) = series else {
                continue;
            };
            let [value, raw, enabled, running] = sums;
            self.table.counts[cell] = Some(Count::new(
                (value / runs as u128) as u64,
                (raw / runs as u128) as u64,
                // Rounded up, so that an event that was counted in any run does not become "not
                // counted".
                enabled.div_ceil(runs as u128) as u64,
                running.div_ceil(runs as u128) as u64,
            ));
            let error = spread.with_zeros_up_to(runs).error();
            self.table.noise[cell] = percent(error, (value / runs as u128) as f64);
        }
        (self.table, self.elapsed)
    }
}

/// A running mean and variance, by Welford's method.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Spread {
    samples: f64,
    pub mean: f64,
    squares: f64,
}

impl Spread {
    pub fn add(&mut self, sample: f64) {
        self.samples += 1.0;
        let distance = sample - self.mean;
        self.mean += distance / self.samples;
        self.squares += distance * (sample - self.mean);
    }

    fn with_zeros_up_to(self, samples: usize) -> Self {
        let share = self.samples / samples as f64;
        Self {
            samples: samples as f64,
            mean: self.mean * share,
            squares: self.squares + self.mean * self.mean * self.samples * (1.0 - share),
        }
    }

    /// The standard error of the mean.
    pub fn error(&self) -> f64 {
        if self.samples < 2.0 {
            return 0.0;
        }
        (self.squares / (self.samples - 1.0) / self.samples).sqrt()
    }
}

/// The noise: a standard error in percent of the mean that is printed beside it.
pub(super) fn percent(error: f64, mean: f64) -> f64 {
    if mean > 0.0 {
        100.0 * error / mean
    } else {
        0.0
    }
}
