//! Adds frames up, wherever they come from, and works out the findings. Pure.

use std::sync::Arc;

use ktally::view::{Blame, Group, History, Period, Query, Record, View, caused_by};
use ktally::{By, Frame, GroupKey, Losses, Name};

use super::findings::{Findings, Row};
use crate::causes::{causes, culprit_key};

#[derive(Debug)]
pub(super) struct Inquiry {
    view: View,
    /// What neighbours are grouped by.
    culprits_by: By,
    has_selection: bool,
    history: History,
}

impl Inquiry {
    pub fn new(view: View, culprits_by: By, has_selection: bool) -> Self {
        Self {
            view,
            culprits_by,
            has_selection,
            history: History::default(),
        }
    }

    pub fn add(&mut self, frame: &Frame) {
        self.history.start_interval();
        self.history.add(frame);
        if self.view.is_grouping_open {
            self.view.suit_host(&self.history);
            self.culprits_by = self.view.query.by;
        }
        if self.culprits_by == By::Command {
            self.history.merge_commands();
        }
        let query = &self.view.query;
        (self.history).merge_finished(History::MAX_FINISHED, |record| row_key(query, record));
    }

    pub fn view(&self) -> &View {
        &self.view
    }

    pub fn query(&self) -> &Query {
        &self.view.query
    }

    pub fn losses(&self) -> Losses {
        self.history.losses()
    }

    /// True if there is a selection, and nothing is in it.
    pub fn found_nothing(&self) -> bool {
        self.has_selection && self.members().next().is_none()
    }

    /// `own` is ktally's cgroup.
    pub fn findings(&self, own: Option<&Name>) -> Findings {
        let name = |record: &Record| culprit_key(self.culprits_by, record);
        let blame = Blame::new(&self.history, Period::Total, name);
        let row = |group: Group<&Record>| {
            let waits = blame.waits(&group.key, &group.members);
            Row {
                name: group.key.to_string(),
                process: match &group.key {
                    GroupKey::Process(process) => Some(Arc::clone(process)),
                    _ => None,
                },
                ran: group.usage.cpu_time.as_nanos() as u64,
                caused: caused_by(&group.members, Period::Total),
                causes: causes(&group.key, &waits, &group.members, Period::Total),
                waits,
            }
        };
        let groups = self.view.arrange(&self.history, self.members(), None);
        let is_own = |record: &&Record| {
            Some(&record.cgroup) == own
                && record.identity.is_host()
                && !self.culprits_by.needs_processes()
        };
        Findings {
            span: self.history.elapsed().as_nanos() as u64,
            rows: groups.into_iter().map(row).collect(),
            has_selection: self.has_selection,
            own: (self.history.records().find(is_own)).map(|record| name(record).to_string()),
        }
    }

    fn members(&self) -> impl Iterator<Item = (GroupKey, &Record)> {
        let records = self.view.records(&self.history);
        let keyed = records.map(|record| (row_key(&self.view.query, record), record));
        keyed.filter(|(key, _)| !matches!(key, GroupKey::Other | GroupKey::Host | GroupKey::Idle))
    }
}

/// A record that is not selected goes to `(other)` or `(host)`.
fn row_key(query: &Query, record: &Record) -> GroupKey {
    match record.fixed_key.is_some() || query.selects(&record.identity) {
        true => culprit_key(query.by, record),
        false => GroupKey::unselected(&record.identity),
    }
}
