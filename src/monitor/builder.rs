//! The library's way to describe a monitor.

use std::path::PathBuf;

use super::{Monitor, Options};
use crate::builder::Builder;
use crate::count::{Session, Silence};
use crate::event::{self, Catalog, Guests};
use crate::metric::Request;
use crate::model::error::Result;
use crate::model::waits::WaitDetail;

/// Describes a [`Monitor`]. It always counts `cpu-clock`, as its first event.
#[derive(Clone, Debug)]
#[must_use]
pub struct MonitorBuilder {
    session: Builder,
    metrics: Request,
    options: Options,
}

impl Monitor {
    /// Starts to describe a monitor.
    pub fn builder() -> MonitorBuilder {
        MonitorBuilder {
            session: Session::builder().every_cgroup().events("cpu-clock"),
            metrics: Request::default(),
            options: Options::default(),
        }
    }
}

impl MonitorBuilder {
    /// Adds events in the syntax of `perf stat -e`. On a hybrid CPU, each is the sum over the kinds
    /// of core.
    pub fn events(mut self, list: impl Into<String>) -> Self {
        self.session = self.session.events(list);
        self
    }

    /// Adds metrics or metric groups by name, separated by commas, and the events that they need.
    /// `ktally list` shows the names.
    pub fn metrics(mut self, list: impl Into<String>) -> Self {
        self.metrics.names.push(list.into());
        self
    }

    /// Defines a metric by a formula such as `instructions / cycles`, and adds its events.
    pub fn define_metric(mut self, name: &str, formula: &str) -> Self {
        self.metrics.formulas.push(format!("{name}={formula}"));
        self
    }

    /// Whether to read the [`Gauges`](crate::Gauges) of the cgroups that run. The default is not to.
    pub fn gauges(mut self, read: bool) -> Self {
        self.options.gauges = read;
        self
    }

    /// How much to find out about each row's [`waits`](crate::FrameRow::waits). The default is nothing.
    pub fn waits(mut self, detail: WaitDetail) -> Self {
        self.session = self.session.waits(detail);
        self
    }

    /// Gives each process a row, as [`By::Process`](crate::By::Process) needs. See [`Builder::per_process`].
    pub fn per_process(mut self, limit: u32) -> Self {
        self.session = self.session.per_process(limit);
        self
    }

    /// Where the host's `/var` and `/run` are, in which names are looked up. The default is `/`.
    pub fn host_root(mut self, directory: impl Into<PathBuf>) -> Self {
        self.options.host_root = directory.into();
        self
    }

    /// See [`Builder::cgroup_root`].
    pub fn cgroup_root(mut self, mount: impl Into<PathBuf>) -> Self {
        self.session = self.session.cgroup_root(mount);
        self
    }

    /// See [`Builder::cpus`].
    pub fn cpus(mut self, cpus: impl IntoIterator<Item = u32>) -> Self {
        self.session = self.session.cpus(cpus);
        self
    }

    /// See [`Builder::max_cgroups`].
    pub fn max_cgroups(mut self, limit: u32) -> Self {
        self.session = self.session.max_cgroups(limit);
        self
    }

    /// See [`Builder::max_overhead`].
    pub fn max_overhead(mut self, percent: f64) -> Self {
        self.session = self.session.max_overhead(percent);
        self
    }

    /// Opens the counters as [`Builder::open`] does, and starts the first interval.
    ///
    /// # Errors
    ///
    /// Besides those of [`Builder::open`]: an unknown metric, and an event that belongs to no task,
    /// such as an uncore event.
    pub fn open(self) -> Result<Monitor> {
        let catalog = Catalog::new(event::Options {
            guests: Guests::Counted,
            ..event::Options::default()
        });
        let mut plan = self.session.plan(&catalog)?;
        let metrics = self.metrics.plan(&mut plan, &catalog)?;
        (plan.events.iter()).try_for_each(event::Event::ensure_belongs_to_tasks)?;
        let _silence = Silence::begin();
        let mut monitor = Monitor::open(plan, &self.options)?;
        monitor.metrics = metrics;
        Ok(monitor)
    }
}
