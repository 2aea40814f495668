//! Reports of made-up snapshots, on a made-up machine.

mod formats;
mod properties;
mod sums;

use std::fs;
use std::time::Duration;

use clap::{Args, FromArgMatches};
use tempfile::TempDir;

use super::{Arranger, Footer, Layout, Printer, Repeats, Style, TextStyle};
use ktally::event::{Catalog, Encoding, Event, PerfEvent, Source};
use ktally::plan::Plan;
use ktally::{Count, EventInfo, Row, RowId, Snapshot, Subject};

const SECOND: u64 = 1_000_000_000;

/// Two sockets of two cores of two threads. CPUs n and n + 4 share a core, as on most servers.
fn machine() -> TempDir {
    let sysfs = tempfile::tempdir().unwrap();
    for cpu in 0..8 {
        let (core, socket) = (cpu % 4, cpu % 4 / 2);
        let files = [
            ("topology/physical_package_id", socket.to_string()),
            ("topology/die_id", "-1".into()),
            ("topology/core_id", (core % 2 * 8 + 2).to_string()),
            ("topology/cluster_id", core.to_string()),
            ("cache/index0/level", "2".into()),
            (
                "cache/index0/shared_cpu_list",
                format!("{core},{}", core + 4),
            ),
            ("cache/index1/level", "3".into()),
            (
                "cache/index1/shared_cpu_list",
                ["0-1,4-5", "2-3,6-7"][socket].into(),
            ),
            (["node1/cpulist", "node0/cpulist"][socket], String::new()),
        ];
        for (file, value) in files {
            let path = sysfs
                .path()
                .join(format!("devices/system/cpu/cpu{cpu}/{file}"));
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, value + "\n").unwrap();
        }
    }
    sysfs
}

fn event(name: &str, type_: u32, config: u64) -> Event {
    let encoding = Encoding {
        type_,
        config: [config, 0, 0, 0],
        ..Encoding::default()
    };
    Event::new(
        name,
        Source::Perf(PerfEvent {
            encoding,
            ..PerfEvent::default()
        }),
    )
}

fn clock() -> Event {
    Event {
        unit: "msec".into(),
        scale: 1e-6,
        ..event("cpu-clock", 1, 0)
    }
}

fn whole(value: u64) -> Option<Count> {
    Some(Count::scaled(value, SECOND, SECOND))
}

fn row(subject: Subject, cpu: Option<u32>, counts: &[Option<Count>]) -> Row {
    let mut row = Row::new(RowId(0), subject, counts.to_vec());
    row.cpu = cpu;
    row
}

fn cgroup(name: &str) -> Subject {
    Subject::Cgroup(name.into())
}

fn text() -> Style {
    Style::Text(TextStyle {
        title: "'system wide'".into(),
        ..TextStyle::default()
    })
}

fn csv(separator: &str) -> Style {
    Style::Csv {
        separator: separator.into(),
        mark_summary: false,
    }
}

/// What a run would print, given the rows of each of its repeats.
#[derive(Debug, Default)]
struct Case {
    events: Vec<Event>,
    metric_flags: Vec<&'static str>,
    layout: Layout,
    runs: Vec<Vec<Row>>,
    footer: Footer,
    /// Where the topology is read; nowhere by default.
    sysfs: std::path::PathBuf,
}

impl Case {
    fn new(events: Vec<Event>, rows: Vec<Row>) -> Self {
        Self {
            events,
            runs: vec![rows],
            ..Self::default()
        }
    }

    /// Each run takes a hundredth of a second longer than the one before.
    fn snapshots(&self) -> impl Iterator<Item = Snapshot> {
        let info = |event: &Event| {
            let mut info = EventInfo::new(&event.name);
            info.unit.clone_from(&event.unit);
            info.scale = event.scale;
            info.supported = event.source != Source::Absent;
            info
        };
        self.runs.iter().zip(0..).map(move |(rows, run)| {
            let elapsed = Duration::from_millis(1000 + 10 * run);
            Snapshot::new(
                elapsed,
                self.events.iter().map(info).collect(),
                rows.clone(),
            )
        })
    }

    fn tools(&self, style: Style) -> (Arranger, Printer) {
        let command =
            crate::args::MetricFlags::augment_args(clap::Command::new("stat").no_binary_name(true));
        let flags = crate::args::MetricFlags::from_arg_matches(
            &command.get_matches_from(&self.metric_flags),
        );
        let mut plan = Plan {
            events: self.events.clone(),
            ..Plan::default()
        };
        let metrics = flags
            .unwrap()
            .plan(&mut plan, &Catalog::new(Default::default()))
            .unwrap();
        (
            Arranger::new(&self.events, self.layout, &self.sysfs),
            Printer::new(&self.events, metrics, self.layout, style),
        )
    }

    fn totals(&self, style: Style) -> String {
        let (mut arranger, printer) = self.tools(style);
        let mut repeats = Repeats::default();
        self.snapshots()
            .for_each(|snapshot| repeats.add(arranger.arrange_owned(&[], &snapshot)));
        let (table, elapsed) = repeats.finish();
        let mut out = String::new();
        printer.totals(
            &mut out,
            &table,
            &Footer {
                elapsed,
                ..self.footer.clone()
            },
        );
        out
    }

    /// Prints each run as an interval.
    fn intervals(&self, style: Style) -> String {
        let (mut arranger, mut printer) = self.tools(style);
        let (mut out, mut time) = (String::new(), Duration::ZERO);
        for snapshot in self.snapshots() {
            time += snapshot.elapsed;
            printer.interval(&mut out, arranger.arrange(&[], &snapshot), time);
        }
        out
    }
}
