//! From frames to a batch. Counts, CPU times and the lengths of waits stay exact. On a busy machine,
//! the division of a wait among its causes is rounded.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::columns::Packer;
use super::names;
use super::stored::{self, Batch, PER_CPU, field, flag, list, nanos, stamp};
use crate::model::frame::{Frame, FrameRow};
use crate::model::snapshot::{Count, RowId};
use crate::model::waits::{Histogram, SOFTIRQ_KINDS, Waits};
use crate::workloads::Identity;

/// A frame with no more entries than this in a list keeps all of them exactly.
const FEW: usize = 64;

/// How much is kept of the lists of one frame.
#[derive(Clone, Copy, Debug)]
pub(super) struct Detail {
    /// The entries of neighbours for each row that waited. Those with the largest shares are kept.
    neighbours: usize,
    /// The same for CPUs, and for siblings.
    cpus: usize,
    /// Into how many steps a row's wait is divided among its causes, and among CPUs.
    steps: u64,
    cpu_steps: u64,
}

impl Detail {
    pub const FRAME: Self = Self {
        neighbours: 3,
        cpus: 2,
        steps: 250,
        cpu_steps: 16,
    };
    pub const TOTALS: Self = Self {
        neighbours: 256,
        cpus: 64,
        steps: 1 << 16,
        cpu_steps: 1000,
    };
}

/// The most entries of one list in a frame, whatever its rows.
const MOST_ENTRIES: usize = 1 << 20;

/// The identities that a file has stored so far.
pub(super) type Named = FxHashMap<RowId, Arc<Identity>>;

/// `None` if the frames are more than a reader would take in one batch.
pub(super) fn encode(
    frames: &[Frame],
    events: usize,
    detail: Detail,
    named: &mut Named,
) -> Option<Vec<u8>> {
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
        let rounder = Rounder::new(frame, detail);
        lines.extend(frame.rows.iter().map(|row| {
            Line {
                row,
                position: positions[&row.id],
                frame: number,
                split: (row.waits.as_ref())
                    .map_or_else(Split::default, |waits| rounder.split(waits, &positions)),
            }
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
    batch.rows = Vec::from_iter((ids.iter()).map(|id| id.0 - std::mem::replace(&mut last, id.0)));
    batch.frames = Vec::from_iter(frames.iter().map(|frame| stored::Frame {
        time: stamp(frame.time),
        length: nanos(frame.length),
        losses: Vec::from_iter((frame.losses.iter()).map(|loss| (loss.kind.name(), loss.count))),
    }));
    batch.columns = columns(&lines, events).columns;
    postcard::to_stdvec(&batch).ok()
}

struct Line<'a> {
    row: &'a FrameRow,
    position: u64,
    frame: u64,
    split: Split,
}

/// A row's waits as weights.
#[derive(Default)]
struct Split {
    own: u64,
    wakeup: u64,
    unknown: u64,
    sampled: u64,
    /// In the order of [`list`].
    lists: [List; 3],
}

#[derive(Default)]
struct List {
    entries: Vec<(u64, u64)>,
    rest: u64,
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
    for list in 0..3 {
        let entries = |line: &Line| Some(line.split.lists[list].entries.len() as u64);
        add(field::ENTRIES, list, &entries);
        add(field::REST, list, &|line| Some(line.split.lists[list].rest));
    }
    add(field::SAMPLED, 0, &|line| Some(line.split.sampled));
    for bucket in 0..Histogram::BUCKETS {
        add(field::LENGTHS, bucket, &|l| {
            Some(waits(l)?.lengths.0[bucket])
        });
    }
    for list in [list::NEIGHBOURS, list::CPUS, list::SIBLINGS] {
        let entries = (lines.iter()).flat_map(|line| &line.split.lists[list as usize].entries);
        let (keys, amounts) = entries.copied().unzip();
        packer.add(field::ENTRY_KEY, list, keys);
        packer.add(field::ENTRY_AMOUNT, list, amounts);
    }
    let limits = lines.iter().flat_map(|line| limits(line.row));
    let fields = [
        field::ENTRY_KEY,
        field::ENTRY_AMOUNT,
        field::PERIODS,
        field::THROTTLED_PERIODS,
    ];
    for (at, field) in fields.into_iter().enumerate() {
        packer.add(
            field,
            list::LIMITS,
            limits.clone().map(|limit| limit[at]).collect(),
        );
    }
    packer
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

/// What is kept of the three lists in one frame.
struct Rounder([Rounding; 3]);

#[derive(Clone, Copy)]
struct Rounding {
    /// An entry is kept if its share of its row is more than this.
    least_share: f64,
    /// `None` keeps nanoseconds.
    steps: Option<u64>,
}

impl Rounder {
    fn new(frame: &Frame, detail: Detail) -> Self {
        let waits = || frame.rows.iter().filter_map(|row| row.waits.as_deref());
        let rows = waits().count();
        let neighbours = waits().flat_map(|w| shares(&w.neighbours, runnable(w)));
        let cpus = waits().flat_map(|w| shares(&w.cpus, runnable(w)));
        let siblings = waits().flat_map(|w| shares(&w.siblings, beside_siblings(w)));
        Self([
            Rounding::new(neighbours, detail.neighbours * rows, Some(detail.steps)),
            Rounding::new(cpus, detail.cpus * rows, Some(detail.cpu_steps)),
            Rounding::new(siblings, detail.cpus * rows, None),
        ])
    }

    fn split(&self, waits: &Waits<RowId>, positions: &FxHashMap<RowId, u64>) -> Split {
        let [causes, cpus, siblings] = self.0;
        let (whole, position) = (runnable(waits), |id| positions.get(&id).copied());
        let others = waits.behind_neighbours();
        Split {
            own: causes.weight(waits.own, whole),
            wakeup: causes.weight(waits.wakeup, whole),
            unknown: causes.weight(waits.unknown, whole),
            sampled: causes.weight(waits.sampled, whole),
            lists: [
                causes.list(&waits.neighbours, others, whole, position),
                cpus.list(&waits.cpus, whole, whole, |cpu| Some(cpu.into())),
                {
                    let whole = beside_siblings(waits);
                    siblings.list(&waits.siblings, whole, whole, position)
                },
            ],
        }
    }
}

impl Rounding {
    fn new(shares: impl Iterator<Item = f64>, most: usize, steps: Option<u64>) -> Self {
        let (mut shares, most) = (Vec::from_iter(shares), (most + FEW).min(MOST_ENTRIES));
        Self {
            steps: steps.filter(|_| shares.len() > FEW),
            least_share: match shares.len() > most {
                true => *shares.select_nth_unstable_by(most, |a, b| b.total_cmp(a)).1,
                false => 0.0,
            },
        }
    }

    fn weight(self, ns: u64, whole: u64) -> u64 {
        (self.steps).map_or(ns, |steps| (share(ns, whole) * steps as f64).round() as u64)
    }

    /// What the kept entries leave of `sum` becomes the rest.
    fn list<K: Copy>(
        self,
        entries: &[(K, u64)],
        sum: u64,
        whole: u64,
        key_of: impl Fn(K) -> Option<u64>,
    ) -> List {
        let (mut kept, mut rest) = (Vec::new(), sum);
        for &(key, ns) in entries {
            if share(ns, whole) > self.least_share
                && let weight @ 1.. = self.weight(ns, whole)
                && let Some(key) = key_of(key)
            {
                kept.push((key, weight));
                rest = rest.saturating_sub(ns);
            }
        }
        List {
            entries: kept,
            rest: self.weight(rest, whole),
        }
    }
}

fn runnable(waits: &Waits<RowId>) -> u64 {
    waits.total() - waits.throttled
}

fn beside_siblings(waits: &Waits<RowId>) -> u64 {
    (waits.siblings.iter()).fold(waits.unknown_siblings, |sum, e| sum.saturating_add(e.1))
}

fn share(ns: u64, whole: u64) -> f64 {
    ns as f64 / whole.max(1) as f64
}

fn shares<K>(entries: &[(K, u64)], whole: u64) -> impl Iterator<Item = f64> {
    entries.iter().map(move |(_, ns)| share(*ns, whole))
}
