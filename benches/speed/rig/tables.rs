//! A program that prints a table after each interval.

use std::time::Duration;

use super::contest::Contender;
use super::usage;
use crate::support::{Process, process};

pub struct Tables {
    process: Process,
    file: String,
    /// What each table begins with.
    heading: &'static str,
}

impl Tables {
    pub fn start(who: &Contender, file: String, heading: &'static str) -> Self {
        let redirect = process::words(&format!("sh -c 'exec \"$@\" >{file}' sh"));
        Self {
            process: Process::start(&[redirect, who.command("")].concat()),
            file,
            heading,
        }
    }

    pub fn text(&self) -> String {
        std::fs::read_to_string(&self.file).unwrap_or_default()
    }

    /// The tables and the CPU time so far, once `more` further tables have been printed.
    pub fn after(&self, more: usize) -> (f64, f64) {
        let (pid, tables) = (self.process.pid(), |text: &str| {
            text.matches(self.heading).count()
        });
        let enough = tables(&self.text()) + more;
        while tables(&self.text()) < enough {
            assert!(usage::is_alive(pid), "ended: {}", self.process.stderr());
            std::thread::sleep(Duration::from_millis(50));
        }
        // Both at one moment between two tables.
        self.process.wait_until_asleep();
        let time = usage::cpu_time(pid);
        let written = std::fs::metadata(&self.file).unwrap().len() as usize;
        (tables(&self.text()[..written]) as f64, time)
    }
}
