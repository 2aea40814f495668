//! How much is kept of the causes of a wait. A crowded frame has far more pairs of a row and a
//! neighbour than there is room for, so it keeps the large ones and a fair sample of the others.

use std::cmp::Reverse;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use rustc_hash::FxHashMap;

use super::stored::{nanos, stamp};
use crate::model::frame::{Frame, FrameRow};
use crate::model::snapshot::RowId;
use crate::model::waits::Waits;

/// A frame with no more entries than this in a list keeps all of them exactly.
const FEW: usize = 64;
/// A sample stands for at most one in so many parts of the frame's length, so a row that waited
/// long has many.
const PARTS_OF_FRAME: u64 = 40;
const MOST_SAMPLES: u64 = 4096;

#[derive(Clone, Copy, Debug)]
pub(super) struct Detail {
    /// Into how many steps a row's wait is divided among its causes, and among CPUs.
    steps: u64,
    cpu_steps: u64,
    /// A sample stands for at most one in so many parts of the row's wait.
    parts: u64,
    /// How many siblings a row names.
    siblings: usize,
}

impl Detail {
    pub const FRAME: Self = Self {
        steps: 250,
        cpu_steps: 4,
        parts: 8,
        siblings: 2,
    };
    pub const TOTALS: Self = Self {
        steps: 1 << 16,
        cpu_steps: 1000,
        parts: MOST_SAMPLES,
        siblings: 64,
    };
}

/// A row's waits as weights.
#[derive(Debug, Default)]
pub(super) struct Split {
    pub own: u64,
    pub wakeup: u64,
    pub unknown: u64,
    pub sampled: u64,
    /// In the order of [`list::OF_WAITS`](super::stored::list::OF_WAITS).
    pub lists: [List; 4],
}

#[derive(Debug, Default)]
pub(super) struct List {
    /// Keys and amounts, in the order of the keys.
    pub entries: Vec<(u64, u64)>,
    pub rest: u64,
}

impl List {
    fn new(entries: impl IntoIterator<Item = (u64, u64)>, rest: u64) -> Self {
        let mut entries = Vec::from_iter(entries.into_iter().filter(|entry| entry.1 > 0));
        entries.sort_unstable();
        Self { entries, rest }
    }
}

#[derive(Clone, Copy)]
struct Neighbour {
    rank: usize,
    position: u64,
    ns: u64,
}

/// Splits the waits of one frame's rows.
pub(super) struct Splitter<'a> {
    frame: &'a Frame,
    detail: Detail,
    /// Each row's rank by namespace, workload and pod, and its position in the batch.
    places: FxHashMap<RowId, (usize, u64)>,
    /// Whether the frame has many entries of neighbours, of CPUs and of siblings.
    is_crowded: [bool; 3],
    /// A hash of its time, so that the same frames give the same files.
    chance: u64,
}

impl<'a> Splitter<'a> {
    pub fn new(frame: &'a Frame, detail: Detail, positions: &FxHashMap<RowId, u64>) -> Self {
        let mut rows = Vec::from_iter(&frame.rows);
        rows.sort_by_key(|&FrameRow { identity: own, .. }| {
            (&own.namespace, &own.workload, &own.pod, &own.cgroup)
        });
        let places = (rows.iter().enumerate()).map(|(at, row)| (row.id, (at, positions[&row.id])));
        let waits = rows.iter().filter_map(|row| row.waits.as_deref());
        let lengths = waits.map(|w| [w.neighbours.len(), w.cpus.len(), w.siblings.len()]);
        Self {
            frame,
            detail,
            places: places.collect(),
            chance: BuildHasherDefault::<DefaultHasher>::new().hash_one(stamp(frame.time)),
            is_crowded: [0, 1, 2].map(|at| lengths.clone().map(|n| n[at]).sum::<usize>() > FEW),
        }
    }

    pub fn split(&self, row: &FrameRow) -> Split {
        let Some(waits) = &row.waits else {
            return Split::default();
        };
        let whole = waits.total() - waits.throttled;
        let (mut named, mut unknown) = (Vec::new(), waits.unknown);
        for &(id, ns) in &waits.neighbours {
            match self.places.get(&id) {
                Some(&(rank, position)) => named.push(Neighbour { rank, position, ns }),
                None => unknown = unknown.saturating_add(ns),
            }
        }
        named.sort_unstable_by_key(|neighbour| (Reverse(neighbour.ns), neighbour.position));
        let largest = named.first().map(|neighbour| neighbour.position);
        let steps = self.is_crowded[0].then_some(self.detail.steps);
        let (kept, rest, samples) = match steps {
            Some(_) => self.sample_size(&named, whole),
            None => (named.len(), 0, 0),
        };
        let (kept, small) = named.split_at_mut(kept);

        // Steps of the golden ratio spread the chances evenly, so the errors of like rows cancel.
        let rank = self.places[&row.id].0 as u32;
        let chances = [self.chance as u32, (self.chance >> 32) as u32];
        let chances = chances.map(|chance| chance.wrapping_add(rank.wrapping_mul(0x9e37_79b9)));
        let chosen = Rounder::new(rest, Some(samples), chances[0]).each(small);
        let mut rounder = Rounder::new(whole, steps, chances[1]);
        let mut entries = rounder.each(kept);
        let rest = rounder.weight(rest);
        if let Some(largest) = largest.filter(|_| steps.is_some()) {
            keep_ahead(&mut entries, largest, rest / samples.max(1));
        }
        let chosen = chosen.into_iter().filter(|_| rest > 0);
        Split {
            own: rounder.weight(waits.own),
            wakeup: rounder.weight(waits.wakeup),
            unknown: rounder.weight(unknown),
            sampled: rounded_up(waits.sampled, whole, steps),
            lists: [
                List::new(entries, rest),
                self.cpus(waits, whole),
                self.siblings(waits),
                List::new(chosen, 0),
            ],
        }
    }

    /// How many of the neighbours, which come largest first, are kept; the time of the others; and
    /// how many samples stand for that. A sample stands for more than any of those had, and for
    /// less than the largest neighbour.
    fn sample_size(&self, neighbours: &[Neighbour], whole: u64) -> (usize, u64, u64) {
        let largest = neighbours.first().map_or(0, |neighbour| neighbour.ns);
        let most_ns = (largest / 8 * 7)
            .min(whole / self.detail.parts)
            .min(nanos(self.frame.length) / PARTS_OF_FRAME)
            .max(whole / MOST_SAMPLES + 1);
        let mut rest = (neighbours.iter()).fold(0_u64, |sum, one| sum.saturating_add(one.ns));
        for (kept, neighbour) in neighbours.iter().enumerate() {
            let samples = rest.div_ceil(most_ns);
            if kept > 0 && neighbour.ns < rest / samples.max(1) {
                return (kept, rest, samples);
            }
            rest = rest.saturating_sub(neighbour.ns);
        }
        (neighbours.len(), 0, 0)
    }

    /// Every CPU stays, because a report counts them.
    fn cpus(&self, waits: &Waits<RowId>, whole: u64) -> List {
        let steps = self.is_crowded[1].then_some(self.detail.cpu_steps);
        let rest = (waits.cpus.iter()).fold(whole, |rest, cpu| rest.saturating_sub(cpu.1));
        let weight = |ns| rounded_up(ns, whole, steps);
        let entries = (waits.cpus.iter()).map(|&(cpu, ns)| (cpu.into(), weight(ns)));
        List::new(entries, weight(rest))
    }

    fn siblings(&self, waits: &Waits<RowId>) -> List {
        let mut siblings = waits.siblings.clone();
        siblings.sort_unstable_by_key(|&(id, ns)| (Reverse(ns), id));
        let (mut entries, mut rest) = (Vec::new(), waits.unknown_siblings);
        for (id, ns) in siblings {
            let has_room = !self.is_crowded[2] || entries.len() < self.detail.siblings;
            match self.places.get(&id).filter(|_| has_room) {
                Some(&(_, position)) => entries.push((position, ns)),
                None => rest = rest.saturating_add(ns),
            }
        }
        List::new(entries, rest)
    }
}

/// Keeps rounding from making another neighbour the largest. `sample` is the weight of one sample.
fn keep_ahead(entries: &mut [(u64, u64)], largest: u64, sample: u64) {
    let others = entries.iter().filter(|entry| entry.0 != largest);
    let next = others.fold(sample, |most, entry| most.max(entry.1));
    if let Some((_, weight)) = entries.iter_mut().find(|entry| entry.0 == largest)
        && next > 0
    {
        *weight = (*weight).max(next + 1);
    }
}

/// Without steps, a weight is in nanoseconds.
fn rounded_up(ns: u64, whole: u64, steps: Option<u64>) -> u64 {
    steps.map_or(ns, |steps| ns.div_ceil(whole / steps + 1))
}

/// Rounds the parts of a whole to steps, and carries what each leaves over to the next. So parts
/// that follow each other are off by less than a step together, and each is right on average.
struct Rounder {
    /// `None` keeps nanoseconds.
    steps_per_ns: Option<f64>,
    carry: f64,
}

impl Rounder {
    fn new(whole: u64, steps: Option<u64>, chance: u32) -> Self {
        Self {
            steps_per_ns: steps.map(|steps| steps as f64 / whole.max(1) as f64),
            carry: (f64::from(chance) + 0.5) / 2_f64.powi(32),
        }
    }

    fn weight(&mut self, ns: u64) -> u64 {
        let Some(steps_per_ns) = self.steps_per_ns else {
            return ns;
        };
        let steps = self.carry + ns as f64 * steps_per_ns;
        self.carry = steps.fract();
        steps as u64
    }

    /// The position and the weight of each. The members of a namespace or a pod follow each other.
    fn each(&mut self, neighbours: &mut [Neighbour]) -> Vec<(u64, u64)> {
        neighbours.sort_unstable_by_key(|neighbour| neighbour.rank);
        Vec::from_iter((neighbours.iter()).map(|one| (one.position, self.weight(one.ns))))
    }
}
