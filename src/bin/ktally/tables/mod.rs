//! `ktally tables`: the CPU vendor's tables of events and metrics.

mod download;

use std::io::{self, Write};

use anyhow::{Context, anyhow};
use ktally::ErrorKind;
use ktally::event::{Audience, Catalog, Options};
use rustix::fs::Mode;

use crate::wording::Worded;
use download::Origin;

#[derive(Debug, clap::Args)]
pub(super) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Download this CPU's tables from the vendor's or the kernel's public repository
    Install {
        /// Take them from this copy of the repository
        #[arg(long, value_name = "URL|DIR")]
        from: Option<String>,
        /// Install them in your home directory, where `sudo ktally` does not look
        #[arg(long)]
        user: bool,
    },
}

pub(super) fn run(args: Args) -> anyhow::Result<u8> {
    let Action::Install { from, user } = args.action;
    let origin = Origin::new(from.as_deref())?;
    let audience = if user {
        Audience::User
    } else {
        Audience::Everyone
    };
    let directory =
        (audience.directory()).context("--user needs HOME or XDG_DATA_HOME; set one")?;
    // Everybody must be able to read the tables, and nobody else to write them.
    rustix::process::umask(Mode::from_raw_mode(0o022));

    let catalog = Catalog::new(Options::default());
    let lacks_root = !user && !rustix::process::geteuid().is_root();
    let installed = catalog
        .install_tables(&directory, &origin)
        .map_err(|error| match error.kind() {
            ErrorKind::PermissionDenied if lacks_root => {
                anyhow!(
                    "{}; add --user to install them for yourself alone, or run this with sudo",
                    error.worded()
                )
            }
            ErrorKind::NotFound if from.is_some() => anyhow!(
                "{}; give --from the top directory of a whole copy",
                error.worded()
            ),
            _ => error.into(),
        })?;

    let sources = installed.repositories.iter();
    let sources: Vec<_> = sources
        .map(|repository| origin.describe(repository))
        .collect();
    writeln!(
        io::stdout(),
        "Installed {} events and {} metrics in {}, from {}.",
        installed.events,
        installed.metrics,
        directory.display(),
        sources.join(" and ")
    )?;
    Ok(0)
}
