//! The file through which one run of `serve` hands the workloads' totals to the next.
//!
//! It is written before a scrape is answered, so it is never behind what a scraper has seen. A file
//! that were behind would make a counter fall, and Prometheus would then count the whole total again.

use std::fs::{self, DirBuilder};
use std::io;
use std::net::SocketAddr;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use ktally::Header;
use ktally::host::{boot_id, replace_file};
use serde::{Deserialize, Serialize};

use super::store::Total;
use crate::exit::warn;

pub(super) const DEFAULT_DIRECTORY: &str = "/run/ktally";
const VERSION: u32 = 1;

#[derive(Debug, Serialize, Deserialize)]
struct Contents<Totals> {
    version: u32,
    /// The file is not synced, so after a power cut it may be behind.
    boot: String,
    /// The names of the events, in the order of each total's counts.
    events: Vec<String>,
    workloads: Totals,
}

#[derive(Debug)]
pub(super) struct StateFile {
    path: PathBuf,
    boot: String,
    events: Vec<String>,
    has_failed: bool,
}

impl StateFile {
    /// The file of the exporter that listens on `address`, and the totals that it holds.
    pub fn open(
        directory: &Path,
        address: SocketAddr,
        header: &Header,
    ) -> Result<(Self, Vec<Total>)> {
        let open = || {
            let file = Self {
                path: directory.join(format!("totals-{address}.json")),
                boot: boot_id()?,
                events: Vec::from_iter(header.events.iter().map(|event| event.name.to_string())),
                has_failed: false,
            };
            (DirBuilder::new().recursive(true).mode(0o700)).create(directory)?;
            let totals = file.read().unwrap_or_else(|cause| {
                let path = file.path.display();
                warn(format_args!(
                    "totals start at zero: cannot use '{path}': {cause}"
                ));
                Vec::new()
            });
            // This shows at once whether the directory can be written.
            file.write(&totals)?;
            anyhow::Ok((file, totals))
        };
        open().with_context(|| {
            let directory = directory.display();
            format!("cannot keep totals over a restart in '{directory}' (set with --state-dir)")
        })
    }

    pub fn save(&mut self, totals: &[Total]) {
        let Err(cause) = self.write(totals) else {
            return;
        };
        // No file is safer than one that is behind.
        let _ = fs::remove_file(&self.path);
        if !std::mem::replace(&mut self.has_failed, true) {
            let path = self.path.display();
            warn(format_args!(
                "cannot write '{path}': {cause}; totals may start at zero after a restart"
            ));
        }
    }

    fn read(&self) -> Result<Vec<Total>> {
        let bytes = match fs::read(&self.path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            bytes => bytes?,
        };
        let contents: Contents<_> = serde_json::from_slice(&bytes)?;
        ensure!(contents.version == VERSION, "a later ktally wrote it");
        ensure!(contents.boot == self.boot, "it is from an earlier boot");
        ensure!(contents.events == self.events, "it has other events");
        Ok(contents.workloads)
    }

    fn write(&self, workloads: &[Total]) -> io::Result<()> {
        let contents = Contents {
            version: VERSION,
            boot: self.boot.clone(),
            events: self.events.clone(),
            workloads,
        };
        let draft = self.path.with_extension("new");
        replace_file(&self.path, &draft, 0o600, &serde_json::to_vec(&contents)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A file of version 1. Later releases must go on reading it.
    const FIRST: &str = r#"{"version":1,"boot":"@","events":["cs"],"workloads":[
        {"namespace":"shop","workload":"shop/web","is_held":true,
         "usage":{"cpu_time":{"secs":1,"nanos":2},"counts":[{"value":7,"raw":7,"enabled":3,"running":3}]},
         "waits":{"behind":{"neighbour":1,"own":2,"unknown":3},"throttled":4,"wakeup":5,"sampled":6,"caused":7,
                  "lengths":[1,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0],"softirqs":[0,0,0,8,0,0,0,0,0,0],
                  "beside":{"neighbour":0,"own":0,"unknown":9}}}]}"#;

    fn totals_in(text: &str) -> Result<Vec<Total>> {
        let directory = tempfile::tempdir().unwrap();
        let file = StateFile {
            path: directory.path().join("totals.json"),
            boot: "@".into(),
            events: vec!["cs".into()],
            has_failed: false,
        };
        fs::write(&file.path, text).unwrap();
        file.read()
    }

    #[test]
    fn the_first_version_is_read_whole() {
        let totals = serde_json::to_value(totals_in(FIRST).unwrap()).unwrap();
        let whole: serde_json::Value = serde_json::from_str(FIRST).unwrap();
        assert_eq!(totals, whole["workloads"]);
    }

    #[test]
    fn totals_that_may_be_behind_or_mean_something_else_are_not_used() {
        for (old, new, cause) in [
            ("@", "other", "earlier boot"),
            ("\"cs\"", "\"faults\"", "other events"),
            (":1,\"boot", ":2,\"boot", "later ktally"),
            ("}}}]}", "", "EOF"),
        ] {
            let message = totals_in(&FIRST.replace(old, new)).unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }
}
