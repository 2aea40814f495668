//! Made-up frames on their way through `serve`.

use std::time::Duration;

use ktally::Header;
use ktally::monitor::describe;

use super::exporter::Exporter;
use super::exposition::{Format, chunks};
use super::{Args, labels};
use crate::tests::made_up::{Groups, Scene, frame, parse, row, usage};

fn start(flags: &str) -> (Exporter, Header) {
    let args = parse::<Args>(flags);
    let (plan, view) = args.prepare().unwrap();
    (Exporter::new(view, args.limits()), describe(&plan.events))
}

/// The `id` and the value of each line of a scrape that has all of the `words`.
fn scrape(exporter: &mut Exporter, header: &Header, words: [&str; 2]) -> Vec<(String, f64)> {
    let scrape = exporter.scrape(header, Default::default());
    let bytes = chunks(scrape.into(), Format::Prometheus).flat_map(Result::unwrap);
    let text = String::from_utf8(bytes.collect()).unwrap();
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
    let mut series = scrape(&mut exporter, &header, words);
    // These are exported from the start, so that `rate()` sees their first step.
    series.retain(|(id, sum)| *sum > 0.0 || ![labels::ENDED, labels::OVERFLOW].contains(&&**id));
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
            values = scrape(
                &mut exporter,
                &header,
                ["ktally_metric{", "metric=\"rate\""],
            );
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
