use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::tests::made_up::{frame, row};
use ktally::{By, Count};

const ROUND: Duration = Duration::from_secs(15);
/// The namespace of a row whose name may still be found.
const UNKNOWN: &str = "?";
const KEEP_ENDED: Duration = Duration::from_secs(40);

/// A store, and three scrapers that sum increases as Prometheus does.
struct Rig {
    store: SeriesStore,
    /// The cgroups that have not ended, by path.
    living: BTreeMap<String, FrameRow>,
    rows_made: u64,
    rounds: usize,
    charged: u64,
    /// Before the last restart.
    charged_earlier: u64,
    /// The last value of each container's series.
    last_seen: BTreeMap<(Arc<Labels>, u32), u64>,
    scrapers: [Scraper; 3],
}

#[derive(Default)]
struct Scraper {
    last_seen: BTreeMap<Arc<Labels>, u64>,
    /// By workload.
    increases: BTreeMap<String, u64>,
}

impl Scraper {
    fn read(&mut self, page: &Page) {
        for series in &page.series[Scope::Workloads as usize] {
            let now = value(&series.usage);
            if let Some(before) = self.last_seen.insert(Arc::clone(&series.labels), now) {
                let increase = self.increases.entry(series.labels.workload.clone());
                *increase.or_default() += now.checked_sub(before).unwrap_or(now);
            }
        }
    }
}

fn value(usage: &Usage) -> u64 {
    usage.count(0).unwrap_or_default().value
}

impl Rig {
    fn unscraped(max_series: usize) -> Self {
        let limits = Limits {
            max_series,
            max_scrape_bytes: 16 << 20,
            keep_ended: KEEP_ENDED,
            scrape_interval: 3 * ROUND,
        };
        Self {
            store: SeriesStore::new(limits, |_| TextSize::default(), false),
            living: BTreeMap::new(),
            rows_made: 0,
            rounds: 0,
            charged: 0,
            charged_earlier: 0,
            last_seen: BTreeMap::new(),
            scrapers: Default::default(),
        }
    }

    fn new(max_series: usize) -> Self {
        let mut rig = Self::unscraped(max_series);
        rig.scrape();
        rig
    }

    /// Ends the exporter just after a scrape, and starts one that goes on from its totals.
    fn restart(&mut self, max_series: usize) {
        let totals = self.store.totals().unwrap();
        self.store = Self::unscraped(max_series).store;
        self.store.continue_from(totals);
        self.charged_earlier += mem::take(&mut self.charged);
        self.last_seen.clear();
    }

    /// A frame of `(id, namespace, count, ended)`; the namespace is the workload too. A cgroup that is left out ends.
    fn round(&mut self, work: &[(&str, &str, u64, bool)]) -> &mut Self {
        let is_left_out = |path: &String, _: &mut _| work.iter().all(|row| row.0 != path);
        let mut rows: Vec<_> = self
            .living
            .extract_if(.., is_left_out)
            .map(|(_, row)| row)
            .collect();
        for row in &mut rows {
            (row.usage, row.ended) = (Usage::default(), true);
        }
        for &(path, namespace, count, ended) in work {
            self.rows_made += 1;
            let id = self.living.remove(path).map(|row| row.id.0);
            let counts = vec![Some(Count::scaled(count, count, count))];
            let usage = Usage::new(Duration::from_nanos(count), counts);
            let mut row = row(
                id.unwrap_or(self.rows_made),
                path.trim_start_matches('/'),
                usage,
            );
            let identity = Arc::make_mut(&mut row.identity);
            (identity.namespace, identity.settled) = (namespace.into(), namespace != UNKNOWN);
            identity.workload = namespace.into();
            row.ended = ended;
            if !row.is_last() {
                self.living.insert(path.into(), row.clone());
            }
            rows.push(row);
            self.charged += count;
        }
        let frame = frame(ROUND, rows);
        self.store.add(&frame, &Query::new(By::Cgroup));
        self.rounds += 1;
        self
    }

    /// Checks what must hold in every scrape, and gives each container as `id namespace value`.
    /// The scrapers take turns.
    fn scrape(&mut self) -> Vec<String> {
        let page = self.store.scrape();
        self.scrapers[self.rounds % 3].read(&page);
        for series in &page.series {
            let distinct: BTreeSet<_> = series.iter().map(|series| &series.labels).collect();
            assert_eq!(distinct.len(), series.len(), "a label set appears twice");
        }
        let [containers, _] = page.series;
        let shown: u64 = containers.iter().map(|series| value(&series.usage)).sum();
        assert_eq!(shown + value(&page.expired), self.charged);

        let mut lines = Vec::new();
        for series in containers {
            let (labels, value) = (series.labels, value(&series.usage));
            lines.push(format!("{} {} {value}", labels.id, labels.namespace));
            let before = self.last_seen.insert((labels, series.generation), value);
            assert!(before <= Some(value), "a counter fell");
        }
        lines
    }

    /// Lets every scraper see everything, and gives the increases on which they agree.
    fn increases(&mut self) -> Vec<(&str, u64)> {
        for _ in 0..8 {
            self.round(&[]).scrape();
        }
        let [first, second, third] = self.scrapers.each_ref().map(|scraper| {
            let increases = scraper.increases.iter().filter(|(_, sum)| **sum > 0);
            Vec::from_iter(increases.map(|(workload, sum)| (&**workload, *sum)))
        });
        assert_eq!((&first, &first), (&second, &third));
        first
    }
}

#[test]
fn a_new_workloads_first_job_is_an_increase_for_every_scraper() {
    let mut rig = Rig::new(9);
    let during = ["(overflow)  0", "/job ci 70"];
    assert_eq!(rig.round(&[("/job", "ci", 70, true)]).scrape(), during);
    assert_eq!(rig.increases(), [("ci", 70)]);
    assert_eq!(rig.scrape(), ["(overflow)  0"]);
}

#[test]
fn a_start_without_totals_shows_as_a_reset_even_if_the_same_total_is_reached_before_the_first_scrape()
 {
    let mut rig = Rig::new(9);
    rig.round(&[("/job", "ci", 70, true)]).scrape();
    rig.increases();
    let mut rig = Rig {
        scrapers: rig.scrapers,
        ..Rig::unscraped(9)
    };
    for _ in 0..7 {
        rig.round(&[("/job", "ci", 10, true)]);
    }
    assert_eq!(rig.increases(), [("ci", 140)]);
}

#[test]
fn restarts_lose_neither_what_was_shown_nor_what_still_read_zero() {
    let mut rig = Rig::new(9);
    rig.round(&[("/job", "old", 70, true)]).scrape();
    rig.increases();
    for _ in 0..3 {
        let work = [("/a", "old", 1, true), ("/b", "new", 5, true)];
        rig.round(&work).scrape();
        rig.restart(9);
    }
    assert_eq!(rig.increases(), [("new", 15), ("old", 73)]);
    for _ in 0..250 {
        rig.round(&[]).scrape();
    }
    assert_eq!(rig.store.scrape().series.map(|all| all.len()), [1, 1]);
}

#[test]
fn a_workload_that_was_dropped_comes_back_with_its_next_job_whole() {
    let mut rig = Rig::new(9);
    for _day in 0..2 {
        rig.round(&[("/job", "ci", 70, true)]).scrape();
        for _ in 0..250 {
            rig.round(&[]).scrape();
        }
        assert_eq!(rig.store.scrape().series.map(|all| all.len()), [1, 1]);
    }
    assert_eq!(rig.increases(), [("ci", 140)]);
}

#[test]
fn history_from_long_before_the_first_scrape_makes_no_spike() {
    let mut rig = Rig::unscraped(9);
    for _ in 0..100 {
        rig.round(&[("/web", "shop", 1000, false)]);
    }
    assert_eq!(rig.increases(), []);
}

#[test]
fn a_restart_continues_its_series_and_a_cgroup_that_never_ran_has_none() {
    let mut rig = Rig::new(9);
    rig.round(&[("/web", "", 5, true), ("/empty", "", 0, false)]);
    rig.round(&[("/web", "", 2, false)]);
    for _ in 0..9 {
        rig.round(&[("/web", "", 0, false)]);
    }
    assert_eq!(rig.scrape(), ["(overflow)  0", "/web  7"]);
}

#[test]
fn counts_wait_for_a_name_even_past_the_end_and_are_added_once() {
    let mut rig = Rig::new(9);
    rig.round(&[("/job", UNKNOWN, 5, false)]);
    rig.round(&[("/job", UNKNOWN, 2, true)]);
    assert_eq!(rig.store.scrape().series.map(|all| all.len()), [1, 1]);
    let named = ["(overflow)  0", "/job ci 7"];
    assert_eq!(rig.round(&[("/job", "ci", 0, true)]).scrape(), named);
    assert!(rig.store.unnamed.is_empty() && rig.store.named.is_empty());
}

#[test]
fn blame_waits_for_the_culprits_name_even_past_the_victims_end() {
    let (mut store, query) = (Rig::new(9).store, Query::default());
    let [mut victim, culprit] = [(1, "k8s/a/victim/c"), (2, "k8s/a/culprit/c")]
        .map(|(id, path)| row(id, path, Usage::default()));
    let mut waits = Waits::default();
    waits.neighbours.push((culprit.id, 1_000_000_000));
    (victim.waits, victim.ended) = (Some(waits.into()), true);
    let mut unnamed = culprit.clone();
    unnamed.identity = Arc::default();
    store.add(&frame(ROUND, vec![victim, unnamed]), &query);
    assert!(store.scrape().pairs[0].is_empty());
    store.add(&frame(ROUND, vec![culprit]), &query);
    let pairs = &store.scrape().pairs[0];
    let pairs = (pairs.iter()).map(|pair| (&*pair.victim.workload, &*pair.culprit.workload));
    assert_eq!(Vec::from_iter(pairs), [("a/victim", "a/culprit")]);
    assert_eq!((store.contacts.len(), store.named.len()), (0, 1));
}

#[test]
fn past_the_cap_finished_containers_give_way_and_then_counts_go_to_the_overflow() {
    let mut rig = Rig::new(1);
    rig.round(&[("/job", "", 8, true)]);
    rig.round(&[
        ("/a", "", 1, false),
        ("/b", "", 2, false),
        ("/c", "", 4, true),
    ]);
    assert_eq!(rig.scrape(), ["(overflow)  6", "/a  1"]);
    assert_eq!(rig.store.scrape().overflowing, 2);
    assert_eq!(rig.increases(), [("(host)", 15)]);
}

#[test]
fn idle_time_never_goes_to_the_overflow_series() {
    let mut rig = Rig::new(1);
    rig.round(&[("/a", "", 1, false), ("idle", "", 8, false)]);
    assert_eq!(rig.scrape(), ["(idle)  8", "(overflow)  0", "/a  1"]);
}

proptest! {
    #![proptest_config(Config {
        cases: 500,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..Config::default()
    })]

    /// Few names, so that they collide, change namespace, end and come back.
    #[test]
    fn each_scraper_meets_every_event_once(
        restarts in prop::collection::btree_set(0..40_usize, 0..6),
        max_series in prop_oneof![Just(100_usize), 1..6_usize],
        rounds in prop::collection::vec(
            prop::collection::vec(
                (
                    prop::sample::select(&["/a", "/b", "/c"][..]),
                    prop::sample::select(&["", "x", "y"][..]),
                    prop_oneof![Just(0), 1..1000_u64],
                    any::<bool>(),
                ),
                0..4,
            ),
            0..40,
        ),
    ) {
        let mut rig = Rig::new(max_series);
        for (round, charges) in rounds.iter().enumerate() {
            rig.round(charges);
            // The cap also sizes the memory of generations, and a tiny one forgets at once.
            if max_series < 100 {
                rig.last_seen.clear();
            }
            rig.scrape();
            if restarts.contains(&round) {
                rig.restart(max_series);
            }
        }
        let increase: u64 = rig.increases().iter().map(|(_, sum)| sum).sum();
        prop_assert_eq!(increase, rig.charged_earlier + rig.charged);
    }
}
