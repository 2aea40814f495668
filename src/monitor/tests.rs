//! Frames from made-up snapshots, with names and gauges in temporary directories.

use std::fs;
use std::path::Path;
use std::time::Duration;

use tempfile::TempDir;

use super::{Framer, Options, describe};
use crate::event::Catalog;
use crate::model::frame::Frame;
use crate::model::name::Name;
use crate::model::plan::{BirthListener, Cgroups, Plan, Selection, Target};
use crate::model::snapshot::{Count, Row, RowId, Snapshot, Subject};
use crate::view::By;

const MILLISECOND: u64 = 1_000_000;

/// A framer, and the session that it would belong to.
struct Rig {
    framer: Framer,
    host: TempDir,
    announce: BirthListener,
    snapshot: Snapshot,
    rows_made: u64,
}

impl Rig {
    fn new() -> Self {
        let host = tempfile::tempdir().unwrap();
        let catalog = Catalog::new(Default::default());
        let mut plan = Plan {
            events: catalog.parse("cs,duration_time").unwrap(),
            target: Target::Cgroups(Cgroups::new(Selection::Partition)),
            ..Plan::default()
        };
        let options = Options {
            host_root: host.path().into(),
            ..Options::default()
        };
        let framer = Framer::attach(&mut plan, &options).unwrap();
        let Target::Cgroups(cgroups) = plan.target else {
            unreachable!()
        };
        Self {
            snapshot: Snapshot::new(Duration::ZERO, framer.header().events.clone(), Vec::new()),
            framer,
            host,
            announce: cgroups.on_birth.unwrap(),
            rows_made: 0,
        }
    }

    /// One second in which cgroups run for so many milliseconds. A name with `!` then ends.
    fn second(&mut self, work: &[(&str, u64)]) -> Frame {
        let rows = &mut self.snapshot.rows;
        rows.retain(|row| !row.ended);
        for &(name, millis) in work {
            let cgroup = Name::from(name.trim_end_matches('!'));
            let subject = Subject::Cgroup(cgroup.clone());
            if rows.iter().all(|row| row.subject != subject) {
                (self.announce)(&cgroup);
                self.rows_made += 1;
                let counts = vec![Some(Count::default()); 2];
                rows.push(Row::new(RowId(self.rows_made), subject.clone(), counts));
            }
            let row = rows.iter_mut().find(|row| row.subject == subject).unwrap();
            let time = millis * MILLISECOND;
            *row.counts[0].as_mut().unwrap() += Count::scaled(millis, time, time);
            row.ended = name.ends_with('!');
        }
        self.snapshot.elapsed += Duration::from_secs(1);
        let elapsed = self.snapshot.elapsed.as_nanos() as u64;
        for row in rows {
            row.counts[1] = Some(Count::scaled(elapsed, elapsed, elapsed));
        }
        self.framer.frame(&mut self.snapshot.clone())
    }

    /// Makes a Docker container's files.
    fn name(&self, digit: &str, name: &str) {
        let file = format!(
            "var/lib/docker/containers/{}/config.v2.json",
            digit.repeat(64)
        );
        write(self.host.path(), &file, &format!(r#"{{"Name":"/{name}"}}"#));
    }
}

fn write(root: &Path, file: &str, text: &str) {
    let path = root.join(file);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
}

fn container(digit: &str) -> String {
    format!("docker/{}", digit.repeat(64))
}

/// Each row as `GROUP=MILLISECONDS`, with `!` if it has ended.
fn brief(frame: &Frame) -> String {
    let rows = frame.rows.iter().map(|row| {
        let name = By::Unit.key(row.cgroup().unwrap(), &row.identity);
        let mark = if row.ended { "!" } else { "" };
        format!("{name}={}{mark}", row.usage.cpu_time.as_millis())
    });
    rows.collect::<Vec<_>>().join(" ")
}

#[test]
fn a_frame_has_only_the_rows_that_changed() {
    let mut rig = Rig::new();
    let (a, b) = ("a.service", "b.service");
    assert_eq!(
        brief(&rig.second(&[(a, 5), (b, 0)])),
        "a.service=5 b.service=0"
    );
    rig.snapshot.losses.failed_reads = 2;
    let frame = rig.second(&[(a, 7)]);
    assert_eq!(brief(&frame), "a.service=7");
    let (time, lost) = (7 * MILLISECOND, frame.losses.failed_reads);
    assert_eq!(
        frame.rows[0].usage.counts,
        [Some(Count::scaled(7, time, time)), None]
    );
    assert_eq!((frame.length.as_secs(), lost), (1, 2));

    let frame = rig.second(&[]);
    assert!(frame.rows.is_empty() && frame.losses.is_empty());
    rig.framer.repeat_all_rows();
    assert_eq!(brief(&rig.second(&[])), "a.service=0 b.service=0");
    let frame = rig.second(&[("a.service!", 1), ("b.service!", 0)]);
    assert_eq!(brief(&frame), "a.service=1! b.service=0!");
    assert!(rig.framer.remembers_nothing());
}

#[test]
fn a_name_that_comes_late_is_in_a_later_frame_even_after_the_end() {
    let mut rig = Rig::new();
    let (lasting, job) = (container("a"), container("b") + "!");
    let first = rig.second(&[(&lasting, 3), (&job, 4)]);
    assert_eq!(brief(&first), "aaaaaaaaaaaa=3 bbbbbbbbbbbb=4!");
    assert!(!first.rows[1].is_last());

    rig.name("a", "web");
    rig.name("b", "job");
    let mut later = Vec::new();
    for _ in 0..400 {
        later.extend(rig.second(&[]).rows);
        if later.len() == 2 {
            break;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    later.sort_by_key(|row| row.id);
    assert!(later[1].is_last() && later[1].id == first.rows[1].id);
    assert_eq!(
        brief(&Frame {
            rows: later,
            ..first
        }),
        "web=0 job=0!"
    );
    rig.second(&[(&(lasting + "!"), 0)]);
    assert!(rig.framer.remembers_nothing());
}

#[test]
fn a_row_that_only_waited_is_in_the_frame_with_its_neighbour() {
    let mut rig = Rig::new();
    rig.second(&[("a.service", 1), ("b.service", 1), ("c.service", 1)]);
    let waits = crate::Waits {
        neighbours: vec![(RowId(3), 9)],
        ..Default::default()
    };
    rig.snapshot.waits = vec![(RowId(1), waits.clone()), (RowId(2), Default::default())];
    let frame = rig.second(&[]);
    assert_eq!(brief(&frame), "a.service=0 c.service=0");
    assert_eq!(frame.rows[0].waits.as_deref(), Some(&waits));
}

#[test]
fn a_frame_survives_json() {
    let mut rig = Rig::new();
    rig.name("a", "web");
    let mut frame = rig.second(&[(&container("a"), 3), ("odd", 1)]);
    frame.rows[1].subject = Subject::Cgroup(b"not \xff UTF-8"[..].into());
    let json = serde_json::to_string(&(rig.framer.header(), &frame)).unwrap();
    assert!(json.contains(r#""container":"web""#), "{json}");
    let (header, read): (crate::Header, Frame) = serde_json::from_str(&json).unwrap();
    assert_eq!((&header, read), (rig.framer.header(), frame));
}

#[test]
fn an_event_is_found_under_its_usual_name() {
    let events = Catalog::new(Default::default()).parse("cpu-clock,faults");
    let header = describe(&events.unwrap());
    let positions = ["Page-Faults", "faults", "cycles"].map(|name| header.positions(name));
    assert_eq!(positions, [vec![1], vec![1], vec![]]);
}

mod gauges {
    use super::super::gauges::GaugeReader;
    use super::*;
    use crate::model::frame::Limit;

    const STAT: &str = "usage_usec 9\nnr_periods 10\nnr_throttled 4\n";

    #[test]
    fn both_versions_of_the_cgroup_files_are_read() {
        let v2 = [
            ("cgroup/a/cpu.max", "50000 100000\n"),
            ("cgroup/a/cpu.stat", STAT),
            ("cgroup/a/b/cpu.max", "max 100000\n"),
        ];
        let v1 = [
            ("cpu/cpu.cfs_period_us", ""),
            ("cpu/a/cpu.cfs_quota_us", "50000\n"),
            ("cpu/a/cpu.cfs_period_us", "100000\n"),
            ("cpu/a/cpu.stat", STAT),
            ("cpu/a/b/cpu.cfs_quota_us", "-1\n"),
        ];
        for (mount, files) in [("cgroup", &v2[..]), ("perf_event", &v1)] {
            let tree = tempfile::tempdir().unwrap();
            (files.iter()).for_each(|(file, text)| write(tree.path(), file, text));
            let mut reader = GaugeReader::new(&tree.path().join(mount));
            reader.end_frame();
            let mut read = |name: &str| reader.read_if_due(&name.into(), true, false).unwrap();
            for cgroup in ["a/b", "a"] {
                assert_eq!(read(cgroup).limits, [Limit::new("a".into(), 0.5, 10, 4)]);
            }
            assert_eq!(read("gone").limits, []);
        }
    }

    #[test]
    fn files_are_read_for_a_cgroup_that_is_new_or_busy() {
        let tree = tempfile::tempdir().unwrap();
        write(tree.path(), "a/cpu.max", "50000 100000\n");
        let mut reader = GaugeReader::new(tree.path());
        // What the file says, whether the inner cgroup is busy, and the periods in the frame.
        for (total, is_busy, periods) in [
            (900, false, Some(0)),
            (901, false, None),
            (910, true, Some(10)),
        ] {
            write(tree.path(), "a/cpu.stat", &format!("nr_periods {total}\n"));
            let gauges = reader.read_if_due(&"a/b".into(), is_busy, false);
            assert_eq!(gauges.map(|gauges| gauges.limits[0].periods), periods);
            reader.end_frame();
        }
    }
}
