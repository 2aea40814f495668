//! Choosing and grouping containers, for `stat`, `top` and `serve` alike.

mod args;
mod group;
mod query;

#[cfg(test)]
mod tests;

use std::sync::Arc;

use anyhow::{Result, ensure};

pub(crate) use self::args::{Args, CgroupArgs, NameArgs, TableArgs};
pub(crate) use self::group::{Order, add, cpu_time, gather, keep_top};
pub(crate) use self::query::{By, Key, Query};
use crate::containers::Resolver;
use crate::event::{Event, Scope, Source};
use crate::plan::{self, Selection};
use crate::snapshot::Snapshot;

/// A query together with the names that it is asked about.
#[derive(Debug)]
pub(crate) struct Selector {
    query: Query,
    names: Resolver,
}

impl Selector {
    pub fn query(&self) -> &Query {
        &self.query
    }

    pub fn names(&self) -> &Resolver {
        &self.names
    }

    /// Counts every cgroup apart, and looks each one's name up as it is born.
    pub fn plan(&self, cgroups: &CgroupArgs) -> plan::Cgroups {
        plan::Cgroups {
            on_birth: Some(self.names.listener()),
            ..cgroups.plan(Selection::Partition)
        }
    }

    /// One row for each group. A cgroup changes group when its name is found, so take
    /// differences before this step, not after.
    pub fn table(&self, snapshot: &Snapshot, order: &Order) -> Snapshot {
        self.names.catch_up();
        let identify = |cgroup: &_| self.names.identify(cgroup);
        Snapshot {
            rows: group::table(&snapshot.rows, &self.query, order, identify),
            events: Arc::clone(&snapshot.events),
            ..*snapshot
        }
    }

    /// The flags, such as `--pod 'web'`, that have matched nothing so far.
    pub fn unmatched(&self) -> Vec<String> {
        self.query.unmatched()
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
