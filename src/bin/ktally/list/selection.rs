//! Which events and metrics the arguments of `list` ask for.

use std::collections::BTreeMap;

use anyhow::{Context, bail};
use glob::Pattern;

use super::Args;
use crate::link::LeftToPerf;
use crate::wording::Worded;
use ktally::event::{Catalog, Category, Listed, glob_matches, is_glob};
use ktally::metric;

#[derive(Default)]
pub(super) struct Selection {
    pub events: Vec<Listed>,
    pub metrics: Vec<metric::Listed>,
    /// Names of metric groups that are listed without their metrics.
    pub groups: Vec<String>,
    /// What had to be left out, and why.
    pub notices: Vec<String>,
}

impl Selection {
    pub fn gather(catalog: &Catalog, args: &Args) -> anyhow::Result<Self> {
        let mut selection = Self::default();
        let everything = ["*".to_owned()];
        let filters = Some(args.filters.as_slice()).filter(|filters| !filters.is_empty());
        for filter in filters.unwrap_or(&everything) {
            selection.add(catalog, filter.trim())?;
        }
        selection.notices.extend(catalog.tables_gap());
        let events = &mut selection.events;
        events.retain(|event| args.deprecated || !event.deprecated);
        if let Some(unit) = &args.unit {
            let unit = pattern(unit.strip_prefix("uncore_").unwrap_or(unit))?;
            events.retain(|event| {
                let pmu = event.pmu.strip_prefix("uncore_").unwrap_or(&event.pmu);
                glob_matches(&unit, pmu)
            });
            selection.metrics.clear();
        }
        Ok(selection)
    }

    /// Each metric under each of its groups; under `No_group` if it has none.
    pub fn metrics_by_group(&self) -> BTreeMap<&str, Vec<&metric::Listed>> {
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for metric in &self.metrics {
            let ungrouped = metric.groups.is_empty().then_some("No_group");
            for group in metric.groups.iter().map(String::as_str).chain(ungrouped) {
                groups.entry(group).or_default().push(metric);
            }
        }
        groups
    }

    fn add(&mut self, catalog: &Catalog, filter: &str) -> anyhow::Result<()> {
        let categories: &[_] = match filter.to_ascii_lowercase().as_str() {
            "hw" | "hardware" => &[Category::Hardware],
            "sw" | "software" => &[Category::Software, Category::Tool],
            "tool" => &[Category::Tool],
            "cache" | "hwcache" => &[Category::Cache],
            "pmu" => &[Category::Pmu],
            "pfm" => &[Category::Libpfm],
            "tracepoint" => &[Category::Tracepoint],
            "metric" | "metrics" => {
                self.metrics.extend(metrics(catalog)?);
                &[]
            }
            "metricgroup" | "metricgroups" => {
                let groups = metrics(catalog)?.into_iter().flat_map(|m| m.groups);
                self.groups.extend(groups);
                self.groups.sort();
                self.groups.dedup();
                &[]
            }
            "sdt" => bail!(LeftToPerf(
                "ktally does not count SDT events; add one with `perf probe`, and it is listed as a tracepoint".into()
            )),
            _ => return self.add_matching(catalog, filter),
        };
        for &category in categories {
            self.events.extend(catalog.list(category)?);
        }
        Ok(())
    }

    /// Adds all that a glob matches, or whose name contains a plain word.
    fn add_matching(&mut self, catalog: &Catalog, filter: &str) -> anyhow::Result<()> {
        use Category::{Cache, Hardware, Libpfm, Pmu, Raw, Software, Tool, Tracepoint};
        let is_of_tracepoints = filter.contains(':');
        let pattern = match is_glob(filter) || is_of_tracepoints {
            true => pattern(filter)?,
            false => pattern(&format!("*{filter}*"))?,
        };
        let matches = |name: &String| filter == "*" || glob_matches(&pattern, name);
        let categories: &[_] = match is_of_tracepoints {
            true => &[Tracepoint],
            false => &[
                Hardware, Software, Tool, Cache, Pmu, Libpfm, Raw, Tracepoint,
            ],
        };
        for &category in categories {
            let listed = match category {
                Libpfm if catalog.has_tables()? => continue,
                Libpfm => catalog.list(category).unwrap_or_default(),
                Tracepoint if !is_of_tracepoints => {
                    catalog.list(category).unwrap_or_else(|error| {
                        self.notices.push(error.worded());
                        Vec::new()
                    })
                }
                _ => catalog.list(category)?,
            };
            self.events.extend(listed.into_iter().filter(|event| {
                matches(&event.name)
                    || event.aliases.iter().any(matches)
                    || !event.topic.is_empty() && matches(&event.topic)
            }));
        }
        if !is_of_tracepoints {
            let is_wanted = |m: &metric::Listed| matches(&m.name) || m.groups.iter().any(matches);
            self.metrics
                .extend(metrics(catalog)?.into_iter().filter(is_wanted));
        }
        Ok(())
    }
}

fn metrics(catalog: &Catalog) -> ktally::Result<Vec<metric::Listed>> {
    let mut metrics = metric::list(catalog)?;
    metrics.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(metrics)
}

fn pattern(glob: &str) -> anyhow::Result<Pattern> {
    Pattern::new(glob).with_context(|| format!("'{}' is not a glob", glob.escape_debug()))
}
