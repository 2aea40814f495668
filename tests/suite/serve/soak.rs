//! `serve` under cgroup churn, for `KTALLY_SOAK_MINUTES`: totals are exact and memory is flat.

use std::time::{Duration, Instant};

use super::COUNTING;
use super::exporter::{Exporter, Scrape, container};
use crate::support::process::eventually;
use crate::support::{Process, Scratch, Suite};

const JOBS_PER_ROUND: u64 = 20;
const ROUND: Duration = Duration::from_secs(1);
const OURS: &str = r#"namespace="soak""#;
/// From the second quarter to the last. In 30 minutes, that is under 60 bytes for each job.
const MAX_GROWTH_BYTES: f64 = 1e6;

pub fn register(suite: &mut Suite) {
    let minutes = std::env::var("KTALLY_SOAK_MINUTES").ok();
    let rounds = minutes.map_or(3, |minutes| {
        let minutes: u64 = minutes
            .trim()
            .parse()
            .expect("KTALLY_SOAK_MINUTES is a whole number");
        60 * minutes.max(1)
    });
    suite.named("serve::soak", COUNTING, move || soak(rounds));
}

/// Sums increases as Prometheus does.
#[derive(Default)]
struct Scraper {
    last: Scrape,
    increase: u64,
    resident_bytes: Vec<f64>,
}

impl Scraper {
    fn scrape(&mut self, exporter: &Exporter) {
        let scrape = exporter.scrape();
        self.increase += scrape.increase(&self.last, OURS);
        self.resident_bytes
            .push(scrape.0["ktally_resident_memory_bytes"]);
        self.last = scrape;
    }
}

fn soak(rounds: u64) {
    let top = Scratch::new();
    let flags = "-e cpu-clock,cs,faults --keep-ended 3 --namespace soak --max-series 1000";
    let exporter = Exporter::start(flags);
    let home = top.child("home");
    let mut worker = Process::worker(&format!("join {home}"));
    let mut scraper = Scraper::default();
    let mut random = fastrand::Rng::with_seed(1);
    let (mut calls, mut living) = (0, Vec::new());

    // The first job makes the heir, which must be scraped before it grows however slow the machine is.
    for round in 0..=rounds {
        let began = Instant::now();
        let jobs = if round == 0 { 1 } else { JOBS_PER_ROUND };
        for serial in (round * JOBS_PER_ROUND..).take(jobs as usize) {
            let link = exporter.name(serial, &format!("job-{serial}_soak_task"));
            living.push((container(&top, serial), link, round + random.u64(0..3) * 2));
        }
        for (job, _, _) in &living {
            let more = if round == 0 { 0 } else { random.u64(1..500) };
            worker.run(&format!("join {job} calls {more}"));
            calls += more;
        }
        worker.run(&format!("join {home}"));
        let is_over = |(_, _, last_round): &mut (_, _, u64)| {
            *last_round <= round || round == rounds || round == 0
        };
        let over = Vec::from_iter(living.extract_if(.., is_over));
        for (job, _, _) in &over {
            std::fs::remove_dir(job.path()).unwrap();
        }
        if round == 0 {
            exporter.await_calls(r#"id="(ended)",image="",name="",namespace="soak""#, &[0]);
        }
        scraper.scrape(&exporter);
        std::thread::sleep(ROUND.saturating_sub(began.elapsed()));
        // The last jobs' links stay: nothing waits for their names to be read.
        for (_, link, _) in over.iter().filter(|_| round < rounds) {
            std::fs::remove_file(link).unwrap();
        }
    }

    let quarter = scraper.resident_bytes.len() / 4;
    let peak = |part: usize| {
        scraper.resident_bytes[part * quarter..][..quarter]
            .iter()
            .copied()
            .fold(0.0, f64::max)
    };
    let peaks = [0, 1, 2, 3].map(peak);
    eventually(|| {
        std::thread::sleep(ROUND / 4);
        scraper.scrape(&exporter);
        scraper.last.calls(OURS).len() == 1
    });
    if rounds >= 60 {
        let (jobs, counted) = (rounds * JOBS_PER_ROUND, scraper.increase);
        let (megabytes, cpu) = (
            peaks.map(|bytes| bytes / 1e6),
            scraper.last.0["ktally_cpu_seconds_total"],
        );
        println!(
            "{jobs} jobs, {calls} calls, {counted} counted; peak MB by quarter {megabytes:.2?}; {cpu:.1} s of CPU"
        );
        assert!(peaks[3] - peaks[1] < MAX_GROWTH_BYTES, "memory grows");
    }
    assert_eq!(scraper.increase, calls);
    assert_eq!(scraper.last.losses(), 0.0);
}
