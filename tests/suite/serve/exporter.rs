//! A running `ktally serve`, and a scraper that checks every document that it reads.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use tempfile::TempDir;

use crate::support::cgroup::Cgroup;
use crate::support::process::{eventually, ktally, workload};
use crate::support::{GETPPID, Process, machine, retry};

#[derive(Debug)]
pub struct Exporter {
    pub process: Process,
    address: SocketAddr,
    host_root: TempDir,
}

impl Exporter {
    /// Counts `getppid` calls, and takes names from an empty directory of its own.
    pub fn start(flags: &str) -> Self {
        Self::launch("", &format!("-e {GETPPID} {flags}"))
    }

    /// Takes these steps in ktally's own process first, and counts what the flags say.
    pub fn launch(steps: &str, flags: &str) -> Self {
        let host_root = tempfile::tempdir().unwrap();
        std::fs::create_dir_all(host_root.path().join("var/log/containers")).unwrap();
        let root = host_root.path().display();
        let line = format!("serve --listen 0 --host-root {root} {flags}");
        let line = [workload(&format!("{steps} command")), ktally(&line)];
        let process = Process::start(&line.concat());
        let announced = || {
            let stderr = process.stderr();
            stderr
                .split_once("http://")?
                .1
                .split_once("/metrics")?
                .0
                .parse()
                .ok()
        };
        let has_exited = || machine::read(format!("/proc/{}/stat", process.pid())).contains(") Z ");
        eventually(|| announced().is_some() || has_exited());
        Self {
            address: announced().unwrap_or_else(|| panic!("{}", process.stderr())),
            process,
            host_root,
        }
    }

    /// Gives container number `serial` its names, as a kubelet does. Removing the link undoes it.
    pub fn name(&self, serial: u64, pod_namespace_container: &str) -> std::path::PathBuf {
        let link = format!(
            "var/log/containers/{pod_namespace_container}-{}.log",
            container_id(serial)
        );
        let link = self.host_root.path().join(link);
        std::os::unix::fs::symlink("/nowhere", &link).unwrap();
        link
    }

    pub fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(self.address).unwrap();
        stream
            .set_read_timeout(Some(Duration::from_secs(120)))
            .unwrap();
        stream
    }

    /// All of the answer that arrives before the connection ends.
    pub fn exchange(&self, request: &str) -> String {
        let (mut stream, mut answer) = (self.connect(), Vec::new());
        let _ = stream.write_all(request.as_bytes());
        let _ = stream.read_to_end(&mut answer);
        String::from_utf8(answer).unwrap()
    }

    pub fn scrape(&self) -> Scrape {
        let scrape = self.scrape_despite_skips();
        retry::abandon_if_disturbed(&self.process.stderr());
        scrape
    }

    pub fn scrape_despite_skips(&self) -> Scrape {
        let answer = self.exchange("GET /metrics HTTP/1.0\r\n\r\n");
        assert!(
            answer.starts_with("HTTP/1.0 200"),
            "{answer}{}",
            self.process.stderr()
        );
        let body = answer.split_once("\r\n\r\n").unwrap().1;
        assert!(!body.contains(|c: char| c.is_control() && c != '\n'));
        let mut series = BTreeMap::new();
        for line in body.lines().filter(|line| !line.starts_with('#')) {
            let (name, value) = line.rsplit_once(' ').unwrap();
            let earlier = series.insert(name.to_owned(), value.parse().unwrap());
            assert_eq!(earlier, None, "{name} appears twice");
        }
        assert!(
            series.contains_key("ktally_series"),
            "the document is cut short"
        );
        Scrape(series)
    }

    /// Scrapes until the calls in the series that hold `text` are these.
    #[track_caller]
    pub fn await_calls(&self, text: &str, expected: &[u64]) {
        let mut calls = Vec::new();
        eventually(|| {
            std::thread::sleep(Duration::from_millis(100));
            calls = self.scrape().calls(text);
            calls == expected
        });
        assert_eq!(calls, expected, "{text}");
    }
}

/// Every exporter sees the cgroups of all running tests, so each test's thread has its own ids.
pub fn container_id(serial: u64) -> String {
    format!(
        "{serial:032x}{:032x}",
        rustix::thread::gettid().as_raw_pid()
    )
}

/// Makes the cgroup of container number `serial`.
pub fn container(pod: &Cgroup, serial: u64) -> Cgroup {
    pod.child(&format!("cri-containerd-{}.scope", container_id(serial)))
}

/// The value of each series, by its name and labels as they were written.
#[derive(Debug, Default)]
pub struct Scrape(pub BTreeMap<String, f64>);

impl Scrape {
    /// The `getppid` series that hold `text`.
    pub fn series<'a>(&'a self, text: &'a str) -> impl Iterator<Item = (&'a str, u64)> {
        let wanted = self.0.iter().filter(move |(name, _)| {
            name.starts_with("container_perf_events_total{")
                && name.contains(GETPPID)
                && name.contains(text)
        });
        wanted.map(|(name, value)| (&**name, *value as u64))
    }

    /// The sum of an event's series that hold `text`.
    pub fn sum(&self, event: &str, text: &str) -> f64 {
        let label = format!("event=\"{event}\"");
        (self.values("container_perf_events_total", &[&label, text])).sum()
    }

    /// The values of a family's series that hold all of the `texts`.
    pub fn values(&self, family: &str, texts: &[&str]) -> impl Iterator<Item = f64> {
        let is_wanted = move |name: &str| {
            name.split('{').next() == Some(family) && texts.iter().all(|text| name.contains(text))
        };
        let series = self.0.iter().filter(move |(name, _)| is_wanted(name));
        series.map(|(_, value)| *value)
    }

    pub fn workload_calls(&self, workload: &str) -> Option<u64> {
        let label = format!("workload=\"{workload}\"");
        let labels = [GETPPID, &label];
        let calls = self.values("ktally_workload_events_total", &labels).next();
        calls.map(|calls| calls as u64)
    }

    pub fn calls(&self, text: &str) -> Vec<u64> {
        self.series(text).map(|(_, calls)| calls).collect()
    }

    /// What `sum(increase())` makes of the step from `earlier`: new series add nothing.
    pub fn increase(&self, earlier: &Self, text: &str) -> u64 {
        let steps = self.series(text).filter_map(|(name, calls)| {
            let step = calls.checked_sub(*earlier.0.get(name)? as u64);
            Some(step.unwrap_or_else(|| panic!("{name} fell")))
        });
        steps.sum()
    }

    /// The loss counters that are not zero.
    pub fn losses(&self) -> Vec<(&String, &f64)> {
        let is_loss =
            |(name, times): &(&String, &f64)| name.starts_with("ktally_losses") && **times > 0.0;
        self.0.iter().filter(is_loss).collect()
    }
}
