//! Choosing and grouping containers, for `stat`, `top` and `serve` alike.

mod args;
mod group;
mod query;

#[cfg(test)]
mod tests;

use std::sync::Arc;

use anyhow::{Result, ensure};

pub(crate) use self::args::{Args, CgroupArgs, CpuArgs, NameArgs, TableArgs, cpu_list};
pub(crate) use self::group::{Order, add, cpu_time, gather, keep_top};
pub(crate) use self::query::{By, Key, Query};
use crate::containers::Resolver;
use crate::event::{Event, Scope, Source};
use crate::plan;
use crate::snapshot::{Snapshot, Subject};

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
    pub fn table(&self, snapshot: &Snapshot, order: &Order) -> Snapshot {
        self.names.catch_up();
        let identify = |cgroup: &_| self.names.identify(cgroup);
        let rows = group::table(&snapshot.rows, &self.query, order, identify);
        for rows in snapshot.rows.chunk_by(|a, b| a.subject == b.subject) {
            if let Subject::Cgroup(cgroup) = &rows[0].subject
                && rows[0].ended
                && self.ends_show_once
            {
                self.names.forget(cgroup);
            }
        }
        Snapshot {
            rows,
            events: Arc::clone(&snapshot.events),
            ..*snapshot
        }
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
    let belongs_to_tasks = match &event.source {
        Source::Perf(perf) => {
            !perf.is_level && !perf.per_package && !matches!(perf.scope, Scope::Uncore(_))
        }
        Source::Absent => true,
        Source::Tool(_) => false,
    };
    let name = event.name.escape_debug();
    ensure!(
        belongs_to_tasks,
        "'{name}' cannot be counted per cgroup; use `ktally stat -a` for it"
    );
    Ok(())
}
