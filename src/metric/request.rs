//! Which metrics are wanted.

use super::definition::Definition;
use super::definitions::Definitions;
use super::planner::{self, Options};
use super::value::Metrics;
use crate::event::Catalog;
use crate::model::error::{Error, ErrorKind, Result};
use crate::model::explanation::{Explanation, Remedy};
use crate::model::name::Name;
use crate::model::plan::Plan;

/// The metrics to compute, and how their events may be arranged.
#[derive(Clone, Debug, Default)]
pub struct Request {
    /// Metrics or metric groups. Each string may hold several, between commas.
    pub names: Vec<String>,
    /// The caller's own metrics, each as `NAME=FORMULA`.
    pub formulas: Vec<String>,
    /// The top-down metrics of this level, which say where the CPU's pipeline slots go.
    pub topdown: Option<u8>,
    /// The metrics of hardware transactions.
    pub transaction: bool,
    /// Do not group a metric's events.
    pub no_group: bool,
    /// Do not share events between metrics.
    pub no_merge: bool,
    /// Do not count events that only a metric's threshold needs.
    pub no_threshold: bool,
}

impl Request {
    /// Appends the events that the metrics need to the plan, and binds all metrics to its events.
    pub fn plan(&self, plan: &mut Plan, catalog: &Catalog) -> Result<Metrics> {
        let own = self.formulas.iter().map(|text| define(text, catalog));
        let definitions = Definitions::new(catalog, own.collect::<Result<_>>()?)?;
        let mut requests = Vec::new();
        let names = self.names.iter().flat_map(|list| list.split(','));
        for name in names.map(str::trim).filter(|name| !name.is_empty()) {
            requests.push(request(&definitions, name, || {
                let message = format!(
                    "there is no metric or metric group '{:.80}'",
                    Name::from(name)
                );
                let cause = Explanation::new(message);
                match definitions.suggest(name) {
                    Some(known) => {
                        cause.advise(format_args!("did you mean '{}'?", Name::from(known)))
                    }
                    None => catalog.advise_on_tables(cause, Remedy::ListMetrics),
                }
            })?);
        }
        if requests.is_empty() && !self.names.is_empty() {
            let error = Error::new(ErrorKind::InvalidInput, "no metric is named");
            return Err(error.remedy(Remedy::ListMetrics));
        }
        if let Some(level) = self.topdown {
            let level = level.max(1);
            requests.push(request(&definitions, &format!("TopdownL{level}"), || {
                let message =
                    format!("no top-down metrics of level {level} are known for this CPU");
                catalog.advise_on_tables(Explanation::new(message), Remedy::ListMetrics)
            })?);
        }
        if self.transaction {
            requests.push(request(&definitions, "transaction", || {
                Explanation::new(
                    "the metrics of transactions need a CPU that counts them (Intel TSX)",
                )
            })?);
        }
        requests.extend(definitions.of_user().map(|own| vec![own]));
        let options = Options {
            group: !self.no_group,
            share: !self.no_merge,
            count_for_thresholds: !self.no_threshold,
        };
        planner::plan(plan, &definitions, &requests, options)
    }
}

fn request<'a>(
    definitions: &'a Definitions,
    name: &str,
    if_missing: impl FnOnce() -> Explanation,
) -> Result<planner::Requested<'a>> {
    let selected = definitions.select(name)?;
    if selected.is_empty() {
        return Err(Error::explained(ErrorKind::NotFound, if_missing()));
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
            "a metric is defined as NAME=FORMULA, such as 'ipc=instructions/cycles'; a name starts with a letter and holds letters, digits, '_' and '.'",
        )),
    }
}
