//! What can be kept of many frames without a view: their sum, and the rows that still live.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use crate::model::frame::{Frame, FrameRow};
use crate::model::snapshot::RowId;
use crate::workloads::Identity;

/// After so many frames, the lists of the waits are merged.
const UNTIDY_FRAMES: usize = 8;

/// Joins frames that follow each other into one.
#[derive(Debug, Default)]
pub struct FrameSum {
    /// Without its rows.
    frame: Option<Frame>,
    rows: BTreeMap<RowId, FrameRow>,
    frames: usize,
}

impl FrameSum {
    /// Makes the sum end with this frame.
    pub fn add(&mut self, frame: &Frame) {
        let empty = || Frame::new(frame.time, Default::default(), Vec::new());
        let sum = self.frame.get_or_insert_with(empty);
        (sum.time, sum.length) = (frame.time, sum.length.saturating_add(frame.length));
        sum.losses += frame.losses;
        sum.warnings.extend_from_slice(&frame.warnings);
        for row in &frame.rows {
            match self.rows.entry(row.id) {
                Entry::Vacant(entry) => drop(entry.insert(row.clone())),
                Entry::Occupied(entry) => add_row(entry.into_mut(), row),
            }
        }
        self.frames += 1;
        if self.frames.is_multiple_of(UNTIDY_FRAMES) {
            self.tidy();
        }
    }

    /// The sum of the frames since the last call, if there were any.
    pub fn take(&mut self) -> Option<Frame> {
        self.tidy();
        let Self { frame, rows, .. } = std::mem::take(self);
        let rows = rows.into_values().collect();
        Some(Frame { rows, ..frame? })
    }

    fn tidy(&mut self) {
        let waits = self.rows.values_mut().filter_map(|row| row.waits.as_mut());
        waits.for_each(|waits| waits.tidy());
    }
}

fn add_row(sum: &mut FrameRow, row: &FrameRow) {
    (sum.identity, sum.ended) = (Arc::clone(&row.identity), row.ended);
    sum.usage += &row.usage;
    if let Some(more) = &row.gauges {
        sum.gauges.get_or_insert_default().add(more);
    }
    if let Some(more) = &row.waits {
        (sum.waits.get_or_insert_default()).add(row.id, more, |&id| Some(id));
    }
}

/// The rows that later frames may have, each with its names and its limit, but without any usage.
#[derive(Debug, Default)]
pub(super) struct LivingRows(BTreeMap<RowId, FrameRow>);

impl LivingRows {
    pub fn iter(&self) -> impl Iterator<Item = &FrameRow> {
        self.0.values()
    }

    pub fn update(&mut self, frame: &Frame) {
        for row in &frame.rows {
            if row.is_last() {
                self.0.remove(&row.id);
                continue;
            }
            let living = self.0.entry(row.id).or_insert_with(|| {
                let mut row = row.clone();
                row.usage.reset();
                FrameRow { waits: None, ..row }
            });
            if !Arc::ptr_eq(&living.identity, &row.identity) {
                living.identity = Arc::clone(&row.identity);
            }
            living.ended = row.ended;
            if let Some(gauges) = &row.gauges {
                living.gauges.insert(gauges.clone()).reset();
            }
        }
    }

    /// Gives the frame every living row and limit, so that it can be read without earlier frames.
    pub fn complete(&self, frame: &mut Frame) {
        for row in frame.rows.iter_mut().filter(|row| row.gauges.is_none()) {
            row.gauges = self.0.get(&row.id).and_then(|living| living.gauges.clone());
        }
        frame.rows.extend(self.missing_from(frame));
    }

    /// Makes a frame that should have every living row end those that it lacks.
    pub fn end_missing(&self, frame: &mut Frame) {
        let missing = self.missing_from(frame).into_iter();
        frame.rows.extend(missing.map(|row| FrameRow {
            ended: true,
            identity: Arc::new(Identity {
                settled: true,
                ..Identity::clone(&row.identity)
            }),
            ..row
        }));
    }

    fn missing_from(&self, frame: &Frame) -> Vec<FrameRow> {
        let present = rustc_hash::FxHashSet::from_iter(frame.rows.iter().map(|row| row.id));
        let missing = self.0.values().filter(|row| !present.contains(&row.id));
        missing.cloned().collect()
    }
}
