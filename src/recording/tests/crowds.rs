//! Frames with more neighbours than there is room for must still name the right culprit.

use super::*;
use crate::view::{Blame, Query, View, caused_by};
use crate::{By, GroupKey};

const PODS: u64 = 60;
const MS: u64 = 1_000_000;

/// `behind` gives the wait of a pod behind another in some second.
fn crowd(seconds: u64, behind: impl Fn(u64, u64, &mut Rng) -> u64) -> Vec<Frame> {
    let (mut frames, mut random) = (scene(PODS, 0..seconds), Rng::with_seed(7));
    for (second, frame) in (0..).zip(&mut frames) {
        for waits in frame.rows.iter_mut().filter_map(|row| row.waits.as_mut()) {
            for (other, ns) in &mut waits.neighbours {
                *ns = behind(second, other.0, &mut random);
            }
            let each = (waits.total() - waits.throttled) / 6;
            waits.cpus = Vec::from_iter((0..6).map(|cpu| (cpu * 3, each >> cpu)));
        }
    }
    frames
}

/// Each group's waits, and the time that it made others wait.
fn blame(frames: &[Frame], by: By) -> BTreeMap<GroupKey, (Waits<GroupKey>, u64)> {
    let mut history = History::default();
    frames.iter().for_each(|frame| history.add(frame));
    let view = View {
        query: Query::new(by),
        period: Period::Total,
        ..View::default()
    };
    let blame = Blame::new(&history, view.period, |record| view.query.key_of(record));
    let groups = view.groups(&history).into_iter().map(|group| {
        let waits = blame.waits(&group.key, &group.members);
        (group.key, (waits, caused_by(&group.members, view.period)))
    });
    groups.collect()
}

/// `error` is the share of a group's wait by which any of its causes may be off.
#[track_caller]
fn assert_same_blame(read: &[Frame], written: &[Frame], by: By, error: f64) {
    let (read, written) = (blame(read, by), blame(written, by));
    for (group, (truth, truly_caused)) in written {
        let (waits, caused) = &read[&group];
        let is_near = |a: u64, b: u64| a.abs_diff(b) as f64 <= error * truth.total() as f64;
        assert_eq!((waits.total(), waits.unknown), (truth.total(), 0));
        assert_eq!(waits.neighbours[0].0, truth.neighbours[0].0, "{group}");
        assert!(is_near(
            waits.behind_neighbours(),
            truth.behind_neighbours()
        ));
        assert!(is_near(caused / 10, truly_caused / 10), "{group}");
        for (other, ns) in &truth.neighbours {
            let found = waits.neighbours.iter().find(|own| own.0 == *other);
            let found = found.map_or(0, |own| own.1);
            assert!(is_near(found, *ns), "{group} {other} {found} {ns}");
        }
        let cpus = |waits: &Waits<_>| Vec::from_iter(waits.cpus.iter().map(|cpu| cpu.0));
        assert_eq!(cpus(waits), cpus(&truth));
    }
}

#[test]
fn a_steady_culprit_is_not_hidden_by_larger_bursts() {
    let frames = crowd(40, |second, other, _| match other {
        0 | 1 => (3 - other) * MS,
        _ if other % 10 == second % 10 => 4 * MS,
        _ => MS / 20,
    });
    let directory = recorded(&frames);
    let mut by_frame = replay(directory.path());
    let read = frames_of(&mut by_frame);
    assert_same_blame(&read, &frames, By::Pod, 0.025);
    assert_eq!(by_frame.take_notices(), [Notice::NeighboursSampled]);
    assert!(read[0].rows[0].waits.as_ref().unwrap().sampled > 0);

    let mut by_file = replay(directory.path());
    assert_same_blame(&[by_file.long_frame().unwrap()], &frames, By::Pod, 1e-4);
    assert_eq!(by_file.take_notices(), []);
}

#[test]
fn a_namespace_of_many_small_pods_outweighs_one_large_pod() {
    let frames = crowd(8, |_, other, random| match (other, other % 7) {
        (0, _) => 40 * MS,
        (_, 3) => 9 * MS + random.u64(..MS),
        (_, 4) => 7 * MS + random.u64(..MS),
        _ => 1 + random.u64(..MS),
    });
    let read = frames_of(&mut replay(recorded(&frames).path()));
    assert_same_blame(&read, &frames, By::Namespace, 0.015);
    for (read, written) in read.chunks(1).zip(frames.chunks(1)) {
        assert_same_blame(read, written, By::Namespace, 0.05);
    }
}

#[test]
fn each_row_keeps_its_largest_neighbour_among_near_equals() {
    for spread in [MS / 100, 9 * MS] {
        let frames = crowd(3, |_, other, random| {
            (9 * MS + random.u64(..spread)) / PODS * PODS + other
        });
        let read = frames_of(&mut replay(recorded(&frames).path()));
        for (read, written) in read.chunks(1).zip(frames.chunks(1)) {
            assert_same_blame(read, written, By::Pod, 0.03);
        }
    }
}
