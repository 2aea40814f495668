//! Divides each number into a byte for its magnitude, which compresses well, and its lower bits,
//! which are noise in a measurement. Kept apart, they take a seventh less space.

/// A number below this is its own magnitude.
const SMALL: u64 = 16;
/// The lower bits of the first number that has any. A magnitude stands for the two bits above them.
const FEWEST_BITS: u32 = 3;

#[derive(Debug, Default)]
pub(super) struct DigitWriter {
    bytes: Vec<u8>,
    pending: u128,
    count: u32,
}

impl DigitWriter {
    /// Keeps the number's lower bits, and returns its magnitude.
    pub fn write(&mut self, number: u64) -> u8 {
        if number < SMALL {
            return number as u8;
        }
        let bits = number.ilog2() - 1;
        self.pending |= u128::from(number & ((1 << bits) - 1)) << self.count;
        self.count += bits;
        while self.count >= 8 {
            self.bytes.push(self.pending as u8);
            (self.pending, self.count) = (self.pending >> 8, self.count - 8);
        }
        (SMALL + 2 * u64::from(bits - FEWEST_BITS) + ((number >> bits) & 1)) as u8
    }

    pub fn finish(mut self) -> Vec<u8> {
        (self.bytes).extend((self.count > 0).then_some(self.pending as u8));
        self.bytes
    }
}

#[derive(Debug)]
pub(super) struct DigitReader<'a> {
    bytes: std::slice::Iter<'a, u8>,
    pending: u128,
    count: u32,
}

impl<'a> DigitReader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self {
            bytes: bytes.iter(),
            pending: 0,
            count: 0,
        }
    }

    /// `None` if no number has this magnitude, or its bits are missing.
    pub fn read(&mut self, magnitude: u8) -> Option<u64> {
        let Some(above) = u64::from(magnitude).checked_sub(SMALL) else {
            return Some(magnitude.into());
        };
        let bits = Some(above as u32 / 2 + FEWEST_BITS).filter(|&bits| bits <= 62)?;
        while self.count < bits {
            self.pending |= u128::from(*self.bytes.next()?) << self.count;
            self.count += 8;
        }
        let lower = self.pending as u64 & ((1 << bits) - 1);
        (self.pending, self.count) = (self.pending >> bits, self.count - bits);
        Some(((2 + above % 2) << bits) | lower)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_of_every_size_come_back() {
        let around = |bit: u32| [u64::MAX >> bit, 1 << bit, 3 << bit, (1 << bit) + 1];
        let numbers = Vec::from_iter((0..64).flat_map(around).chain(0..40));
        let mut writer = DigitWriter::default();
        let magnitudes = Vec::from_iter(numbers.iter().map(|&number| writer.write(number)));
        let bytes = writer.finish();
        let mut reader = DigitReader::new(&bytes);
        assert!((magnitudes.iter().map(|&one| reader.read(one).unwrap())).eq(numbers));
        assert_eq!(
            [reader.read(135), DigitReader::new(&bytes).read(136)],
            [None; 2]
        );
    }
}
