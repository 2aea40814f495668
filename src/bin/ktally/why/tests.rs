//! The reports for made-up frames.

use std::sync::Arc;
use std::time::Duration;

use ktally::{FrameRow, Gauges, Header, Limit, RowId, Waits};

use super::Args;
use crate::tests::made_up::{frame, parse, row, usage};

const MS: u64 = 1_000_000;

/// Five seconds, with the ids of the rows in the order of their positions.
fn node() -> Vec<FrameRow> {
    let work = [
        ("k8s/shop/redis-0/redis", 900),
        ("k8s/shop/redis-0/exporter", 0),
        ("k8s/logs/shipper/agent", 4000),
        ("k8s/ci/pool/spinners", 5000),
        ("sshd.service", 20),
        ("/", 10),
    ];
    let make = |(id, (path, millis))| row(id, path, usage(&Header::default(), millis, &[]));
    let mut rows = Vec::from_iter((0..).zip(work).map(make));
    Arc::make_mut(&mut rows[0].identity).pod_uid = "uid".into();
    Arc::make_mut(&mut rows[5].identity).unit = Default::default();

    let redis = waits(&mut rows[0], &[(2, 3610), (1, 290), (4, 30), (5, 25)]);
    (redis.throttled, redis.sampled, redis.cpus) = (200 * MS, 400 * MS, vec![(1, 1)]);
    (redis.lengths.0[8], redis.lengths.0[15]) = (10_890, 200);
    (redis.softirqs[3], redis.siblings) = (180 * MS, vec![(RowId(3), 800 * MS)]);
    rows[0].gauges = Some(Gauges::new(vec![
        Limit::new("k8s/shop/redis-0".into(), 0.5, 50, 4),
        Limit::new("k8s/shop/redis-0/redis".into(), 1.0, 50, 0),
    ]));
    waits(&mut rows[2], &[(0, 900)]);
    waits(&mut rows[3], &[]).own = 15_000 * MS;
    rows
}

fn waits<'a>(row: &'a mut FrameRow, behind: &[(u64, u64)]) -> &'a mut Waits<RowId> {
    let waits = row.waits.get_or_insert_default();
    waits.neighbours = Vec::from_iter(behind.iter().map(|&(id, ms)| (RowId(id), ms * MS)));
    waits
}

fn why(flags: &str, rows: Vec<FrameRow>) -> String {
    let args = parse::<Args>(flags);
    let mut inquiry = args.inquiry().unwrap();
    inquiry.add(&frame(Duration::from_secs(5), rows));
    args.render(&inquiry, Some(&"sshd.service".into())).unwrap()
}

#[test]
fn a_pod_is_explained_as_a_whole() {
    insta::assert_snapshot!(why("--pod shop/redis-0", node()), @r"
    shop/redis-0 ran 0.90 s and waited 4.16 s for a CPU, in 11,090 waits (p50 0.2 ms, p99 24 ms), on CPU 1
      87%   3.61 s  logs/shipper/agent
       7%   0.29 s  itself
       5%   0.20 s  throttled by the pod's limit of 0.5 CPUs
       1%    30 ms  sshd.service [includes ktally]
       1%    25 ms  (root cgroup and kernel threads)
      The total is exact; 0.40 s of it was split by sampling.
      While it ran, softirqs took 0.18 s (20%): net_rx 0.18 s
      While it ran, the sibling hyperthread was busy for 0.80 s (89%): ci/pool/spinners 0.80 s

    shop/redis-0 waited 4.16 s, mostly behind logs/shipper/agent (87%).
    shop/redis-0 was throttled for 0.20 s by the pod's limit of 0.5 CPUs.
    Softirqs, above all net_rx, took 20% of the time for which shop/redis-0 ran.
    ");
}

#[test]
fn spinners_that_wait_for_each_other_are_neither_victim_nor_culprit() {
    insta::assert_snapshot!(why("", node()), @r"
    The worst victims in 5.00 s:

    shop/redis-0/redis ran 0.90 s and waited 4.16 s for a CPU, in 11,090 waits (p50 0.2 ms, p99 24 ms), on CPU 1
      87%   3.61 s  logs/shipper/agent
       7%   0.29 s  shop/redis-0/exporter
       5%   0.20 s  throttled by the pod's limit of 0.5 CPUs
       1%    30 ms  sshd.service [includes ktally]
       1%    25 ms  (root cgroup and kernel threads)
      The total is exact; 0.40 s of it was split by sampling.
      While it ran, softirqs took 0.18 s (20%): net_rx 0.18 s
      While it ran, the sibling hyperthread was busy for 0.80 s (89%): ci/pool/spinners 0.80 s

    Throttled longest:
       0.20 s  shop/redis-0/redis, by the pod's limit of 0.5 CPUs

    The worst culprits, and the wait that each caused:
       3.61 s  logs/shipper/agent, 100% of it for shop/redis-0/redis; it waited 0.90 s in turn
       0.29 s  shop/redis-0/exporter, 100% of it for shop/redis-0/redis
        30 ms  sshd.service [includes ktally], 100% of it for shop/redis-0/redis

    shop/redis-0/redis waited 4.16 s, mostly behind logs/shipper/agent (87%).
    shop/redis-0/redis was throttled for 0.20 s by the pod's limit of 0.5 CPUs.
    Softirqs, above all net_rx, took 20% of the time for which shop/redis-0/redis ran.
    ");
}

#[test]
fn the_sentence_follows_the_largest_cause() {
    type Change = fn(&mut Waits<RowId>);
    #[rustfmt::skip]
    let cases: [(Change, &str); 7] = [
        (|_| (), "Nothing waited for a CPU in 5.00 s."),
        (|w| w.own = 200 * MS, "Nothing waited much in 5.00 s. ci/pool/spinners waited longest, for 0.20 s, and ran 5.00 s."),
        (|w| w.own = 900 * MS, "100% of it behind its own tasks."),
        (|w| (w.throttled, w.own) = (900 * MS, 100 * MS), "90% of it throttled by a CPU limit."),
        (|w| w.wakeup = 900 * MS, "100% of it for an idle CPU to wake up."),
        (|w| w.neighbours = vec![(RowId(77), 900 * MS)], "the cause of 100% of it is not known."),
        (|w| (w.neighbours, w.own) = (vec![(RowId(0), 350 * MS), (RowId(2), 250 * MS)], 400 * MS),
            "60% of it behind 2 neighbours, of which shop/redis-0/redis is the largest (35%)."),
    ];
    for (change, end) in cases {
        let mut rows = node();
        change(rows[3].waits.insert(Box::default()));
        let text = why("--container spinners", rows);
        assert!(text.trim_end().ends_with(end), "{text}");
    }
}

#[test]
fn the_limit_that_throttled_is_named() {
    for (holder, name) in [
        ("k8s/shop/redis-0/redis", "the container's limit of 1 CPU"),
        ("k8s/shop/redis-0", "the pod's limit of 1 CPU"),
        ("k8s", "the limit of 1 CPU on k8s"),
    ] {
        let mut rows = node();
        rows[0].gauges = Some(Gauges::new(vec![Limit::new(holder.into(), 1.0, 9, 1)]));
        let text = why("--container redis", rows);
        assert!(text.contains(&format!("throttled by {name}\n")), "{text}");
    }
}

#[test]
fn the_causes_in_json_add_up() {
    let text = why("--format JSON --by pod --container redis", node());
    let row: serde_json::Value = serde_json::from_str(&text).unwrap();
    let causes = row["causes"].as_array().unwrap();
    let sum: f64 = causes.iter().map(|c| c["seconds"].as_f64().unwrap()).sum();
    assert!(
        (sum - 4.155).abs() < 1e-9 && row["wait_seconds"] == 4.155,
        "{row}"
    );
    assert_eq!(causes[0]["name"], "logs/shipper");
    assert_eq!(causes[1]["name"], "the rest of shop/redis-0");
    assert_eq!(causes[2]["kind"], "throttled");
    assert_eq!(row["softirqs"][0]["name"], "net_rx");
}

#[test]
fn busy_rivals_do_not_hide_a_victim() {
    let mut rows = node();
    waits(&mut rows[3], &[(4, 10_000)]).own = 0;
    waits(&mut rows[4], &[(3, 10_000)]);
    let text = why("--top 1", rows);
    assert!(!text.contains("ci/pool/spinners ran"), "{text}");
    assert!(
        text.contains("caused:\n   3.61 s  logs/shipper/agent"),
        "{text}"
    );
    assert!(
        text.contains("\nshop/redis-0/redis waited 4.16 s, mostly behind logs/"),
        "{text}"
    );
}

#[test]
fn a_long_selection_is_cut_and_says_so() {
    let job = |id| {
        let mut row = row(
            id,
            &format!("k8s/ci/job-{id}/task"),
            usage(&Header::default(), 1, &[]),
        );
        waits(&mut row, &[]).own = 100 * MS;
        row
    };
    let report = |flags| why(flags, Vec::from_iter((0..25).map(job)));
    let text = report("--namespace ci");
    assert_eq!(text.matches("/task ran ").count(), 20, "{text}");
    assert!(text.contains("\n5 more waited 0.50 s in all;"), "{text}");
    assert!(!report("--namespace ci --top 25").contains(" more waited "));
}
