//! The flags that ask for metrics.

use ktally::Result;
use ktally::event::Catalog;
use ktally::metric::{Metrics, Request};
use ktally::plan::Plan;

#[derive(Clone, Debug, Default, clap::Args)]
#[group(id = "metric_flags")]
pub(crate) struct MetricFlags {
    /// Show these metrics or metric groups (see `ktally list`)
    #[arg(short = 'M', long = "metrics", value_name = "LIST", help_heading = HEADING)]
    metrics: Vec<String>,
    /// Define and show a metric, such as 'busy=(user_time+system_time)/duration_time'
    #[arg(long = "metric", value_name = "NAME=FORMULA", help_heading = HEADING)]
    metric: Vec<String>,
    /// Do not group a metric's events
    #[arg(long, help_heading = HEADING)]
    metric_no_group: bool,
    /// Do not share events between metrics
    #[arg(long, help_heading = HEADING)]
    metric_no_merge: bool,
    /// Do not count events that only a metric's threshold needs
    #[arg(long, help_heading = HEADING)]
    metric_no_threshold: bool,
    /// Show where the CPU's pipeline slots go
    #[arg(long, help_heading = HEADING)]
    topdown: bool,
    /// The level of detail for --topdown [default: 1]
    #[arg(long, value_name = "N", help_heading = HEADING)]
    td_level: Option<u8>,
    /// Show the metrics of hardware transactions
    #[arg(short = 'T', long, help_heading = HEADING)]
    transaction: bool,
}

const HEADING: &str = "Metrics";

impl MetricFlags {
    /// True if a metric was asked for.
    pub fn any(&self) -> bool {
        !self.metrics.is_empty() || !self.metric.is_empty() || self.topdown || self.transaction
    }

    pub fn implies_metric_only(&self) -> bool {
        self.topdown
    }

    /// Appends the events that the metrics need to the plan, and binds all metrics to its events.
    pub fn plan(&self, plan: &mut Plan, catalog: &Catalog) -> Result<Metrics> {
        self.request().plan(plan, catalog)
    }

    pub fn request(&self) -> Request {
        Request {
            names: self.metrics.clone(),
            formulas: self.metric.clone(),
            topdown: self.topdown.then(|| self.td_level.unwrap_or(1)),
            transaction: self.transaction,
            no_group: self.metric_no_group,
            no_merge: self.metric_no_merge,
            no_threshold: self.metric_no_threshold,
        }
    }
}
