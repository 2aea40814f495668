//! Stores each column of numbers as its differences from whatever it resembles most.

use rustc_hash::FxHashMap;

use super::digits::{DigitReader, DigitWriter};
use super::stored::{Column, MAX_CELLS};

const NOTHING: u32 = 0;
const PREVIOUS: u32 = 1;
/// From here on, each earlier column has two bases: as it is, and in proportion.
const FIRST_COLUMN: u32 = 2;
/// How many of the earlier columns are tried as a base.
const CANDIDATES: usize = 16;
/// How many of those are also tried in proportion, which takes longer.
const PROPORTIONS: usize = 3;
/// On how many numbers a base is tried.
const TRIAL: usize = 128;

#[derive(Debug, Default)]
pub(super) struct Packer {
    columns: Vec<Column>,
    /// For each column.
    magnitudes: Vec<Vec<u8>>,
    digits: DigitWriter,
    /// The position and numbers of each column that is no copy of another.
    bases: Vec<(u32, Vec<u64>)>,
}

impl Packer {
    pub fn add(&mut self, field: u32, index: u32, numbers: Vec<u64>) {
        if numbers.iter().all(|&number| number == 0) {
            return;
        }
        let earlier = self.bases.iter().rev();
        let same = (earlier.take(CANDIDATES)).map(|(at, own)| (FIRST_COLUMN + 2 * at, &own[..]));
        let scaled = same
            .clone()
            .take(PROPORTIONS)
            .map(|(base, own)| (base + 1, own));
        let candidates = [(NOTHING, &[][..]), (PREVIOUS, &[])].into_iter();
        let bits = |difference: i64| 64 - difference.unsigned_abs().leading_zeros();
        let cost = |&(base, own): &(u32, &[u64])| {
            let trial = subtract(&numbers, base, own).take(TRIAL);
            trial.map(bits).sum::<u32>()
        };
        let best = candidates.chain(same).chain(scaled).min_by_key(cost);
        let (base, base_numbers) = best.unwrap_or_default();

        let mut differences = Vec::from_iter(subtract(&numbers, base, base_numbers));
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
            differences: differences.len() as u32,
        });
        let magnitudes = (differences.iter()).map(|&n| self.digits.write(unsigned(n, base)));
        self.magnitudes.push(magnitudes.collect());
    }

    /// The columns, and the parts that follow their batch. `None` if a reader would refuse them.
    pub fn finish(mut self) -> Option<(Vec<Column>, Vec<Vec<u8>>)> {
        self.magnitudes.push(self.digits.finish());
        fits(&self.columns).then_some((self.columns, self.magnitudes))
    }
}

/// An empty column takes memory too.
fn fits(columns: &[Column]) -> bool {
    let cells = columns.iter().map(|column| u64::from(column.length) + 16);
    cells.sum::<u64>() <= MAX_CELLS as u64
}

/// Makes small negative differences small numbers. Without a base, there are none.
fn unsigned(difference: i64, base: u32) -> u64 {
    match base {
        NOTHING => difference as u64,
        _ => ((difference << 1) ^ (difference >> 63)) as u64,
    }
}

fn signed(number: u64, base: u32) -> i64 {
    match base {
        NOTHING => number as i64,
        _ => (number >> 1) as i64 ^ -((number & 1) as i64),
    }
}

fn subtract(numbers: &[u64], base: u32, column: &[u64]) -> impl Iterator<Item = i64> {
    let guess = move |line| guess(base, Numbers(column), &numbers[..line]);
    (numbers.iter().enumerate()).map(move |(line, n)| n.wrapping_sub(guess(line)) as i64)
}

/// What the number after `earlier` is stored as a difference from. `column` is the one that the
/// base names.
fn guess(base: u32, column: Numbers, earlier: &[u64]) -> u64 {
    let (line, last) = (earlier.len(), earlier.last().copied().unwrap_or(0));
    match base {
        NOTHING => 0,
        PREVIOUS => last,
        _ if base.is_multiple_of(2) => column.at(line),
        // A row that runs twice as long has about twice the cycles.
        _ => (u128::from(column.at(line)) * u128::from(last))
            .checked_div(column.at(line.wrapping_sub(1)).into())
            .map_or(last, |scaled| scaled as u64),
    }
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
    /// `rest` is what follows their batch. `None` if the columns break a rule or a limit.
    pub fn new(columns: Vec<Column>, rest: &[u8]) -> Option<Self> {
        let count = columns.iter().map(|own| own.differences as usize).sum();
        let (mut magnitudes, bits) = (rest.split_at_checked(count)).filter(|_| fits(&columns))?;
        let (mut all, mut digits) = (Self::default(), DigitReader::new(bits));
        for column in columns {
            let base = match column.base.checked_sub(FIRST_COLUMN) {
                Some(at) => Numbers(all.columns.get(at as usize / 2)?),
                None => Numbers(&[]),
            };
            let own = magnitudes.split_off(..column.differences as usize)?;
            let mut numbers = Vec::with_capacity(column.length as usize);
            for line in 0..column.length as usize {
                let difference = digits.read(own.get(line).copied().unwrap_or(0))?;
                let guess = guess(column.base, base, &numbers);
                numbers.push(guess.wrapping_add_signed(signed(difference, column.base)));
            }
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
