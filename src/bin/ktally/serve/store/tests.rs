use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::tests::made_up::{frame, row};
use ktally::{By, Count};

const SCRAPE_INTERVAL: Duration = Duration::from_secs(15);
/// The namespace of a row whose name may still be found.
const UNKNOWN: &str = "?";
const KEEP_ENDED: Duration = Duration::from_secs(40);

/// A store, and a scraper that sums increases as Prometheus does.
struct Rig {
    store: SeriesStore,
    /// The cgroups that have not ended, by path.
    living: BTreeMap<String, FrameRow>,
    rows_made: u64,
    charged: u64,
    last_seen: BTreeMap<(Arc<Labels>, u32), u64>,
    increase: u64,
}

fn value(usage: &Usage) -> u64 {
    usage.count(0).unwrap_or_default().value
}

impl Rig {
    fn new(max_series: usize) -> Self {
        let limits = Limits {
            max_series,
            keep_ended: KEEP_ENDED,
        };
        let mut rig = Self {
            store: SeriesStore::new(limits, false),
            living: BTreeMap::new(),
            rows_made: 0,
            charged: 0,
            last_seen: BTreeMap::new(),
            increase: 0,
        };
        rig.scrape();
        rig
    }

    /// A frame of `(id, namespace, count, ended)`. A cgroup that is left out ends.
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
            row.ended = ended;
            if !row.is_last() {
                self.living.insert(path.into(), row.clone());
            }
            rows.push(row);
            self.charged += count;
        }
        let frame = frame(SCRAPE_INTERVAL, rows);
        self.store.add(&frame, &Query::new(By::Cgroup));
        self
    }

    /// Checks what must hold in every scrape, and gives each series as `id namespace value`.
    fn scrape(&mut self) -> Vec<String> {
        let page = self.store.scrape();
        let distinct: BTreeSet<_> = page.series.iter().map(|series| &series.labels).collect();
        assert_eq!(
            distinct.len(),
            page.series.len(),
            "a label set appears twice"
        );
        let fixed = 2 + usize::from(self.store.idle.is_some());
        assert!(page.series.len() <= self.store.limits.max_series + fixed);
        let shown: u64 = page.series.iter().map(|series| value(&series.usage)).sum();
        assert_eq!(shown + value(&page.expired), self.charged);

        let mut lines = Vec::new();
        for Series {
            labels,
            generation,
            usage,
            ..
        } in page.series
        {
            let value = value(&usage);
            lines.push(format!("{} {} {value}", labels.id, labels.namespace));
            if let Some(before) = self.last_seen.insert((labels, generation), value) {
                self.increase += value.checked_sub(before).expect("a counter fell");
            }
        }
        lines
    }

    fn outlast_grace(&mut self) -> Vec<String> {
        for _ in 0..3 {
            self.round(&[]).scrape();
        }
        self.round(&[]).scrape()
    }
}

#[test]
fn a_short_job_stays_for_a_while_and_then_shows_as_an_increase() {
    let mut rig = Rig::new(9);
    let during = ["(ended) ci 0", "/job ci 70", "(ended)  0", "(overflow)  0"];
    assert_eq!(rig.round(&[("/job", "ci", 70, true)]).scrape(), during);
    assert_eq!(rig.round(&[]).round(&[]).scrape(), during);
    assert_eq!(rig.increase, 0);
    let after = ["(ended) ci 70", "(ended)  0", "(overflow)  0"];
    assert_eq!(rig.round(&[]).scrape(), after);
    assert_eq!(rig.increase, 70);
}

#[test]
fn what_rate_has_seen_is_not_folded() {
    let mut rig = Rig::new(9);
    rig.round(&[("/web", "", 3, false)]).scrape();
    rig.round(&[("/web", "", 1000, true)]).scrape();
    assert_eq!(rig.outlast_grace(), ["(ended)  3", "(overflow)  0"]);
    assert_eq!(rig.increase, 1003);
}

#[test]
fn history_from_before_the_first_scrape_makes_no_spike() {
    let mut rig = Rig::new(9);
    for _ in 0..100 {
        rig.round(&[("/web", "", 1000, false)]);
    }
    rig.scrape();
    assert_eq!(rig.outlast_grace(), ["(ended)  0", "(overflow)  0"]);
}

#[test]
fn a_restart_continues_its_series_and_a_cgroup_that_never_ran_has_none() {
    let mut rig = Rig::new(9);
    rig.round(&[("/web", "", 5, true), ("/empty", "", 0, false)]);
    rig.round(&[("/web", "", 2, false)]);
    for _ in 0..9 {
        rig.round(&[("/web", "", 0, false)]);
    }
    assert_eq!(rig.scrape(), ["/web  7", "(ended)  0", "(overflow)  0"]);
}

#[test]
fn counts_wait_for_a_name_even_past_the_end_and_are_added_once() {
    let mut rig = Rig::new(9);
    rig.round(&[("/job", UNKNOWN, 5, false)]);
    rig.round(&[("/job", UNKNOWN, 2, true)]);
    assert_eq!(rig.store.scrape().series.len(), 2);
    let named = ["(ended) ci 0", "/job ci 7", "(ended)  0", "(overflow)  0"];
    assert_eq!(rig.round(&[("/job", "ci", 0, true)]).scrape(), named);
    assert!(rig.store.waiting.is_empty() && rig.store.members.is_empty());
}

#[test]
fn past_the_cap_counts_go_to_the_overflow_series() {
    let mut rig = Rig::new(1);
    rig.round(&[
        ("/a", "", 1, false),
        ("/b", "", 2, false),
        ("/c", "", 4, true),
    ]);
    assert_eq!(rig.scrape(), ["/a  1", "(ended)  0", "(overflow)  6"]);
    assert_eq!(rig.store.overflowing, 2);
}

#[test]
fn idle_time_never_goes_to_the_overflow_series() {
    let mut rig = Rig::new(1);
    rig.round(&[("/a", "", 1, false), ("idle", "", 8, false)]);
    let series = ["/a  1", "(idle)  8", "(ended)  0", "(overflow)  0"];
    assert_eq!(rig.scrape(), series);
}

#[test]
fn unscraped_churn_leaves_nothing_behind() {
    let mut rig = Rig::new(1000);
    for job in 0..500 {
        rig.round(&[(&format!("/{job}"), &format!("n{job}"), 1, true)]);
    }
    rig.store.now += ENDED_LIFE * 2;
    assert_eq!(rig.round(&[]).scrape(), ["(ended)  500", "(overflow)  0"]);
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
    fn a_scraper_meets_every_event_once(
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
        // The cap also sizes this memory, and a tiny one would forget at once.
        rig.store.generations = Generations::new(100);
        for charges in &rounds {
            rig.round(charges).scrape();
            prop_assert!(rig.increase <= rig.charged);
        }
        rig.outlast_grace();
        prop_assert_eq!(rig.increase, rig.charged);
    }
}
