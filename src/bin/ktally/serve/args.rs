//! The flags of `ktally serve`.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::store::Limits;
use crate::args::{MonitorFlags, OwnEvents, RetentionFlags};
use crate::exit::warn;
use ktally::plan::{Backend, Plan};
use ktally::view::View;

const SOFTWARE_EVENTS: &str = "cpu-clock,context-switches,cpu-migrations,page-faults";
/// Each is read at every switch between cgroups, and multiplies the series.
const MAX_EVENTS: usize = 128;
const MAX_METRICS: usize = 128;

#[derive(Debug, clap::Args)]
#[command(
    after_help = "Without -e, it counts CPU time, switches, migrations, faults, and the hardware events that fit."
)]
pub(crate) struct Args {
    /// Address and port to serve on; 0.0.0.0:PORT is every interface
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:9742", value_parser = address)]
    pub(super) listen: SocketAddr,

    /// Most containers and cgroups to export; the rest add up in id="(overflow)"
    #[arg(long, value_name = "N", default_value_t = 10_000,
          value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    max_series: u32,

    /// Most text in one scrape, before compression; what does not fit adds up in id="(overflow)"
    #[arg(long, value_name = "MIB", default_value_t = 16,
          value_parser = clap::value_parser!(u16).range(2..))]
    max_scrape: u16,

    /// Longest time between two scrapes by one scraper; a new workload reads zero for that long
    #[arg(long, value_name = "SECONDS", default_value_t = 60,
          value_parser = clap::value_parser!(u64).range(1..=3600))]
    scrape_interval: u64,

    /// How long a finished container stays; make it several scrape intervals
    #[arg(long, value_name = "SECONDS", default_value_t = 180,
          value_parser = clap::value_parser!(u64).range(1..=86_400))]
    keep_ended: u64,

    /// Where to keep the workloads' totals over a restart [default: /run/ktally]
    #[arg(long, value_name = "DIR", env = "KTALLY_STATE_DIR")]
    pub(super) state_dir: Option<PathBuf>,

    /// Also keep a frame of each second in DIR, as `ktally record` does
    #[arg(long, value_name = "DIR", help_heading = "Recording")]
    pub(super) record: Option<PathBuf>,

    #[command(flatten)]
    pub(super) retention: RetentionFlags,
    #[command(flatten)]
    pub(super) monitor: MonitorFlags,
}

impl Args {
    pub(super) fn limits(&self) -> Limits {
        Limits {
            max_series: self.max_series as usize,
            max_scrape_bytes: usize::from(self.max_scrape) << 20,
            scrape_interval: Duration::from_secs(self.scrape_interval),
            keep_ended: Duration::from_secs(self.keep_ended),
        }
    }

    pub(super) fn prepare(&self) -> Result<(Plan, View)> {
        let prepared = (self.monitor).prepare(SOFTWARE_EVENTS, OwnEvents::ReplaceDefaults)?;
        let (mut plan, view) = (prepared.plan, prepared.view);
        plan.backend = Backend::Bpf;
        ensure!(
            !view.query.by.needs_processes(),
            "serve has no series for processes, which are too many for Prometheus; use `ktally top --by {}`",
            view.query.by.name()
        );
        if !prepared.left_out.is_empty() {
            warn(format_args!(
                "left out {}: this machine has too few hardware counters; name events with -e to get estimates",
                prepared.left_out.join(", ")
            ));
        }
        ensure!(
            !view.columns.needs_gauges(view.sort)
                && view.columns.needs_waits(view.sort) == ktally::WaitDetail::Off,
            "serve cannot sort by limits or waits; use `ktally top`"
        );
        let count = view.columns.metrics().events_of_named().count();
        ensure!(
            count <= MAX_METRICS,
            "{count} metrics are too many to export; choose at most {MAX_METRICS}"
        );
        let events = &plan.events;
        let count = events.len();
        ensure!(
            count <= MAX_EVENTS,
            "{count} events are too many to export; choose at most {MAX_EVENTS}"
        );
        for event in events {
            let name = event.name.escape_debug();
            if events
                .iter()
                .any(|other| other.name == event.name && other.source != event.source)
            {
                bail!("two different events are called '{name}'; give each its own name= term");
            }
        }
        Ok((plan, view))
    }
}

/// A port alone is on loopback. `:PORT` is refused, since elsewhere it means every interface.
fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let text = text.trim();
    match text.strip_prefix("localhost:").unwrap_or(text).parse() {
        Ok(port) => Ok((Ipv4Addr::LOCALHOST, port).into()),
        Err(_) => text.parse().or(Err(
            "write an IP address and a port, such as 127.0.0.1:9742, [::1]:9742 or 0.0.0.0:9742",
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_explicit_address_leaves_loopback() {
        for text in ["80", " localhost:80", "127.0.0.1:80\r\n"] {
            assert_eq!(address(text).unwrap().to_string(), "127.0.0.1:80");
        }
        assert_eq!(address("[::]:80").unwrap().to_string(), "[::]:80");
        for text in ["", ":80", "0.0.0.0", "65536", "node:80"] {
            assert!(address(text).is_err(), "{text}");
        }
    }
}
