//! Made-up frames on their way through `serve`.

use std::collections::BTreeSet;
use std::io::Read;
use std::time::Duration;

use flate2::read::GzDecoder;
use ktally::event::Event;
use ktally::monitor::describe;
use ktally::{Count, FrameRow, Header, RowId, Waits};

use super::exporter::Exporter;
use super::exposition::{Format, chunks};
use super::{Args, gzip, labels};
use crate::tests::made_up::{Groups, Scene, frame, parse, row, usage};

const SECOND: u64 = 1_000_000_000;

fn start(flags: &str) -> (Exporter, Header) {
    let args = parse::<Args>(flags);
    let (plan, view) = args.prepare().unwrap();
    let mut header = describe(&plan.events);
    header.waits = plan.waits;
    // The machine that runs the tests may have no hardware events.
    let can_multiplex = |event: &Event| event.can_multiplex() || event.name == "hardware";
    let can_multiplex = Vec::from_iter(plan.events.iter().map(can_multiplex));
    let exporter = Exporter::new(view, &header, &can_multiplex, args.limits());
    (exporter, header)
}

fn text(exporter: &mut Exporter, format: Format) -> String {
    let chunks = chunks(exporter.scrape(Default::default()).into(), format);
    String::from_utf8(Vec::from_iter(chunks.map(Result::unwrap)).concat()).unwrap()
}

/// The `id` and the value of each line of a scrape that has all of the `words`.
fn scrape(exporter: &mut Exporter, words: [&str; 2]) -> Vec<(String, f64)> {
    let text = text(exporter, Format::Prometheus);
    let lines = (text.lines()).filter(|line| words.iter().all(|word| line.contains(word)));
    let sample = |line: &str| {
        let id = line.split_once(",id=\"")?.1.split_once('"')?.0;
        Some((id.to_owned(), line.rsplit_once(' ')?.1.parse().ok()?))
    };
    lines.map(|line| sample(line).unwrap()).collect()
}

/// What a scrape shows after the scene: each series and its page faults.
pub(crate) fn groups(flags: &str, scene: Scene) -> Groups {
    let (mut exporter, header) = start(&format!("-e page-faults {flags}"));
    scene(&header).iter().for_each(|frame| exporter.add(frame));
    let words = ["container_perf_events_total", "page-faults"];
    let mut series = scrape(&mut exporter, words);
    // It is exported from the start, so that `rate()` sees its first step.
    series.retain(|(id, sum)| *sum > 0.0 || id != labels::OVERFLOW);
    Vec::from_iter(series.into_iter().map(|(id, sum)| (id, sum as u64)))
}

#[test]
fn a_metric_follows_the_last_minute_however_often_it_is_scraped() {
    let (mut exporter, header) = start("-e faults --metric rate=faults/duration_time");
    let mut run = |frames, faults| {
        let mut values = Vec::new();
        for _ in 0..frames {
            let row = row(1, "web", usage(&header, 10, &[("faults", faults)]));
            exporter.add(&frame(Duration::from_secs(5), vec![row]));
            values = scrape(&mut exporter, ["ktally_metric{", "metric=\"rate\""]);
        }
        assert_eq!((values.len(), &*values[0].0), (1, "/web"));
        values[0].1
    };
    assert_eq!(run(1, 500), 100.0);
    assert_eq!(run(99, 500), 100.0);
    let changing = run(2, 50);
    assert!(10.0 < changing && changing < 100.0, "{changing}");
    assert_eq!(run(10, 50), 10.0);
}

#[test]
fn series_have_cadvisors_labels_and_only_hardware_events_have_a_ratio() {
    let (mut exporter, header) = start("-e cs,faults/name=hardware/,cs --waits off");
    let mut row = row(1, r#"a"\b"#, usage(&header, 1, &[]));
    row.usage.counts.fill(Some(Count::scaled(5, 4, 1)));
    exporter.add(&frame(Duration::from_secs(1), vec![row]));
    let text = text(&mut exporter, Format::Prometheus);
    let labels = r#"id="/a\"\\b",image="",name="",namespace="",pod="",unit="a\"\\b",workload="""#;
    let lines = text.lines().filter(|line| line.contains("id=\"/"));
    let lines = lines.filter(|line| !line.contains("cpu-clock"));
    let expected = [
        r#"container_perf_events_total{container="",event="cs",@} 20"#,
        r#"container_perf_events_total{container="",event="hardware",@} 20"#,
        r#"container_perf_events_scaling_ratio{container="",event="hardware",@} 0.25"#,
    ];
    let expected = expected.map(|line| line.replace('@', labels));
    assert_eq!(Vec::from_iter(lines), expected);
    assert!(!text.contains("cpu_wait") && text.contains("\nprocess_start_time_seconds 1"));
}

/// A row that has waited one second behind each of `neighbours`, and run beside them for two.
fn waiting(header: &Header, id: u64, path: &str, neighbours: &[u64]) -> FrameRow {
    let mut row = row(id, path, usage(header, 1, &[("faults", u64::MAX >> 16)]));
    let mut waits = Waits::default();
    waits.neighbours = neighbours.iter().map(|&id| (RowId(id), SECOND)).collect();
    waits.siblings = neighbours
        .iter()
        .map(|&id| (RowId(id), 2 * SECOND))
        .collect();
    (waits.throttled, waits.wakeup, waits.unknown) = (3 * SECOND, 4 * SECOND, 5 * SECOND);
    (waits.lengths.0[10], waits.lengths.0[11], waits.softirqs[3]) = (6, 1, 7 * SECOND);
    row.waits = Some(waits.into());
    row
}

#[test]
fn waits_are_split_by_cause_and_a_workloads_own_containers_are_itself() {
    let (mut exporter, header) = start("-e faults --waits interference --scrape-interval 1");
    text(&mut exporter, Format::Prometheus);
    let rows = vec![
        waiting(&header, 1, "k8s/shop/db/redis", &[2, 3]),
        waiting(&header, 2, "k8s/shop/db/proxy", &[]),
        waiting(&header, 3, "k8s/logs/agent/tail", &[]),
    ];
    exporter.add(&frame(Duration::from_secs(1), rows));
    exporter.add(&frame(Duration::from_secs(2), Vec::new()));
    let text = text(&mut exporter, Format::Prometheus);
    let (redis, db) = ("container=\"redis\"", "workload=\"shop/db\"");
    let pair =
        r#"{culprit="logs/agent",culprit_namespace="logs",namespace="shop",victim="shop/db"}"#;
    #[rustfmt::skip]
    let expected = [
        ("ktally_cpu_wait_seconds_total", redis, "\"neighbour\"", 2.0),
        ("ktally_cpu_wait_seconds_total", redis, "\"self\"", 0.0),
        ("ktally_cpu_wait_seconds_total", redis, "\"throttled\"", 3.0),
        ("ktally_cpu_wait_seconds_total", redis, "\"wakeup\"", 4.0),
        ("ktally_cpu_wait_seconds_total", redis, "\"unknown\"", 5.0),
        ("ktally_cpu_wait_caused_seconds_total", "container=\"proxy\"", "", 1.0),
        ("ktally_softirq_seconds_total", redis, "net_rx", 7.0),
        ("ktally_sibling_seconds_total", redis, "\"neighbour\"", 4.0),
        ("ktally_workload_cpu_wait_seconds_total", db, "\"neighbour\"", 1.0),
        ("ktally_workload_cpu_wait_seconds_total", db, "\"self\"", 1.0),
        ("ktally_workload_cpu_wait_caused_seconds_total", db, "", 0.0),
        ("ktally_workload_cpu_wait_caused_seconds_total", "logs/agent", "", 1.0),
        ("ktally_workload_cpu_latency_seconds_bucket", db, "0.000262144", 0.0),
        ("ktally_workload_cpu_latency_seconds_bucket", db, "0.001048576", 12.0),
        ("ktally_workload_cpu_latency_seconds_count", db, "", 14.0),
        ("ktally_workload_cpu_latency_seconds_sum", db, "", 20.0),
        ("ktally_cpu_wait_pair_seconds_total", "", "", 1.0),
        ("ktally_cpu_wait_pair_seconds_total", pair, "", 1.0),
        ("ktally_sibling_pair_seconds_total", pair, "", 2.0),
    ];
    for (name, who, what, value) in expected {
        let lines = text.lines().filter(|line| line.starts_with(name));
        let lines = lines.filter(|line| line.contains(who) && line.contains(what));
        let values = lines.map(|line| line.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap());
        assert_eq!(Vec::from_iter(values), [value], "{name} {who} {what}");
    }
}

#[test]
fn a_crowded_scrape_is_one_document_within_its_limit_and_compresses() {
    let flags = "-e faults,cs/name=hardware/ --waits interference --max-scrape 4";
    let (mut exporter, header) = start(flags);
    let name = r#"\""#.repeat(20);
    let job = |n| waiting(&header, n, &format!("k8s/ci/{name}{n}/run"), &[n ^ 1]);
    exporter.add(&frame(Duration::from_secs(1), (0..1000).map(job).collect()));
    for format in [Format::Prometheus, Format::OpenMetrics] {
        let text = text(&mut exporter, format);
        assert!((2 << 20..13 << 18).contains(&text.len()), "{}", text.len());
        let distinct = BTreeSet::from_iter(text.lines());
        assert_eq!(distinct.len(), text.lines().count());
        assert_eq!(text.matches("\nktally_cpu_wait_pair_").count(), 100);
        assert_eq!(text.ends_with("\n# EOF\n"), format == Format::OpenMetrics);
    }

    let scrape = exporter.scrape(Default::default()).into();
    let pieces = gzip::compress(chunks(scrape, Format::Prometheus));
    let compressed = Vec::from_iter(pieces.map(Result::unwrap)).concat();
    let mut unpacked = String::new();
    let length = GzDecoder::new(&*compressed).read_to_string(&mut unpacked);
    assert!(compressed.len() < length.unwrap() / 10);
    assert!(unpacked == text(&mut exporter, Format::Prometheus));
}
