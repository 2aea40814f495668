//! When counting starts, prints and stops, and how often.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::args::TimingArgs;

#[derive(Clone, Copy, Debug)]
pub(super) struct Schedule {
    pub start: Start,
    pub interval: Option<Duration>,
    pub interval_count: Option<u64>,
    pub timeout: Option<Duration>,
    /// `None` is for ever.
    pub runs: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Start {
    AtOnce,
    After(Duration),
    /// When the control channel says so.
    OnCommand,
}

impl Schedule {
    /// As in perf, zero turns an option off.
    pub fn new(flags: &TimingArgs, warnings: &mut Vec<String>) -> Result<Self> {
        let milliseconds = |ms: Option<u32>| {
            ms.filter(|&ms| ms > 0)
                .map(|ms| Duration::from_millis(ms.into()))
        };
        let schedule = Self {
            start: match flags.delay.unwrap_or(0) {
                0 => Start::AtOnce,
                ..0 => Start::OnCommand,
                ms => Start::After(Duration::from_millis(ms as u64)),
            },
            interval: milliseconds(flags.interval_print),
            interval_count: flags.interval_count.filter(|&count| count > 0),
            timeout: milliseconds(flags.timeout),
            runs: Some(flags.repeat).filter(|&runs| runs > 0),
        };
        ensure!(
            schedule.interval.is_some() || schedule.interval_count.is_none(),
            "--interval-count needs -I"
        );
        ensure!(
            schedule.interval.is_none() || schedule.timeout.is_none(),
            "--timeout cannot be used with -I; use --interval-count"
        );
        if let Some(ms @ ..100) = schedule.timeout.map(|timeout| timeout.as_millis()) {
            ensure!(ms >= 10, "--timeout must be at least 10 ms");
            warnings.push(
                "under 100 ms, starting and stopping can be a large part of the counts".into(),
            );
        }
        Ok(schedule)
    }

    pub fn is_repeated(&self) -> bool {
        self.runs.is_some_and(|runs| runs > 1)
    }
}
