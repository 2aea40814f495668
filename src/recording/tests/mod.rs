//! Made-up frames on their way to disk and back.

mod crowds;
mod metrics;

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use fastrand::Rng;
use tempfile::{TempDir, tempdir};

use super::block::{self, Blocks, Kind};
use super::{Notice, Recording, Replay, Retention, Setup, Writer};
use crate::event::Catalog;
use crate::metric::Request;
use crate::monitor::describe;
use crate::plan::Plan;
use crate::view::{History, Period};
use crate::{Count, Frame, FrameRow, Gauges, Identity, Limit, Name};
use crate::{RowId, Subject, Usage, WaitDetail, Waits};

const SECOND: Duration = Duration::from_secs(1);
const EVENTS: &str = "cpu-clock,context-switches,page-faults";

fn at(seconds: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(1_800_000_000 + seconds)
}

fn open_writer(directory: &Path, events: &str, retention: Retention) -> crate::Result<Writer> {
    let plan = Plan {
        events: Catalog::new(Default::default()).parse(events).unwrap(),
        ..Plan::default()
    };
    let mut header = describe(&plan.events);
    header.waits = WaitDetail::Interference;
    let mut setup = Setup::new(&plan, &Default::default());
    setup.constants.insert("num_cpus".into(), 777.0);
    Writer::open(directory, retention, setup, &header)
}

fn record(directory: &Path, events: &str, frames: &[Frame]) {
    let mut writer = open_writer(directory, events, Retention::default()).unwrap();
    (frames.iter()).for_each(|frame| writer.add(frame.clone()).unwrap());
    writer.finish().unwrap();
}

fn recorded(frames: &[Frame]) -> TempDir {
    let directory = tempdir().unwrap();
    record(directory.path(), EVENTS, frames);
    directory
}

fn replay(directory: &Path) -> Replay {
    let recording = Recording::open(directory).unwrap();
    let events = recording.events();
    Replay::new(recording, &events)
}

fn frames_of(replay: &mut Replay) -> Vec<Frame> {
    std::iter::from_fn(|| replay.frame()).collect()
}

/// Pods that all run and wait behind each other, and most of all behind the first.
fn scene(pods: u64, seconds: std::ops::Range<u64>) -> Vec<Frame> {
    let mut random = Rng::with_seed(seconds.start);
    let mut row = |pod: u64| {
        let path = Name::from(format!("kubepods/pod{pod}/app").as_str());
        let identity = Identity {
            cgroup: path.clone(),
            id: format!("{:064x}", pod + 1).as_str().into(),
            namespace: format!("team-{}", pod % 7).as_str().into(),
            pod: format!("web-{pod}").as_str().into(),
            container: "app".into(),
            settled: true,
            ..Identity::default()
        };
        let ran = random.u64(1..9_000_000);
        let values = [ran + random.u64(..500), random.u64(..300), random.u64(..9)];
        let counts = values.map(|value| Some(Count::new(value, value, ran, ran)));
        let usage = Usage::new(Duration::from_nanos(ran), counts.into());
        let others = (0..pods).filter(|&other| other != pod);
        let behind = |other| 1 + random.u64(..200_000) + u64::from(other == 0) * 9_000_000;
        let mut waits = Waits {
            neighbours: others.clone().map(RowId).zip(others.map(behind)).collect(),
            wakeup: random.u64(..90_000),
            throttled: pod % 2 * random.u64(..1_000_000),
            siblings: vec![(RowId(0), 5); usize::from(pod == 1)],
            ..Waits::default()
        };
        waits.cpus = vec![(pod as u32 % 4, waits.total() - waits.throttled)];
        waits.lengths.0[random.usize(8..14)] = random.u64(1..30);
        let holder = format!("kubepods/pod{pod}").as_str().into();
        FrameRow {
            waits: Some(waits.into()),
            gauges: Some(Gauges::new(vec![Limit::new(holder, 0.25, 10, pod % 2)])),
            ..FrameRow::new(RowId(pod), Subject::Cgroup(path), identity.into(), usage)
        }
    };
    let frame = |second| Frame::new(at(second + 1), SECOND, (0..pods).map(&mut row).collect());
    seconds.map(frame).collect()
}

/// The frame with the ids that [`scene`] gives, which a replay moves by a constant.
fn renumbered(mut frame: Frame) -> Frame {
    let first = frame.rows.iter().map(|row| row.id.0).min().unwrap();
    for row in &mut frame.rows {
        row.id.0 -= first;
        let waits = row.waits.take();
        row.waits = waits.map(|waits| waits.map_keys(|id| RowId(id.0 - first)).into());
    }
    frame
}

/// Each cgroup's counts, and the length of its waits.
fn totals(frames: impl IntoIterator<Item = Frame>) -> BTreeMap<Name, (Usage, u64)> {
    let mut totals = BTreeMap::<_, (Usage, u64)>::new();
    for row in frames.into_iter().flat_map(|frame| frame.rows) {
        let (usage, waited) = totals.entry(row.cgroup().unwrap().clone()).or_default();
        *usage += &row.usage;
        *waited += row.waits.map_or(0, |waits| waits.total());
    }
    totals
}

fn files(directory: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).unwrap().map(|e| e.unwrap().path());
    let mut paths = Vec::from_iter(paths.filter(|path| path.extension().unwrap() == extension));
    paths.sort();
    paths
}

fn size(directory: &Path) -> u64 {
    let entries = fs::read_dir(directory).unwrap();
    entries.map(|e| e.unwrap().metadata().unwrap().len()).sum()
}

#[test]
fn the_frames_of_a_small_machine_come_back_as_they_were() {
    let mut frames = scene(5, 0..320);
    frames[7].losses.failed_reads = 3;
    frames[8].rows[1].usage.counts[1] = Some(Count::scaled(u64::MAX / 3, 9, 4));
    frames[9].rows[2].usage.counts[2] = None;
    frames[319].rows[3].ended = true;
    let directory = recorded(&frames);
    let mut replay = replay(directory.path());
    let read = frames_of(&mut replay).into_iter().map(renumbered);
    assert!(read.eq(frames.clone()));
    assert_eq!(replay.take_notices(), []);

    let mut replay = self::replay(directory.path());
    let long = Vec::from_iter(std::iter::from_fn(|| replay.long_frame()));
    assert_eq!((long.len(), long[0].losses.failed_reads), (2, 3));
    assert_eq!(totals(long), totals(frames));
}

#[test]
fn a_crowded_machine_keeps_exact_totals_and_its_culprit_in_32_bytes_a_row() {
    let frames = scene(110, 0..21);
    let directory = recorded(&frames);
    let bytes = fs::read(&files(directory.path(), "frames")[0]).unwrap();
    let of_first_frame = block::read_first(&bytes[..], 2).len();
    assert!(
        bytes.len() - of_first_frame <= 32 * 110 * 20,
        "{}",
        bytes.len()
    );

    let blame = |frames: &[Frame]| {
        let mut history = History::default();
        frames.iter().for_each(|frame| history.add(frame));
        history.records().next().unwrap().caused(Period::Total) as f64
    };
    let long = vec![replay(directory.path()).long_frame().unwrap()];
    for read in [frames_of(&mut replay(directory.path())), long] {
        assert!((blame(&read) / blame(&frames) - 1.0).abs() < 0.002);
        assert_eq!(totals(read), totals(frames.clone()));
    }
}

/// From one second to the next, the counts of a service stray by 5 to 20 % from its usual rates.
#[test]
fn the_default_hardware_events_take_under_twelve_bytes_a_row() {
    let (mut frames, mut random) = (scene(40, 0..21), Rng::with_seed(3));
    let without = size(recorded(&frames).path());
    for row in frames.iter_mut().flat_map(|frame| &mut frame.rows) {
        let ran = row.usage.cpu_time.as_nanos() as u64;
        let counts = [(3.0, 0.05), (4.0, 0.1), (0.02, 0.2), (0.01, 0.1)].map(|(rate, noise)| {
            let rate = rate * (1.0 + noise * 3.5 * (random.f64() - 0.5));
            Some(Count::scaled((ran as f64 * rate) as u64, ran, ran))
        });
        row.usage.counts.extend(counts);
    }
    let directory = tempdir().unwrap();
    let events = format!("{EVENTS},cycles,instructions,cache-misses,branch-misses");
    record(directory.path(), &events, &frames);
    let more = size(directory.path()) - without;
    assert!(more < 12 * 40 * 21, "{more}");
    assert_eq!(
        totals(frames_of(&mut replay(directory.path()))),
        totals(frames)
    );
}

#[test]
fn a_replay_from_the_middle_has_the_rows_that_do_not_run() {
    let mut frames = scene(3, 0..400);
    for frame in &mut frames[1..] {
        frame.rows.truncate(1);
        frame.rows[0].waits = None;
    }
    let directory = recorded(&frames);
    let mut recording = Recording::open(directory.path()).unwrap();
    assert!(!recording.restrict(Some(at(400)), None));
    assert!(recording.restrict(Some(at(350)), Some(at(360))));
    let moments = Vec::from_iter(recording.moments());
    let mut replay = Replay::new(recording, &[]);
    replay.seek(&moments[4]);
    let read = frames_of(&mut replay);
    assert_eq!((moments.len(), read.len(), read[0].time), (10, 6, at(355)));
    let quiet = &read[0].rows[2];
    assert_eq!(quiet.identity, frames[0].rows[2].identity);
    assert_eq!(quiet.gauges.as_ref().unwrap().limits[0].cpus, 0.25);
    assert!(quiet.usage.is_zero() && read[1].rows.len() == 1);
}

#[test]
fn restarts_clock_steps_and_other_events_continue_the_directory() {
    let directory = recorded(&[scene(2, 100..110), scene(2, 50..55)].concat());
    record(
        directory.path(),
        "page-faults,cpu-clock,minor-faults",
        &scene(2, 200..205),
    );
    let mut replay = replay(directory.path());
    let frames = frames_of(&mut replay);
    let gap = |from, to| Notice::Gap {
        from: at(from),
        to: at(to),
    };
    let partial = |name: &str| Notice::Partial(name.into());
    let notices = [
        partial("context-switches"),
        partial("minor-faults"),
        gap(110, 50),
        gap(55, 200),
    ];
    assert_eq!((frames.len(), replay.take_notices()), (20, notices.into()));
    assert_eq!(
        frames[15].rows.iter().filter(|row| row.is_last()).count(),
        2
    );
    let (read, written) = (
        &frames[16].rows[0].usage,
        &scene(2, 200..205)[1].rows[0].usage,
    );
    assert_eq!(
        [read.count(2), read.count(0)],
        [written.count(0), written.count(1)]
    );
    assert_eq!(read.count(1).unwrap().running_share(), 0.0);
}

#[test]
fn the_ends_of_the_wanted_time_that_were_not_recorded_are_gaps() {
    let directory = recorded(&[scene(2, 0..10), scene(2, 100..110)].concat());
    let gaps = |from, to| {
        let mut recording = Recording::open(directory.path()).unwrap();
        assert!(recording.restrict(Some(at(from)), Some(at(to))));
        Replay::new(recording, &[]).take_notices()
    };
    let gap = |from, to| Notice::Gap {
        from: at(from),
        to: at(to),
    };
    assert_eq!(gaps(50, 200), [gap(50, 100), gap(110, 200)]);
    assert_eq!(gaps(102, 111), []);
}

#[test]
fn an_interval_ends_at_a_gap_and_may_hold_whole_files() {
    let frames = [scene(2, 0..1000), scene(2, 2000..2010)].concat();
    let directory = recorded(&frames);
    let mut replay = replay(directory.path());
    let read = Vec::from_iter(std::iter::from_fn(|| replay.interval(400 * SECOND)));
    let times = Vec::from_iter(
        read.iter()
            .map(|frame| (frame.time, frame.length.as_secs())),
    );
    assert_eq!(
        times,
        [
            (at(400), 400),
            (at(800), 400),
            (at(1000), 200),
            (at(2010), 10)
        ]
    );
    assert_eq!(totals(read), totals(frames));
}

#[test]
fn a_file_that_is_cut_between_blocks_is_reported_and_keeps_its_totals() {
    let frames = scene(2, 0..20);
    let directory = recorded(&frames);
    let path = &files(directory.path(), "frames")[0];
    fs::write(path, block::read_first(&fs::read(path).unwrap()[..], 3)).unwrap();
    let mut by_frame = replay(directory.path());
    assert_eq!(frames_of(&mut by_frame).len(), 5);
    assert!(matches!(by_frame.take_notices()[..], [Notice::Damaged(_)]));
    assert_eq!(
        totals(replay(directory.path()).long_frame()),
        totals(frames)
    );
}

#[test]
fn lost_names_come_from_the_totals_or_from_the_file_before() {
    let frames = scene(2, 0..330);
    let directory = recorded(&frames);
    fs::remove_file(&files(directory.path(), "totals")[1]).unwrap();
    for path in files(directory.path(), "frames") {
        let mut bytes = fs::read(&path).unwrap();
        let end_of_names = block::read_first(&bytes[..], 2).len();
        bytes[end_of_names - 1] ^= 1;
        fs::write(path, bytes).unwrap();
    }
    let read = frames_of(&mut replay(directory.path()));
    assert_eq!(read.len(), 328);
    assert!(totals(read).keys().eq(totals(frames).keys()));
}

#[test]
fn a_small_disk_limits_the_size_and_a_full_one_does_not() {
    let room = |used: u64, free: u64| super::writer::room(used << 20, free << 20, 1000 << 20);
    // Neither its own growth nor a restart changes that.
    assert_eq!(
        [room(0, 1000), room(900, 100), room(1000, 0)],
        [Some(900 << 20); 3]
    );
    assert_eq!([room(40, 60), room(40, 0)], [Some(90 << 20), None]);
}

#[test]
fn metrics_use_the_recorded_events_and_constants() {
    let directory = recorded(&scene(2, 0..1));
    let recording = Recording::open(directory.path()).unwrap();
    let plan_for = |formula: &str| {
        let (mut request, mut plan) = (Request::default(), Plan::default());
        request.formulas.push(formula.into());
        let metrics = request.plan(&mut plan, &recording.catalog(Default::default()));
        metrics.map(|metrics| (metrics, plan))
    };
    let (metrics, plan) = plan_for("m = CS * #num_cpus + wait_time").unwrap();
    let frame = Replay::new(recording.clone(), &plan.events)
        .frame()
        .unwrap();
    let value = metrics.named_at(0, &frame.rows[0].usage.counts, SECOND);
    let row = &scene(2, 0..1)[0].rows[0];
    let truth = 777 * row.usage.counts[1].unwrap().value + row.waits.as_ref().unwrap().total();
    assert_eq!(value.unwrap().number, Some(truth as f64));
    let refusal = plan_for("m=cycles").unwrap_err().to_string();
    assert!(refusal.contains("'cycles' was not recorded"), "{refusal}");
}

#[test]
fn the_oldest_files_go_and_the_rest_is_private_to_one_writer() {
    let by_age = Retention {
        age: 80 * SECOND,
        ..Retention::default()
    };
    let by_size = Retention {
        bytes: 40_000,
        ..Retention::default()
    };
    for retention in [by_age, by_size] {
        let outer = tempdir().unwrap();
        let directory = outer.path().join("new");
        let mut writer = open_writer(&directory, EVENTS, retention).unwrap();
        fs::write(directory.join("ktally-1.frames"), "").unwrap();
        for frame in scene(5, 0..400) {
            writer.add(frame).unwrap();
            assert!(size(&directory) <= retention.bytes);
        }
        let refusal = open_writer(&directory, EVENTS, retention).unwrap_err();
        assert!(refusal.to_string().contains("another ktally is recording"));
        writer.finish().unwrap();
        fs::remove_file(directory.join("ktally-1.frames")).unwrap();

        let (from, to) = Recording::open(&directory).unwrap().span();
        assert_eq!(to, at(400));
        match retention == by_age {
            true => assert!((at(305)..=at(320)).contains(&from)),
            false => assert!(size(&directory) > 28_000),
        }
        let paths = [
            files(&directory, "frames"),
            files(&directory, "totals"),
            vec![directory],
        ];
        for path in paths.concat() {
            assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o77, 0);
        }
    }
}

/// A writer that is dropped writes nothing more, just as one that is killed.
#[test]
fn a_crash_loses_under_five_seconds_and_damage_only_its_own_part() {
    for seed in 0..40 {
        let (mut random, directory) = (Rng::with_seed(seed), tempdir().unwrap());
        let mut frames = Vec::new();
        for run in 0..3 {
            let mut writer = open_writer(directory.path(), EVENTS, Retention::default()).unwrap();
            let written = scene(3, 100 * run..100 * run + random.u64(1..30));
            (written.iter()).for_each(|frame| writer.add(frame.clone()).unwrap());
            let finished = random.bool().then(|| writer.finish());
            finished.transpose().unwrap();
            frames.extend(written.iter().cloned());
            let end = Recording::open(directory.path()).unwrap().span().1;
            assert!(
                end + 4 * SECOND > frames[frames.len() - 1].time,
                "seed {seed}"
            );
        }
        let whole = frames_of(&mut replay(directory.path())).len();

        let paths = [
            files(directory.path(), "frames"),
            files(directory.path(), "totals"),
        ]
        .concat();
        let path = random.choice(&paths).unwrap();
        let mut bytes = fs::read(path).unwrap();
        let place = random.usize(..bytes.len());
        let count_blocks = |bytes: &[u8]| {
            let mut blocks = Blocks::new(bytes.into());
            (
                std::iter::from_fn(|| blocks.next().map(drop)).count(),
                blocks.is_damaged,
            )
        };
        let (before, _) = count_blocks(&bytes);
        match random.bool() {
            true => bytes.truncate(place),
            false => bytes[place] ^= random.u8(1..),
        }
        let (after, is_torn) = count_blocks(&bytes);
        let has_start = count_blocks(&block::read_first(&bytes[..], 1)).0 == 1;
        fs::write(path, bytes).unwrap();

        let mut replay = replay(directory.path());
        let read = frames_of(&mut replay);
        let is_reported = (replay.take_notices().iter()).any(|n| matches!(n, Notice::Damaged(_)));
        let hit_frames = path.extension().unwrap() == "frames";
        let blocks_lost = if has_start { before - after } else { before };
        assert!(
            whole - read.len() <= 4 * blocks_lost * usize::from(hit_frames),
            "seed {seed}"
        );
        assert!(is_reported || !(hit_frames && is_torn), "seed {seed}");
        for frame in read {
            let original = frames.iter().find(|own| own.time == frame.time).unwrap();
            let rows = frame.rows.iter().filter(|row| !row.ended);
            assert!(
                rows.map(|row| &row.usage)
                    .eq(original.rows.iter().map(|row| &row.usage))
            );
        }
    }
}

#[test]
fn a_failed_write_leaves_a_gap_and_recording_goes_on() {
    let outer = tempdir().unwrap();
    let [directory, away] = ["here", "away"].map(|name| outer.path().join(name));
    let mut writer = open_writer(&directory, EVENTS, Retention::default()).unwrap();
    let mut frames = scene(2, 0..9).into_iter();
    fs::rename(&directory, &away).unwrap();
    assert!(writer.add(frames.next().unwrap()).is_err());
    fs::rename(&away, &directory).unwrap();
    frames.for_each(|frame| writer.add(frame).unwrap());
    writer.finish().unwrap();
    assert_eq!(
        totals(frames_of(&mut replay(&directory))),
        totals(scene(2, 0..9).split_off(1))
    );
}

/// The checksums are right, so the changes reach the decoder.
#[test]
fn forged_blocks_are_read_or_skipped() {
    let directory = recorded(&scene(3, 0..3));
    fs::remove_file(&files(directory.path(), "totals")[0]).unwrap();
    let path = &files(directory.path(), "frames")[0];
    let original = fs::read(path).unwrap();
    let head = block::read_first(&original[..], 2);
    let mut blocks = Blocks::new(original[head.len()..].into());
    let content = blocks.next().unwrap().content().unwrap();
    let (mut random, mut refused) = (Rng::with_seed(1), 0);
    for _ in 0..300 {
        let mut forged = content.clone();
        (0..3).for_each(|_| forged[random.usize(..content.len())] = random.u8(..));
        fs::write(
            path,
            [head.clone(), block::pack(Kind::Frames, &[forged]).unwrap()].concat(),
        )
        .unwrap();
        let (mut history, read) = (History::default(), frames_of(&mut replay(directory.path())));
        read.iter().for_each(|frame| history.add(frame));
        refused += usize::from(read.len() == 1);
    }
    assert!((1..300).contains(&refused), "{refused}");
}

#[test]
fn a_later_version_and_files_that_could_block_are_named() {
    let directory = recorded(&scene(2, 0..3));
    fs::remove_file(&files(directory.path(), "totals")[0]).unwrap();
    let path = &files(directory.path(), "frames")[0];
    let mut bytes = block::pack(Kind::Start, &[b"{}"]).unwrap();
    bytes[8] = 2;
    let checksum = crc32fast::hash(&bytes[8..]);
    bytes[4..8].copy_from_slice(&checksum.to_le_bytes());
    fs::write(path, bytes).unwrap();
    let refusal = || Recording::open(directory.path()).unwrap_err().to_string();
    assert!(refusal().contains("format version 2"), "{}", refusal());
    fs::remove_file(path).unwrap();
    rustix::fs::mkfifoat(rustix::fs::CWD, path, rustix::fs::Mode::RUSR).unwrap();
    assert!(refusal().contains("not a regular file"), "{}", refusal());
}

#[test]
fn a_name_that_is_found_late_reaches_the_replay() {
    let mut frames = scene(2, 0..12);
    for frame in &mut frames[..7] {
        let identity = Arc::make_mut(&mut frame.rows[1].identity);
        (identity.pod, identity.settled) = Default::default();
    }
    let read = frames_of(&mut replay(recorded(&frames).path()));
    assert_eq!(read[0].rows[1].identity, frames[0].rows[1].identity);
    assert_eq!(read[11].rows[1].identity, frames[11].rows[1].identity);
}

/// The sums of some of everything that frames hold.
fn digest(frames: Vec<Frame>) -> String {
    let rows = Vec::from_iter(frames.iter().flat_map(|frame| &frame.rows));
    let sum =
        |number: &dyn Fn(&FrameRow) -> Option<u64>| rows.iter().filter_map(|row| number(row)).sum();
    let sums: [u64; 9] = [
        frames.iter().map(|frame| frame.losses.failed_reads).sum(),
        sum(&|row| Some(row.usage.cpu_time.as_nanos() as u64)),
        sum(&|row| Some(row.usage.count(0)?.value)),
        sum(&|row| Some(row.usage.count(2)?.raw)),
        sum(&|row| Some(row.waits.as_ref()?.total())),
        sum(&|row| Some(row.waits.as_ref()?.throttled)),
        sum(&|row| Some(row.waits.as_ref()?.lengths.0[9])),
        sum(&|row| Some(row.waits.as_ref()?.softirqs[3])),
        sum(&|row| Some(row.gauges.as_ref()?.limits[0].throttled)),
    ];
    format!("{sums:?}")
}

/// Every later release must read these files. Never write them again.
#[test]
fn a_recording_of_version_1_is_read() {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/recording-v1");
    // Of the frames that were written.
    let truth = "[3, 4928421232, 4928689877, 4815384, 13596774717, 278792619, 3277, 77, 549]";
    let (mut by_frame, mut by_file) = (replay(&directory), replay(&directory));
    let frames = frames_of(&mut by_frame);
    let long = Vec::from_iter(std::iter::from_fn(|| by_file.long_frame()));
    assert_eq!(
        (frames.len(), long.len(), frames[98].time),
        (99, 10, at(209))
    );
    for frame in [&frames[0], &long[0]] {
        let row = &frame.rows[8];
        let (waits, limit) = (
            row.waits.as_ref().unwrap(),
            &row.gauges.as_ref().unwrap().limits[0],
        );
        let (namespace, pod) = (&row.identity.namespace, &row.identity.pod);
        let names = format!("{namespace}/{pod} {} {}", limit.cgroup, limit.cpus);
        assert_eq!(names, "team-1/web-8 kubepods/pod8 0.25");
        assert_eq!(
            (waits.neighbours[0].0, waits.cpus[0].0),
            (frame.rows[0].id, 0)
        );
        assert_eq!(
            (waits.unknown, waits.sampled > 0),
            (0, frame.length == SECOND)
        );
        assert!((0.8..0.95).contains(&(waits.neighbours[0].1 as f64 / waits.total() as f64)));
    }
    assert_eq!([digest(frames), digest(long)], [truth; 2]);
}
