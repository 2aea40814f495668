//! Runs of `ktally serve`, and what they export.

use std::io::{Read, Write};
use std::net::TcpStream;

use super::contest::Contender;
use super::counting::Counts;
use super::usage;
use crate::support::{Process, process};

/// An exporter that runs until it is dropped.
pub struct Serving {
    pub process: Process,
    address: String,
}

impl Serving {
    /// Returns once the exporter answers.
    pub fn start(who: &Contender, options: &str) -> Self {
        let process = Process::start(&who.command(&format!("--listen 127.0.0.1:0 {options}")));
        let has_started = || process.stderr().contains("/metrics");
        process::eventually(|| has_started() || !usage::is_alive(process.pid()));
        let said = process.stderr();
        let address = said.split("http://").nth(1);
        let address = address.and_then(|url| url.split_once("/metrics"));
        let (address, _) = address.unwrap_or_else(|| panic!("did not start: {said}"));
        let address = address.to_owned();
        Self { process, address }
    }

    pub fn scrape(&self) -> String {
        let mut page = String::new();
        let mut stream = TcpStream::connect(&self.address).unwrap();
        stream.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        stream.read_to_string(&mut page).unwrap();
        page
    }

    pub fn counts(&self) -> Counts {
        let mut counts = Counts::default();
        for line in totals(&self.scrape()) {
            let label = |start: &str| line.split_once(start)?.1.split('"').next();
            let (_, value) = line.rsplit_once(' ').unwrap();
            if let (Some(cgroup), Some(event)) = (label("id=\"/"), label("event=\"")) {
                counts.add(cgroup.into(), event.into(), value.parse().unwrap());
            }
        }
        counts
    }
}

/// The lines of a page that hold an event's count.
pub fn totals(page: &str) -> impl Iterator<Item = &str> {
    page.lines()
        .filter(|line| line.starts_with("container_perf_events_total"))
}
