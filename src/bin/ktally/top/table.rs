//! The view's groups as the rows of a tree.

use std::time::{Duration, SystemTime};

use ktally::view::{Blame, Cell, Group, History, Period, Record, View};
use ktally::{By, Frame, GroupKey, Header, Losses, Name, Usage, Waits};

use super::outline::Outline;
use crate::causes::{Cause, causes, culprit_key};

/// How many intervals the history graph can show.
pub(super) const GRAPH_LENGTH: usize = 60;
/// For how long a cgroup that has finished or gone quiet stays in the view of the last interval.
pub(super) const LINGER: Duration = Duration::from_secs(60);

/// Makes `frame` the last interval.
pub(super) fn add_interval(history: &mut History, frame: &Frame) {
    history.start_interval();
    history.add(frame);
    history.merge_finished(History::MAX_FINISHED, |record| {
        GroupKey::unselected(&record.identity)
    });
}

#[derive(Debug)]
pub(super) struct Table {
    pub rows: Vec<Row>,
    /// The indices of the columns that this machine can fill.
    pub shown: Vec<usize>,
    /// The cells of all rows together, without waits and limits.
    pub whole: Vec<Cell>,
    /// The time that the numbers cover.
    pub span: Duration,
    /// When it ended, by the wall clock.
    pub time: SystemTime,
    /// The time since the start.
    pub elapsed: Duration,
    /// The seconds of CPU time of containers, of the host and of nobody.
    pub split: [f64; 3],
    pub losses: Losses,
}

#[derive(Debug)]
pub(super) struct Row {
    /// Its key, after those of the rows around it.
    pub path: Vec<GroupKey>,
    /// Whether the rows inside it are shown, if it has any.
    pub open: Option<bool>,
    pub finished: bool,
    /// One for each column, shown or not.
    pub cells: Vec<Cell>,
    /// The CPUs used in the last intervals, oldest first.
    pub history: Vec<f32>,
    /// The cgroup that used most of the row's time, and its image.
    pub busiest: (Name, Name),
    /// Its waits and their causes, if it is selected. Naming them for every row would be slow.
    pub waits: Option<Box<(Waits<GroupKey>, Vec<Cause>)>>,
}

/// A record, with the rows that it is counted in.
struct Member<'a> {
    record: &'a Record,
    path: Vec<GroupKey>,
}

impl AsRef<Record> for Member<'_> {
    fn as_ref(&self) -> &Record {
        self.record
    }
}

struct Builder<'a> {
    history: &'a History,
    view: &'a View,
    outline: &'a Outline,
}

impl Table {
    pub fn new(history: &History, header: &Header, view: &View, outline: &Outline) -> Self {
        let mut split = [0.0; 3];
        let (mut whole, mut total) = (Group::<&Record>::new(GroupKey::Other), Usage::default());
        for record in history.records() {
            let part = match &record.fixed_key {
                Some(GroupKey::Idle) => 2,
                Some(GroupKey::Other) => 0,
                _ => usize::from(record.identity.is_host()),
            };
            split[part] += record.usage(view.period).cpu_time.as_secs_f64();
            whole.usage += record.usage(view.period);
            total += record.usage(Period::Total);
        }
        let members = view.records(history).map(|record| Member {
            record,
            path: outline.path(record, &view.query),
        });
        let members: Vec<_> = members.collect();
        let mut rows = Vec::with_capacity(members.len());
        let builder = Builder {
            history,
            view,
            outline,
        };
        builder.add_level(&[], members.iter().collect(), &mut rows);
        Self {
            rows,
            shown: view.columns.available(header, &total),
            whole: view.cells(history, &whole),
            span: history.length(view.period),
            time: history.time(),
            elapsed: history.elapsed(),
            split,
            losses: history.losses(),
        }
    }
}

impl Builder<'_> {
    /// Adds the rows inside the one at `outer`, each followed by those inside it.
    fn add_level(&self, outer: &[GroupKey], members: Vec<&Member>, rows: &mut Vec<Row>) {
        let members = members.into_iter();
        let keyed = members.filter_map(|m| Some((m.path.get(outer.len())?.clone(), m)));
        let top = self.view.top.filter(|_| outer.is_empty());
        for group in self.view.arrange(self.history, keyed, top) {
            let row = self.row(outer, &group);
            let inner = (row.open == Some(true)).then(|| row.path.clone());
            rows.push(row);
            if let Some(path) = inner {
                self.add_level(&path, group.members, rows);
            }
        }
    }

    fn row(&self, outer: &[GroupKey], group: &Group<&Member>) -> Row {
        let path: Vec<_> = outer.iter().chain([&group.key]).cloned().collect();
        let mut records = group.members.iter().map(|member| member.record);
        let is_rest = group.key == GroupKey::Other;
        let is_process = matches!(group.key, GroupKey::Process(_));
        let has_inner = !is_rest && group.members.iter().any(|m| m.path.len() > path.len());
        let frames = self.history.frames();
        let mut history = vec![0.0; GRAPH_LENGTH.min(frames as usize)];
        for (frame, cpus) in records.clone().flat_map(|record| &record.samples) {
            if let Some(slot) = history.iter_mut().nth_back((frames - frame) as usize) {
                *slot += cpus;
            }
        }
        let busiest = (records.clone())
            .max_by_key(|record| (record.usage(self.view.period).cpu_time, &record.cgroup))
            .map(|record| (record.cgroup.clone(), record.identity.image.clone()));
        let period = self.view.period;
        let waits = (self.outline.selected.as_ref() == Some(&path)).then(|| {
            let by = match &group.key {
                GroupKey::Process(key) if key.id.is_some() => By::Process,
                _ => self.view.query.by,
            };
            let blame = Blame::new(self.history, period, |record| culprit_key(by, record));
            let waits = blame.waits(&group.key, &group.members);
            let causes = causes(&group.key, &waits, &group.members, period);
            Box::new((waits, causes))
        });
        Row {
            waits,
            open: (has_inner || self.outline.with_processes.contains(&path))
                .then(|| self.outline.is_open(&path)),
            // A process has a mark of its own in its label.
            finished: !is_rest && !is_process && records.all(|record| record.ended),
            cells: self.view.cells(self.history, group),
            history,
            busiest: busiest.unwrap_or_default(),
            path,
        }
    }
}

impl Row {
    pub fn key(&self) -> &GroupKey {
        &self.path[self.depth()]
    }

    pub fn depth(&self) -> usize {
        self.path.len() - 1
    }

    /// True if it has no rows inside it, and could have processes.
    pub fn can_open_into_processes(&self) -> bool {
        self.open.is_none()
            && match self.key() {
                GroupKey::Named(_) => true,
                GroupKey::Process(key) => key.command.is_some() && key.id.is_none(),
                GroupKey::Host | GroupKey::Other | GroupKey::Idle => false,
            }
    }

    /// Its name, without what the row around it already says.
    pub fn label(&self) -> String {
        let own = match self.key() {
            GroupKey::Process(key) if self.path[0] == GroupKey::Host && self.depth() > 0 => {
                key.short_label()
            }
            key => key.label(),
        };
        let label = own.text();
        let outer = self.path.iter().nth_back(1).map(GroupKey::label);
        let short = outer.and_then(|outer| label.strip_prefix(&*outer.text())?.strip_prefix('/'));
        short.unwrap_or(&label).to_owned()
    }
}
