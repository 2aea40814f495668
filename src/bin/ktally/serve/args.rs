//! The flags of `ktally serve`.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail, ensure};

use super::book::Limits;
use crate::args::default_events::DefaultEvents;
use crate::exit::say;
use crate::select;
use ktally::event::{self, Catalog, Event, Options};

const SOFTWARE_EVENTS: &str = "cpu-clock,context-switches,cpu-migrations,page-faults";
/// Each is read at every switch between cgroups, and multiplies the series.
const MAX_EVENTS: usize = 128;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Address and port to serve on; 0.0.0.0:PORT is every interface
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:9742", value_parser = address)]
    pub(super) listen: SocketAddr,

    /// Events to count, as for `ktally stat` [default: CPU time, switches, migrations, faults, and
    /// the hardware events that fit]
    #[arg(short, long, value_name = "EVENTS")]
    event: Vec<String>,

    /// Where the CPU vendor's event tables are
    #[arg(long, value_name = "DIR")]
    events_dir: Option<PathBuf>,

    /// Most containers and cgroups to export; the rest add up in id="(overflow)"
    #[arg(long, value_name = "N", default_value_t = 10_000,
          value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    max_series: u32,

    /// How long a finished container stays; make it several scrape intervals
    #[arg(long, value_name = "SECONDS", default_value_t = 180,
          value_parser = clap::value_parser!(u64).range(1..=86_400))]
    keep_ended: u64,

    #[command(flatten)]
    pub(super) select: select::Args,

    #[command(flatten)]
    pub(super) cgroups: select::CgroupArgs,

    #[command(flatten)]
    pub(super) cpus: select::CpuArgs,

    #[command(flatten)]
    pub(super) overhead: select::OverheadArgs,
}

impl Args {
    pub(super) fn limits(&self) -> Limits {
        Limits {
            max_series: self.max_series as usize,
            keep_ended: Duration::from_secs(self.keep_ended),
        }
    }

    pub(super) fn events(&self) -> Result<Vec<Event>> {
        let catalog = Catalog::new(Options {
            events_dir: self.events_dir.clone(),
            guests: self.select.guests(true),
            ..Options::default()
        });
        let mut events = Vec::new();
        for list in &self.event {
            events.extend(catalog.parse(list)?);
        }
        if self.event.is_empty() {
            let defaults = DefaultEvents::choose(&catalog, SOFTWARE_EVENTS)?;
            events = defaults.events;
            if !defaults.left_out.is_empty() {
                say(format_args!(
                    "ktally: left out {}: this machine has too few hardware counters; name events with -e to get estimates",
                    defaults.left_out.join(", ")
                ));
            }
        }
        for warning in catalog.take_warnings() {
            say(format_args!("ktally: {warning}"));
        }
        let events = event::sum_kinds_of_core(events);
        let count = events.len();
        ensure!(
            count <= MAX_EVENTS,
            "{count} events are too many to export; choose at most {MAX_EVENTS}"
        );
        for event in &events {
            let name = event.name.escape_debug();
            select::ensure_per_cgroup(event)?;
            if events
                .iter()
                .any(|other| other.name == event.name && other.source != event.source)
            {
                bail!("two different events are called '{name}'; give each its own name= term");
            }
        }
        Ok(events)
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
