//! From frames to a batch. Counts, CPU times and the lengths of waits stay exact.

use std::mem::replace;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::columns::Packer;
use super::names;
use super::split::{Detail, Split, Splitter};
use super::stored::{self, Batch, PER_CPU, field, flag, list, nanos, stamp};
use crate::model::frame::{Frame, FrameRow};
use crate::model::snapshot::{Count, RowId};
use crate::model::waits::{Histogram, SOFTIRQ_KINDS, Waits};
use crate::workloads::Identity;

/// The identities that a file has stored so far.
pub(super) type Named = FxHashMap<RowId, Arc<Identity>>;

/// The parts of a block's content. `None` if the frames are more than a reader would take.
pub(super) fn encode(
    frames: &[Frame],
    events: usize,
    detail: Detail,
    named: &mut Named,
) -> Option<Vec<Vec<u8>>> {
    let rows = frames.iter().flat_map(|frame| &frame.rows);
    let mut ids = Vec::from_iter(rows.map(|row| row.id));
    if !stored::fits(ids.len(), events) {
        return None;
    }
    ids.sort_unstable();
    ids.dedup();
    let positions: FxHashMap<RowId, u64> = ids.iter().copied().zip(0..).collect();
    let mut lines = Vec::new();
    for (number, frame) in (0..).zip(frames) {
        let splitter = Splitter::new(frame, detail, &positions);
        lines.extend(frame.rows.iter().map(|row| Line {
            row,
            position: positions[&row.id],
            frame: number,
            split: splitter.split(row),
        }));
    }
    // A row's numbers resemble those that it had in the frame before.
    lines.sort_by_key(|line| line.position);

    let mut batch = Batch::default();
    for lines in lines.chunk_by(|a, b| a.position == b.position) {
        let Line { row, position, .. } = lines[lines.len() - 1];
        let before = named.insert(row.id, Arc::clone(&row.identity));
        if before.is_none_or(|before| before != row.identity) {
            batch.names.push((position as u32, names::store(row)));
        }
    }
    let mut last = 0;
    batch.rows = Vec::from_iter((ids.iter()).map(|id| id.0 - replace(&mut last, id.0)));
    batch.frames = Vec::from_iter(frames.iter().map(|frame| stored::Frame {
        time: stamp(frame.time),
        length: nanos(frame.length),
        losses: Vec::from_iter((frame.losses.iter()).map(|loss| (loss.kind.name(), loss.count))),
    }));
    let mut parts;
    (batch.columns, parts) = columns(&lines, events).finish()?;
    parts.insert(0, postcard::to_stdvec(&batch).ok()?);
    Some(parts)
}

struct Line<'a> {
    row: &'a FrameRow,
    position: u64,
    frame: u64,
    split: Split,
}

fn columns(lines: &[Line], events: usize) -> Packer {
    let mut packer = Packer::default();
    let mut add = |field, index: usize, number: &dyn Fn(&Line) -> Option<u64>| {
        let numbers = lines.iter().map(|line| number(line).unwrap_or(0));
        packer.add(field, index as u32, numbers.collect());
    };
    add(field::ROW, 0, &|line| Some(line.position));
    add(field::FRAME, 0, &|line| Some(line.frame));
    add(field::FLAGS, 0, &|line| Some(flags(line.row)));
    add(field::CPU_TIME, 0, &|l| Some(nanos(l.row.usage.cpu_time)));
    for event in 0..events {
        let count = |line: &Line| -> Option<Count> { line.row.usage.count(event) };
        add(field::NO_COUNT, event, &|l| Some(count(l).is_none().into()));
        add(field::ENABLED, event, &|line| Some(count(line)?.enabled));
        add(field::RUNNING, event, &|line| Some(count(line)?.running));
        add(field::RAW, event, &|line| Some(count(line)?.raw));
        add(field::VALUE, event, &|line| Some(count(line)?.value));
    }
    add(field::ENTRIES, list::LIMITS as usize, &|line| {
        Some(limits(line.row).count() as u64)
    });

    fn waits<'a>(line: &Line<'a>) -> Option<&'a Waits<RowId>> {
        line.row.waits.as_deref()
    }
    add(field::WAITED, 0, &|line| Some(waits(line)?.total()));
    add(field::THROTTLED, 0, &|line| Some(waits(line)?.throttled));
    for kind in 0..SOFTIRQ_KINDS.len() {
        add(field::SOFTIRQ, kind, &|l| Some(waits(l)?.softirqs[kind]));
    }
    add(field::OWN, 0, &|line| Some(line.split.own));
    add(field::WAKEUP, 0, &|line| Some(line.split.wakeup));
    add(field::UNKNOWN, 0, &|line| Some(line.split.unknown));
    for (at, list) in list::OF_WAITS.into_iter().enumerate() {
        let entries = |line: &Line| Some(line.split.lists[at].entries.len() as u64);
        add(field::ENTRIES, list as usize, &entries);
        add(field::REST, list as usize, &|l| {
            Some(l.split.lists[at].rest)
        });
    }
    add(field::SAMPLED, 0, &|line| Some(line.split.sampled));
    for bucket in 0..Histogram::BUCKETS {
        add(field::LENGTHS, bucket, &|l| {
            Some(waits(l)?.lengths.0[bucket])
        });
    }
    for (at, list) in list::OF_WAITS.into_iter().enumerate() {
        let entries = lines.iter().map(|line| &line.split.lists[at].entries);
        add_entries(&mut packer, list, entries.map(|e| e.iter().copied()));
    }
    let entries = (lines.iter()).map(|line| limits(line.row).map(|[key, cpus, ..]| (key, cpus)));
    add_entries(&mut packer, list::LIMITS, entries);
    let limits = lines.iter().flat_map(|line| limits(line.row));
    for (at, field) in [(2, field::PERIODS), (3, field::THROTTLED_PERIODS)] {
        let numbers = limits.clone().map(|limit| limit[at]);
        packer.add(field, list::LIMITS, numbers.collect());
    }
    packer
}

/// Adds the keys and the amounts that each line has in a list.
fn add_entries(
    packer: &mut Packer,
    list: u32,
    lines: impl Iterator<Item = impl Iterator<Item = (u64, u64)>>,
) {
    let distances = lines.flat_map(|entries| {
        entries.scan(0, |last, (key, amount)| {
            Some((key.wrapping_sub(replace(last, key)), amount))
        })
    });
    let (keys, amounts) = distances.unzip();
    packer.add(field::ENTRY_KEY, list, keys);
    packer.add(field::ENTRY_AMOUNT, list, amounts);
}

/// The key, the amount, the periods and the throttled periods of each limit.
fn limits(row: &FrameRow) -> impl Iterator<Item = [u64; 4]> + Clone {
    let limits = row.gauges.iter().flat_map(|gauges| &gauges.limits);
    limits.filter_map(|limit| {
        let below = (row.cgroup()?.as_bytes()).strip_prefix(limit.cgroup.as_bytes())?;
        let amount = (limit.cpus * PER_CPU).round().max(1.0) as u64;
        Some([below.len() as u64, amount, limit.periods, limit.throttled])
    })
}

fn flags(row: &FrameRow) -> u64 {
    flag::ENDED * u64::from(row.ended)
        + flag::GAUGES * u64::from(row.gauges.is_some())
        + flag::WAITS * u64::from(row.waits.is_some())
}
