//! Adding frames up. Selecting and sorting are tested through the flags, in the binary.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use super::*;
use crate::model::frame::FrameRow;
use crate::model::snapshot::{RowId, Subject};
use crate::workloads::Identity;

/// Rows of an id, a container's name and milliseconds. A name with `?` is not settled, and one with
/// `!` has ended.
fn frame(rows: &[(u64, &str, u64)]) -> Frame {
    let row = |&(id, name, millis): &(u64, &str, u64)| {
        let identity = Identity {
            id: "id".into(),
            container: name.trim_end_matches(['?', '!']).into(),
            settled: !name.contains('?'),
            ..Identity::default()
        };
        let usage = Usage::new(Duration::from_millis(millis), Vec::new());
        let subject = Subject::Cgroup(id.to_string().as_str().into());
        let mut row = FrameRow::new(RowId(id), subject, Arc::new(identity), usage);
        row.ended = name.contains('!');
        row
    };
    let rows = rows.iter().map(row).collect();
    Frame::new(SystemTime::UNIX_EPOCH, Duration::from_secs(1), rows)
}

/// The groups of the interval, and those of the totals.
fn brief(history: &History) -> [String; 2] {
    [Period::Interval, Period::Total].map(|period| {
        let view = View {
            period,
            ..View::default()
        };
        let groups = view.groups(history).into_iter();
        let groups = groups.map(|g| format!("{}={}", g.key, g.usage.cpu_time.as_millis()));
        groups.collect::<Vec<_>>().join(" ")
    })
}

#[test]
fn a_late_name_takes_the_earlier_counts_with_it() {
    let mut history = History::default();
    history.add(&frame(&[(1, "0123?", 5), (2, "4567?!", 7)]));
    history.start_interval();
    history.add(&frame(&[(1, "web", 1), (2, "job!", 0)]));
    assert_eq!(brief(&history), ["web=1", "job=7 web=6"]);
}

#[test]
fn merging_finished_records_changes_no_group() {
    let mut history = History::default();
    history.add(&frame(&[(1, "job!", 1), (2, "old!", 2)]));
    history.start_interval();
    history.add(&frame(&[(3, "job!", 4), (4, "job", 8), (5, "brief!", 0)]));
    let expected = ["job=12 brief=0", "job=13 old=2 brief=0"];
    assert_eq!(brief(&history), expected);
    history.merge_finished(0, |record| Query::default().key_of(record));
    assert_eq!(brief(&history), expected);

    history.restart();
    assert_eq!(brief(&history), ["job=0", "job=0"]);
    assert_eq!(history.records().count(), 1);
}

#[test]
fn one_frame_can_be_grouped_alone() {
    let groups = frame(&[(1, "a", 1), (2, "b", 2), (3, "a!", 4)]).groups(By::Container);
    let groups = groups
        .iter()
        .map(|(key, usage)| (key.to_string(), usage.cpu_time.as_millis()));
    assert_eq!(Vec::from_iter(groups), [("a".into(), 5), ("b".into(), 2)]);
}

#[test]
fn blame_follows_groups_and_outlives_the_culprit() {
    let mut first = frame(&[(1, "web", 0), (2, "web", 1), (3, "job!", 1), (4, "job!", 1)]);
    let behind = [
        &[(2, 1), (3, 10), (4, 20), (99, 7)][..],
        &[],
        &[(4, 300), (1, 4000)],
    ];
    for (row, behind) in first.rows.iter_mut().zip(behind) {
        row.waits = Some(Box::new(crate::Waits {
            neighbours: behind.iter().map(|&(id, ns)| (RowId(id), ns)).collect(),
            ..Default::default()
        }));
    }
    let view = View {
        period: Period::Total,
        ..View::default()
    };
    let brief = |history: &History| {
        let blame = Blame::new(history, view.period, |record| view.query.key_of(record));
        let groups = view.groups(history).into_iter().map(|group| {
            let waits = blame.waits(&group.key, &group.members);
            let ((neighbour, ns), own, unknown) = (&waits.neighbours[0], waits.own, waits.unknown);
            let caused = caused_by(&group.members, view.period);
            format!(
                "{}: {neighbour} {ns}, own {own}, unknown {unknown}, caused {caused}",
                group.key
            )
        });
        groups.collect::<Vec<_>>()
    };
    let expected = [
        "job: web 4000, own 300, unknown 0, caused 30",
        "web: job 30, own 1, unknown 7, caused 4000",
    ];
    let mut history = History::default();
    history.add(&first);
    history.start_interval();
    for keep in [2, 1, 0] {
        history.merge_finished(keep, |record| view.query.key_of(record));
        assert_eq!(brief(&history), expected, "{keep} kept");
    }
}

/// So many rows of `web` that each wait a nanosecond behind each of 3,000 finished jobs.
fn behind_many_jobs(victims: u64) -> History {
    let jobs = victims..victims + 3000;
    let name = |id| if id < victims { "web" } else { "job!" };
    let mut frame = frame(&Vec::from_iter((0..jobs.end).map(|id| (id, name(id), 1))));
    for row in &mut frame.rows[..victims as usize] {
        row.waits.get_or_insert_default().neighbours =
            Vec::from_iter(jobs.clone().map(|id| (RowId(id), 1)));
    }
    let mut history = History::default();
    history.add(&frame);
    history.add(&self::frame(&[]));
    history
}

#[test]
fn thousands_of_short_culprits_keep_their_blame_within_a_bound_on_all_pairs() {
    let first_victim = |history: &History| {
        let waits = history.records().next().unwrap().waits(Period::Total);
        waits.map(|waits| (waits.neighbours.len(), waits.unknown, waits.total()))
    };
    let mut history = behind_many_jobs(2);
    assert_eq!(first_victim(&history), Some((3000, 0, 3000)));
    history.merge_finished(0, |record| Query::default().key_of(record));
    assert_eq!(first_victim(&history), Some((1, 0, 3000)));
    assert_eq!(first_victim(&behind_many_jobs(90)), Some((512, 2488, 3000)));
}

#[test]
fn units_are_shown_only_by_default_and_without_containers() {
    let grouping = |is_grouping_open, unit: &str, containers: &[(u64, &str, u64)]| {
        let mut frame = frame(&[&[(9, "", 1)], containers].concat());
        frame.rows[0].identity = Arc::new(Identity {
            unit: unit.into(),
            ..Identity::default()
        });
        let mut history = History::default();
        history.add(&frame);
        let mut view = View {
            is_grouping_open,
            ..View::default()
        };
        view.suit_host(&history);
        view.query.by
    };
    assert_eq!(grouping(true, "sshd.service", &[]), By::Unit);
    assert_eq!(
        grouping(true, "sshd.service", &[(1, "web", 0)]),
        By::Container
    );
    assert_eq!(grouping(true, "", &[]), By::Container);
    assert_eq!(grouping(false, "sshd.service", &[]), By::Container);
}

/// A frame with the cgroup of the container `web`, and exited processes that ran so many milliseconds.
fn with_processes(cgroup: &str, millis: impl Iterator<Item = u64>) -> Frame {
    let exited = (2..).zip(millis).map(|(id, millis)| (id, "web!", millis));
    let mut frame = frame(&Vec::from_iter([(1, cgroup, 0)].into_iter().chain(exited)));
    for row in &mut frame.rows[1..] {
        row.subject = Subject::Process(Arc::new(crate::Process {
            cgroup: "1".into(),
            command: format!("p{}", row.id.0).as_str().into(),
            exited: true,
            ..Default::default()
        }));
    }
    frame
}

fn totals(history: &History, by: By) -> Vec<(String, u128)> {
    let view = View {
        query: Query::new(by),
        period: Period::Total,
        ..View::default()
    };
    let groups = view.groups(history).into_iter();
    Vec::from_iter(groups.map(|g| (g.key.to_string(), g.usage.cpu_time.as_millis())))
}

#[test]
fn the_largest_and_latest_exited_processes_stay_and_the_rest_go_to_their_container() {
    for cgroup in ["web", "web!"] {
        let mut history = History::default();
        history.add(&with_processes(cgroup, [4, 100, 8, 1].into_iter()));
        history.merge_finished(2, |_| GroupKey::Other);
        let expected = [("web/p3", 100), ("web/(other)", 12), ("web/p5", 1)];
        let expected = expected.map(|(name, millis)| (name.to_owned(), millis));
        assert_eq!(totals(&history, By::Command), expected);
        assert_eq!(totals(&history, By::Container), [("web".into(), 113)]);
    }
}

#[test]
fn a_fork_storm_with_ever_new_names_is_bounded_and_adds_up() {
    let frame = with_processes("web", std::iter::repeat_n(1, 33_000));
    for by in [By::Process, By::Command] {
        let mut history = History::default();
        history.add(&frame);
        history.merge_finished_for(&Query::new(by), 0);
        let groups = totals(&history, by);
        assert_eq!(history.records().count(), groups.len());
        assert_eq!(groups[0], ("web/(other)".into(), 33_000 - 32_768));
        assert_eq!(groups.iter().map(|(_, ms)| ms).sum::<u128>(), 33_000);
    }
}

#[test]
fn a_process_that_outlives_one_of_its_cgroups_stays_one_row() {
    let with_processes = |mut frame: Frame, command: &str, exited| {
        for row in &mut frame.rows {
            row.subject = Subject::Process(Arc::new(crate::Process {
                pid: 7,
                container_pid: 7,
                command: command.into(),
                exited,
                ..Default::default()
            }));
        }
        frame
    };
    let mut history = History::default();
    let first = frame(&[(1, "web!", 1), (2, "web", 2)]);
    history.add(&with_processes(first, "sh", false));
    history.add(&with_processes(frame(&[(2, "web!", 4)]), "ls", true));
    let view = View {
        query: Query::new(By::Process),
        period: Period::Total,
        ..View::default()
    };
    let groups = view.groups(&history).into_iter();
    let groups = groups.map(|g| format!("{}={}", g.key, g.usage.cpu_time.as_millis()));
    assert_eq!(Vec::from_iter(groups), ["web/ls[7] (exited)=7"]);
}

#[test]
fn a_wait_behind_thousands_of_short_processes_is_blamed_on_their_command() {
    let mut frame = with_processes("web", std::iter::repeat_n(1, 3000));
    for row in &mut frame.rows {
        if let Subject::Process(process) = &mut row.subject {
            Arc::make_mut(process).command = "cc".into();
        }
    }
    frame.rows[0].waits = Some(Box::new(crate::Waits {
        neighbours: frame.rows[1..].iter().map(|row| (row.id, 1)).collect(),
        ..Default::default()
    }));
    let (mut history, query) = (History::default(), Query::new(By::Command));
    history.add(&frame);
    history.merge_finished_for(&query, 0);
    let blame = Blame::new(&history, Period::Total, |record| query.key_of(record));
    let victim = Vec::from_iter(history.records().take(1));
    let waits = blame
        .waits(&GroupKey::Other, &victim)
        .map_keys(|key| key.to_string());
    assert_eq!(waits.neighbours, [("web/cc".into(), 3000)]);
}

#[test]
fn a_process_is_under_the_limits_of_its_cgroup() {
    let mut frame = with_processes("web", [5].into_iter());
    let limit = crate::Limit::new("1".into(), 0.5, 10, 4);
    frame.rows[0].gauges = Some(crate::Gauges::new(vec![limit]));
    frame.rows[1].ended = false;
    let mut history = History::default();
    history.add(&frame);
    for by in [By::Container, By::Process] {
        let view = View {
            query: Query::new(by),
            ..View::default()
        };
        let cells = view.cells(&history, &view.groups(&history)[0]);
        assert_eq!([cells[1].number, cells[2].number], [Some(50.0), Some(40.0)]);
    }
}
