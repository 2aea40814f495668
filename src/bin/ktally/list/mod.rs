//! `ktally list`: the events and metrics of this machine.

mod args;
mod json;
mod selection;
mod text;

use std::fs::File;
use std::io::{self, BufWriter, Write};

use anyhow::Context;

pub(super) use self::args::Args;
use super::exit;
use ktally::event::{Catalog, Options};
use selection::Selection;

pub(super) fn run(args: Args) -> anyhow::Result<u8> {
    let catalog = Catalog::new(Options {
        cpu_type: args.cputype.clone(),
        ..args.tables.options()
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
