//! `ktally list`: the events and metrics of this machine.

mod json;
mod selection;
mod text;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anyhow::Context;

use super::exit;
use ktally::event::{Catalog, Options};
use selection::Selection;

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    /// A category (hw, sw, tool, cache, pmu, pfm, tracepoint, metric, metricgroup), a glob, or a
    /// part of a name
    #[arg(value_name = "CATEGORY|PATTERN")]
    filters: Vec<String>,
    /// Print JSON
    #[arg(short, long, conflicts_with = "raw_dump")]
    json: bool,
    /// Print names alone, separated by spaces
    #[arg(long)]
    raw_dump: bool,
    /// Write to a file
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Print descriptions (the default)
    #[arg(short, long, overrides_with = "no_desc")]
    desc: bool,
    /// Print no descriptions
    #[arg(long)]
    no_desc: bool,
    /// Print the long descriptions
    #[arg(short = 'v', long)]
    long_desc: bool,
    /// Print the encoding of each event and the formula of each metric
    #[arg(long)]
    details: bool,
    /// Include deprecated events
    #[arg(long)]
    deprecated: bool,
    /// List only the events of this PMU
    #[arg(long, value_name = "PMU")]
    unit: Option<String>,
    /// On a hybrid CPU, list one kind of core: core or atom
    #[arg(long, value_name = "TYPE")]
    cputype: Option<String>,
    /// Where the vendor's event tables are
    #[arg(long, value_name = "DIR")]
    events_dir: Option<PathBuf>,
}

pub(super) fn run(args: Args) -> anyhow::Result<u8> {
    let catalog = Catalog::new(Options {
        cpu_type: args.cputype.clone(),
        events_dir: args.events_dir.clone(),
        ..Options::default()
    });
    let selection = Selection::gather(&catalog, &args)?;
    let out: Box<dyn Write> = match &args.output {
        Some(path) => {
            let failure = || format!("cannot create {}", path.display());
            Box::new(File::create(path).with_context(failure)?)
        }
        None => Box::new(io::stdout().lock()),
    };
    let mut out = BufWriter::with_capacity(1 << 16, out);
    let written = if args.json {
        json::write(&mut out, &selection)
    } else if args.raw_dump {
        text::write_names(&mut out, &selection)
    } else {
        text::write(&mut out, &selection, &args)
    };
    written
        .and_then(|()| out.flush())
        .context("cannot write the list")?;
    for notice in &selection.notices {
        exit::say(format_args!("ktally: {notice}"));
    }
    Ok(0)
}
