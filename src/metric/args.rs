//! The flags that ask for metrics.

use super::definitions::{Definition, Definitions};
use super::planner::{self, Options, Request};
use super::value::Metrics;
use crate::error::{Error, ErrorKind, Result};
use crate::event::Catalog;
use crate::name::Name;
use crate::plan::Plan;

#[derive(Clone, Debug, Default, clap::Args)]
#[group(id = "metric_flags")]
pub(crate) struct Args {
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

impl Args {
    /// True if a metric was asked for.
    pub fn any(&self) -> bool {
        !self.metrics.is_empty() || !self.metric.is_empty() || self.topdown || self.transaction
    }

    pub fn implies_metric_only(&self) -> bool {
        self.topdown
    }

    /// Appends the events that the metrics need to the plan, and binds all metrics to its events.
    pub fn plan(&self, plan: &mut Plan, catalog: &Catalog) -> Result<Metrics> {
        let own = self.metric.iter().map(|text| define(text, catalog));
        let definitions = Definitions::new(catalog, own.collect::<Result<_>>()?)?;
        let mut requests = Vec::new();
        let names = self.metrics.iter().flat_map(|list| list.split(','));
        for name in names.map(str::trim).filter(|name| !name.is_empty()) {
            requests.push(request(&definitions, name, || {
                format!(
                    "there is no metric or metric group '{:.80}'; `ktally list` shows them, and --events-dir adds a vendor's",
                    Name::from(name)
                )
            })?);
        }
        if requests.is_empty() && !self.metrics.is_empty() {
            let message = "-M names no metric; `ktally list` shows them";
            return Err(Error::new(ErrorKind::InvalidInput, message));
        }
        if self.topdown {
            let level = self.td_level.unwrap_or(1).max(1);
            requests.push(request(&definitions, &format!("TopdownL{level}"), || {
                format!(
                    "no top-down metrics of level {level} are known for this CPU; they need topdown events in sysfs, or the vendor's tables (--events-dir)"
                )
            })?);
        }
        if self.transaction {
            requests.push(request(&definitions, "transaction", || {
                "-T needs a CPU that counts hardware transactions (Intel TSX)".to_owned()
            })?);
        }
        requests.extend(definitions.of_user().map(|own| vec![own]));
        let options = Options {
            group: !self.metric_no_group,
            share: !self.metric_no_merge,
            count_for_thresholds: !self.metric_no_threshold,
        };
        planner::plan(plan, &definitions, &requests, options)
    }
}

fn request<'a>(
    definitions: &'a Definitions,
    name: &str,
    if_missing: impl FnOnce() -> String,
) -> Result<Request<'a>> {
    let selected = definitions.select(name)?;
    if selected.is_empty() {
        return Err(Error::new(ErrorKind::NotFound, if_missing()));
    }
    Ok(selected)
}

/// Reads `NAME=FORMULA`.
fn define(text: &str, catalog: &Catalog) -> Result<Definition> {
    let is_name = |name: &str| {
        let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '_' | '.');
        name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') && name.chars().all(allowed)
    };
    match text.split_once('=') {
        Some((name, formula)) if is_name(name.trim()) => Ok(Definition {
            name: name.trim().to_owned(),
            formula: super::formula::protect_hyphens(formula, |word| {
                catalog.has_event_without_tables(word)
            }),
            ..Definition::default()
        }),
        _ => Err(Error::new(
            ErrorKind::InvalidInput,
            "--metric takes NAME=FORMULA, such as 'ipc=instructions/cycles'; a name starts with a letter and holds letters, digits, '_' and '.'",
        )),
    }
}
