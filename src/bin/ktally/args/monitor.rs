//! The flags of every subcommand that watches all cgroups, and the plan and view that they make.

use anyhow::{Result, anyhow, ensure};
use ktally::WaitDetail;
use ktally::event::{self, Catalog, sum_kinds_of_core};
use ktally::monitor::describe;
use ktally::plan::{Cgroups, Plan, Selection, Target};
use ktally::recording::{Recording, Replay};
use ktally::view::{Columns, View};

use super::containers::ViewFlags;
use super::counting::{CgroupFlags, CpuFlag, OverheadFlag};
use super::default_events::DefaultEvents;
use super::events::{EventList, TablesFlag};
use super::metrics::MetricFlags;
use crate::exit::warn;
use crate::replay::ensure_recorded;
use crate::wording::Worded;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub(crate) struct MonitorFlags {
    #[command(flatten)]
    events: EventList,
    #[command(flatten)]
    tables: TablesFlag,
    #[command(flatten)]
    cpus: CpuFlag,
    #[command(flatten)]
    overhead: OverheadFlag,
    #[command(flatten)]
    waits: WaitsFlag,
    #[command(flatten)]
    pub view: ViewFlags,
    #[command(flatten)]
    cgroups: CgroupFlags,
    #[command(flatten)]
    metrics: MetricFlags,
}

#[derive(Debug, clap::Args)]
#[group(skip)]
pub(crate) struct WaitsFlag {
    /// How much to find out about waits for a CPU [default: causes]
    #[arg(long, value_name = "DETAIL", ignore_case = true)]
    waits: Option<Detail>,
}

impl WaitsFlag {
    pub fn or(&self, default: WaitDetail) -> WaitDetail {
        self.waits.map_or(default, |detail| match detail {
            Detail::Off => WaitDetail::Off,
            Detail::Causes => WaitDetail::Causes,
            Detail::Interference => WaitDetail::Interference,
        })
    }
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Detail {
    /// Nothing, which makes each context switch cheaper
    Off,
    /// How long each row waited, and behind whom
    Causes,
    /// Also the time that softirqs took, and who ran on the sibling hyperthread
    Interference,
}

/// How the events of `-e` go with a subcommand's default events.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OwnEvents {
    AddToDefaults,
    ReplaceDefaults,
}

pub(crate) struct Prepared {
    pub plan: Plan,
    pub view: View,
    /// The default events for which the PMU is too small.
    pub left_out: &'static [&'static str],
}

impl MonitorFlags {
    /// The same plan with rows for processes, unless it has them already.
    pub fn with_processes(&self, plan: &Plan) -> Option<Plan> {
        let mut plan = plan.clone();
        let Target::Cgroups(cgroups) = &mut plan.target else {
            return None;
        };
        let before = cgroups.max_processes.replace(self.cgroups.max_processes);
        before.is_none().then_some(plan)
    }

    /// The ids of those that steer counting, and so mean nothing to a replay. Those that the
    /// environment can set are ignored instead.
    pub const ONLY_LIVE: [&str; 8] = [
        "cpu_list",
        "max_overhead",
        "waits",
        "max_cgroups",
        "max_processes",
        "exclude_guests",
        "pfm_events",
        "filter",
    ];

    /// The frames have all recorded events. Those of `-e` get a column.
    pub fn prepare_replay(&self, recording: Recording) -> Result<(Replay, View)> {
        let catalog = recording.catalog(self.tables.options());
        let mut plan = Plan {
            events: recording.events(),
            ..Plan::default()
        };
        let own = self.events.resolve(&catalog)?;
        let own_positions = Vec::from_iter(own.into_iter().map(|event| {
            plan.events
                .iter()
                .position(|known| *known == event)
                .unwrap_or_else(|| {
                    plan.events.push(event);
                    plan.events.len() - 1
                })
        }));
        let metrics = self.metrics.plan(&mut plan, &catalog)?;
        let replay = Replay::new(recording, &plan.events);
        let columns = Columns::new(replay.header(), &own_positions, metrics);
        let view = self.view.view(columns, replay.header())?;
        ensure_recorded(&replay, &view, WaitDetail::Off)?;
        Ok((replay, view))
    }

    /// The default events are those of the list `software`, and the hardware events that fit.
    pub fn prepare(&self, software: &str, own_events: OwnEvents) -> Result<Prepared> {
        let catalog = Catalog::new(event::Options {
            guests: self.view.guests(true),
            ..self.tables.options()
        });
        let own = sum_kinds_of_core(self.events.resolve(&catalog)?);
        let (mut events, mut left_out) = (Vec::new(), &[][..]);
        if own.is_empty() || own_events == OwnEvents::AddToDefaults {
            let defaults = DefaultEvents::choose(&catalog, software)?;
            (events, left_out) = (sum_kinds_of_core(defaults.events), defaults.left_out);
        }
        let own_positions = Vec::from_iter(events.len()..events.len() + own.len());
        events.extend(own);
        let to_sort = self.view.events_to_sort(&events, &catalog)?;
        events.extend(sum_kinds_of_core(to_sort));

        let mut plan = Plan {
            events,
            target: Target::Cgroups(Cgroups {
                cpus: self.cpus.some_online_cpus()?,
                max_processes: (self.view.needs_processes()).then_some(self.cgroups.max_processes),
                ..self.cgroups.plan(Selection::Partition)
            }),
            max_overhead: self.overhead.capped_by_default()?,
            waits: self.waits.or(WaitDetail::Causes),
            ..Plan::default()
        };
        let metrics = self.metrics.plan(&mut plan, &catalog)?;
        for event in &plan.events {
            let refuse =
                |error: ktally::Error| anyhow!("{}; use `ktally stat -a` for it", error.worded());
            event.ensure_belongs_to_tasks().map_err(refuse)?;
        }
        (catalog.take_warnings().iter().map(Worded::worded)).for_each(warn);
        let header = describe(&plan.events);
        let columns = Columns::new(&header, &own_positions, metrics);
        let view = self.view.view(columns, &header)?;
        let needed = view.columns.needs_waits(view.sort);
        ensure!(
            self.waits.or(needed) >= needed,
            "--sort needs more than --waits allows; leave --waits out"
        );
        plan.waits = plan.waits.max(needed);
        Ok(Prepared {
            view,
            plan,
            left_out,
        })
    }
}
