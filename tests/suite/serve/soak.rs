//! `serve` under cgroup churn, for `KTALLY_SOAK_MINUTES`: totals are exact and memory is flat.

use std::collections::{HashMap, VecDeque};
use std::fs;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::COUNTING;
use super::exporter::{Exporter, Scrape, container};
use crate::support::cgroup::Cgroup;
use crate::support::process::eventually;
use crate::support::{Process, Scratch, Suite, machine};

const JOBS_PER_ROUND: u64 = 20;
const ROUND: Duration = Duration::from_secs(1);
const OURS: &str = r#"namespace="soak""#;
const WORKLOAD: &str = "soak/job";
/// From the second quarter to the last. In 30 minutes, that is under 60 bytes for each job.
const MAX_GROWTH_MB: f64 = 1.0;
/// As with a kubelet, a log link outlives its container.
const MAX_LINKS: usize = 300;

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
    /// The last value of each cgroup's series.
    by_id: HashMap<String, u64>,
    resident_bytes: Vec<f64>,
}

impl Scraper {
    fn scrape(&mut self, exporter: &Exporter) {
        let scrape = exporter.scrape_despite_skips();
        if let Some(before) = self.last.workload_calls(WORKLOAD) {
            self.increase += scrape.workload_calls(WORKLOAD).unwrap() - before;
        }
        self.resident_bytes
            .push(scrape.0["ktally_resident_memory_bytes"]);
        for (series, calls) in scrape.series(OURS) {
            let id = series
                .split_once("id=\"/")
                .and_then(|(_, rest)| rest.split_once('"'));
            self.by_id.extend(id.map(|(id, _)| (id.to_owned(), calls)));
        }
        self.last = scrape;
    }
}

fn soak(rounds: u64) {
    let is_long = rounds >= 60;
    let keep_ended = if is_long { 10 } else { 4 };
    let top = Scratch::new();
    let exporter = Exporter::start(&format!(
        "-e cpu-clock,cs,faults --keep-ended {keep_ended} --scrape-interval 1 --namespace soak --max-series 1000"
    ));
    let mut scraper = Scraper::default();
    let mut churn = Churn::new(&top, &exporter);

    // The workload must be scraped before it grows, however slow the machine is.
    churn.start(1, 0..=0);
    churn.work(0..=0);
    eventually(|| {
        scraper.scrape(&exporter);
        scraper.last.workload_calls(WORKLOAD).is_some()
    });

    for left in (0..rounds).rev() {
        let began = Instant::now();
        churn.start(JOBS_PER_ROUND, 0..=left.min(3));
        churn.work(1..=500);
        scraper.scrape(&exporter);
        std::thread::sleep(ROUND.saturating_sub(began.elapsed()));
    }
    let quarter = scraper.resident_bytes.len() / 4;
    let peaks = scraper.resident_bytes.chunks_exact(quarter);
    let peaks = Vec::from_iter(peaks.map(|part| part.iter().copied().fold(0.0, f64::max) / 1e6));

    eventually(|| {
        std::thread::sleep(ROUND / 4);
        scraper.scrape(&exporter);
        scraper.last.calls(OURS).is_empty()
    });
    let calls: u64 = churn.calls.values().sum();
    if is_long {
        let (jobs, counted) = (churn.started, scraper.increase);
        let cpu = scraper.last.0["ktally_cpu_seconds_total"];
        println!("{jobs} jobs made {calls} calls, and {counted} were counted");
        println!("the exporter used {cpu:.1} s of CPU; peak MB in each quarter: {peaks:.2?}");
    }
    // A long run cannot be repeated until a sandbox hides no switch (see `support::retry`). Each
    // switch that the exporter admits to have missed excuses one job.
    let mut losses = scraper.last.losses();
    let is_excuse = |(name, _): &mut (&String, _)| {
        let is_missed_switch = name.contains("hidden_switches") || name.contains("skipped");
        is_missed_switch && !machine::is_guest()
    };
    let skips: f64 = losses
        .extract_if(.., is_excuse)
        .map(|(_, times)| times)
        .sum();
    assert_eq!(losses, []);
    let jobs = churn
        .calls
        .iter()
        .map(|(job, made)| (job, made, scraper.by_id.get(job)));
    let wrong = Vec::from_iter(jobs.filter(|(_, made, counted)| *counted != Some(made)));
    if skips > 0.0 {
        println!(
            "the kernel hid {skips} switches, and {} jobs are off",
            wrong.len()
        );
    }
    assert!(
        wrong.len() <= skips as usize,
        "cgroup, calls made, calls counted: {wrong:?}"
    );
    assert_eq!(scraper.increase, scraper.by_id.values().sum::<u64>());
    // This comes last, so that growth cannot hide a wrong count.
    if is_long {
        assert!(peaks[3] - peaks[1] < MAX_GROWTH_MB, "memory grows");
    }
}

/// Containers that come and go, and one process that works in each in turn.
struct Churn<'a> {
    top: &'a Cgroup,
    exporter: &'a Exporter,
    worker: Process,
    random: fastrand::Rng,
    /// Each with the number of rounds that it lives after the next.
    living: Vec<(Cgroup, u64)>,
    links: VecDeque<PathBuf>,
    started: u64,
    /// By cgroup.
    calls: HashMap<String, u64>,
}

impl<'a> Churn<'a> {
    fn new(top: &'a Cgroup, exporter: &'a Exporter) -> Self {
        Self {
            top,
            exporter,
            worker: Process::worker(""),
            random: fastrand::Rng::with_seed(1),
            living: Vec::new(),
            links: VecDeque::new(),
            started: 0,
            calls: HashMap::new(),
        }
    }

    fn start(&mut self, jobs: u64, more_rounds: RangeInclusive<u64>) {
        for _ in 0..jobs {
            self.started += 1;
            let serial = self.started;
            self.links.push_back(
                self.exporter
                    .name(serial, &format!("job_soak_task{serial}")),
            );
            self.living.push((
                container(self.top, serial),
                self.random.u64(more_rounds.clone()),
            ));
        }
        for link in self
            .links
            .drain(..self.links.len().saturating_sub(MAX_LINKS))
        {
            fs::remove_file(link).unwrap();
        }
    }

    /// Makes calls in each container, and removes those whose time is up.
    fn work(&mut self, calls: RangeInclusive<u64>) {
        let mut steps = String::new();
        for (job, _) in &self.living {
            let calls = self.random.u64(calls.clone());
            steps += &format!("join {job} calls {calls} ");
            *self.calls.entry(job.name.clone()).or_default() += calls;
        }
        self.worker.run(&format!("{steps} join {}", self.top));
        for (job, _) in self.living.extract_if(.., |(_, rounds)| *rounds == 0) {
            fs::remove_dir(job.path()).unwrap();
        }
        self.living.iter_mut().for_each(|(_, rounds)| *rounds -= 1);
    }
}
