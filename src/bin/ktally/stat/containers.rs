//! The rows of `--by` and its filters. Memory grows with the number of groups, not of containers.

use std::collections::BTreeMap;

use ktally::event::{Event, Source, Tool};
use ktally::view::{Group, History, Period, Record, View};
use ktally::{Count, Frame, Usage};

use crate::export::GroupCounts;

#[derive(Debug)]
pub(super) struct Containers {
    pub view: View,
    history: History,
    /// Where `duration_time` is. Frames leave it out, and every group has the whole of it.
    durations: Vec<usize>,
    events: usize,
    /// False if only intervals are printed.
    keeps_totals: bool,
}

impl Containers {
    pub fn new(view: View, events: &[Event], keeps_totals: bool) -> Self {
        let is_duration = |&at: &usize| events[at].source == Source::Tool(Tool::Duration);
        Self {
            view,
            history: History::default(),
            durations: (0..events.len()).filter(is_duration).collect(),
            events: events.len(),
            keeps_totals,
        }
    }

    pub fn add(&mut self, frame: &Frame) {
        self.history.add(frame);
        self.history.merge_finished_for(&self.view.query, 0);
    }

    pub fn start_run(&mut self) {
        self.history.restart();
    }

    /// The groups of the run so far, or of the interval that this call ends.
    pub fn groups(&mut self, period: Period) -> Vec<GroupCounts> {
        self.view.period = period;
        let groups = self.view.groups(&self.history).into_iter();
        let groups = groups.map(|group| self.counts_of(group)).collect();
        self.history.start_interval();
        if !self.keeps_totals {
            self.history.forget_finished();
        }
        groups
    }

    fn counts_of(&self, group: Group<&Record>) -> GroupCounts {
        let mut by_cpu = vec![(None, group.usage.counts)];
        if group.members.iter().any(|record| record.cpu.is_some()) {
            let mut sums = BTreeMap::<_, Usage>::new();
            for record in group.members {
                *sums.entry(record.cpu).or_default() += record.usage(self.view.period);
            }
            by_cpu = Vec::from_iter(sums.into_iter().map(|(cpu, sum)| (cpu, sum.counts)));
        }
        let length = self.history.length(self.view.period).as_nanos() as u64;
        let (_, first) = &mut by_cpu[0];
        first.resize(self.events, None);
        for &at in &self.durations {
            first[at] = Some(Count::scaled(length, length, length));
        }
        GroupCounts {
            key: group.key,
            by_cpu,
        }
    }
}
