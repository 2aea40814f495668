//! From the kernel's rows to the totals' lines, parents included.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::layout::{Layout, Output, Words};
use super::modes::ModeSplitter;
use super::pending::{Pending, PendingCounts};
use super::row_table::{CpuGroup, LOCAL_ROWS, RowTable};
use crate::count::estimate::{History, Peers};
use crate::count::totals::{LineId, Totals};
use crate::model::snapshot::Count;
use crate::model::waits::Waits;
use crate::sys::bpf::MappedWords;
use crate::sys::bpf::types::{local_row, mode_word, wait_word};

/// The lines that a row's counts go to: its own, and those of everything that includes it.
#[derive(Clone, Default)]
pub(super) struct LineChain(Option<Arc<(Vec<LineId>, LineChain)>>);

impl LineChain {
    /// This chain with `lines` in front.
    pub fn below(&self, lines: Vec<LineId>) -> Self {
        if lines.is_empty() {
            self.clone()
        } else {
            Self(Some(Arc::new((lines, self.clone()))))
        }
    }

    /// False while a descendant's chain, or a row's, includes the front lines.
    pub fn is_last_use(&self) -> bool {
        (self.0.as_ref()).is_none_or(|link| Arc::strong_count(link) == 1)
    }

    /// The front lines alone.
    pub fn first_alone(&self) -> Self {
        Self::default().below(
            self.0
                .as_deref()
                .map(|(lines, _)| lines.clone())
                .unwrap_or_default(),
        )
    }

    pub fn lines(&self) -> impl Iterator<Item = LineId> {
        let links = std::iter::successors(self.0.as_deref(), |(_, above)| above.0.as_deref());
        links.flat_map(|(lines, _)| lines).copied()
    }
}

pub(super) struct RowSums {
    words: MappedWords,
    table: RowTable,
    outputs: Vec<Output>,
    row_words: usize,
    /// The words with causes of waits, if the run has any.
    wait_words: Option<Range<usize>>,
    mode_words: Option<usize>,
    /// The rows in use.
    chains: BTreeMap<u32, LineChain>,
    /// The first line of each, by row, for the many lookups of waits.
    first_lines: Vec<Option<LineId>>,
    /// One view of all CPUs together, or one for each group of CPUs.
    views: Vec<View>,
    /// Scratch space, reused for every row.
    now: Vec<u64>,
    growth: Pending,
    pending: PendingCounts,
    /// For each output, what all rows have shown of it, and what each row has.
    rates: Vec<(Peers, Vec<History>)>,
    /// Rows that were used and are free again, and the lowest that was never used.
    returned: Vec<u32>,
    fresh: u32,
}

struct View {
    group: CpuGroup,
    /// The outputs that some CPU of the group counts.
    outputs: Vec<usize>,
    seen: Seen,
    modes: ModeSplitter,
    /// False until every line has had a row for this view.
    introduced: bool,
}

/// The words of each row as last added to the totals. The kernel's are never reset, so nothing but
/// the programs writes them. A row that has never counted takes no room.
struct Seen {
    /// Where each row's words start; 0 is a row of zeros.
    starts: Vec<u32>,
    words: Vec<u64>,
}

impl RowSums {
    pub fn new(words: MappedWords, table: RowTable, layout: &Layout) -> Self {
        let whole = table.groups.iter().filter(|group| group.label.is_none());
        let view = |group| View::new(group, &layout.outputs, layout.row_words());
        Self {
            words,
            views: whole.map(view).collect(),
            table,
            outputs: layout.outputs.clone(),
            row_words: layout.row_words(),
            wait_words: Some(layout.wait_words.clone())
                .filter(|words| words.len() > wait_word::WAIT_TOTALS_END.0 as usize),
            mode_words: layout.mode_words,
            // Nobody is charged for that row, but the estimates learn from it.
            first_lines: Vec::new(),
            chains: [(local_row::ROW_DISCARD.0, LineChain::default())].into(),
            now: Vec::new(),
            growth: Pending::default(),
            rates: vec![Default::default(); layout.outputs.len()],
            pending: PendingCounts::default(),
            returned: Vec::new(),
            fresh: LOCAL_ROWS,
        }
    }

    pub fn add_cpu(&mut self, cpu: u32, totals: &mut Totals) {
        let counted = self.outputs.iter().filter(|output| output.unit.covers(cpu));
        totals.note_cpu(cpu, counted.map(|output| output.event));
        if let Some(group) = self.table.group_of(cpu)
            && (self.views.iter()).all(|view| view.group.label != group.label)
        {
            (self.views).push(View::new(group, &self.outputs, self.row_words));
        }
    }

    pub fn take_free_row(&mut self) -> Option<u32> {
        self.returned.pop().or_else(|| {
            (self.fresh < LOCAL_ROWS + self.table.capacity).then(|| {
                self.fresh += 1;
                self.fresh - 1
            })
        })
    }

    /// How many rows there are besides the local ones.
    pub fn capacity(&self) -> usize {
        self.table.capacity as usize
    }

    /// Takes back a row that was never opened.
    pub fn return_row(&mut self, row: u32) {
        self.returned.push(row);
    }

    /// Sends a row's counts to `chain` from now on.
    pub fn open(&mut self, row: u32, chain: LineChain, totals: &mut Totals) {
        for view in 0..self.views.len() {
            self.settle(row, &chain, view, true, totals);
        }
        let rows = self.first_lines.len().max(row as usize + 1);
        self.first_lines.resize(rows, None);
        self.first_lines[row as usize] = chain.lines().next();
        self.chains.insert(row, chain);
    }

    /// Says in which cgroup's row a process would otherwise be.
    pub fn set_parent(&mut self, row: u32, parent: u32) {
        for view in self.views.iter_mut().filter(|_| self.mode_words.is_some()) {
            view.modes.set_parent(row, parent);
        }
    }

    pub fn chain_of(&self, row: u32) -> LineChain {
        self.chains.get(&row).cloned().unwrap_or_default()
    }

    /// The line of a row, in a run in which each has one.
    pub fn line_of(&self, row: u32) -> Option<LineId> {
        *self.first_lines.get(row as usize)?
    }

    /// Adds a row's last counts and frees it. No CPU may still have it as its owner.
    pub fn close(&mut self, row: u32, totals: &mut Totals) {
        let chain = self.chains.remove(&row).unwrap_or_default();
        self.first_lines.get_mut(row as usize).map(Option::take);
        for view in 0..self.views.len() {
            self.settle(row, &chain, view, false, totals);
            self.views[view].modes.forget(row);
        }
        for (_, histories) in &mut self.rates {
            histories.get_mut(row as usize).map(std::mem::take);
        }
        if row >= LOCAL_ROWS {
            self.returned.push(row);
        }
    }

    pub fn settle_all(&mut self, totals: &mut Totals) {
        let chains = std::mem::take(&mut self.chains);
        for view in 0..self.views.len() {
            let introduce = !std::mem::replace(&mut self.views[view].introduced, true);
            let introduce = introduce && self.views[view].group.label.is_some();
            for (&row, chain) in &chains {
                self.settle(row, chain, view, introduce, totals);
            }
        }
        self.chains = chains;
        for ((line, cpu), pending) in self.pending.drain() {
            let counts = pending.filled(|output, gap| self.rates[output].0.fill(gap));
            totals.add(
                line,
                cpu,
                counts
                    .iter()
                    .map(|&(at, count)| (self.outputs[at].event, count)),
            );
        }
        (self.rates.iter_mut()).for_each(|(peers, _)| peers.end_period());
    }

    /// Notes a row's growth for its lines. With `introduce`, its own line gets a row even for none.
    fn settle(
        &mut self,
        row: u32,
        chain: &LineChain,
        view: usize,
        introduce: bool,
        totals: &mut Totals,
    ) {
        let View {
            group,
            outputs,
            seen,
            modes,
            ..
        } = &mut self.views[view];
        let cpu = &group.label;
        let width = self.row_words;
        self.now.clear();
        self.now.resize(width, 0);
        for slot in group.slots_of(row) {
            for (sum, word) in self.now.iter_mut().zip(&self.words[slot * width..]) {
                *sum = sum.wrapping_add(word.load(Relaxed));
            }
        }
        let before = seen.get(row, width);
        let grew = *before != *self.now;
        if !grew && !introduce {
            return;
        }
        let Pending { counts, gaps } = &mut self.growth;
        counts.clear();
        gaps.clear();
        let growth_of = |word: usize| self.now[word].saturating_sub(before[word]);
        let by_mode = self.mode_words.map(|first| {
            let of = |word: mode_word| growth_of(first + word.0 as usize);
            let ticks = [mode_word::MODE_USER, mode_word::MODE_SYSTEM].map(of);
            modes.split(row, of(mode_word::MODE_RUNTIME), ticks)
        });
        for &at in &*outputs {
            let words = self.outputs[at].words;
            let mut growth = words.growth(growth_of);
            if let (Words::Mode(mode), Some(by_mode)) = (words, by_mode) {
                growth.raw = by_mode[mode];
            }
            let (count, new_gaps) = if row == local_row::ROW_DISCARD.0 {
                self.rates[at].0.note_unread(growth.sample);
                continue;
            } else if matches!(words, Words::Timed { .. }) && growth.has_any() {
                let (peers, histories) = &mut self.rates[at];
                histories.resize(histories.len().max(row as usize + 1), History::default());
                histories[row as usize].estimate(growth, peers)
            } else {
                (growth.count(), [None; 2])
            };
            gaps.extend(
                new_gaps
                    .into_iter()
                    .flatten()
                    .map(|gap| (counts.len(), gap)),
            );
            counts.push((at, count));
        }
        if let Some(words) = &self.wait_words
            && before[words.clone()] != self.now[words.clone()]
            && let Some(line) = chain.lines().next()
        {
            let growth = |at: usize| growth_of(words.start + at);
            add_wait_words(totals.waits_of(line), words.len(), growth);
        }
        if grew {
            seen.set(row, &self.now);
        }
        let own = chain.0.as_deref().map_or(0, |(lines, _)| lines.len());
        for line in chain.lines().take(if introduce { own } else { 0 }) {
            let nothing = |&at: &usize| (self.outputs[at].event, Count::default());
            totals.add(line, *cpu, outputs.iter().map(nothing));
        }
        for line in chain.lines().take_while(|_| grew) {
            self.pending.add(line, *cpu, &self.growth);
        }
    }
}

/// Adds the causes that a row's own words hold. `growth` gives that of a word after the first.
fn add_wait_words(waits: &mut Waits<LineId>, count: usize, growth: impl Fn(usize) -> u64) {
    let of = |word: wait_word, more: usize| match word.0 as usize + more {
        word if word < count => growth(word),
        _ => 0,
    };
    waits.throttled += of(wait_word::WAIT_THROTTLED, 0);
    waits.unknown += of(wait_word::WAIT_DROPPED, 0);
    waits.sampled += of(wait_word::WAIT_SAMPLED, 0);
    waits.unknown_siblings += of(wait_word::WAIT_SIBLING_DROPPED, 0);
    for (bucket, sum) in waits.lengths.0.iter_mut().enumerate() {
        *sum += of(wait_word::WAIT_HISTOGRAM, bucket);
    }
    for (kind, sum) in waits.softirqs.iter_mut().enumerate() {
        *sum += of(wait_word::WAIT_SOFTIRQS, kind);
    }
}

impl View {
    fn new(group: &CpuGroup, outputs: &[Output], row_words: usize) -> Self {
        let is_counted = |&at: &usize| {
            group.label.is_none() || group.cpus.iter().any(|&cpu| outputs[at].unit.covers(cpu))
        };
        Self {
            group: group.clone(),
            outputs: (0..outputs.len()).filter(is_counted).collect(),
            seen: Seen {
                starts: Vec::new(),
                words: vec![0; row_words],
            },
            modes: ModeSplitter::default(),
            introduced: false,
        }
    }
}

impl Seen {
    fn get(&self, row: u32, width: usize) -> &[u64] {
        let start = self.starts.get(row as usize).copied().unwrap_or(0);
        &self.words[start as usize..][..width]
    }

    fn set(&mut self, row: u32, words: &[u64]) {
        let row = row as usize;
        self.starts.resize(self.starts.len().max(row + 1), 0);
        match self.starts[row] as usize {
            0 => {
                self.starts[row] = self.words.len() as u32;
                self.words.extend_from_slice(words);
            }
            start => self.words[start..][..words.len()].copy_from_slice(words),
        }
    }
}
