//! The flags of `ktally list`.

use std::path::PathBuf;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A category (hw, sw, tool, cache, pmu, pfm, tracepoint, metric, metricgroup), a glob, or a
    /// part of a name
    #[arg(value_name = "CATEGORY|PATTERN")]
    pub(super) filters: Vec<String>,
    /// Print JSON
    #[arg(short, long, conflicts_with = "raw_dump")]
    pub(super) json: bool,
    /// Print names alone, separated by spaces
    #[arg(long)]
    pub(super) raw_dump: bool,
    /// Write to a file
    #[arg(short, long, value_name = "FILE")]
    pub(super) output: Option<PathBuf>,
    /// Print descriptions (the default)
    #[arg(short, long, overrides_with = "no_desc")]
    pub(super) desc: bool,
    /// Print no descriptions
    #[arg(long)]
    pub(super) no_desc: bool,
    /// Print the long descriptions
    #[arg(short = 'v', long)]
    pub(super) long_desc: bool,
    /// Print the encoding of each event and the formula of each metric
    #[arg(long)]
    pub(super) details: bool,
    /// Include deprecated events
    #[arg(long)]
    pub(super) deprecated: bool,
    /// List only the events of this PMU
    #[arg(long, value_name = "PMU")]
    pub(super) unit: Option<String>,
    /// On a hybrid CPU, list one kind of core: core or atom
    #[arg(long, value_name = "TYPE")]
    pub(super) cputype: Option<String>,
    #[arg(long = "debug", hide = true)]
    _debug: bool,
    #[command(flatten)]
    pub(super) tables: crate::args::TablesFlag,
}
