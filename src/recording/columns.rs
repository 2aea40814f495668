//! Stores each column of numbers as its differences from whatever it resembles most.

use rustc_hash::FxHashMap;

use super::stored::{Column, MAX_CELLS};

const NOTHING: u32 = 0;
const PREVIOUS: u32 = 1;
const FIRST_COLUMN: u32 = 2;
/// How many of the earlier columns are tried as a base.
const CANDIDATES: usize = 16;
/// On how many numbers a base is tried.
const TRIAL: usize = 128;

#[derive(Debug, Default)]
pub(super) struct Packer {
    pub columns: Vec<Column>,
    /// The position and numbers of each column that is no copy of another.
    bases: Vec<(u32, Vec<u64>)>,
}

impl Packer {
    pub fn add(&mut self, field: u32, index: u32, numbers: Vec<u64>) {
        if numbers.iter().all(|&number| number == 0) {
            return;
        }
        let previous = [&[0], &numbers[..]].concat();
        let earlier = self.bases.iter().rev().take(CANDIDATES);
        let earlier = earlier.map(|(at, base)| (FIRST_COLUMN + at, &base[..]));
        let candidates = [(NOTHING, &[][..]), (PREVIOUS, &previous)].into_iter();
        let bits = |difference: i64| 64 - difference.unsigned_abs().leading_zeros();
        let cost = |base| subtract(&numbers, base).take(TRIAL).map(bits).sum::<u32>();
        let best = candidates.chain(earlier).min_by_key(|(_, base)| cost(base));
        let (base, base_numbers) = best.unwrap_or_default();

        let mut differences = Vec::from_iter(subtract(&numbers, base_numbers));
        differences.truncate(
            differences
                .iter()
                .rposition(|&n| n != 0)
                .map_or(0, |at| at + 1),
        );
        let length = numbers.len() as u32;
        if !differences.is_empty() {
            self.bases.push((self.columns.len() as u32, numbers));
        }
        self.columns.push(Column {
            key: (field, index),
            length,
            base,
            differences,
        });
    }
}

fn subtract(numbers: &[u64], base: &[u64]) -> impl Iterator<Item = i64> {
    (numbers.iter().enumerate()).map(|(line, n)| n.wrapping_sub(Numbers(base).at(line)) as i64)
}

/// One column, which goes on with zeros for ever.
#[derive(Clone, Copy, Debug)]
pub(super) struct Numbers<'a>(pub &'a [u64]);

impl Numbers<'_> {
    pub fn at(self, line: usize) -> u64 {
        self.0.get(line).copied().unwrap_or(0)
    }
}

#[derive(Debug, Default)]
pub(super) struct Unpacked {
    columns: Vec<Vec<u64>>,
    positions: FxHashMap<(u32, u32), usize>,
}

impl Unpacked {
    /// `None` if the columns break a rule or a limit.
    pub fn new(columns: Vec<Column>) -> Option<Self> {
        let (mut all, mut cells) = (Self::default(), 0);
        for column in columns {
            // An empty column takes memory too.
            cells += column.length as usize + 16;
            let base = match column.base.checked_sub(FIRST_COLUMN) {
                _ if cells > MAX_CELLS => return None,
                Some(at) => Numbers(all.columns.get(at as usize)?),
                None => Numbers(&[]),
            };
            let mut number = 0;
            let numbers = (0..column.length as usize).map(|line| {
                if column.base != PREVIOUS {
                    number = base.at(line);
                }
                number = number.wrapping_add_signed(*column.differences.get(line).unwrap_or(&0));
                number
            });
            let numbers = numbers.collect();
            all.positions.insert(column.key, all.columns.len());
            all.columns.push(numbers);
        }
        Some(all)
    }

    pub fn get(&self, field: u32, index: u32) -> Numbers<'_> {
        let position = self.positions.get(&(field, index));
        Numbers(position.map_or(&[], |&at| &self.columns[at]))
    }
}
