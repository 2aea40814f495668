//! From a batch, which may come from anywhere, to frames.

use std::sync::Arc;
use std::time::Duration;

use rustc_hash::FxHashMap;

use super::columns::{Numbers, Unpacked};
use super::names;
use super::stored::{self, Batch, MAX_FRAMES, PER_CPU, field, flag, list};
use crate::model::frame::{Frame, FrameRow, Gauges, Limit, Usage};
use crate::model::loss::LossKind;
use crate::model::name::Name;
use crate::model::snapshot::{Count, RowId, Subject};
use crate::model::waits::{Histogram, SOFTIRQ_KINDS, Waits};
use crate::workloads::Identity;

/// The most memory that the names of one file may take.
const MAX_NAME_BYTES: usize = 256 << 20;
/// About what a row's names take beyond their text.
const BYTES_PER_ROW: usize = 1024;

/// Where a frame's count comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    /// The file's event at this position.
    Stored(u32),
    /// An event that the waits hold: all of their time, or the throttled part.
    Waited,
    Throttled,
    /// Only other files have the event.
    Elsewhere,
    Nowhere,
}

/// Reads the batches of one file in order.
#[derive(Debug, Default)]
pub(super) struct Decoder {
    origins: Vec<Origin>,
    /// Added to each id, so that those of different runs differ.
    id_offset: u64,
    names: FxHashMap<RowId, (Subject, Arc<Identity>)>,
    name_bytes: usize,
    /// The last kind of loss that this release does not know.
    pub unknown_loss: Option<Name>,
    /// True once samples have stood for more than 1 % of some row's wait.
    pub has_samples: bool,
    pub skips_waits: bool,
}

impl Decoder {
    pub fn new(origins: Vec<Origin>, id_offset: u64) -> Self {
        Self {
            origins,
            id_offset,
            ..Self::default()
        }
    }

    /// Takes the names of these rows, in case the file's own are lost.
    pub fn learn_names<'a>(&mut self, rows: impl Iterator<Item = &'a FrameRow>) {
        let names = |row: &FrameRow| (row.id, (row.subject.clone(), Arc::clone(&row.identity)));
        self.names.extend(rows.map(names));
    }

    /// `None` if the batch breaks a rule or a limit.
    pub fn decode(&mut self, content: &[u8]) -> Option<Vec<Frame>> {
        let (batch, rest): (Batch, _) = postcard::take_from_bytes(content).ok()?;
        let mut id = self.id_offset;
        let ids = Vec::from_iter(batch.rows.iter().map(|&step| {
            id = id.wrapping_add(step);
            RowId(id)
        }));
        for (position, names) in &batch.names {
            self.name_bytes += BYTES_PER_ROW + names.iter().map(|n| n.1.len()).sum::<usize>();
            let id = ids.get(*position as usize);
            let id = id.filter(|_| self.name_bytes <= MAX_NAME_BYTES)?;
            self.names.insert(*id, names::load(names));
        }
        if batch.frames.len() > MAX_FRAMES {
            return None;
        }
        let mut frames = Vec::from_iter(batch.frames.iter().map(|frame| self.frame(frame)));

        let columns = Unpacked::new(batch.columns, rest)?;
        // Rows and frames are counted from zero, so only a batch of one line has neither column.
        let [rows, numbers] = [field::ROW, field::FRAME].map(|field| columns.get(field, 0));
        let lines = (rows.0.len().max(numbers.0.len())).max(ids.len().min(1));
        if !stored::fits(lines, self.origins.len()) {
            return None;
        }
        let mut reader = LineReader::new(&columns, &self.origins, &ids);
        let lost = names::lost();
        for line in 0..lines {
            let id = *ids.get(rows.at(line) as usize)?;
            let (subject, identity) = self.names.get(&id).unwrap_or(&lost).clone();
            let mut row = FrameRow::new(id, subject, identity, reader.usage(line));
            let flags = reader.flags.at(line);
            row.ended = flags & flag::ENDED != 0;
            if flags & flag::GAUGES != 0 {
                row.gauges = Some(reader.gauges(line, row.cgroup()?)?);
            }
            if flags & flag::WAITS != 0 && !self.skips_waits {
                row.waits = Some(Box::new(reader.waits(line)?));
            }
            frames.get_mut(numbers.at(line) as usize)?.rows.push(row);
        }
        self.has_samples |= reader.has_samples;
        Some(frames)
    }

    fn frame(&mut self, stored: &stored::Frame) -> Frame {
        let length = Duration::from_nanos(stored.length);
        let mut frame = Frame::new(stored::time(stored.time), length, Vec::new());
        for &(name, count) in &stored.losses {
            match LossKind::ALL.iter().find(|kind| kind.name() == name) {
                Some(&kind) => frame.losses[kind] = count,
                None => self.unknown_loss = Some(name.into()),
            }
        }
        frame
    }
}

/// The columns of a batch, looked up once.
struct LineReader<'a> {
    ids: &'a [RowId],
    flags: Numbers<'a>,
    cpu_time: Numbers<'a>,
    counts: Vec<(Origin, [Numbers<'a>; 5])>,
    limits: ListReader<'a>,
    periods: [Numbers<'a>; 2],
    /// What the paths in the limits have taken.
    limit_bytes: usize,
    causes: [Numbers<'a>; 6],
    softirqs: [Numbers<'a>; SOFTIRQ_KINDS.len()],
    lengths: [Numbers<'a>; Histogram::BUCKETS],
    lists: [ListReader<'a>; 4],
    has_samples: bool,
}

struct ListReader<'a> {
    columns: [Numbers<'a>; 4],
    /// How many entries the earlier lines had.
    taken: usize,
}

impl<'a> LineReader<'a> {
    fn new(columns: &'a Unpacked, origins: &[Origin], ids: &'a [RowId]) -> Self {
        use field::*;
        let single = |field| columns.get(field, 0);
        let list = |list| ListReader {
            columns: [ENTRIES, REST, ENTRY_KEY, ENTRY_AMOUNT].map(|field| columns.get(field, list)),
            taken: 0,
        };
        let count = |&origin: &Origin| {
            let fields = [NO_COUNT, VALUE, RAW, ENABLED, RUNNING];
            let numbers = fields.map(|field| match origin {
                Origin::Stored(event) => columns.get(field, event),
                Origin::Waited => single(WAITED),
                Origin::Throttled => single(THROTTLED),
                Origin::Elsewhere | Origin::Nowhere => Numbers(&[]),
            });
            (origin, numbers)
        };
        Self {
            ids,
            flags: single(FLAGS),
            cpu_time: single(CPU_TIME),
            counts: origins.iter().map(count).collect(),
            limits: list(list::LIMITS),
            periods: [PERIODS, THROTTLED_PERIODS].map(|field| columns.get(field, list::LIMITS)),
            limit_bytes: 0,
            causes: [WAITED, THROTTLED, OWN, WAKEUP, UNKNOWN, SAMPLED].map(single),
            softirqs: std::array::from_fn(|kind| columns.get(SOFTIRQ, kind as u32)),
            lengths: std::array::from_fn(|bucket| columns.get(LENGTHS, bucket as u32)),
            lists: list::OF_WAITS.map(list),
            has_samples: false,
        }
    }

    fn usage(&self, line: usize) -> Usage {
        let cpu_time = self.cpu_time.at(line);
        let counts = self.counts.iter().map(|(origin, columns)| {
            let [no_count, value, raw, enabled, running] = columns.map(|column| column.at(line));
            match origin {
                Origin::Stored(_) if no_count == 0 => {
                    Some(Count::new(value, raw, enabled, running))
                }
                Origin::Waited | Origin::Throttled => Some(Count::scaled(raw, cpu_time, cpu_time)),
                // A sum with such a count shows for which share of the time it was counted.
                Origin::Elsewhere => Some(Count::new(0, 0, cpu_time, 0)),
                Origin::Stored(_) | Origin::Nowhere => None,
            }
        });
        Usage::new(Duration::from_nanos(cpu_time), counts.collect())
    }

    fn gauges(&mut self, line: usize, path: &Name) -> Option<Gauges> {
        let (first, path) = (self.limits.taken, path.as_bytes());
        // A path whose name was lost may be too short.
        let holder = |below| Some(&path[..path.len().saturating_sub(below as usize)]);
        let mut limits = Vec::new();
        for (at, (holder, amount)) in (first..).zip(self.limits.take(line, holder)?.0) {
            self.limit_bytes += 64 + holder.len();
            if self.limit_bytes > MAX_NAME_BYTES {
                return None;
            }
            let [periods, throttled] = self.periods.map(|column| column.at(at));
            limits.push(Limit::new(
                holder.into(),
                amount as f64 / PER_CPU,
                periods,
                throttled,
            ));
        }
        Some(Gauges::new(limits))
    }

    fn waits(&mut self, line: usize) -> Option<Waits<RowId>> {
        let [waited, throttled, own, wakeup, unknown, sampled] = self.causes.map(|c| c.at(line));
        let runnable = waited.checked_sub(throttled)?;
        let row = |position| self.ids.get(position as usize).copied();
        let [neighbours, cpus, siblings, samples] = &mut self.lists;
        let (mut neighbours, unnamed) = neighbours.take(line, row)?;
        let (mut cpus, elsewhere) = cpus.take(line, |cpu| u32::try_from(cpu).ok())?;
        let (siblings, unknown_siblings) = siblings.take(line, row)?;
        let (samples, _) = samples.take(line, row)?;

        let mut causes = Divider::new(runnable, &[own, wakeup, unknown, unnamed], &neighbours)?;
        let mut sampled = causes.part(sampled.min(causes.weights));
        let (own, wakeup) = (causes.take(own), causes.take(wakeup));
        (neighbours.iter_mut()).for_each(|(_, amount)| *amount = causes.take(*amount));
        if !samples.is_empty() {
            let mut rest = Divider::new(causes.take(unnamed), &[], &samples)?;
            self.has_samples |= rest.ns > runnable / 100;
            // The two parts may overlap.
            sampled += rest.ns.min(runnable - sampled);
            neighbours.extend((samples.into_iter()).map(|(id, weight)| (id, rest.take(weight))));
            causes.ns += rest.ns;
        }
        let mut on_cpus = Divider::new(runnable, &[elsewhere], &cpus)?;
        (cpus.iter_mut()).for_each(|(_, amount)| *amount = on_cpus.take(*amount));
        Some(Waits {
            neighbours,
            own,
            throttled,
            wakeup,
            unknown: causes.ns,
            sampled,
            lengths: Histogram(self.lengths.map(|column| column.at(line))),
            cpus,
            softirqs: self.softirqs.map(|column| column.at(line)),
            siblings,
            unknown_siblings,
        })
    }
}

impl ListReader<'_> {
    /// The entries of the next line that has this list, and its rest.
    fn take<K>(
        &mut self,
        line: usize,
        key_of: impl Fn(u64) -> Option<K>,
    ) -> Option<(Vec<(K, u64)>, u64)> {
        let [count, rest, keys, amounts] = self.columns;
        let start = self.taken;
        self.taken = start.checked_add(count.at(line) as usize)?;
        // No amount is zero, so this column is there if the list has any entry.
        let amounts = amounts.0.get(start..self.taken)?;
        let (mut entries, mut key) = (Vec::with_capacity(amounts.len()), 0_u64);
        for (at, &amount) in (start..).zip(amounts) {
            key = key.wrapping_add(keys.at(at));
            entries.push((key_of(key)?, amount));
        }
        Some((entries, rest.at(line)))
    }
}

/// Hands out nanoseconds by weight. All weights together get exactly all of them.
struct Divider {
    /// What is left of each.
    ns: u64,
    weights: u64,
}

impl Divider {
    fn new<K>(ns: u64, single: &[u64], entries: &[(K, u64)]) -> Option<Self> {
        let mut all = single
            .iter()
            .chain(entries.iter().map(|(_, weight)| weight));
        let weights = all.try_fold(0_u64, |sum, &weight| sum.checked_add(weight))?;
        Some(Self { ns, weights })
    }

    fn part(&self, weight: u64) -> u64 {
        (u128::from(self.ns) * u128::from(weight) / u128::from(self.weights.max(1))) as u64
    }

    fn take(&mut self, weight: u64) -> u64 {
        let part = self.part(weight);
        (self.ns, self.weights) = (self.ns - part, self.weights - weight);
        part
    }
}
