//! Choosing and grouping containers, for `stat`, `top` and `serve` alike.

mod args;
mod group;
mod query;

#[cfg(test)]
mod tests;

use std::sync::Arc;

use anyhow::{Result, ensure};
use rustc_hash::FxHashSet;

pub(crate) use self::args::{
    Args, CgroupArgs, CpuArgs, NameArgs, OverheadArgs, TableArgs, cpu_list,
};
pub(crate) use self::group::{EndedGroups, Order, add, cpu_time, gather, keep_top};
pub(crate) use self::query::{By, Key, Query};
use ktally::Name;
use ktally::event::Event;
use ktally::plan;
use ktally::workloads::Resolver;
use ktally::{Row, Snapshot, Subject};

/// A query together with the names that it is asked about.
#[derive(Debug)]
pub(crate) struct Selector {
    query: Query,
    names: Resolver,
    /// True if the session forgets a cgroup after the first snapshot that shows it ended.
    ends_show_once: bool,
}

impl Selector {
    pub fn query(&self) -> &Query {
        &self.query
    }

    pub fn names(&self) -> &Resolver {
        &self.names
    }

    /// Looks the name of each of these cgroups up as it is born.
    pub fn follow(&mut self, cgroups: &mut plan::Cgroups) {
        cgroups.on_birth = Some(self.names.listener());
        self.ends_show_once = cgroups.forget_ended;
    }

    /// One row for each group. A cgroup changes group when its name is found, so take
    /// differences before this step, not after.
    pub fn table(&self, snapshot: &Snapshot, ended: &EndedGroups, order: &Order) -> Snapshot {
        self.names.catch_up();
        let identify = |cgroup: &_| self.names.identify(cgroup);
        let rows = group::table(&snapshot.rows, ended, &self.query, order, identify);
        if self.ends_show_once {
            self.forget_ended(&snapshot.rows);
        }
        let mut table = Snapshot::new(snapshot.elapsed, Arc::clone(&snapshot.events), rows);
        table.event_cpus = Arc::clone(&snapshot.event_cpus);
        (table.losses, table.hook_cost) = (snapshot.losses, snapshot.hook_cost);
        table
    }

    /// Drops the names of the cgroups that these rows show as ended.
    pub fn forget_ended(&self, rows: &[Row]) {
        for rows in rows.chunk_by(|a, b| a.subject == b.subject) {
            if let (Subject::Cgroup(cgroup), true) = (&rows[0].subject, rows[0].ended) {
                self.names.forget(cgroup);
            }
        }
    }

    /// Those of the `ended` cgroups whose group will not change any more.
    pub fn finally_named(&self, ended: Vec<Name>) -> FxHashSet<Name> {
        ended.iter().for_each(|cgroup| self.names.retry_now(cgroup));
        self.names.catch_up();
        let is_settled = |cgroup: &Name| self.names.identify(cgroup).settled;
        ended.into_iter().filter(is_settled).collect()
    }

    /// Adds rows to their groups, for a later [`Selector::table`].
    pub fn add_ended(&self, rows: &[Row], groups: &mut EndedGroups, order: &Order) {
        groups.add(rows, &self.query, order, |cgroup| {
            self.names.identify(cgroup)
        });
    }

    /// A notice for each pattern that has matched nothing so far.
    pub fn notices(&self) -> Vec<String> {
        let flags = self.query.unmatched().into_iter();
        Vec::from_iter(flags.map(|flag| format!("{flag} matches nothing yet")))
    }

    /// At the end of a run, such a pattern is an error.
    pub fn ensure_matched(&self) -> Result<()> {
        let flags = self.query.unmatched().join(", ");
        ensure!(
            flags.is_empty(),
            "nothing matched {flags}; --by container alone lists what there is"
        );
        Ok(())
    }
}

/// Refuses an event that belongs to the machine or to a command, and not to the running task.
pub(crate) fn ensure_per_cgroup(event: &Event) -> Result<()> {
    let name = event.name.escape_debug();
    ensure!(
        event.belongs_to_tasks(),
        "'{name}' cannot be counted per cgroup; use `ktally stat -a` for it"
    );
    Ok(())
}
