//! `--sort` and `--top` for the rows of `--per-thread`.

use std::time::Duration;

use anyhow::{Result, ensure};
use ktally::event::{Event, Source, Tool};
use ktally::view::{Period, Record, View};
use ktally::{GroupKey, Snapshot, Subject, Usage, WaitDetail};

use crate::export::GroupCounts;

#[derive(Debug)]
pub(super) struct ThreadOrder {
    view: View,
    sources: Vec<Source>,
}

impl ThreadOrder {
    pub fn new(mut view: View, events: &[Event]) -> Result<Self> {
        ensure!(
            !view.columns.needs_gauges(view.sort)
                && view.columns.needs_waits(view.sort) == WaitDetail::Off,
            "threads cannot be sorted by limits or waits; use --by process in place of --per-thread"
        );
        view.period = Period::Total;
        let sources = events.iter().map(|event| event.source.clone()).collect();
        Ok(Self { view, sources })
    }

    /// Takes the threads out of `counted`, and gives them in order.
    pub fn take_from(&self, counted: &mut Snapshot) -> Vec<GroupCounts> {
        let mut threads = Vec::new();
        counted.rows.retain_mut(|row| {
            let Subject::Thread { tid, comm } = &row.subject else {
                return true;
            };
            let mut usage = Usage::new(Duration::ZERO, std::mem::take(&mut row.counts));
            usage.cpu_time = self.cpu_time(&usage);
            let name = format!("{comm}-{tid}");
            threads.push((GroupKey::Named(name.as_str().into()), usage));
            false
        });
        let weigh = |(_, usage): &(GroupKey, Usage)| {
            let number = (self.view).sort_number::<&Record>(usage, &[], counted.elapsed);
            (number, usage.cpu_time)
        };
        let mut threads = self.view.sorted(threads, |(key, _)| key, weigh);
        let kept = self.view.top.map_or(usize::MAX, usize::from);
        let rest = threads.drain(kept.min(threads.len())..);
        let rest = (rest.map(|(_, usage)| usage)).reduce(|sum, usage| self.add(sum, usage));
        threads.extend(rest.map(|sum| (GroupKey::Other, sum)));
        let counts_of = |(key, usage): (GroupKey, Usage)| GroupCounts {
            key,
            by_cpu: vec![(None, usage.counts)],
        };
        threads.into_iter().map(counts_of).collect()
    }

    /// A thread's counters are enabled while it runs.
    fn cpu_time(&self, usage: &Usage) -> Duration {
        let counts = self.sources.iter().zip(&usage.counts);
        let counters = counts.filter(|(source, _)| !matches!(source, Source::Tool(_)));
        let enabled = counters.filter_map(|(_, count)| Some(count.as_ref()?.enabled));
        Duration::from_nanos(enabled.max().unwrap_or(0))
    }

    /// Each thread has the whole of `duration_time`, and so has their sum.
    fn add(&self, mut sum: Usage, mut more: Usage) -> Usage {
        for (source, count) in self.sources.iter().zip(&mut more.counts) {
            count.take_if(|_| *source == Source::Tool(Tool::Duration));
        }
        sum += &more;
        sum
    }
}
