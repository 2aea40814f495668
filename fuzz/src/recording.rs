//! A recording from a stranger, from its files to the numbers of a view.

use std::fs;

use ktally::recording::{Recording, Replay};
use ktally::view::{Blame, Columns, History, Period, View};

// This gives the input right checksums, which a fuzzer would never find.
#[path = "../../src/recording/block.rs"]
#[allow(dead_code)]
mod block;

use self::block::Kind;

/// The contents of blocks, with `@@@` between them; the first is the start. They are written as a
/// file of frames, and as its totals, where the second is the moments. The input as it is makes a
/// second file of frames.
pub fn replay(input: &[u8]) {
    let directory = std::env::temp_dir().join(format!("ktally-recording-{}", std::process::id()));
    fs::create_dir_all(&directory).unwrap();
    let file = blocks(input, Kind::Frames);
    let totals = blocks(input, Kind::Moments);
    for (name, bytes) in [
        ("1.frames", &file[..]),
        ("1.totals", &totals),
        ("2.frames", input),
    ] {
        fs::write(directory.join(format!("ktally-000000000{name}")), bytes).unwrap();
    }
    match Recording::open(directory) {
        Ok(recording) => show(recording),
        Err(error) => super::check_message(&error),
    }
}

fn blocks(mut rest: &[u8], second: Kind) -> Vec<u8> {
    let (mut file, mut kinds) = (Vec::new(), [Kind::Start, second].into_iter());
    while !rest.is_empty() {
        let end = rest.windows(3).position(|three| three == b"@@@");
        let (content, after) = rest.split_at(end.unwrap_or(rest.len()));
        file.extend(
            block::pack(kinds.next().unwrap_or(Kind::Frames), &[content]).unwrap_or_default(),
        );
        rest = after.get(3..).unwrap_or_default();
    }
    file
}

fn show(recording: Recording) {
    let (events, last) = (recording.events(), recording.moments().last());
    let (mut replay, mut history) = (Replay::new(recording, &events), History::with_samples(4));
    while let Some(frame) = replay.long_frame() {
        history.add(&frame);
    }
    if let Some(last) = last {
        replay.seek(&last);
        let interval = replay.interval(std::time::Duration::from_secs(2));
        interval.inspect(|frame| history.add(frame));
    }
    let view = View {
        columns: Columns::new(replay.header(), &[], Default::default()),
        period: Period::Total,
        ..View::default()
    };
    let blame = Blame::new(&history, view.period, |record| view.query.key_of(record));
    for group in view.groups(&history) {
        view.cells(&history, &group);
        blame.waits(&group.key, &group.members);
    }
    history.merge_finished(0, |record| view.query.key_of(record));
    for notice in replay.take_notices() {
        let line = notice.describe(|_| String::new());
        assert!(!line.contains(char::is_control), "{line:?}");
    }
}
