//! A view of the model, as rows of numbers. Pure.

use std::cmp::Ordering;
use std::time::Duration;

use super::columns::{Cell, Columns};
use super::model::{HISTORY, Model, Record};
use super::view::{Sort, View};
use crate::select::{Key, Query, cpu_time, gather, keep_top};
use ktally::Losses;
use ktally::Name;

/// For how long a finished cgroup stays in the view of the last interval.
pub(super) const LINGER: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub(super) struct Table {
    pub rows: Vec<Row>,
    /// The indices of the columns that this machine can fill.
    pub shown: Vec<usize>,
    /// The cells of all rows together.
    pub whole: Vec<Cell>,
    /// The time that the numbers cover.
    pub span: Duration,
    /// The time since the start.
    pub elapsed: Duration,
    /// The nanoseconds of CPU time of containers, of the host and of nobody.
    pub split: [u64; 3],
    pub losses: Losses,
}

#[derive(Debug)]
pub(super) struct Row {
    /// Its key, after those of the rows around it.
    pub path: Vec<Key>,
    /// Whether the rows inside it are shown, if it has any.
    pub open: Option<bool>,
    pub finished: bool,
    /// One for each column, shown or not.
    pub cells: Vec<Cell>,
    /// The CPUs used in the last intervals, oldest first.
    pub history: Vec<f32>,
    /// Their sum.
    lately: f32,
    /// The cgroup that used most of the row's time, and its image.
    pub busiest: (Name, Name),
}

/// A record, with the rows that it is counted in.
type Member<'a> = (&'a Record, Vec<Key>);

struct Builder<'a> {
    model: &'a Model,
    columns: &'a Columns,
    view: &'a View,
    span: Duration,
}

impl Table {
    pub fn new(model: &Model, columns: &Columns, view: &View, query: &Query) -> Self {
        let elapsed = model.snapshot.elapsed;
        let span = if view.cumulative {
            elapsed
        } else {
            model.interval
        };
        let mut split = [0; 3];
        let mut members = Vec::new();
        for record in model.records() {
            let part = match &record.key {
                Some(Key::Idle) => 2,
                Some(Key::Other) => 0,
                _ => usize::from(record.identity.is_host()),
            };
            split[part] += cpu_time(&record.span(view.cumulative).counts);
            // Every record is matched, so that the query knows which patterns have been used.
            let path = view.path(record, query);
            let is_current = record.ended.is_none_or(|end| elapsed - end < LINGER);
            let has_run = cpu_time(&record.total.counts) > 0;
            let is_notable = has_run || record.identity.is_container() || path == [Key::Idle];
            if is_notable && (is_current || view.cumulative) {
                members.push((record, path));
            }
        }
        let mut rows = Vec::new();
        let builder = Builder {
            model,
            columns,
            view,
            span,
        };
        builder.add_level(&[], members.iter().collect(), &mut rows);
        Self {
            rows,
            shown: columns.shown(model),
            whole: columns.cells(&Vec::from_iter(model.records()), view.cumulative, span),
            span,
            elapsed,
            split,
            losses: model.snapshot.losses,
        }
    }
}

impl Builder<'_> {
    /// Adds the rows inside the one at `outer`, each followed by those inside it.
    fn add_level(&self, outer: &[Key], members: Vec<&Member>, rows: &mut Vec<Row>) {
        let keyed = members.into_iter();
        let mut groups = gather(keyed.filter_map(|m| Some((m.1.get(outer.len())?.clone(), m))));
        if outer.is_empty() && self.view.top.is_some() {
            let named = groups.partition_point(|(key, _)| matches!(key, Key::Named(_)));
            let sorted = self.sorted_rows(outer, groups.drain(..named).collect());
            let keyed = (sorted.into_iter()).map(|(row, members)| (row.key().clone(), members));
            groups.splice(..0, keyed);
            keep_top(&mut groups, self.view.top);
        }
        for (row, members) in self.sorted_rows(outer, groups) {
            let inner = (row.open == Some(true)).then(|| row.path.clone());
            rows.push(row);
            if let Some(path) = inner {
                self.add_level(&path, members, rows);
            }
        }
    }

    fn sorted_rows<'a, 'b>(
        &self,
        outer: &[Key],
        groups: Vec<(Key, Vec<&'a Member<'b>>)>,
    ) -> Vec<(Row, Vec<&'a Member<'b>>)> {
        let rows = groups.into_iter().map(|(key, members)| {
            let path = outer.iter().cloned().chain([key]).collect();
            (self.row(path, &members), members)
        });
        let mut rows: Vec<_> = rows.collect();
        rows.sort_by(|(a, _), (b, _)| self.compare(a, b));
        rows
    }

    /// The host competes with the containers for the first place; the rest and idle time do not.
    fn compare(&self, a: &Row, b: &Row) -> Ordering {
        let rank = |row: &Row| (*row.key() == Key::Idle, *row.key() == Key::Other);
        let order = match self.view.sort {
            Sort::Name => a.key().cmp(b.key()),
            Sort::Column(at) => {
                let number = |row: &Row| row.cells[at].number.unwrap_or(f64::MIN);
                // Among equals, what was busy a moment ago comes first.
                (number(b).total_cmp(&number(a))).then(b.lately.total_cmp(&a.lately))
            }
        };
        let order = if self.view.reversed {
            order.reverse()
        } else {
            order
        };
        rank(a).cmp(&rank(b)).then(order)
    }

    fn row(&self, path: Vec<Key>, members: &[&Member]) -> Row {
        let records: Vec<_> = members.iter().map(|(record, _)| *record).collect();
        let is_rest = path.last() == Some(&Key::Other);
        let has_inner = !is_rest && members.iter().any(|(_, own)| own.len() > path.len());
        let ticks = self.model.ticks;
        let mut history = vec![0.0; HISTORY.min(ticks as usize)];
        for (tick, cpus) in records.iter().flat_map(|record| &record.history) {
            if let Some(slot) = history.iter_mut().nth_back((ticks - tick) as usize) {
                *slot += cpus;
            }
        }
        let cumulative = self.view.cumulative;
        let busiest = (records.iter())
            .max_by_key(|record| (cpu_time(&record.span(cumulative).counts), &record.cgroup))
            .map(|record| (record.cgroup.clone(), record.identity.image.clone()));
        Row {
            open: has_inner.then(|| self.view.is_open(&path)),
            finished: !is_rest && records.iter().all(|record| record.ended.is_some()),
            cells: self.columns.cells(&records, cumulative, self.span),
            lately: history.iter().sum(),
            history,
            busiest: busiest.unwrap_or_default(),
            path,
        }
    }
}

impl Row {
    pub fn key(&self) -> &Key {
        &self.path[self.depth()]
    }

    pub fn depth(&self) -> usize {
        self.path.len() - 1
    }

    /// Its name, without what the row around it already says.
    pub fn label(&self) -> String {
        let own = self.key().label();
        let label = own.text();
        let outer = self.path.iter().nth_back(1).map(Key::label);
        let short = outer.and_then(|outer| label.strip_prefix(&*outer.text())?.strip_prefix('/'));
        short.unwrap_or(&label).to_owned()
    }
}
